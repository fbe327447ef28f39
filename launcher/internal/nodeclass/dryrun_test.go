package nodeclass

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/launcher/internal/launchertest"
	"github.com/mortise-autoscaler/mortise/test/ec2emu"
)

// rig is a resolver for one class, whose pool admits every type.
type rig struct {
	*Resolver
	account *ec2emu.Server
	class   *v1alpha1.EC2NodeClass
}

func newRig(t *testing.T, change func(*v1alpha1.EC2NodeClassSpec)) rig {
	t.Helper()
	account, client := launchertest.Start(t,
		ec2emu.Config{Catalog: launchertest.Catalog(t, "m1.large", "m5.large", "c6i.large", "r7i.4xlarge")})
	class := launchertest.Class("default")
	if change != nil {
		change(&class.Spec)
	}
	resolver, err := NewResolver(Config{
		Cluster: launchertest.Cluster(t, class, launchertest.Pool("default")), Cloud: client, Market: launchertest.Market(t, client),
		Templates: NewTemplates(client), Describe: client.Cluster,
	})
	if err != nil {
		t.Fatal(err)
	}
	return rig{resolver, account, class}
}

func (r rig) look(t *testing.T, last *Resolved) *Resolved {
	snapshot, _ := r.config.Market.Snapshot()
	return r.resolve(t.Context(), r.class, snapshot, last)
}

func TestOnlyAMissingRightStopsAClassAndOnlyAnAllowedDryRunConfirmsIt(t *testing.T) {
	const yes, no, unknown = metav1.ConditionTrue, metav1.ConditionFalse, metav1.ConditionUnknown
	withInterface := func(spec *v1alpha1.EC2NodeClassSpec) { spec.AssociatePublicIPAddress = new(false) }
	for name, test := range map[string]struct {
		fault            string
		change           func(*v1alpha1.EC2NodeClassSpec)
		ready, validated metav1.ConditionStatus
		says             string
	}{
		"an old type is forbidden":      {"forbid-type m1.*", nil, yes, yes, ""},
		"only one odd type is allowed":  {"allow-only-type r7i.4xlarge", nil, yes, yes, ""},
		"IMDSv2 is required":            {"require-imdsv2", nil, yes, yes, ""},
		"every sample is forbidden":     {"forbid-type *", nil, yes, unknown, "service control policy"},
		"the role lacks a right":        {"deny ec2:RunInstances", nil, no, no, "ec2:RunInstances"},
		"the template has an interface": {"clear", withInterface, yes, yes, ""},
		"and the role lacks a right":    {"deny iam:PassRole", withInterface, no, no, "iam:PassRole"},
		"EC2 answers something else":    {"fail RunInstances NewCode", nil, yes, unknown, "NewCode"},
		"the account is not verified":   {"fail RunInstances PendingVerification", nil, no, no, "PendingVerification"},
	} {
		t.Run(name, func(t *testing.T) {
			r, fault := newRig(t, test.change), strings.Fields(test.fault)
			launchertest.Fault(t, r.account, fault[0], fault[1:]...)
			conditions := r.look(t, nil).Conditions()
			ready := meta.FindStatusCondition(conditions, v1alpha1.ConditionReady)
			validated := meta.FindStatusCondition(conditions, v1alpha1.ConditionValidationSucceeded)
			if ready.Status != test.ready || validated.Status != test.validated || !strings.Contains(ready.Message, test.says) {
				t.Errorf("Got %+v\nand %+v", ready, validated)
			}
			allowed := slices.ContainsFunc(r.account.Calls(), func(call ec2emu.Call) bool {
				return call.Action == "RunInstances" && call.ErrorCode == "DryRunOperation"
			})
			if allowed != (validated.Status == yes) || len(r.account.Instances()) > 0 {
				t.Errorf("A dry run was allowed: %t. The instances are %v", allowed, r.account.Instances())
			}
		})
	}
}

func TestADryRunThatSawNoTemplateIsRepeated(t *testing.T) {
	r := newRig(t, nil)
	r.look(t, nil)
	launchertest.Fault(t, r.account, "delete-templates")
	launchertest.Fault(t, r.account, "deny", "ec2:RunInstances")
	if why, _ := r.look(t, r.look(t, nil)).NotReady(); !strings.Contains(why, "ec2:RunInstances") {
		t.Errorf("The class is not ready because %q", why)
	}
}

func TestARefusedDryRunIsRepeatedOnceAPoolChanges(t *testing.T) {
	r := newRig(t, nil)
	launchertest.Fault(t, r.account, "forbid-type", "*")
	refused := r.look(t, nil)
	launchertest.Fault(t, r.account, "clear")
	if r.look(t, refused).dryRun.doubt == nil {
		t.Error("It was repeated at the next look-up")
	}
	pool := launchertest.Pool("default")
	pool.Generation++
	if _, err := r.config.Cluster.Mortise.MortiseV1alpha1().NodePools().Update(t.Context(), pool,
		metav1.UpdateOptions{}); err != nil {
		t.Fatal(err)
	}
	launchertest.Await(t, "the cache has the pool", func() bool {
		return r.config.Cluster.Pool("default").Generation == pool.Generation
	})
	if doubt := r.look(t, refused).dryRun.doubt; doubt != nil {
		t.Errorf("The doubt stays: %v", doubt)
	}
}

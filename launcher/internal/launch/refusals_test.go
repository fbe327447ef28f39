package launch

import (
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/launchertest"
	"github.com/mortise-autoscaler/mortise/launcher/internal/nodeclass"
	"github.com/mortise-autoscaler/mortise/launcher/internal/pricing"
	"github.com/mortise-autoscaler/mortise/test/ec2emu"
)

// rig is a launcher whose one class is ready.
type rig struct {
	*Launcher
	account *ec2emu.Server
}

func newRig(t *testing.T, parameters map[string]string, faults ...string) rig {
	t.Helper()
	account, client := launchertest.Start(t, ec2emu.Config{
		Catalog: launchertest.Catalog(t, "m5.large", "c6i.large", "m5.4xlarge"), StackParameters: parameters,
	})
	for _, fault := range faults {
		words := strings.Fields(fault)
		launchertest.Fault(t, account, words[0], words[1:]...)
	}
	config := Config{
		Cluster: launchertest.Cluster(t, launchertest.Class("default"), launchertest.Pool("default")), Cloud: client,
		Market: launchertest.Market(t, client), Templates: nodeclass.NewTemplates(client), Shortages: pricing.NewShortages(func() {}),
	}
	var err error
	config.Classes, err = nodeclass.NewResolver(nodeclass.Config{
		Cluster: config.Cluster, Cloud: client, Market: config.Market, Templates: config.Templates, Describe: client.Cluster,
		RefreshInterval: time.Hour, Changed: func(string) {}, Revised: config.Shortages.Forget,
	})
	if err != nil {
		t.Fatal(err)
	}
	go config.Classes.Run(t.Context())
	launchertest.Await(t, "the class is looked up", func() bool { return config.Classes.Get("default") != nil })
	return rig{New(config), account}
}

// launch makes one call for a claim of the types in one zone, and returns the types asked for and what held it back.
func (r rig) launch(t *testing.T, types ...string) (asked []string, problem *setback) {
	t.Helper()
	claim := &v1alpha1.NodeClaim{Spec: v1alpha1.NodeClaimSpec{NodePool: "default", NodeClass: "default"}}
	for _, name := range types {
		claim.Spec.Offerings = append(claim.Spec.Offerings,
			v1alpha1.ClaimOffering{InstanceType: name, Zone: "us-east-1a", CapacityType: v1alpha1.CapacityTypeOnDemand})
	}
	launch, problem := r.prepare(t.Context(), []*v1alpha1.NodeClaim{claim})
	if problem != nil {
		return nil, problem
	}
	result, err := r.Cloud.Launch(t.Context(), launch)
	if err != nil {
		t.Fatal(err)
	}
	for _, option := range launch.Options {
		asked = append(asked, option.InstanceType)
	}
	return asked, r.react(launch, result)
}

func TestARefusedTypeIsLearnedUntilItsClassIsEdited(t *testing.T) {
	for fault, want := range map[string]pricing.Shortage{
		"forbid-type m5.large": {Reason: "Forbidden", Message: "service control policy"},
		"unsold m5.large *":    {Reason: "Unsupported", Message: "not supported"},
	} {
		t.Run(fault, func(t *testing.T) {
			r, words := newRig(t, nil), strings.Fields(fault)
			launchertest.Fault(t, r.account, words[0], words[1:]...)
			if _, problem := r.launch(t, "m5.large"); problem != nil {
				t.Fatalf("The refusal taught nothing: %+v", problem)
			}
			facts, _ := r.Market.Type("m5.large")
			shortage := func() *pricing.Shortage {
				return r.Shortages.Of(pricing.Origin{Class: "default"}, facts, "us-east-1a", v1alpha1.CapacityTypeOnDemand, "")
			}
			if got := shortage(); got == nil || got.Reason != want.Reason {
				t.Errorf("The offering's shortage is %+v", got)
			}
			// With this reason the scheduler holds back only the claim's own offerings.
			if _, problem := r.launch(t, "m5.large"); problem == nil || problem.reason != v1alpha1.ReasonNoCapacity ||
				!strings.Contains(problem.message, want.Message) {
				t.Errorf("The second try gave %+v", problem)
			}
			if asked, _ := r.launch(t, "m5.large", "c6i.large"); !slices.Equal(asked, []string{"c6i.large"}) ||
				len(r.account.Instances()) != 1 {
				t.Errorf("Asked for %v, and got %v", asked, r.account.Instances())
			}

			edited := r.Cluster.Class("default").DeepCopy()
			edited.Generation++
			if _, err := r.Cluster.Mortise.MortiseV1alpha1().EC2NodeClasses().Update(t.Context(), edited,
				metav1.UpdateOptions{}); err != nil {
				t.Fatal(err)
			}
			launchertest.Await(t, "the type is offered again", func() bool { return shortage() == nil })
		})
	}
}

func TestANodeIsNotLaunchedWhereItsPodsWouldGetNoAddress(t *testing.T) {
	r := newRig(t, nil, "full-subnet us-east-1a 12")
	if _, problem := r.launch(t, "m5.4xlarge"); problem == nil || problem.reason != v1alpha1.ReasonSubnetFull {
		t.Errorf("A type that takes 30 addresses gave %+v", problem)
	}
	if asked, _ := r.launch(t, "m5.4xlarge", "m5.large"); !slices.Equal(asked, []string{"m5.large"}) {
		t.Errorf("Asked for %v", asked)
	}
}

func TestTheStackLetsDisksUseTheAccountsOwnKey(t *testing.T) {
	for keys, survives := range map[string]bool{"": false, ec2emu.DiskKey: true} {
		r := newRig(t, map[string]string{"DiskKeyArns": keys}, "disk-key default")
		r.launch(t, "m5.large")
		if launched := r.account.Instances(); len(launched) != 1 || cloud.InstanceState(launched[0].State).IsEnding() == survives {
			t.Errorf("With the keys %q, the instances are %v", keys, launched)
		}
	}
}

package sweep

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/api/v1alpha1/client/clientset/fake"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/launchertest"
	"github.com/mortise-autoscaler/mortise/test/ec2emu"
)

type rig struct {
	Sweeper
	t          *testing.T
	account    *ec2emu.Server
	terminated []string
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t}
	r.account, r.Cloud = launchertest.Account(t)
	r.Terminate = func(id string) { r.terminated = append(r.terminated, id) }
	return r
}

func (r *rig) instance(token string) string {
	tags := r.Cloud.OwnerTags()
	tags[cloud.TagLaunch], tags[cloud.TagNodePool], tags[cloud.TagNodeClass] = token, "pool", "class"
	return launchertest.Instance(r.t, r.account, tags)
}

// expectSweep sweeps once, and expects just these instances to be terminated.
func (r *rig) expectSweep(want ...string) {
	r.t.Helper()
	r.terminated = nil
	if err := r.sweep(r.t.Context(), false); err != nil {
		r.t.Fatal(err)
	}
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(r.terminated))); diff != "" {
		r.t.Errorf("Terminated (-want +got):\n%s", diff)
	}
}

func (r *rig) expectFailedSweep() {
	r.t.Helper()
	if err := r.sweep(r.t.Context(), false); err == nil || len(r.terminated) > 0 {
		r.t.Errorf("The sweep terminated %v, and gave the error %v", r.terminated, err)
	}
}

func nodeOf(id string, taints ...corev1.Taint) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: id, Labels: map[string]string{v1alpha1.LabelNodeClaim: "claim-" + id}, Finalizers: []string{v1alpha1.Finalizer},
		},
		Spec: corev1.NodeSpec{ProviderID: "aws:///us-east-1a/" + id, Taints: taints},
	}
}

func claimOf(id string) *v1alpha1.NodeClaim {
	return &v1alpha1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: "claim-" + id}, Status: v1alpha1.NodeClaimStatus{InstanceID: id}}
}

func TestOnlyAnIdleOrphanIsTerminatedAndOnlyAtSecondSight(t *testing.T) {
	r := newRig(t)
	owned, working, bare, booting, stopped := r.instance("a"), r.instance("a"), r.instance("a"), r.instance("a"), r.instance("a")
	r.instance("under-way")
	launching := claimOf("launching")
	launching.Status = v1alpha1.NodeClaimStatus{Launch: &v1alpha1.Launch{Token: "under-way"}}
	launchertest.Instance(t, r.account, map[string]string{cloud.TagCluster: "another"})
	launchertest.Fault(t, r.account, "stop", stopped)
	r.Cluster = launchertest.Cluster(t, claimOf(owned), launching,
		nodeOf(working), nodeOf(stopped), nodeOf(booting, corev1.Taint{Key: v1alpha1.TaintUnregistered}))
	r.expectSweep()
	r.expectSweep(bare, booting, stopped)
}

func TestAWorkingNodeGetsItsClaimBack(t *testing.T) {
	r := newRig(t)
	id, own := r.instance("a"), corev1.Taint{Key: "team", Effect: corev1.TaintEffectNoSchedule}
	pool := &v1alpha1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "pool"}}
	pool.Spec.Template.Spec.TerminationGracePeriod = "1h"
	r.Cluster = launchertest.Cluster(t, pool, nodeOf(id, own, corev1.Taint{Key: corev1.TaintNodeNotReady}))
	r.expectSweep()
	r.expectSweep()
	claim, err := r.Cluster.Mortise.MortiseV1alpha1().NodeClaims().Get(t.Context(), "claim-"+id, metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	want := v1alpha1.NodeClaimSpec{
		NodePool: "pool", NodeClass: "class", TerminationGracePeriod: "1h", Taints: []corev1.Taint{own},
		Offerings: []v1alpha1.ClaimOffering{{InstanceType: "m5.large", Zone: "us-east-1a", CapacityType: v1alpha1.CapacityTypeOnDemand}},
		Labels:    map[string]string{}, Purpose: "adopted: the node was working and had no NodeClaim",
	}
	if diff := cmp.Diff(want, claim.Spec); diff != "" {
		t.Error(diff)
	}
}

func TestManyOrphansHaltTheSweep(t *testing.T) {
	for name, test := range map[string]struct {
		orphans, owned int
		halts          bool
	}{
		"a few":        {3, 0, false},
		"many":         {4, 35, true},
		"only a tenth": {4, 36, false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			var claims []runtime.Object
			for range test.owned {
				claims = append(claims, claimOf(r.instance("a")))
			}
			var want []string
			for range test.orphans {
				if id := r.instance("a"); !test.halts {
					want = append(want, id)
				}
			}
			r.Cluster = launchertest.Cluster(t, claims...)
			r.expectSweep()
			r.expectSweep(want...)
			if orphans, halted := r.Found(); orphans != int64(test.orphans) || halted != test.halts {
				t.Errorf("It found %d orphans, and halted is %t", orphans, halted)
			}
		})
	}
}

func TestNothingIsTerminatedAfterAFailedListingOrOnTheWordOfACache(t *testing.T) {
	r := newRig(t)
	id := r.instance("a")
	r.Cluster = launchertest.Cluster(t)
	r.expectSweep()
	launchertest.Fault(t, r.account, "fail", "DescribeInstances", "NewCode")
	r.expectFailedSweep()
	launchertest.Fault(t, r.account, "clear")
	r.expectSweep()

	// The caches stay on the first client.
	server := fake.NewSimpleClientset(claimOf(id))
	r.Cluster.Mortise = server
	r.expectSweep()
	r.expectSweep()
	server.PrependReactor("list", "nodeclaims", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, errors.New("no answer")
	})
	r.expectFailedSweep()
	r.expectFailedSweep()
}

func TestANodeIsDeletedOnlyOnceItsInstanceIsSurelyGone(t *testing.T) {
	r := newRig(t)
	ready, foreign := nodeOf("i-ready"), nodeOf("i-foreign")
	ready.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	foreign.Finalizers = nil
	r.Cluster = launchertest.Cluster(t, ready, foreign, claimOf("i-claimed"),
		nodeOf("i-claimed"), nodeOf("i-ending"), nodeOf("i-ended"), nodeOf("i-new"), nodeOf("i-long-missing"))
	long := time.Now().Add(-2 * cloud.ConsistencyWindow)
	r.missingSince = map[string]time.Time{}
	err := r.removeDeadNodes(t.Context(),
		[]cloud.Instance{{ID: "i-ending", State: cloud.StateShuttingDown}, {ID: "i-ended", State: cloud.StateTerminated}},
		map[string]time.Time{"i-long-missing": long, "i-ready": long, "i-foreign": long, "i-claimed": long})
	nodes, listErr := r.Cluster.Kube.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
	if err := errors.Join(err, listErr); err != nil {
		t.Fatal(err)
	}
	var left []string
	for _, node := range nodes.Items {
		left = append(left, node.Name)
	}
	slices.Sort(left)
	if diff := cmp.Diff([]string{"i-claimed", "i-ending", "i-foreign", "i-new", "i-ready"}, left); diff != "" {
		t.Error(diff)
	}
}

func TestAProfileIsDeletedOnlyWhenOldAndUnused(t *testing.T) {
	r := newRig(t)
	r.Cluster = launchertest.Cluster(t, &v1alpha1.EC2NodeClass{Spec: v1alpha1.EC2NodeClassSpec{Role: ec2emu.NodeRole}})
	if err := errors.Join(r.Cloud.EnsureProfile(t.Context(), ec2emu.NodeRole), r.Cloud.EnsureProfile(t.Context(), ec2emu.OtherNodeRole)); err != nil {
		t.Fatal(err)
	}
	ofClass, other := r.Cloud.ProfileName(ec2emu.NodeRole), r.Cloud.ProfileName(ec2emu.OtherNodeRole)
	for _, step := range []struct {
		name     string
		interval time.Duration
		live     []cloud.Instance
		stays    bool
	}{
		{"young", time.Hour, nil, true},
		{"in use", 0, []cloud.Instance{{InstanceProfile: other}}, true},
		{"old and unused", 0, nil, false},
	} {
		r.Interval = step.interval
		err := r.deleteUnusedProfiles(t.Context(), step.live)
		if left := r.account.InstanceProfiles(); err != nil || left[ofClass] == "" || (left[other] != "") != step.stays {
			t.Errorf("%s: the profiles are %v, and the error is %v", step.name, left, err)
		}
	}
}

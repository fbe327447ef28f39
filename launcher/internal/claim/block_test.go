package claim

import (
	"math"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/drain"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
	"github.com/mortise-autoscaler/mortise/launcher/internal/launchertest"
	"github.com/mortise-autoscaler/mortise/launcher/internal/nodeclass"
	"github.com/mortise-autoscaler/mortise/test/ec2emu"
)

func TestWhenABlocksNodeIsDrained(t *testing.T) {
	reclaim := time.Now()
	pod := func(age time.Duration, graceSeconds int64) *corev1.Pod {
		return &corev1.Pod{
			Status: corev1.PodStatus{StartTime: &metav1.Time{Time: reclaim.Add(-age)}},
			Spec:   corev1.PodSpec{TerminationGracePeriodSeconds: &graceSeconds},
		}
	}
	const old = 24 * time.Hour
	finished := pod(old, 3600)
	finished.Status.Phase = corev1.PodSucceeded
	for name, test := range map[string]struct {
		pods []*corev1.Pod
		lead time.Duration
	}{
		"an empty node":             {nil, nodeclass.BlockClosesBefore},
		"the slowest pod decides":   {[]*corev1.Pod{pod(old, 30), pod(old, 2400), finished}, 50 * time.Minute},
		"a quick pod":               {[]*corev1.Pod{pod(old, 30)}, nodeclass.BlockClosesBefore},
		"an endless grace period":   {[]*corev1.Pod{pod(old, math.MaxInt64)}, 70 * time.Minute},
		"a slow pod that came late": {[]*corev1.Pod{pod(45*time.Minute, 2400)}, nodeclass.BlockClosesBefore},
	} {
		if lead := reclaim.Sub(drainTime(reclaim, test.pods)); lead != test.lead {
			t.Errorf("%s: the drain begins %s ahead, want %s", name, lead, test.lead)
		}
	}
}

func TestANodeFollowsItsBlockEvenIfItsClassDoesNot(t *testing.T) {
	account, client := launchertest.Start(t, ec2emu.Config{Catalog: launchertest.Catalog(t, "m5.large")})
	now := time.Now().Truncate(time.Second)
	id := account.AddReservation(ec2emu.Reservation{Type: "m5.large", Zone: "us-east-1a", Count: 1, CapacityBlock: true, End: now.Add(24 * time.Hour)})
	// The block was extended while no launcher ran.
	cluster := launchertest.Cluster(t, launchertest.Class("default"), &v1alpha1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: "node"}, Spec: v1alpha1.NodeClaimSpec{NodeClass: "default"},
		Status: v1alpha1.NodeClaimStatus{ReservationID: id, ReclaimTime: &metav1.Time{Time: now.Add(time.Minute)}},
	})
	classes, err := nodeclass.NewResolver(nodeclass.Config{
		Cluster: cluster, Cloud: client, Market: launchertest.Market(t, client), Templates: nodeclass.NewTemplates(client),
		Describe: client.Cluster, RefreshInterval: time.Hour, Changed: func(string) {}, Revised: func(string) {},
	})
	if err != nil {
		t.Fatal(err)
	}
	c := &Controller{Config: Config{Cluster: cluster, Classes: classes}, starting: kube.NewQueue("test")}
	settle := func() *v1alpha1.NodeClaim {
		for changed := true; changed; {
			if changed, err = c.followBlock(t.Context(), launchertest.Claim(t, cluster, "node")); err != nil {
				t.Fatal(err)
			}
		}
		return cluster.Claim("node")
	}
	if claim := settle(); kube.IsInterrupted(claim) {
		t.Fatal("The node was interrupted before EC2 was asked")
	}
	go classes.Run(t.Context())
	for _, step := range []struct {
		reclaimIn     time.Duration
		isInterrupted bool
	}{{23 * time.Hour, false}, {9 * time.Minute, true}, {24 * time.Hour, true}} {
		reclaim := &metav1.Time{Time: now.Add(step.reclaimIn)}
		account.EndBlock(id, reclaim.Add(30*time.Minute))
		classes.Refresh("default")
		launchertest.Await(t, "the new end is known", func() bool {
			class := classes.Get("default")
			return class != nil && class.ReclaimTime(id).Equal(reclaim)
		})
		claim := settle()
		if kube.IsInterrupted(claim) != step.isInterrupted || !drain.Deadline(claim).Equal(reclaim.Time) {
			t.Errorf("With %s left, the claim has the status %+v", step.reclaimIn, claim.Status)
		}
	}
}

func TestAPoolsGracePeriodDoesNotCutABlocksDrainShort(t *testing.T) {
	reclaim := metav1.NewTime(time.Now().Add(70 * time.Minute)).Rfc3339Copy()
	claim := &v1alpha1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: new(metav1.Now())}, Spec: v1alpha1.NodeClaimSpec{TerminationGracePeriod: "15m"},
		Status: v1alpha1.NodeClaimStatus{ReclaimTime: &reclaim},
	}
	if left := drain.Deadline(claim).Sub(claim.DeletionTimestamp.Time); left != 15*time.Minute {
		t.Errorf("A deletion has %s", left)
	}
	if endBlock(claim); !drain.Deadline(claim).Equal(reclaim.Time) {
		t.Errorf("The block's end has the deadline %s, want %s", drain.Deadline(claim), reclaim)
	}
}

package provisioning

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

func TestWhatShowsANodeToBeInService(t *testing.T) {
	const whole, partly = v1alpha1.ReasonInService, v1alpha1.ReasonPartlyInService
	taint := func(key string) corev1.Taint { return corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule} }
	pending, foreseen := cluster.Waiter{Pod: &corev1.Pod{}}, cluster.Waiter{Pod: &corev1.Pod{}, Foreseen: true}
	moved := cluster.Waiter{Pod: snapshot.OnNode(&corev1.Pod{}, "leaving")}
	none, noGPU := cluster.Obstacle{}, cluster.Obstacle{Resource: "nvidia.com/gpu"}
	seat := func(owner string, waiter cluster.Waiter, obstacle cluster.Obstacle) *cluster.Seating {
		return &cluster.Seating{Seat: &seats.Seat{Key: seats.Key{Owner: owner}}, Waiters: []cluster.Waiter{waiter}, Obstacle: obstacle}
	}
	type seated = []*cluster.Seating
	for name, test := range map[string]struct {
		seats   seated
		runsPod bool
		taint   string
		want    string
	}{
		"a pod runs":                          {runsPod: true, want: whole},
		"room for a pod to come":              {seats: seated{seat("a", foreseen, none)}, want: whole},
		"room for a successor":                {seats: seated{seat("a", moved, none)}, want: whole},
		"a pod waits only for another to go":  {seats: seated{seat("held-up", pending, none)}, want: whole},
		"a static node with its pool's taint": {taint: "pool", want: whole},
		"a static node with another":          {taint: "agent"},
		"a pending pod is not bound yet":      {seats: seated{seat("a", pending, none)}},
		"headroom lacks its GPU":              {seats: seated{seat("a", foreseen, noGPU)}},
		"one pod runs and one lacks its GPU":  {runsPod: true, seats: seated{seat("a", pending, noGPU)}, want: partly},
		"a pod runs before the start-up ends": {runsPod: true, taint: "startup", want: partly},
		"a gang waits for its other nodes":    {seats: seated{seat("a", pending, cluster.Obstacle{Unopened: true, Gang: true})}, want: partly},
	} {
		node := &cluster.Node{Node: snapshot.Node{Claim: &v1alpha1.NodeClaim{}, Real: &corev1.Node{}, Info: framework.NewNodeInfo()}, Seats: test.seats}
		node.Claim.Spec.Taints, node.Claim.Spec.StartupTaints = []corev1.Taint{taint("pool")}, []corev1.Taint{taint("startup")}
		if test.taint != "" {
			node.Real.Spec.Taints = []corev1.Taint{taint(test.taint)}
		}
		if test.runsPod {
			node.Info = framework.NewNodeInfo(&corev1.Pod{})
		}
		r := &round{Buyer: &Buyer{heldUp: sets.New(seats.Key{Owner: "held-up"})}}
		if got := r.serviceOf(node); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestOnlyANewNodeIsOnTrialForItsStoredSeats(t *testing.T) {
	now := time.Now()
	for name, test := range map[string]struct {
		claimAge, nodeAge time.Duration
		want              bool
	}{
		"a new node":                          {2 * time.Minute, time.Minute, true},
		"an old one that no leader has noted": {time.Hour, 59 * time.Minute, false},
		"an adopted one":                      {time.Minute, time.Hour, false},
	} {
		node := &cluster.Node{Node: snapshot.Node{Claim: &v1alpha1.NodeClaim{}, Real: &corev1.Node{}}}
		node.Claim.CreationTimestamp = metav1.NewTime(now.Add(-test.claimAge))
		node.Real.CreationTimestamp = metav1.NewTime(now.Add(-test.nodeAge))
		node.Claim.Spec.Seats = []v1alpha1.Seat{{Owner: "a", Count: 1}}
		ledger := seats.Ledger{}
		ledger.Restore(node.Claim, now)
		if got := node.IsOnTrial(ledger.On(seats.Host{})[0]); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

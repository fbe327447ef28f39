package claim

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
	"github.com/mortise-autoscaler/mortise/launcher/internal/launchertest"
)

// fleet is a controller with four nodes of ours, of which 0 is the claim's, and six of others'.
type fleet struct {
	*Controller
	t     *testing.T
	claim *v1alpha1.NodeClaim
}

func (f *fleet) must(err error) {
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fleet) set(ready corev1.ConditionStatus, indexes ...int) {
	for _, i := range indexes {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(i)}}
		if i < 4 {
			node.Labels = map[string]string{v1alpha1.LabelManaged: "true"}
		}
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready, LastTransitionTime: metav1.Now()}}
		f.must(f.Cluster.Nodes.GetStore().Add(node))
	}
}

func (f *fleet) down(indexes ...int) { f.set(corev1.ConditionUnknown, indexes...) }
func (f *fleet) up(indexes ...int)   { f.set(corev1.ConditionTrue, indexes...) }

func (f *fleet) unhealthyAfter(after v1alpha1.Duration) {
	pool := &v1alpha1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
	pool.Spec.Disruption.UnhealthyAfter = after
	f.must(f.Cluster.Pools.GetStore().Add(pool))
}

// delete starts the drain, for a move if there is a reason.
func (f *fleet) delete(reason v1alpha1.MoveReason) {
	f.claim.DeletionTimestamp = new(metav1.Now())
	if reason != "" {
		f.claim.Spec.Move = &v1alpha1.Move{Reason: reason}
	}
}

// drains expects the node to count as alive for so long.
func (f *fleet) drains(length time.Duration) {
	f.t.Helper()
	for start := time.Now(); time.Since(start) < length; time.Sleep(10 * time.Second) {
		if f.isDead(f.claim, f.Cluster.Node("0")) {
			f.t.Fatalf("The node counts as dead after %s of %s", time.Since(start), length)
		}
	}
}

func TestWhenANodeCountsAsDead(t *testing.T) {
	// Each case ends at the moment when the node must count as dead.
	for name, story := range map[string]func(*fleet){
		"a repair does not wait again": func(f *fleet) {
			f.unhealthyAfter("1m")
			f.down(0)
			time.Sleep(time.Minute)
			f.delete(v1alpha1.MoveUnhealthy)
		},
		"a dead node that is deleted by hand goes, however many are dead": func(f *fleet) {
			f.down(0, 1, 2, 3)
			time.Sleep(deadAfter)
			f.delete("")
		},
		"a node dies in the middle of a drain": func(f *fleet) {
			f.unhealthyAfter("30m")
			f.delete(v1alpha1.MoveDrifted)
			f.drains(time.Hour)
			f.down(0)
			f.drains(deadAfter)
		},
		"a pool without repair has dead nodes too": func(f *fleet) {
			f.unhealthyAfter(v1alpha1.Never)
			f.down(0, 1)
			f.delete("")
			f.drains(deadAfter)
		},
		"a Ready node with another fault is drained, through a blip": func(f *fleet) {
			f.delete(v1alpha1.MoveUnhealthy)
			f.drains(time.Hour)
			f.down(0)
			f.drains(4 * time.Minute)
			f.up(0)
			f.down(0)
			f.drains(deadAfter)
		},
		"the last node to come back from an outage has the whole wait": func(f *fleet) {
			f.delete(v1alpha1.MoveUnderutilized)
			f.down(0)
			f.drains(time.Minute)
			f.down(4, 5, 6, 7, 8)
			f.drains(time.Hour)
			f.up(4, 5, 6, 7, 8)
			f.drains(deadAfter)
		},
		"an interruption during an outage of our own nodes is nobody's verdict": func(f *fleet) {
			f.down(0, 1, 2)
			time.Sleep(time.Hour)
			kube.Set(f.claim, v1alpha1.ConditionInterrupted, true, "ScheduledMaintenance", "")
			f.delete("")
			f.drains(time.Hour)
			f.up(1, 2)
			f.drains(deadAfter)
		},
	} {
		t.Run(name, func(t *testing.T) {
			controller := &Controller{Config: Config{Cluster: launchertest.Cluster(t)}, waits: map[string]map[wait]time.Time{}}
			synctest.Test(t, func(t *testing.T) {
				f := &fleet{controller, t, &v1alpha1.NodeClaim{Spec: v1alpha1.NodeClaimSpec{NodePool: "default"}}}
				f.up(0, 1, 2, 3, 4, 5, 6, 7, 8, 9)
				story(f)
				if !f.isDead(f.claim, f.Cluster.Node("0")) {
					t.Error("The node does not count as dead")
				}
			})
		})
	}
}

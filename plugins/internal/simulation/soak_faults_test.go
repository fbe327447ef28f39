package simulation

import (
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

func (a *author) length() time.Duration { return pick[time.Duration](a, 5, 30, 120, 600) * time.Second }

// moment is how long the scheduler is out of touch. The promises allow for the longest.
func (a *author) moment() time.Duration { return pick[time.Duration](a, 1, 3, 8, 20) * time.Second }

// faults are those of the sandbox, and of the scheduler's own process.
var faults = []func(*author) step{
	func(a *author) step {
		length := a.length()
		lacking := v1alpha1.ClaimOffering{
			InstanceType: pick(a, "", pick(a, instanceTypes...)), Zone: pick(a, "", pick(a, zones...)),
			CapacityType: pick(a, "", v1alpha1.CapacityTypeSpot),
		}
		text := fmt.Sprintf("EC2 has no %q %q in %q for %s", lacking.CapacityType, lacking.InstanceType, lacking.Zone, length)
		return act(text, func(w *world) {
			w.lacking[lacking]++
			w.lasts(length, func() { w.lacking[lacking]-- })
		})
	},
	func(a *author) step {
		quota := pick[int64](a, 4, 8, 12, 20)
		return act(fmt.Sprintf("the account's quota is %d vCPUs from now on", quota), func(w *world) { w.quota = quota })
	},
	func(a *author) step {
		more := pick[int64](a, 2, 4, 8)
		return act(fmt.Sprintf("the account's quota leaves %d more vCPUs", more), func(w *world) {
			w.quota = 1 << 20
			w.quota += more - w.quotaLeft()
		})
	},
	func(a *author) step {
		length := a.length()
		return act(fmt.Sprint("EC2 does not answer for ", length), func(w *world) {
			w.outages++
			w.lasts(length, func() { w.outages-- })
		})
	},
	func(a *author) step {
		how := pick(a, spoilers...)
		return act("the next launch ends in "+how, func(w *world) { w.spoilNext = how })
	},
	func(a *author) step {
		how, length := pick(a, spoilers...), a.length()
		return act(fmt.Sprintf("launches end in %s for %s", how, length), func(w *world) {
			w.spoilAll = how
			w.lasts(length, func() { w.spoilAll = "" })
		})
	},
	func(a *author) step { return a.onNode("EC2 gives notice for %s", isServing, (*world).interrupt) },
	func(a *author) step { return a.onNode("the instance of %s dies", isServing, (*world).crash) },
	func(a *author) step {
		length := pick(a, a.length(), forever)
		return a.onNode("%s is not Ready for "+length.String(), isServing, func(w *world, claim *v1alpha1.NodeClaim) {
			if w.setHealth(claim.Name, corev1.ConditionUnknown); length != forever {
				w.lasts(length, func() { w.setHealth(claim.Name, corev1.ConditionTrue) })
			}
		})
	},
	func(a *author) step {
		return a.onNode("someone deletes %s", func(claim *v1alpha1.NodeClaim) bool { return claim.DeletionTimestamp == nil }, (*world).doom)
	},
	func(a *author) step {
		length := a.moment()
		return act(fmt.Sprint("the scheduler is killed, and another leads after ", length), func(w *world) { w.killScheduler(length) })
	},
	func(a *author) step {
		writes := 1 + a.IntN(4)
		return act(fmt.Sprint("the scheduler is killed after write ", writes), func(w *world) { w.writesToLive = writes })
	},
	func(a *author) step {
		resource, length := pick(a, "*", "pods", "nodes", "nodeclaims", "nodepools"), a.moment()
		return act(fmt.Sprintf("the scheduler's watch of %s lags for %s", resource, length), func(w *world) {
			for name, table := range w.byResource {
				if resource == "*" || resource == name.Resource {
					table.lag()
				}
			}
			w.troubles(length, func() {
				for _, table := range w.tables {
					table.catchUp()
				}
			})
		})
	},
	func(a *author) step {
		resource, length := pick(a, "*", "pods", "nodes", "nodeclaims", "nodepools"), a.moment()
		return act(fmt.Sprintf("writes to %s fail for %s", resource, length), func(w *world) {
			w.unwritable[resource]++
			w.troubles(length, func() { w.unwritable[resource]-- })
		})
	},
	func(a *author) step {
		length := a.moment()
		return act(fmt.Sprint("the replies to writes are lost for ", length), func(w *world) {
			w.losingReplies++
			w.troubles(length, func() { w.losingReplies-- })
		})
	},
	func(a *author) step {
		length := a.length()
		return act(fmt.Sprint("passes and writes take up to 2s for ", length), func(w *world) {
			w.slowdowns++
			w.troubles(length, func() { w.slowdowns-- })
		})
	},
}

const forever = 1000 * time.Hour

// schedulerFaults are those in force.
type schedulerFaults struct {
	writesToLive, losingReplies, slowdowns int
	unwritable                             map[string]int
	// troubledUntil is when the last of them ends.
	troubledUntil time.Time
}

// lasts undoes a fault after a while. The cluster is not calm until then.
func (w *world) lasts(length time.Duration, undo func()) {
	w.calmFrom = max(w.calmFrom, w.Elapsed()+length)
	w.after(length, undo)
}

// troubles is lasts for a fault that keeps the scheduler from acting at once.
func (w *world) troubles(length time.Duration, undo func()) {
	if end := w.clock.Now().Add(length); end.After(w.troubledUntil) {
		w.troubledUntil = end
	}
	w.lasts(length, undo)
}

func (w *world) killScheduler(length time.Duration) {
	if w.scheduler != nil {
		w.scheduler.kill()
		w.scheduler = nil
		w.troubles(length, w.startScheduler)
	}
}

var errFault = apierrors.NewInternalError(errors.New("a fault was injected"))

func (w *world) answerScheduler(action clienttesting.Action) (runtime.Object, error) {
	resource := action.GetResource().Resource
	if list, isList := action.(clienttesting.ListAction); isList && list.GetListRestrictions().Fields.Matches(succeeded) &&
		!list.GetListRestrictions().Fields.Empty() {
		return &corev1.PodList{Items: w.succeeded}, nil
	}
	if action.GetVerb() == "get" || action.GetVerb() == "list" {
		return w.serve(action)
	}
	// Under a quota that is used up, launches are tried for ever, and cost nothing.
	if w.quota == 0 {
		w.stir("the scheduler wrote to " + resource)
	}
	if w.unwritable["*"]+w.unwritable[resource] > 0 {
		return nil, errFault
	}
	object, err := w.serve(action)
	if w.writesToLive--; w.writesToLive == 0 {
		w.note("the scheduler is killed")
		w.killScheduler(15 * time.Second)
	}
	// The scheduler finds out what became of a binding.
	if w.losingReplies > 0 && action.GetSubresource() != "binding" {
		return nil, errFault
	}
	return object, err
}

func (w *world) lateness() time.Duration {
	if w.slowdowns == 0 {
		return 0
	}
	return time.Duration(w.random.IntN(2000)) * time.Millisecond
}

// doom deletes a claim, as someone other than the scheduler.
func (w *world) doom(claim *v1alpha1.NodeClaim) {
	w.doomed[claim.Name] = true
	// It may have gone.
	_ = w.Claims.delete(claim.Name)
}

// interrupt also hides the offering, as the launcher does.
func (w *world) interrupt(claim *v1alpha1.NodeClaim) {
	w.hide(v1alpha1.ReasonNoCapacity, func(o v1alpha1.ClaimOffering) bool { return isSame(o, claim.Status) })
	w.doom(w.Claims.change(claim, func(claim *v1alpha1.NodeClaim) {
		claim.Status.InterruptionTime = &metav1.Time{Time: w.clock.Now().Add(2 * time.Minute)}
		w.setCondition(claim, v1alpha1.ConditionInterrupted, "SpotInterruption")
	}))
}

func (w *world) crash(claim *v1alpha1.NodeClaim) {
	w.setHealth(claim.Name, corev1.ConditionUnknown)
	w.doomed[claim.Name] = true
	w.lasts(20*time.Second, func() {
		w.doom(claim)
		w.terminate(claim)
	})
}

// setHealth does what the node controller and the launcher do about a kubelet that stops or resumes reporting.
func (w *world) setHealth(name string, health corev1.ConditionStatus) {
	const deadAfter = 5 * time.Minute
	if node := w.Nodes.Get(name); node == nil || node.Status.Conditions[0].Status == health {
		return
	}
	since := metav1.NewTime(w.clock.Now())
	w.upset = since.Time
	w.editNode(name, func(node *corev1.Node) {
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: health, LastTransitionTime: since}}
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeUnreachable })
		if health != corev1.ConditionTrue {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoSchedule})
		}
	})
	for _, pod := range w.workloadsOn(name) {
		w.setReady(pod, health)
	}
	var mourn func()
	mourn = func() {
		if node := w.Nodes.Get(name); node == nil || node.Status.Conditions[0].LastTransitionTime != since || health == corev1.ConditionTrue {
			return
		}
		for _, pod := range w.workloadsOn(name) {
			w.stop(pod, false)
		}
		if claim := w.Claims.Get(name); claim.DeletionTimestamp != nil {
			w.terminate(claim)
		}
		w.after(10*time.Second, mourn)
	}
	w.after(deadAfter, mourn)
}

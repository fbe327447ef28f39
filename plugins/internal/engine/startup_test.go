package engine_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/headroom"
	"github.com/mortise-autoscaler/mortise/test/scenario"
)

const networkTaint = "example.com/network-not-ready"

func neverOpens(reason string) func(*machine) { return func(m *machine) { m.failure = reason } }

func tainted(key string) func(*machine) {
	return func(m *machine) { m.node.Spec.Taints = append(m.node.Spec.Taints, noSchedule(key)) }
}

func withoutGPU(m *machine) { delete(m.node.Status.Allocatable, "nvidia.com/gpu") }

func (w *world) setGPUs(name, count string) {
	w.changeNode(name, func(node *corev1.Node) { node.Status.Allocatable["nvidia.com/gpu"] = resource.MustParse(count) })
}

func hasty(pool *v1alpha1.NodePool) *v1alpha1.NodePool {
	pool.Spec.StartupTimeout = "1m"
	return pool
}

func TestNodesThatNeverBecomeReadyAreTriedOneAtATime(t *testing.T) {
	start(t, "", func(w *world) {
		w.inject(neverOpens(v1alpha1.ReasonNeverReady))
		w.apply(hasty(Pool("default", "m5.xlarge")), Deployment("web", 10, "1", "100Mi"))
		first := w.awaitBreaker("default", v1alpha1.ReasonNeverReady, 1)
		w.awaitReason("web", v1alpha1.ReasonLaunchesPaused, v1alpha1.ReasonNeverReady)

		// A scheduler that forgot the breaker would launch four again.
		w.restartEngine()
		second := w.awaitBreaker("default", v1alpha1.ReasonNeverReady, 2)
		w.expect(second > first, "the pause went from %s to %s", first, second)
		w.holds("one node is tried at a time", 3*time.Minute, func() bool { return len(w.running()) <= 1 })
		w.scale("web", 0)
		w.awaitEmpty()
		all := w.machines()
		w.expect(len(all) > 4, "there was no second try")
		for i := 4; i < len(all); i++ {
			overlaps := slices.ContainsFunc(all[:i], func(earlier machine) bool { return earlier.ended.After(all[i].launched) })
			w.expect(!overlaps, "launch %d came while another ran", i+1)
		}
	})
}

func TestAPoolWhoseNodesNeverJoinGivesWayUntilItChanges(t *testing.T) {
	start(t, "", func(w *world) {
		w.inject(func(m *machine) {
			if m.InstanceType == "m5.large" {
				m.failure = v1alpha1.ReasonNeverJoined
			}
		})
		broken := hasty(Pool("broken", "m5.large"))
		broken.Spec.Weight = 10
		w.apply(broken, Pool("fallback", "c5.large"), Deployment("web", 1, "1500m", "1Gi"))
		w.awaitReady("web", 1)
		w.awaitBreaker("broken", v1alpha1.ReasonNeverJoined, 1)
		w.awaitNodes("broken")
		w.expectLaunched("m5.large", "c5.large")

		// With nothing to buy, only the change can close the breaker.
		w.inject(nil)
		broken.Spec.StartupTimeout = "10m"
		w.apply(broken)
		w.pass(2 * time.Second)
		w.expectNoBreaker("broken")
		w.expect(meta.IsStatusConditionTrue(w.poolStatus("broken").Conditions, v1alpha1.ConditionLaunchesHealthy), "it is not healthy")
		w.scale("web", 3)
		w.awaitReady("web", 3)
		w.expectLaunched(append(large(3), "c5.large")...)
	})
}

// withStartUpTaint runs a test with a pool that declares the taint that its nodes start with, and one that does not.
func withStartUpTaint(t *testing.T, test func(*world)) {
	t.Parallel()
	for _, name := range []string{"declared", "undeclared"} {
		t.Run(name, func(t *testing.T) {
			start(t, "", func(w *world) {
				pool := Pool("default", "m5.large")
				if pool.Spec.StartupTimeout = "2m"; name == "declared" {
					pool.Spec.Template.Spec.StartupTaints = []corev1.Taint{noSchedule(networkTaint)}
				} else {
					w.inject(tainted(networkTaint))
				}
				w.apply(pool, Deployment("web", 1, "1", "1Gi"))
				w.awaitNodes("default", "m5.large")
				test(w)
			})
		})
	}
}

func TestAStartUpTaintThatGoesCostsOneLaunch(t *testing.T) {
	withStartUpTaint(t, func(w *world) {
		w.holds("the pod waits", time.Minute, func() bool { return w.bound("web") == 0 })
		w.untaint(w.claims()[0].Name, networkTaint)
		w.awaitReady("web", 1)
		w.expectLaunched("m5.large")
	})
}

func TestAStartUpTaintThatStaysIsNamedAndItsNodeGoes(t *testing.T) {
	withStartUpTaint(t, func(w *world) {
		first := w.claims()
		w.awaitBreaker("default", v1alpha1.ReasonTaintStayed, 1)
		w.awaitEvent("web-", v1alpha1.ReasonLaunchesPaused, networkTaint)
		w.await("the node goes", func() bool { return w.kept(first...) == 0 })
		w.scale("web", 0)
		w.awaitEmpty()
	})
}

func TestALateGPUCostsOneLaunch(t *testing.T) {
	start(t, "", func(w *world) {
		w.inject(withoutGPU)
		w.apply(Pool("t4", "g4dn.xlarge"), Pool("a10", "g5.xlarge"), Deployment("train", 1, "1", "1Gi", GPUs(1)))
		w.holds("the pod waits", 3*time.Minute, func() bool { return w.bound("train") == 0 })
		w.setGPUs(w.claims()[0].Name, "1")
		w.awaitReady("train", 1)
		w.expectLaunched("g4dn.xlarge")
	})
}

func TestNodesThatWaitForAGPUGoWithTheirPods(t *testing.T) {
	start(t, "", func(w *world) {
		w.inject(withoutGPU)
		w.apply(Pool("default", "g4dn.xlarge"), Deployment("model", 2, "1", "1Gi", GPUs(1)))
		w.awaitEvent("model-", "nvidia.com/gpu", "device plugin")
		w.scale("model", 0)
		w.awaitEmpty()
	})
}

func TestAMissingResourceNeverCostsWorkingPodsTheirNode(t *testing.T) {
	start(t, "", func(w *world) {
		w.inject(withoutGPU)
		w.apply(hasty(Pool("default", "g4dn.xlarge")), Pod("train", "1", "1Gi", GPUs(1)), Pod("web", "1", "1Gi"))
		w.awaitReady("web", 1)
		shared := w.claims()
		w.awaitBreaker("default", v1alpha1.ReasonResourceMissing, 1)
		w.awaitEvent("train", "nvidia.com/gpu")
		w.holds("the working pod keeps its node", 2*time.Minute, func() bool { return w.kept(shared...) == 1 && w.ready("web") == 1 })
	})
}

// keepRoom gives a pool, from which nothing may be removed, a buffer that fills one node.
func (w *world) keepRoom(pool *v1alpha1.NodePool, cpu string, options ...scenario.PodOption) {
	w.apply(budgeted(pool, "0"), &corev1.PodTemplate{
		ObjectMeta: metav1.ObjectMeta{Name: pool.Name, Namespace: namespace},
		Template:   scenario.Template(pool.Name, cpu, "64Mi", append(options, inPool(pool.Name))...),
	}, buffer(pool.Name, headroom.Spec{PodTemplateRef: &headroom.TemplateReference{Name: pool.Name}, Replicas: new(int32(1))}))
}

// awaitInService waits until a pool has just so many nodes, all in service, and returns their claims.
func (w *world) awaitInService(pool string, count int) []v1alpha1.NodeClaim {
	w.Helper()
	w.await(fmt.Sprintf("pool %s has %d nodes in service", pool, count), func() bool {
		return len(w.claimsIn(pool)) == count && count == len(where(w.claimsIn(pool), func(claim v1alpha1.NodeClaim) bool {
			return hasCondition(claim.Status.Conditions, v1alpha1.ConditionUnfit, v1alpha1.ReasonInService)
		}))
	})
	return w.claimsIn(pool)
}

const repairTaint = "example.com/repair"

func TestANodeThatHasServedIsNeverAFailedLaunch(t *testing.T) {
	t.Parallel()
	unwatched := func(age time.Duration) func(*world, string) {
		return func(w *world, node string) {
			w.pass(age)
			w.stopEngine()
			w.taint(node, repairTaint)
			w.restartEngine()
		}
	}
	for name, spoil := range map[string]func(w *world, node string){
		"tainted": func(w *world, node string) { w.taint(node, repairTaint) },
		"cordoned": func(w *world, node string) {
			w.changeNode(node, func(n *corev1.Node) { n.Spec.Unschedulable = true })
			w.taint(node, corev1.TaintNodeUnschedulable)
		},
		"ailing":                                    func(w *world, node string) { w.setHealthy(node, false) },
		"without its device plugin":                 func(w *world, node string) { w.setGPUs(node, "0") },
		"tainted between leaders":                   unwatched(0),
		"tainted between leaders past its deadline": unwatched(2 * time.Minute),
	} {
		t.Run(name, func(t *testing.T) {
			start(t, "", func(w *world) {
				pool := Pool("default", "g4dn.xlarge")
				pool.Spec.StartupTimeout = "2m"
				w.keepRoom(pool, "1", GPUs(1))
				first := w.awaitInService("default", 1)[0]
				spoil(w, first.Name)
				w.awaitInService("default", 2)
				w.restartEngine()
				w.pass(2 * time.Minute)
				w.expectNoBreaker("default")
				w.expect(w.kept(first) == 1, "the node has gone")
				w.expectLaunched("g4dn.xlarge", "g4dn.xlarge")
			})
		})
	}
}

func TestTaintingEveryNewNodeEndsInABreakerAndTakesNoNodeAway(t *testing.T) {
	start(t, "", func(w *world) {
		w.keepRoom(Pool("default", "m5.large"), "1500m")
		var claims []v1alpha1.NodeClaim
		for count := 1; count <= 3; count++ {
			claims = w.awaitInService("default", count)
			for _, claim := range claims {
				w.taint(claim.Name, repairTaint)
			}
		}
		pause := w.awaitBreaker("default", v1alpha1.ReasonNodeRefusesPods, 1)
		w.holds("nothing more is bought or removed", pause/2, func() bool { return w.kept(claims...) == 3 && len(w.machines()) == 3 })
	})
}

package engine_test

import (
	"cmp"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
	"github.com/mortise-autoscaler/mortise/test/scenario"
)

func TestWeightsTaintsAndLimitsChooseThePool(t *testing.T) {
	start(t, "", func(w *world) {
		preferred, reserved := limited(Pool("preferred", "m5.large"), corev1.ResourceCPU, "4"), Pool("reserved", "t3.large")
		preferred.Spec.Weight = 10
		reserved.Spec.Template.Metadata.Labels = map[string]string{"team": "data", "node-role.kubernetes.io/data": ""}
		reserved.Spec.Template.Spec.Taints = []corev1.Taint{{Key: "team", Value: "data", Effect: corev1.TaintEffectNoSchedule}}
		w.apply(preferred, limited(Pool("fallback", "c5.large"), v1alpha1.ResourceNodes, "1"), reserved, Deployment("web", 1, "1500m", "1Gi"))

		// The second wave is planned while the first is still in flight.
		w.awaitLaunches(1)
		w.expectLaunched("m5.large")
		w.scale("web", 5)
		w.apply(Pod("query", "1", "1Gi", Tolerating("team"), Selecting("team", "data"), Selecting("node-role.kubernetes.io/data", "")))
		w.awaitReady("web", 3)
		w.awaitReady("query", 1)
		w.awaitReason("web", v1alpha1.ReasonLimitReached)
		w.expectLaunched("m5.large", "m5.large", "c5.large", "t3.large")
	})
}

func TestPoolsShareALimitInDollars(t *testing.T) {
	start(t, `{limits: {hourlyCost: "0.30"}}`, func(w *world) {
		// An m5.large costs $0.096, so the first pool has room for one, and both for three.
		first := limited(Pool("first", "m5.large"), v1alpha1.ResourceHourlyCost, "0.1")
		first.Spec.Weight = 10
		w.apply(first, Pool("second", "m5.large"), Deployment("web", 5, "1500m", "100Mi"))
		w.awaitReady("web", 3)
		w.awaitReason("web", v1alpha1.ReasonLimitReached,
			"the limit hourlyCost: 0.3 on all pools together", "counts 0.096", "the limit hourlyCost: 0.1 leaves")
		w.restartEngine()
		w.pass(3 * time.Minute)
		w.expectLaunched(large(3)...)
		got := w.countBy("web", v1alpha1.LabelNodePool)
		w.expect(got["first"] == 1 && got["second"] == 2, "the pods are in the pools %v", got)
	})
}

func TestALaunchThatFindsNoCapacityIsPlannedAgain(t *testing.T) {
	start(t, "", func(w *world) {
		w.set(func() {
			w.launcher.lacks = func(o v1alpha1.ClaimOffering, _ int) bool { return o.InstanceType == "m5.large" }
		})
		w.apply(Pool("default", "m5.large", "m5.4xlarge"), Deployment("web", 1, "1", "1Gi"))
		w.awaitReady("web", 1)
		w.expectLaunched("m5.4xlarge")
		w.scale("web", 0)
		w.awaitEmpty()
	})
}

func TestPodsAreToldWhenClaimsAreRefusedAndServedOnceTheyAreNot(t *testing.T) {
	start(t, "", func(w *world) {
		w.set(func() {
			w.admit = func(object runtime.Object) error {
				if claim, isClaim := object.(*v1alpha1.NodeClaim); isClaim {
					return apierrors.NewForbidden(v1alpha1.Resource("nodeclaims"), claim.Name, errors.New("spending is frozen"))
				}
				return nil
			}
		})
		// With a limit of one, a charge left behind by a refused claim would stop the pool.
		w.apply(limited(Pool("default", "m5.large"), v1alpha1.ResourceNodes, "1"), Deployment("web", 1, "1", "64Mi"))
		w.awaitReason("web", v1alpha1.ReasonClaimNotCreated, "spending is frozen")
		w.set(func() { w.admit = nil })
		took := w.awaitReady("web", 1)
		w.expect(took < snapshot.ChargeTTL, "the pod took %s", took)
	})
}

func TestARefusalIsForgottenOnceItsCauseHasGone(t *testing.T) {
	t.Parallel()
	usable := func() *v1alpha1.NodePool { return Pool("default", "m5.large") }
	stock := func(isAvailable bool) func(*world) {
		return func(w *world) { w.changeOfferings(func(_ string, o *v1alpha1.Offering) { o.Available = isAvailable }) }
	}
	applying := func(objects ...runtime.Object) func(*world) { return func(w *world) { w.apply(objects...) } }
	forOthers := usable()
	forOthers.Spec.Template.Spec.Taints = []corev1.Taint{noSchedule("others")}
	for reason, c := range map[string]struct{ cause, cure func(*world) }{
		v1alpha1.ReasonNoNodePoolMatches:  {applying(forOthers), applying(usable())},
		v1alpha1.ReasonNoInstanceTypeFits: {applying(Pool("default", "c5.large")), applying(usable())},
		v1alpha1.ReasonNoOfferingInStock:  {stock(false), stock(true)},
		v1alpha1.ReasonLimitReached: {
			func(w *world) {
				w.apply(limited(usable(), v1alpha1.ResourceNodes, "1"), Deployment("hog", 1, "1900m", "1Gi"))
				w.awaitReady("hog", 1)
			},
			applying(usable()),
		},
		v1alpha1.ReasonNoNodePool: {func(w *world) { w.remove(usable()) }, applying(usable())},
	} {
		t.Run(reason, func(t *testing.T) {
			start(t, "", func(w *world) {
				w.apply(usable())
				c.cause(w)
				w.apply(Deployment("web", 6, "100m", "5Gi"))
				w.awaitReason("web", reason)
				// A refusal that has stood for a while is believed for longer.
				w.pass(2 * time.Minute)
				c.cure(w)
				w.pass(3 * time.Second)
				waiting := w.told("web", v1alpha1.PodConditionNodePlanned, v1alpha1.ReasonWaitingForNode)
				w.expect(waiting == 6, "%d pods wait for a node", waiting)
				w.awaitReady("web", 6)
				w.expect(w.told("web", v1alpha1.PodConditionNodePlanned) == 0, "a pod that runs still has a reason to wait")
			})
		})
	}
}

func TestBadObjectsStopNothingElse(t *testing.T) {
	start(t, "", func(w *world) {
		nowhere := scenario.Class("nowhere")
		nowhere.Status.Conditions = []metav1.Condition{{
			Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, ObservedGeneration: 1, Message: "no subnet matches",
		}}
		classless, subnetless, mislabelled := Pool("classless", "c5.large"), Pool("subnetless", "c5.large"), Pool("mislabelled", "c5.large")
		classless.Spec.Template.Spec.NodeClassRef.Name, subnetless.Spec.Template.Spec.NodeClassRef.Name = "missing", nowhere.Name
		mislabelled.Spec.Template.Metadata.Labels = map[string]string{"team": "not a label value"}
		w.apply(nowhere, Pool("default", "m5.large"), classless, subnetless, mislabelled, Pool("typeless", "m5.enormous"),
			Pod("orphan", "1", "1Gi", onNode("a-node-that-is-gone")), Pod("volumeless", "1500m", "1Gi", scenario.Mounting("no-such-claim")),
			Pod("errs", "1500m", "1Gi"), Pod("panics", "1500m", "1Gi"), Deployment("web", 3, "1500m", "1Gi"))
		w.awaitReady("web", 3)
		w.awaitReason("volumeless", v1alpha1.ReasonVolumeUnavailable, "no-such-claim")
		w.awaitReason("errs", v1alpha1.ReasonPluginError, unrulyName)
		w.awaitReason("panics", v1alpha1.ReasonPluginError, unrulyName)
		for pool, cause := range map[string]string{
			"classless": "missing does not exist", "subnetless": "subnet", "mislabelled": "not a label value", "typeless": "no instance type",
		} {
			w.awaitPool(pool, v1alpha1.ConditionReady, "", cause)
			w.expect(meta.IsStatusConditionFalse(w.poolStatus(pool).Conditions, v1alpha1.ConditionReady), "pool %s is Ready", pool)
		}

		// With a node that has room, the plugin also fails in the scheduling cycle.
		w.apply(Deployment("panics", 1, "10m", "10Mi"), Deployment("errs", 1, "10m", "10Mi"))
		w.scale("web", 4)
		w.awaitReady("web", 4)
		w.expectLaunched(large(4)...)
		w.scale("web", 0)
		w.awaitEmpty()
	})
}

func TestBuyingNeverWaitsForAPass(t *testing.T) {
	run(t, nil, func(w *world) {
		w.deploy("stuck", 1, "500m")
		w.deploy("big", 1, "6")
		w.awaitReady("big", 1)
		gate := make(chan struct{})
		release := sync.OnceFunc(func() { close(gate) })
		defer release()
		w.stuck.Store(&gate)
		w.scale("big", 0)
		w.await("a pass tries a smaller node for the pod", w.isBlocked.Load)

		w.deploy("urgent", 1, "12")
		took := w.awaitReady("urgent", 1)
		w.expect(took < bootTime+readyTime+5*time.Second, "the pod took %s", took)
		w.expectLaunched("m5.2xlarge", "m5.4xlarge")
		release()
		w.awaitNodes("default", "m5.4xlarge")
	})
}

func TestAChargeWhoseReplyIsLostTakesNothingFromTheLimit(t *testing.T) {
	start(t, "", func(w *world) {
		var lost atomic.Bool
		w.pass(time.Second)
		w.mortise.PrependReactor("update", "nodepools", func(action clienttesting.Action) (bool, runtime.Object, error) {
			pool := action.(clienttesting.UpdateAction).GetObject().(*v1alpha1.NodePool)
			if len(pool.Status.Charges) == 0 || lost.Load() {
				return false, nil, nil
			}
			err := w.own.Update(action.GetResource(), pool.DeepCopy(), "")
			lost.Store(err == nil)
			return true, nil, cmp.Or(err, io.ErrUnexpectedEOF)
		})
		w.apply(limited(Pool("default", "m5.large"), v1alpha1.ResourceNodes, "1"), Deployment("web", 1, "1", "64Mi"))
		took := w.awaitReady("web", 1)
		w.expect(lost.Load() && took < snapshot.ChargeTTL, "the pod took %s, and a reply was lost: %t", took, lost.Load())
	})
}

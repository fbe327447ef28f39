package engine_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/provreq"
	"github.com/mortise-autoscaler/mortise/plugins/internal/features/requests"
)

func TestNothingIsHeldForARequestWhileKueueHoldsNoQuotaForIt(t *testing.T) {
	start(t, "", func(w *world) {
		setQuota := func(status metav1.ConditionStatus) {
			workload := &requests.KueueWorkload{
				TypeMeta:   metav1.TypeMeta{APIVersion: "kueue.x-k8s.io/v1beta2", Kind: "Workload"},
				ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "job"},
			}
			workload.Status.Conditions = []metav1.Condition{{Type: "QuotaReserved", Status: status}}
			w.optional.put(workload.GroupVersionKind().GroupVersion().WithResource("workloads"), workload)
		}
		setQuota(metav1.ConditionTrue)
		owned := request("train", provreq.ClassAtomic, 2)
		owned.OwnerReferences = []metav1.OwnerReference{{Kind: "Workload", Name: "job", UID: "job", Controller: new(true)}}
		w.apply(standardPool("m5.large"), podTemplate("train", "1500m"), owned)
		w.awaitLaunches(2)
		setQuota(metav1.ConditionFalse)
		w.awaitRequest("train", provreq.ConditionProvisioned, provreq.ReasonWorkloadHasNoQuota, "Workload job")
		w.awaitEmpty()
		w.pass(time.Hour)
		w.expectLaunched(large(2)...)
		setQuota(metav1.ConditionTrue)
		w.awaitProvisioned("train")
	})
}

func TestStandInsFollowRulesOnLabelsThatTheirControllerWillAdd(t *testing.T) {
	start(t, "", func(w *world) {
		term := func(key, label string) []corev1.PodAffinityTerm {
			return []corev1.PodAffinityTerm{{TopologyKey: key, LabelSelector: metav1.SetAsLabelSelector(labels.Set{label: "train"})}}
		}
		template := podTemplate("train", "100m")
		template.Template.Spec.Affinity = &corev1.Affinity{
			PodAffinity: &corev1.PodAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: term(corev1.LabelTopologyZone, "jobset.sigs.k8s.io/jobset-name"),
			},
			PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: term(corev1.LabelHostname, "job-name")},
		}
		w.apply(standardPool("m5.large"), template, request("train", provreq.ClassAtomic, 3))
		w.awaitProvisioned("train")
		w.expectLaunched(large(3)...)
	})
}

func TestABookingHasTheDefaultPriority(t *testing.T) {
	start(t, "", func(w *world) {
		w.apply(&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "usual"}, Value: 1000, GlobalDefault: true},
			limited(standardPool("m5.large"), v1alpha1.ResourceNodes, "1"), podTemplate("train", "1500m"), request("train", provreq.ClassAtomic, 1))
		w.awaitProvisioned("train")
		w.apply(Deployment("web", 1, "1500m", "100Mi", ofClass("usual")))
		w.holds("an equal waits", 2*time.Minute, func() bool { return w.bound("web") == 0 })
	})
}

func TestHopelessRequestsLeaveASmallOneItsTurn(t *testing.T) {
	start(t, "", func(w *world) {
		for i := range 34 {
			name := fmt.Sprint("large-", i)
			w.apply(podTemplate(name, "1500m"), request(name, provreq.ClassAtomic, 3))
		}
		w.pass(10 * time.Second)
		w.apply(podTemplate("small", "1500m"), request("small", provreq.ClassAtomic, 2))
		w.pass(10 * time.Second)
		w.apply(limited(standardPool("m5.large"), v1alpha1.ResourceNodes, "2"))
		w.awaitProvisioned("small")
	})
}

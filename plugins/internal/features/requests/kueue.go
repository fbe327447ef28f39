package requests

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/mortise-autoscaler/mortise/internal/optional"
	"github.com/mortise-autoscaler/mortise/internal/provreq"
)

// kueueWorkloads own the requests that Kueue writes. It leaves those behind when it takes a Workload's quota away.
var kueueWorkloads = optional.Resource{
	GroupVersionResource: schema.GroupVersionResource{Group: "kueue.x-k8s.io", Version: "v1beta2", Resource: "workloads"},
	Object:               &KueueWorkload{}, List: &WorkloadList{},
}

// KueueWorkload is as much of Kueue's as Mortise reads.
type KueueWorkload struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

// WorkloadList is a list of them.
type WorkloadList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []KueueWorkload `json:"items"`
}

// DeepCopyObject implements runtime.Object.
func (w *KueueWorkload) DeepCopyObject() runtime.Object {
	copied := *w
	copied.ObjectMeta, copied.Status.Conditions = *w.DeepCopy(), slices.Clone(w.Status.Conditions)
	return &copied
}

// DeepCopyObject implements runtime.Object.
func (l *WorkloadList) DeepCopyObject() runtime.Object {
	copied := &WorkloadList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		copied.Items = append(copied.Items, *l.Items[i].DeepCopyObject().(*KueueWorkload))
	}
	return copied
}

// wantsRoom is true of nil too, since a request need not be Kueue's.
func (w *KueueWorkload) wantsRoom() bool {
	is := func(kind string) bool { return meta.IsStatusConditionTrue(w.Status.Conditions, kind) }
	return w == nil || is("QuotaReserved") && !is("Evicted") && !is("Finished")
}

// abandonment says that Kueue no longer waits for a request, or returns nil.
func (f *Feature) abandonment(r *request) *provreq.SpecProblem {
	owner := metav1.GetControllerOfNoCopy(r)
	if owner == nil {
		return nil
	}
	item, _, _ := f.Workloads.GetStore().GetByKey(r.Namespace + "/" + owner.Name)
	if workload, exists := item.(*KueueWorkload); !exists || workload.UID != owner.UID || workload.wantsRoom() {
		return nil
	}
	return &provreq.SpecProblem{
		Reason:  provreq.ReasonWorkloadHasNoQuota,
		Message: "Kueue holds no quota for Workload " + owner.Name + ", so no room is held for it",
	}
}

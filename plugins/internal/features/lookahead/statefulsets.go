package lookahead

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
)

// An ordered StatefulSet creates a pod only once the one before is Ready, so a node for a distant ordinal would stand idle.
const (
	// orderedHorizon is how far ahead its pods are foreseen, which is long enough for their nodes to boot.
	orderedHorizon = 5 * time.Minute
	// assumedPace is how long one of its pods takes to become Ready until one has shown it. None counts as less than fastestPace.
	assumedPace, fastestPace = time.Minute, 15 * time.Second
)

func (f *Forecast) statefulSetOf(pod *corev1.Pod) *appsv1.StatefulSet {
	controller := metav1.GetControllerOfNoCopy(pod)
	if controller.Kind != "StatefulSet" {
		return nil
	}
	set, err := f.owners.statefulSets.StatefulSets(pod.Namespace).Get(controller.Name)
	if err != nil || !controls(set, pod) {
		return nil
	}
	return set
}

func (f *Forecast) isOrdered(pod *corev1.Pod) bool {
	set := f.statefulSetOf(pod)
	return set != nil && set.Spec.PodManagementPolicy != appsv1.ParallelPodManagement
}

// missingOrdinals returns a StatefulSet's next pods, up to the first whose volume claims a quota would refuse.
func (f *Forecast) missingOrdinals(set *appsv1.StatefulSet, sample *corev1.Pod, existing []*corev1.Pod) (pods []*corev1.Pod) {
	most := maxPerOwner
	if f.isOrdered(sample) {
		most = f.withinHorizon(set, sample, existing)
	}
	exists := make(map[string]bool, len(existing))
	for _, pod := range existing {
		exists[pod.Name] = true
	}
	first := int(ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start)
	for i := 0; i < int(ptr.Deref(set.Spec.Replicas, 1)) && len(pods) < most; i++ {
		name := fmt.Sprintf("%s-%d", set.Name, first+i)
		if exists[name] {
			continue
		}
		pod := standIn(sample, name)
		if !f.giveOwnVolumes(pod, set) {
			break
		}
		pods = append(pods, pod)
	}
	return pods
}

// withinHorizon returns how many more pods an ordered StatefulSet will create soon. None follows while an older pod is
// not Ready, or the newest has been refused a node or is taking much longer than the others did.
func (f *Forecast) withinHorizon(set *appsv1.StatefulSet, newest *corev1.Pod, existing []*corev1.Pod) int {
	pace, latest := assumedPace, time.Time{}
	for _, pod := range existing {
		isReady := podutil.IsPodReady(pod)
		if !isReady && pod != newest {
			return 0
		}
		if started := pod.Status.StartTime; isReady && started != nil && started.After(latest) {
			pace, latest = podutil.GetPodReadyCondition(pod.Status).LastTransitionTime.Sub(started.Time), started.Time
		}
	}
	pace = max(pace+time.Duration(set.Spec.MinReadySeconds)*time.Second, fastestPace)
	deadline := newest.CreationTimestamp.Add(workloads.DefaultPatience)
	if started := newest.Status.StartTime; started != nil {
		deadline = started.Add(2*pace + stalledAfter)
	}
	_, planned := podutil.GetPodCondition(&newest.Status, v1alpha1.PodConditionNodePlanned)
	if f.now.After(deadline) || newest.Spec.NodeName == "" && planned != nil && planned.Status == corev1.ConditionFalse {
		return 0
	}
	return int(orderedHorizon / pace)
}

// giveOwnVolumes names a pod's claims, and reports whether it will get them. One that an earlier pod has left is used again.
func (f *Forecast) giveOwnVolumes(pod *corev1.Pod, set *appsv1.StatefulSet) bool {
	if len(set.Spec.VolumeClaimTemplates) == 0 {
		return true
	}
	pod.Spec.Volumes = slices.Clone(pod.Spec.Volumes)
	for _, template := range set.Spec.VolumeClaimTemplates {
		claim, exists := f.owners.claims.Get(pod.Namespace, template.Name+"-"+pod.Name)
		i := slices.IndexFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == template.Name })
		if claim == nil || i < 0 || !exists && !f.quotas.admitClaim(claim) {
			return false
		}
		pod.Spec.Volumes[i].PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}
	}
	// Its volumes make it a shape of its own, and shapes are remembered by UID.
	pod.UID = ""
	return true
}

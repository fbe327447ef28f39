// Package lookahead foresees the pods that a controller is still to create.
// The controller manager makes about twenty a second, so a surge takes minutes
// to exist, and buying only for what exists would buy late and in scraps.
package lookahead

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	appslisters "k8s.io/client-go/listers/apps/v1"
	batchlisters "k8s.io/client-go/listers/batch/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/internal/volumes"
)

const (
	// stalledAfter is how long a controller may create nothing before we stop
	// believing it. Only ReplicaSets say when their creates fail.
	stalledAfter = 30 * time.Second
	// maxPerOwner bounds the work for a mistyped replica count. The rest are foreseen as these are created.
	maxPerOwner = 20000
)

// Owners reads the controllers that say how many pods they want.
type Owners struct {
	deployments  appslisters.DeploymentLister
	replicaSets  appslisters.ReplicaSetLister
	statefulSets appslisters.StatefulSetLister
	jobs         batchlisters.JobLister
	claims       volumes.Claims
	quotas       corelisters.ResourceQuotaLister

	// lagging is when each workload was first seen waiting for its controller. Only IsScaling uses it.
	lagging map[specChange]time.Time

	creations creations
}

// New registers the informers that look-ahead needs.
func New(factory informers.SharedInformerFactory) *Owners {
	return &Owners{
		deployments:  factory.Apps().V1().Deployments().Lister(),
		replicaSets:  factory.Apps().V1().ReplicaSets().Lister(),
		statefulSets: factory.Apps().V1().StatefulSets().Lister(),
		jobs:         factory.Batch().V1().Jobs().Lister(),
		claims:       volumes.NewClaims(factory),
		quotas:       factory.Core().V1().ResourceQuotas().Lister(),
	}
}

// Forecast is one look at the cluster, in which owners share their namespace's quotas.
type Forecast struct {
	owners *Owners
	now    time.Time
	quotas quotaBook
}

// Forecast starts a look.
func (o *Owners) Forecast(now time.Time) *Forecast {
	return &Forecast{owners: o, now: now, quotas: newQuotaBook(o.quotas)}
}

// Pods returns stand-ins for the pods still to come from the controller of
// existing, which are all its unfinished pods. They are copies of its newest,
// since that has been through admission, and they share its UID.
func (f *Forecast) Pods(existing []*corev1.Pod) []*corev1.Pod {
	live := slices.DeleteFunc(slices.Clone(existing), func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	if len(live) == 0 {
		return nil
	}
	sample := slices.MaxFunc(live, func(a, b *corev1.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(a.Name, b.Name))
	})
	if !f.isOrdered(sample) && f.isStalled(sample) || hasObjectsOfItsOwn(sample) {
		return nil
	}
	var pods []*corev1.Pod
	switch controller := metav1.GetControllerOfNoCopy(sample); controller.Kind {
	case "ReplicaSet":
		if set, err := f.owners.replicaSets.ReplicaSets(sample.Namespace).Get(controller.Name); err == nil && controls(set, sample) {
			pods = copies(sample, wantedByReplicaSet(set)-len(live))
		}
	case "Job":
		if job, err := f.owners.jobs.Jobs(sample.Namespace).Get(controller.Name); err == nil && controls(job, sample) {
			pods = copies(sample, wantedByJob(job)-len(existing))
		}
	case "StatefulSet":
		if set := f.statefulSetOf(sample); set != nil {
			pods = f.missingOrdinals(set, sample, existing)
		}
	}
	return pods[:f.quotas.admitPods(sample, len(pods))]
}

// WantsAtMost reports whether a pod is a ReplicaSet's that wants no more than so many. It is quicker than listing them for Pods.
func (f *Forecast) WantsAtMost(sample *corev1.Pod, count int) bool {
	set, err := f.owners.replicaSets.ReplicaSets(sample.Namespace).Get(metav1.GetControllerOfNoCopy(sample).Name)
	return err == nil && controls(set, sample) && wantedByReplicaSet(set) <= count
}

// hasObjectsOfItsOwn reports whether the filters need claims that are only made once a pod exists.
func hasObjectsOfItsOwn(pod *corev1.Pod) bool {
	return len(pod.Spec.ResourceClaims) > 0 ||
		slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Ephemeral != nil })
}

func controls(owner metav1.Object, pod *corev1.Pod) bool {
	return owner.GetDeletionTimestamp() == nil && metav1.IsControlledBy(pod, owner)
}

// wantedByReplicaSet needs no eye on rollouts: a Deployment scales its ReplicaSets only as far as its limits allow.
func wantedByReplicaSet(set *appsv1.ReplicaSet) int {
	if slices.ContainsFunc(set.Status.Conditions, func(c appsv1.ReplicaSetCondition) bool {
		return c.Type == appsv1.ReplicaSetReplicaFailure && c.Status == corev1.ConditionTrue
	}) {
		return 0
	}
	return int(ptr.Deref(set.Spec.Replicas, 1))
}

func wantedByJob(job *batchv1.Job) int {
	// Every condition of a Job says that it is suspended, ending or over.
	stopped := slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return c.Status == corev1.ConditionTrue
	})
	// After a failure the controller backs off, or gives up.
	if stopped || ptr.Deref(job.Spec.Suspend, false) || job.Status.Failed > 0 {
		return 0
	}
	succeeded, wanted := int(job.Status.Succeeded), int(ptr.Deref(job.Spec.Parallelism, 1))
	if uncounted := job.Status.UncountedTerminatedPods; uncounted != nil {
		succeeded += len(uncounted.Succeeded)
	}
	switch {
	case job.Spec.Completions != nil:
		return min(wanted, int(*job.Spec.Completions)-succeeded)
	case succeeded > 0:
		// A work queue starts no pod after the first success.
		return 0
	default:
		return wanted
	}
}

func copies(sample *corev1.Pod, count int) []*corev1.Pod {
	pods := make([]*corev1.Pod, min(max(count, 0), maxPerOwner))
	owner := metav1.GetControllerOfNoCopy(sample)
	for i := range pods {
		// No real pod can have this name.
		pods[i] = standIn(sample, fmt.Sprintf("%s+%s+%d", owner.Name, owner.Kind, i))
	}
	return pods
}

func standIn(sample *corev1.Pod, name string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: sample.ObjectMeta, Spec: sample.Spec}
	pod.Name, pod.Spec.NodeName, pod.CreationTimestamp = name, "", metav1.Time{}
	return pod
}

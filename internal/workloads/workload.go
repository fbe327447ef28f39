package workloads

import (
	"cmp"
	"math"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/informers"
	appslisters "k8s.io/client-go/listers/apps/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/utils/ptr"
)

// DefaultPatience is a Deployment's default progressDeadlineSeconds.
const DefaultPatience = 10 * time.Minute

// Workload is a pod's workload, with the limits that its own rollout keeps to.
type Workload struct {
	Name Name
	// Controller is the object that creates the pod's successor. It is nil, and
	// so are Template and Selector, if that has gone or is of an unknown kind.
	Controller metav1.Object
	Template   *corev1.PodTemplateSpec
	Selector   *metav1.LabelSelector
	// Replicas is how many pods it wants, if there is a Controller to say.
	Replicas int
	// IsDeployment is true when the Deployment was found too.
	IsDeployment bool
	// MaxUnavailable is at least one, since it applies only where no successor can start first.
	MaxSurge, MaxUnavailable int
	// MinReady is how long a pod must be Ready before it counts, and Patience how long it may take to be.
	MinReady, Patience time.Duration
	// CreateFailure is the controller's account of pods that the API server refuses it.
	CreateFailure string
}

// Controllers finds pods' workloads in some informers.
type Controllers struct {
	deployments            appslisters.DeploymentLister
	replicaSets            appslisters.ReplicaSetLister
	statefulSets           appslisters.StatefulSetLister
	replicationControllers corelisters.ReplicationControllerLister
}

// NewControllers registers the informers. Call it before they start.
func NewControllers(factory informers.SharedInformerFactory) Controllers {
	apps := factory.Apps().V1()
	return Controllers{
		deployments: apps.Deployments().Lister(), replicaSets: apps.ReplicaSets().Lister(),
		statefulSets: apps.StatefulSets().Lister(), replicationControllers: factory.Core().V1().ReplicationControllers().Lister(),
	}
}

// Of returns a pod's workload.
func (c Controllers) Of(pod *corev1.Pod) Workload {
	w := Workload{Name: NameOf(pod), MaxUnavailable: 1, Patience: DefaultPatience}
	if !IsReplicated(pod) {
		return w
	}
	// A lister's only error is that there is no such object.
	switch owner := ControllerOf(pod); owner.Kind {
	case "ReplicaSet":
		if set, err := c.replicaSets.ReplicaSets(pod.Namespace).Get(owner.Name); err == nil {
			w.readReplicaSet(set)
			if deployment, err := c.deployments.Deployments(pod.Namespace).Get(w.Name.Name); err == nil && w.Name.Kind == "Deployment" {
				w.readDeployment(deployment)
			}
		}
	case "StatefulSet":
		if set, err := c.statefulSets.StatefulSets(pod.Namespace).Get(owner.Name); err == nil {
			w.read(set, &set.Spec.Template, set.Spec.Selector, set.Spec.Replicas, set.Spec.MinReadySeconds)
			if rolling := set.Spec.UpdateStrategy.RollingUpdate; rolling != nil {
				w.MaxUnavailable = max(1, scaled(rolling.MaxUnavailable, w.Replicas, false))
			}
		}
	default:
		if set, err := c.replicationControllers.ReplicationControllers(pod.Namespace).Get(owner.Name); err == nil {
			w.read(set, set.Spec.Template, &metav1.LabelSelector{MatchLabels: set.Spec.Selector}, set.Spec.Replicas, set.Spec.MinReadySeconds)
		}
	}
	return w
}

// Reference returns the object on which people look for the events of a pod's workload. The pod must have a controller.
func (c Controllers) Reference(pod *corev1.Pod) corev1.ObjectReference {
	owner, name := ControllerOf(pod), NameOf(pod)
	found := corev1.ObjectReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name, UID: owner.UID}
	if deployment, err := c.deployments.Deployments(pod.Namespace).Get(name.Name); err == nil && name.Kind == "Deployment" {
		found.Kind, found.Name, found.UID = name.Kind, name.Name, deployment.UID
	}
	return found
}

func (w *Workload) read(controller metav1.Object, template *corev1.PodTemplateSpec, selector *metav1.LabelSelector, replicas *int32, minReadySeconds int32) {
	w.Controller, w.Template, w.Selector = controller, template, selector
	w.Replicas, w.MinReady = int(ptr.Deref(replicas, 1)), time.Duration(minReadySeconds)*time.Second
	w.Patience += w.MinReady
}

func (w *Workload) readReplicaSet(set *appsv1.ReplicaSet) {
	w.read(set, &set.Spec.Template, set.Spec.Selector, set.Spec.Replicas, set.Spec.MinReadySeconds)
	for _, condition := range set.Status.Conditions {
		if condition.Type == appsv1.ReplicaSetReplicaFailure && condition.Status == corev1.ConditionTrue && condition.Reason == "FailedCreate" {
			w.CreateFailure = condition.Message
		}
	}
}

func (w *Workload) readDeployment(deployment *appsv1.Deployment) {
	spec := &deployment.Spec
	w.IsDeployment, w.Selector, w.Replicas = true, spec.Selector, int(ptr.Deref(spec.Replicas, 1))
	// The largest value turns the deadline off, and a move must end.
	if seconds := ptr.Deref(spec.ProgressDeadlineSeconds, math.MaxInt32); seconds != math.MaxInt32 {
		w.Patience = time.Duration(seconds) * time.Second
	}
	if spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return
	}
	// A Deployment from a file has not been defaulted.
	rolling, quarter := ptr.Deref(spec.Strategy.RollingUpdate, appsv1.RollingUpdateDeployment{}), new(intstr.FromString("25%"))
	w.MaxSurge = scaled(cmp.Or(rolling.MaxSurge, quarter), w.Replicas, true)
	w.MaxUnavailable = max(1, scaled(cmp.Or(rolling.MaxUnavailable, quarter), w.Replicas, false))
}

// scaled takes a value that is absent, or does not parse, for zero.
func scaled(value *intstr.IntOrString, replicas int, roundUp bool) int {
	count, _ := intstr.GetScaledValueFromIntOrPercent(value, replicas, roundUp)
	return count
}

// Package daemons says which daemon pods a node will run, and how large they are.
package daemons

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	daemonutil "k8s.io/kubernetes/pkg/controller/daemon/util"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodeselect"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
)

// Daemon is a DaemonSet, as the pod that it puts on each of its nodes.
type Daemon struct {
	// Name is namespace/name.
	Name string
	// Pod has the template's placement rules and an admitted pod's size. It is shared: never change it.
	Pod *corev1.Pod
	// Surge marks the second pod that a rolling update with maxSurge starts beside the first.
	Surge bool
	// SeenInPools says where real nodes run the daemon because of labels that
	// they gain after boot. Each entry is a pool, or pool/instance-family.
	SeenInPools sets.Set[string]

	affinity nodeaffinity.RequiredNodeAffinity
	size     room.Amounts
}

// Template returns the pod that a DaemonSet's controller would submit, not yet tied to a node.
func Template(set *appsv1.DaemonSet) *corev1.Pod {
	template := set.Spec.Template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.Name = set.Namespace, set.Name
	pod.UID = "daemon/" + types.UID(set.Namespace+"/"+set.Name)
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))}
	daemonutil.AddOrUpdateDaemonPodTolerations(&pod.Spec)
	return pod
}

// New returns the daemon whose pod is the result of Template after admission.
func New(pod *corev1.Pod) Daemon {
	return Daemon{
		Name: pod.Namespace + "/" + pod.Name, Pod: pod,
		affinity: nodeaffinity.GetRequiredNodeAffinity(pod), size: room.OfPod(room.Requests(pod)),
	}
}

// ForSet returns the pods that a DaemonSet needs room for on each node: one,
// and a second if its rolling updates surge.
func ForSet(set *appsv1.DaemonSet, pod *corev1.Pod) []Daemon {
	first := New(pod)
	if !daemonutil.AllowsSurge(set) {
		return []Daemon{first}
	}
	second := first
	second.Surge, second.Pod = true, pod.DeepCopy()
	second.Pod.UID += "/surge"
	second.Pod.Name += "-surge"
	// Only its room is needed: its ports and rules would clash with the first pod's.
	for _, containers := range [][]corev1.Container{second.Pod.Spec.InitContainers, second.Pod.Spec.Containers} {
		for i := range containers {
			containers[i].Ports = nil
		}
	}
	if affinity := second.Pod.Spec.Affinity; affinity != nil {
		affinity.PodAntiAffinity = nil
	}
	return []Daemon{first, second}
}

// RunsOn reports whether the DaemonSet controller would want a pod on the node.
// It applies the controller's tests with the selector parsed once, since the
// planner asks for every node shape.
func (d Daemon) RunsOn(node *corev1.Node) bool {
	if name := d.Pod.Spec.NodeName; name != "" && name != node.Name {
		return false
	}
	if !d.Tolerates(node.Spec.Taints) {
		return false
	}
	// The controller too treats a selector that does not parse as no match.
	matches, _ := d.affinity.Match(node)
	if matches || len(d.SeenInPools) == 0 {
		return matches
	}
	pool, family := groupsOf(node)
	return d.SeenInPools.HasAny(pool, family)
}

// CouldFit is false for a daemon that is larger than a whole node. Room held for it would only shut out everything else.
func (d Daemon) CouldFit(allocatable room.Amounts) bool { return allocatable.Holds(d.size) > 0 }

// groupsOf returns the two entries of SeenInPools that cover a node.
func groupsOf(node *corev1.Node) (pool, family string) {
	pool = node.Labels[v1alpha1.LabelNodePool]
	return pool, pool + "/" + node.Labels[v1alpha1.LabelInstanceFamily]
}

// Tolerates reports whether none of the taints shuts the daemon out.
func (d Daemon) Tolerates(taints []corev1.Taint) bool {
	return nodeselect.Untolerated(d.Pod, taints) == nil
}

// Is reports whether a DaemonSet controls a pod.
func Is(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == "DaemonSet"
}

// Of returns the namespace/name of the DaemonSet that controls a pod, or "".
func Of(pod *corev1.Pod) string {
	if Is(pod) {
		return pod.Namespace + "/" + metav1.GetControllerOfNoCopy(pod).Name
	}
	return ""
}

// NodeOf returns the node that a daemon pod is for, bound or not.
func NodeOf(pod *corev1.Pod) string {
	// The error only says that the pod names none.
	name, _ := daemonutil.GetTargetNodeName(pod)
	return name
}

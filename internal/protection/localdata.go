package protection

import (
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/utils/ptr"
)

// LocalVolumes are the bound PersistentVolumes whose data may lie on one node.
type LocalVolumes struct {
	// byValue files a volume under each value that its node affinity asks for.
	byValue map[string][]*corev1.PersistentVolume
	// byClaim has those that are a folder or a disk of whichever node mounts them.
	byClaim map[types.NamespacedName]*corev1.PersistentVolume
}

// IndexLocalVolumes picks them out of a cluster's volumes.
func IndexLocalVolumes(volumes []*corev1.PersistentVolume) LocalVolumes {
	index := LocalVolumes{map[string][]*corev1.PersistentVolume{}, map[types.NamespacedName]*corev1.PersistentVolume{}}
	for _, v := range volumes {
		if phase := v.Status.Phase; v.Spec.ClaimRef == nil || phase == corev1.VolumeReleased || phase == corev1.VolumeFailed {
			continue
		}
		if isOnHost(v) {
			index.byClaim[claimOf(v)] = v
		}
		if v.Spec.NodeAffinity == nil || v.Spec.NodeAffinity.Required == nil {
			continue
		}
		for _, term := range v.Spec.NodeAffinity.Required.NodeSelectorTerms {
			for _, requirement := range slices.Concat(term.MatchExpressions, term.MatchFields) {
				for _, value := range requirement.Values {
					index.byValue[value] = append(index.byValue[value], v)
				}
			}
		}
	}
	return index
}

func isOnHost(v *corev1.PersistentVolume) bool { return v.Spec.Local != nil || v.Spec.HostPath != nil }

func claimOf(v *corev1.PersistentVolume) types.NamespacedName {
	return types.NamespacedName{Namespace: v.Spec.ClaimRef.Namespace, Name: v.Spec.ClaimRef.Name}
}

// DataOn lists, in order, the data that would be lost with a node. pods are the node's, but for daemon pods.
func (index LocalVolumes) DataOn(node *corev1.Node, pods []*corev1.Pod) (data []string) {
	held := index.boundTo(node)
	for _, pod := range pods {
		for i := range pod.Spec.Volumes {
			switch v := &pod.Spec.Volumes[i]; {
			case v.HostPath != nil && writesTo(pod, v) && !OptsIn(pod):
				data = append(data, fmt.Sprintf("the hostPath %q of pod %s/%s", v.HostPath.Path, pod.Namespace, pod.Name))
			case v.Ephemeral != nil:
				// Like an emptyDir, it ends with its pod anyway.
				delete(held, types.NamespacedName{Namespace: pod.Namespace, Name: ephemeral.VolumeClaimName(pod, v)})
			case v.PersistentVolumeClaim != nil:
				claim := types.NamespacedName{Namespace: pod.Namespace, Name: v.PersistentVolumeClaim.ClaimName}
				if mounted := index.byClaim[claim]; mounted != nil {
					held[claim] = mounted
				}
			}
		}
	}
	for claim, v := range held {
		data = append(data, fmt.Sprintf("the local PersistentVolume %s of claim %s", v.Name, claim))
	}
	slices.Sort(data)
	return data
}

// boundTo knows a CSI driver's local volume by an affinity for the node's own name, under whatever key.
func (index LocalVolumes) boundTo(node *corev1.Node) map[types.NamespacedName]*corev1.PersistentVolume {
	held := map[types.NamespacedName]*corev1.PersistentVolume{}
	if len(index.byValue) == 0 {
		return held
	}
	for _, name := range []string{node.Name, node.Labels[corev1.LabelHostname], path.Base(node.Spec.ProviderID)} {
		for _, v := range index.byValue[name] {
			if isReachable(v, node) {
				held[claimOf(v)] = v
			}
		}
	}
	if len(index.byClaim) == 0 {
		return held
	}
	for _, value := range node.Labels {
		for _, v := range index.byValue[value] {
			if isOnHost(v) && isReachable(v, node) {
				held[claimOf(v)] = v
			}
		}
	}
	return held
}

func isReachable(v *corev1.PersistentVolume, node *corev1.Node) bool {
	// A selector that does not parse matches no node.
	matches, _ := corehelpers.MatchNodeSelectorTerms(node, v.Spec.NodeAffinity.Required)
	return matches
}

// volatile folders hold sockets and the kernel's state, which no reboot would keep either.
var volatile = []string{"/proc/", "/sys/", "/run/", "/var/run/", "/dev/shm/"}

func writesTo(pod *corev1.Pod, v *corev1.Volume) bool {
	kind, folder := ptr.Deref(v.HostPath.Type, ""), path.Clean(v.HostPath.Path)+"/"
	if kind == corev1.HostPathSocket || kind == corev1.HostPathCharDev ||
		slices.ContainsFunc(volatile, func(prefix string) bool { return strings.HasPrefix(folder, prefix) }) {
		return false
	}
	isReadOnly := false
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, mount := range container.VolumeMounts {
			if mount.Name != v.Name {
				continue
			}
			if isReadOnly = mount.ReadOnly; !isReadOnly {
				return true
			}
		}
	}
	return !isReadOnly
}

package snapshot

import (
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mortise-autoscaler/mortise/internal/gang"
	"github.com/mortise-autoscaler/mortise/internal/provreq"
	"github.com/mortise-autoscaler/mortise/plugins/internal/devices"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
)

// Key names the pods that can take each other's seats.
type Key struct {
	Owner string
	Shape string
}

// Owner returns namespace/Kind/name of a pod's controller, or of the pod itself
// when it is bare or has volumes of its own.
func Owner(pod *corev1.Pod) string {
	controller := metav1.GetControllerOfNoCopy(pod)
	if controller == nil || (!sharesVolumes(controller.Kind) && len(claimNames(pod)) > 0) {
		return pod.Namespace + "/Pod/" + pod.Name
	}
	return pod.Namespace + "/" + controller.Kind + "/" + controller.Name
}

// KindOf returns the kind in what Owner has returned.
func KindOf(owner string) string {
	_, rest, _ := strings.Cut(owner, "/")
	kind, _, _ := strings.Cut(rest, "/")
	return kind
}

// HasSuccessor reports whether evicting a pod makes its controller create another.
func HasSuccessor(pod *corev1.Pod) bool {
	controller := metav1.GetControllerOfNoCopy(pod)
	// Only a StatefulSet waits until the pod is gone; the others have replaced a terminating one already.
	return controller != nil && (pod.DeletionTimestamp == nil || controller.Kind == "StatefulSet")
}

// sharesVolumes reports whether all of such a controller's pods name the same volume claims.
func sharesVolumes(kind string) bool {
	return kind == "ReplicaSet" || kind == "ReplicationController" || kind == "Job" || kind == provreq.Kind
}

func claimNames(pod *corev1.Pod) (names []string) {
	for i := range pod.Spec.Volumes {
		if claim := pod.Spec.Volumes[i].PersistentVolumeClaim; claim != nil {
			names = append(names, claim.ClaimName)
		}
	}
	// A StatefulSet's controller lists them in any order.
	slices.Sort(names)
	return names
}

func shape(pod *corev1.Pod) string {
	rules := corev1.PodSpec{
		SchedulerName:             pod.Spec.SchedulerName,
		Priority:                  pod.Spec.Priority,
		NodeSelector:              pod.Spec.NodeSelector,
		Affinity:                  pod.Spec.Affinity,
		Tolerations:               pod.Spec.Tolerations,
		TopologySpreadConstraints: pod.Spec.TopologySpreadConstraints,
		ResourceClaims:            pod.Spec.ResourceClaims,
	}
	// The generated encoder sorts map keys, and fails on no value of these types.
	data, _ := rules.Marshal()
	requests := room.Of(room.Requests(devices.Plain(pod)))
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		data = fmt.Appendf(data, "\x00%s=%d", name, requests[name])
	}
	data = fmt.Appendf(data, "\x00%q", claimNames(pod))
	data = append(append(data, gang.Of(pod)...), provreq.ConsumedBy(pod)...)
	digest := fnv.New64a()
	_, _ = digest.Write(data)
	return strconv.FormatUint(digest.Sum64(), 36)
}

// KeyOf returns a pod's key.
func KeyOf(pod *corev1.Pod) Key { return Key{Owner: Owner(pod), Shape: shape(pod)} }

// Keys gives pods their keys, remembering the costly part. The zero value is ready to use, and nil
// remembers nothing.
type Keys struct {
	mu     sync.RWMutex
	shapes map[types.UID]knownShape
	// forgotten counts the deletions since shapes was last emptied.
	forgotten int
}

type knownShape struct {
	generation int64
	shape      string
}

// Of returns a pod's key.
func (k *Keys) Of(pod *corev1.Pod) Key {
	if k == nil || pod.UID == "" {
		return KeyOf(pod)
	}
	k.mu.RLock()
	known, ok := k.shapes[pod.UID]
	k.mu.RUnlock()
	if !ok || known.generation != pod.Generation {
		known = knownShape{generation: pod.Generation, shape: shape(pod)}
		k.mu.Lock()
		if k.shapes == nil {
			k.shapes = map[types.UID]knownShape{}
		}
		k.shapes[pod.UID] = known
		k.mu.Unlock()
	}
	return Key{Owner: Owner(pod), Shape: known.shape}
}

// Forget drops what is remembered of a deleted pod.
func (k *Keys) Forget(pod types.UID) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.shapes, pod)
	// A stale copy of a deleted pod can bring its entry back, and nobody would forget it again.
	if k.forgotten++; k.forgotten > len(k.shapes)/2+1000 {
		k.shapes, k.forgotten = nil, 0
	}
}

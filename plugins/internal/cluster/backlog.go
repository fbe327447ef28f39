package cluster

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
)

// backlog is the unbound pods as the last view listed them. Few change from one
// view to the next, so only those are read and sorted. Only the engine uses it.
type backlog struct {
	cluster *Cluster
	// byPod finds a pod only while it is unchanged, since the informer makes a new object for each version.
	byPod map[*corev1.Pod]*unboundPod
	uids  sets.Set[types.UID]
	// inOrder are those that can be scheduled, oldest first.
	inOrder  []*unboundPod
	listings int
}

type unboundPod struct {
	pod                                     *corev1.Pod
	uid                                     types.UID
	storeKey                                string
	created                                 int64
	key                                     seats.Key
	isDaemon, isOurs, isServed, isNominated bool
	// listing is the latest that had the pod.
	listing int
}

func (b *backlog) refresh() {
	b.listings++
	listed := indexedPods(b.cluster.pods, indexUnbound, "")
	// A map keeps the memory of its largest size.
	if len(listed) == 0 || b.byPod == nil {
		b.byPod, b.uids, b.inOrder = map[*corev1.Pod]*unboundPod{}, sets.Set[types.UID]{}, nil
	}
	var fresh []*corev1.Pod
	for _, pod := range listed {
		if entry := b.byPod[pod]; entry != nil {
			entry.listing = b.listings
		} else {
			fresh = append(fresh, pod)
		}
	}
	if len(listed)-len(fresh) < len(b.byPod) {
		b.dropUnlisted()
	}
	var added []*unboundPod
	for _, pod := range fresh {
		entry := b.read(pod)
		b.byPod[pod] = entry
		b.uids.Insert(pod.UID)
		if pod.DeletionTimestamp == nil && len(pod.Spec.SchedulingGates) == 0 {
			added = append(added, entry)
		}
	}
	b.insert(added)
}

func (b *backlog) dropUnlisted() {
	for pod, entry := range b.byPod {
		if entry.listing != b.listings {
			delete(b.byPod, pod)
			b.uids.Delete(entry.uid)
		}
	}
	b.inOrder = slices.DeleteFunc(b.inOrder, func(entry *unboundPod) bool { return entry.listing != b.listings })
}

func (b *backlog) read(pod *corev1.Pod) *unboundPod {
	entry := &unboundPod{
		pod: pod, uid: pod.UID, storeKey: pod.Namespace + "/" + pod.Name, created: pod.CreationTimestamp.Unix(), listing: b.listings,
		isDaemon: daemons.Of(pod) != "", isOurs: pod.Spec.SchedulerName == b.cluster.SchedulerName,
		isServed: b.cluster.Serves(pod), isNominated: pod.Status.NominatedNodeName != "",
	}
	if b.cluster.Seats(pod) && !entry.isDaemon {
		entry.key = b.cluster.Keys.Of(pod)
	}
	return entry
}

func (b *backlog) insert(added []*unboundPod) {
	if len(added) == 0 {
		return
	}
	byAge := func(x, y *unboundPod) int {
		return cmp.Or(cmp.Compare(x.created, y.created), strings.Compare(x.storeKey, y.storeKey))
	}
	slices.SortFunc(added, byAge)
	merged, rest := make([]*unboundPod, 0, len(b.inOrder)+len(added)), b.inOrder
	for _, entry := range added {
		i, _ := slices.BinarySearchFunc(rest, entry, byAge)
		merged, rest = append(append(merged, rest[:i]...), entry), rest[i:]
	}
	b.inOrder = append(merged, rest...)
}

// isCurrent reports whether the informer still has this version of a pod, so that it cannot have been seen bound.
func (b *backlog) isCurrent(entry *unboundPod) bool {
	item, _, _ := b.cluster.pods.GetByKey(entry.storeKey)
	return item == entry.pod
}

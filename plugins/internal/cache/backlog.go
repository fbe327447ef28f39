package cache

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// backlog is the unbound pods. Only the keys whose pods have changed are listed again.
type backlog struct {
	cache *Cache
	pods  map[types.UID]*unboundPod
	byKey map[snapshot.Key]sets.Set[*unboundPod]
	// placed has, by node, the pods that are being bound there.
	placed map[string]sets.Set[*unboundPod]
	// apart are those that belong to no Twins, since they are daemon pods or are nominated for a node.
	apart sets.Set[*unboundPod]

	stale    sets.Set[snapshot.Key]
	twins    []snapshot.Twins
	arrivals snapshot.Arrivals
}

type unboundPod struct {
	pod     *corev1.Pod
	key     snapshot.Key
	capture snapshot.Capture
	// node is the one that it is being bound to.
	node string
}

// read takes the informer's latest version of each pod that there is news of. It adds to nodes those that
// the pods are being bound to, which must be read again for the pods to count there.
func (b *backlog) read(news map[types.UID]podNews, nodes sets.Set[string]) {
	// A map keeps the memory of its largest size.
	if len(b.pods) == 0 {
		b.pods, b.byKey = map[types.UID]*unboundPod{}, map[snapshot.Key]sets.Set[*unboundPod]{}
		b.placed, b.apart = map[string]sets.Set[*unboundPod]{}, sets.Set[*unboundPod]{}
	}
	b.stale, b.arrivals = sets.Set[snapshot.Key]{}, snapshot.Arrivals{}
	for uid, note := range news {
		entry := &unboundPod{}
		if known := b.pods[uid]; known != nil {
			if b.remove(known); !note.isReleased {
				entry.capture = known.capture
			}
		}
		item, _, _ := b.cache.pods.GetByKey(note.pod.Namespace + "/" + note.pod.Name)
		pod, exists := item.(*corev1.Pod)
		if !exists || pod.UID != uid || pod.Spec.NodeName != "" || pod.DeletionTimestamp != nil || len(pod.Spec.SchedulingGates) > 0 {
			continue
		}
		if first := note.capture.First; !first.IsZero() {
			if entry.capture.First.IsZero() {
				b.noteArrival(first)
			}
			note.capture.First = cmp.Or(entry.capture.First, first)
			entry.capture = note.capture
		}
		if entry.pod, entry.node = pod, b.cache.NodeOf(pod); b.cache.Seats(pod) && !daemons.Is(pod) {
			entry.key = b.cache.Keys.Of(pod)
		}
		if b.add(entry); entry.node != "" {
			nodes.Insert(entry.node)
		}
	}
}

func (b *backlog) noteArrival(at time.Time) {
	if b.arrivals.First.IsZero() || at.Before(b.arrivals.First) {
		b.arrivals.First = at
	}
	if at.After(b.arrivals.Last) {
		b.arrivals.Last = at
	}
}

func (b *backlog) add(entry *unboundPod) {
	switch b.pods[entry.pod.UID] = entry; {
	case entry.node != "":
		insert(b.placed, entry.node, entry)
	case daemons.Is(entry.pod) || entry.pod.Status.NominatedNodeName != "":
		b.apart.Insert(entry)
	default:
		insert(b.byKey, entry.key, entry)
		b.stale.Insert(entry.key)
	}
}

func (b *backlog) remove(entry *unboundPod) {
	delete(b.pods, entry.pod.UID)
	if b.byKey[entry.key].Has(entry) {
		b.stale.Insert(entry.key)
	}
	b.apart.Delete(entry)
	remove(b.placed, entry.node, entry)
	remove(b.byKey, entry.key, entry)
}

func insert[K comparable](index map[K]sets.Set[*unboundPod], key K, entry *unboundPod) {
	if index[key] == nil {
		index[key] = sets.Set[*unboundPod]{}
	}
	index[key].Insert(entry)
}

func remove[K comparable](index map[K]sets.Set[*unboundPod], key K, entry *unboundPod) {
	if index[key].Delete(entry).Len() == 0 {
		delete(index, key)
	}
}

// see takes a node that has changed, or nil if it has gone. A pod that is on it waits no more, and one that was may again.
func (b *backlog) see(name string, info *framework.NodeInfo) {
	setNode := func(entry *unboundPod, node string) {
		b.remove(entry)
		entry.node = node
		b.add(entry)
	}
	left := b.placed[name].Clone()
	for i := 0; info != nil && len(b.pods) > 0 && i < len(info.Pods); i++ {
		if entry := b.pods[info.Pods[i].GetPod().UID]; entry != nil {
			if left.Delete(entry); entry.node != name {
				setNode(entry, name)
			}
		}
	}
	for entry := range left {
		setNode(entry, "")
	}
}

// show gives a snapshot its waiting pods. One that preemption has nominated counts on its node.
func (b *backlog) show(s *snapshot.Snapshot) {
	if len(b.stale) > 0 {
		b.twins = slices.DeleteFunc(slices.Clone(b.twins), func(twins snapshot.Twins) bool { return b.stale.Has(twins.Key) })
		for key := range b.stale {
			if len(b.byKey[key]) > 0 {
				b.twins = append(b.twins, twinsOf(slices.SortedFunc(maps.Keys(b.byKey[key]), byEntryAge)...))
			}
		}
		slices.SortFunc(b.twins, func(x, y snapshot.Twins) int { return byAge(x.Pods[0], y.Pods[0]) })
	}
	s.Waiting, s.Arrivals = slices.Clip(b.twins), b.arrivals
	fork := sync.OnceFunc(func() { *s = s.Fork() })
	for _, entry := range slices.SortedFunc(maps.Keys(b.apart), byEntryAge) {
		pod, nominated := entry.pod, entry.pod.Status.NominatedNodeName
		if node := s.Node(nominated); node != nil && !node.Leaving {
			fork()
			s.Expect(s.Node(nominated), pod)
			s.Nominated = append(s.Nominated, pod)
		} else if !daemons.Is(pod) {
			s.Waiting = append(s.Waiting, twinsOf(entry))
		} else if !entry.capture.Time.IsZero() {
			s.StuckDaemons = append(s.StuckDaemons, pod)
		}
	}
}

func twinsOf(entries ...*unboundPod) snapshot.Twins {
	twins := snapshot.Twins{
		Key: entries[0].key, Pods: make([]*corev1.Pod, len(entries)), Captures: make([]snapshot.Capture, len(entries)),
	}
	for i, entry := range entries {
		isCaptured := !entry.capture.Time.IsZero()
		twins.Pods[i], twins.Captures[i] = entry.pod, entry.capture
		twins.IsCaptured, twins.HasFailed = twins.IsCaptured || isCaptured, twins.HasFailed || isCaptured && !entry.capture.Untried
	}
	return twins
}

func byEntryAge(a, b *unboundPod) int { return byAge(a.pod, b.pod) }

func byAge(a, b *corev1.Pod) int {
	if order := a.CreationTimestamp.Compare(b.CreationTimestamp.Time); order != 0 {
		return order
	}
	return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
}

// Knows reports whether the last snapshot knew of an unbound pod. Only the engine may call it.
func (c *Cache) Knows(pod types.UID) bool { return c.backlog.pods[pod] != nil }

package cluster

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
)

func TestTheBacklogIsWhatAFreshListingWouldBe(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	store := cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{
		indexUnbound: podIndex(func(pod *corev1.Pod) (string, bool) { return "", pod.Spec.NodeName == "" }),
	})
	b := &backlog{cluster: &Cluster{pods: store}}
	for step := range 500 {
		for range random.IntN(6) {
			name, life := random.IntN(12), random.IntN(2)
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
				Namespace: "default", Name: fmt.Sprint(name), UID: types.UID(fmt.Sprint(name, "-", life)), CreationTimestamp: metav1.Unix(int64(name%3+life), 0),
			}}
			change := store.Update
			switch random.IntN(6) {
			case 0, 1:
				change = store.Delete
			case 2:
				pod.Spec.NodeName = "node"
			case 3:
				pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "gate"}}
			}
			if err := change(pod); err != nil {
				t.Fatal(err)
			}
		}
		b.refresh()

		want, uids := indexedPods(store, indexUnbound, ""), sets.Set[types.UID]{}
		for _, pod := range want {
			uids.Insert(pod.UID)
		}
		want = slices.DeleteFunc(want, func(pod *corev1.Pod) bool { return len(pod.Spec.SchedulingGates) > 0 })
		slices.SortFunc(want, func(a, b *corev1.Pod) int {
			return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(a.Name, b.Name))
		})
		if !b.uids.Equal(uids) || !slices.EqualFunc(b.inOrder, want, func(entry *unboundPod, pod *corev1.Pod) bool { return entry.pod == pod && b.isCurrent(entry) }) {
			t.Fatalf("at step %d it has %v and %d in order; want %v and %d", step, sets.List(b.uids), len(b.inOrder), sets.List(uids), len(want))
		}
	}
}

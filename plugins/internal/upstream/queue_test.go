package upstream

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler/backend/queue"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/queuesort"
	"k8s.io/kubernetes/pkg/scheduler/metrics"
)

type fixedParking struct {
	pods sets.Set[types.UID]
	asOf time.Time
	// twin is captured untried, once.
	twin types.UID
}

func (p *fixedParking) Parked() (sets.Set[types.UID], time.Time) { return p.pods, p.asOf }

func (p *fixedParking) CaptureUntried(pod *corev1.Pod) bool {
	if pod.UID != p.twin {
		return false
	}
	p.twin = ""
	return true
}

// queueOf returns a queue that pops the pods in order.
func queueOf(t *testing.T, parking Parking, pods ...*corev1.Pod) *Queue {
	metrics.Register()
	store := cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{})
	q := NewQueue(queue.NewTestQueue(t.Context(), (&queuesort.PrioritySort{}).Less), parking, corelisters.NewPodLister(store))
	for i, pod := range pods {
		pod.Spec.Priority = new(int32(-i))
		if err := store.Add(pod); err != nil {
			t.Fatal(err)
		}
		q.Add(t.Context(), pod)
	}
	return q
}

func namedPod(name string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, UID: types.UID(name), ResourceVersion: "1"}}
}

func popPod(t *testing.T, q *Queue, name string) *framework.QueuedPodInfo {
	t.Helper()
	popped, err := q.Pop(klog.Background())
	queued, isPod := popped.(*framework.QueuedPodInfo)
	if !isPod || queued.Pod.Name != name {
		t.Fatalf("popped %v, %v; want %s", popped, err, name)
	}
	return queued
}

func TestAParkedPodLeavesTheQueueAndComesBack(t *testing.T) {
	logger, pod := klog.Background(), namedPod("web")
	updated, recreated := pod.DeepCopy(), pod.DeepCopy()
	updated.ResourceVersion, recreated.UID = "2", "second"
	unshelve := func(q *Queue) { q.Unshelve(t.Context()) }
	update := func(q *Queue) { q.Update(t.Context(), pod, updated) }
	unpark := func(q *Queue) { q.parking.(*fixedParking).pods.Clear() }
	remove := func(q *Queue) { q.Delete(logger, pod) }
	recreate := func(q *Queue) { q.Update(t.Context(), pod, recreated) }

	for way, shelve := range map[string]func(*fixedParking) *Queue{
		"when its turn comes": func(parking *fixedParking) *Queue {
			q := queueOf(t, parking, pod, namedPod("next"))
			parking.pods.Insert(pod.UID)
			q.Done(popPod(t, q, "next").Pod.UID)
			return q
		},
		"at an event after it failed": func(parking *fixedParking) *Queue {
			q := queueOf(t, parking, pod)
			failed := popPod(t, q, pod.Name)
			failed.UnschedulablePlugins = sets.New("NodeResourcesFit")
			if err := q.AddUnschedulablePodIfNotPresent(logger, failed, q.SchedulingCycle()); err != nil {
				t.Fatal(err)
			}
			parking.pods.Insert(pod.UID)
			q.MoveAllToActiveOrBackoffQueue(logger, framework.EventUnschedulableTimeout, nil, nil, nil)
			return q
		},
	} {
		for name, test := range map[string]struct {
			steps  []func(*Queue)
			active *corev1.Pod
		}{
			"it stays out while parked":   {[]func(*Queue){update, unshelve}, nil},
			"it comes back at its latest": {[]func(*Queue){update, unpark, unshelve}, updated},
			"but not once it is deleted":  {[]func(*Queue){remove, unpark, unshelve}, nil},
			"nor once it is replaced":     {[]func(*Queue){recreate, unpark, unshelve}, recreated},
		} {
			q := shelve(&fixedParking{asOf: time.Now(), pods: sets.Set[types.UID]{}})
			for _, step := range test.steps {
				step(q)
			}
			waiting, _ := q.PendingPods()
			active := q.PodsInActiveQ()
			if test.active == nil && len(waiting) > 0 || test.active != nil && (len(waiting) != 1 || len(active) != 1 || active[0] != test.active) {
				t.Errorf("shelved %s, %s: the queue has %v, of which %v are active", way, name, waiting, active)
			}
			if flying := q.InFlightPods(); len(flying) > 0 {
				t.Errorf("shelved %s, %s: the queue keeps events for %v", way, name, flying)
			}
		}
	}
}

func TestAnUntriedTwinWaitsForABoardThatHasSeenIt(t *testing.T) {
	parking := &fixedParking{asOf: time.Now(), twin: "twin"}
	q := queueOf(t, parking, namedPod("twin"), namedPod("next"))
	popPod(t, q, "next")
	if q.Unshelve(t.Context()); len(q.PodsInActiveQ()) > 0 {
		t.Fatal("a board from before its capture put it back")
	}
	parking.asOf = time.Now().Add(time.Second)
	q.Unshelve(t.Context())
	if active := q.PodsInActiveQ(); len(active) != 1 {
		t.Fatalf("a later board that does not park it left the queue with %v", active)
	}
	popPod(t, q, "twin")
}

func TestANominatedPodKeepsItsTurn(t *testing.T) {
	pod := namedPod("web")
	pod.Status.NominatedNodeName = "node"
	popPod(t, queueOf(t, &fixedParking{pods: sets.New(pod.UID)}, pod, namedPod("next")), pod.Name)
}

func TestParkedPodsComeBackOldestFirst(t *testing.T) {
	parking := &fixedParking{asOf: time.Now()}
	q := queueOf(t, parking)
	for age := range 20 {
		pod := namedPod(fmt.Sprint("age-", age))
		pod.CreationTimestamp.Time = parking.asOf.Add(-time.Duration(age) * time.Second)
		q.put(shelved{pod: pod})
	}
	q.Unshelve(t.Context())
	for age := 19; age >= 0; age-- {
		popPod(t, q, fmt.Sprint("age-", age))
	}
}

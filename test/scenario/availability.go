package scenario

import (
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
)

// serves reports whether a Service would send a pod new requests.
func serves(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && podutil.IsPodReady(pod) }

// CheckReady returns an error unless exactly count of the app's pods are Ready and not terminating.
func (c *Cluster) CheckReady(app string, count int) error {
	c.T.Helper()
	ready := slices.DeleteFunc(c.Pods(app), func(pod corev1.Pod) bool { return !serves(&pod) })
	return Expect(len(ready) == count, "%d pods of %s are Ready, want %d", len(ready), app, count)
}

// AwaitReady waits until exactly count of the app's pods are Ready and not terminating, and the claims of their
// nodes say that they are open.
func (c *Cluster) AwaitReady(app string, count int) {
	c.T.Helper()
	c.Eventually(fmt.Sprintf("%d pods of %s are Ready", count, app), func() error {
		if err := c.CheckReady(app, count); err != nil {
			return err
		}
		return c.checkOpeningRecorded(c.Pods(app))
	})
}

// BreakNewPods keeps the app's pods that start from now on from becoming Ready, until c.Kubelets.Clear.
func (c *Cluster) BreakNewPods(app string) {
	c.Kubelets.BreakNewPods(metav1.NamespaceDefault, labels.SelectorFromSet(labels.Set{"app": app}))
}

// Availability holds the extremes of each app's pods, through every change since it was made.
// Terminating and finished pods do not count.
type Availability struct {
	mutex                sync.Mutex
	pods                 map[string]*corev1.Pod
	leastReady, mostPods map[string]int
}

// WatchAvailability starts a record that lasts until the test ends. Start it once the apps are Ready.
func (c *Cluster) WatchAvailability() *Availability {
	c.T.Helper()
	a := &Availability{pods: map[string]*corev1.Pod{}, leastReady: map[string]int{}, mostPods: map[string]int{}}
	informer := coreinformers.NewPodInformer(c.Kube, metav1.NamespaceAll, 0, nil)
	handler, err := informer.AddEventHandler(cache.ResourceEventHandlerDetailedFuncs{
		AddFunc:    func(object any, initial bool) { a.note(object.(*corev1.Pod), true, initial) },
		UpdateFunc: func(_, object any) { a.note(object.(*corev1.Pod), true, false) },
		DeleteFunc: func(object any) {
			if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = missed.Obj
			}
			a.note(object.(*corev1.Pod), false, false)
		},
	})
	c.Must(err)
	go informer.RunWithContext(c.T.Context())
	cache.WaitForCacheSync(c.T.Context().Done(), handler.HasSynced)
	return a
}

func (a *Availability) note(changed *corev1.Pod, exists, initial bool) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	key, app := cache.MetaObjectToName(changed).String(), changed.Labels["app"]
	delete(a.pods, key)
	if exists && changed.DeletionTimestamp == nil && !podutil.IsPodTerminal(changed) {
		a.pods[key] = changed
	}
	var pods, ready int
	for _, pod := range a.pods {
		if pod.Labels["app"] != app {
			continue
		}
		if pods++; serves(pod) {
			ready++
		}
	}
	a.mostPods[app] = max(a.mostPods[app], pods)
	if initial || ready < a.leastReady[app] {
		a.leastReady[app] = ready
	}
}

// LeastReady is the fewest Ready pods that the app has had at once.
func (a *Availability) LeastReady(app string) int {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	return a.leastReady[app]
}

// MostPods is the most pods that the app has had at once, pending ones too.
func (a *Availability) MostPods(app string) int {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	return a.mostPods[app]
}

// Check returns an error if the app has ever had fewer Ready pods, or more pods, than these.
func (a *Availability) Check(app string, leastReady, mostPods int) error {
	least, most := a.LeastReady(app), a.MostPods(app)
	return Expect(least >= leastReady && most <= mostPods,
		"%s had as few as %d Ready pods and as many as %d pods, want at least %d and at most %d",
		app, least, most, leastReady, mostPods)
}

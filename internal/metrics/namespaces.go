package metrics

import (
	"sync"

	"k8s.io/utils/lru"
)

// mostNamespaces bounds the series in a cluster whose namespaces come and go.
const mostNamespaces = 200

// NamespaceCounter counts by namespace and reason. It keeps the series of the namespaces that it has last counted in.
type NamespaceCounter struct {
	counter *Counter

	mu     sync.Mutex
	recent *lru.Cache
}

// evictions has the same name in both programs, since either may be the one that evicts a pod.
func (s *MetricSet) evictions() *NamespaceCounter {
	const namespace = "namespace"
	counter := s.counterNamed("mortise_pod_evictions_total",
		"Pods that Mortise evicted, deleted or preempted, or that were lost with a node. The reason is Preempted, or why the node went. DaemonSet pods do not count. "+
			"Sum it over both programs. Each keeps the 200 namespaces that it has last counted in.", label{name: namespace}, reason)
	return &NamespaceCounter{counter: counter, recent: lru.NewWithEvictionFunc(mostNamespaces, func(key lru.Key, _ any) {
		counter.forget(map[string]string{namespace: key.(string)})
	})}
}

// Inc counts one event.
func (c *NamespaceCounter) Inc(namespace, reason string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.recent.Add(namespace, nil)
	c.counter.Inc(namespace, reason)
}

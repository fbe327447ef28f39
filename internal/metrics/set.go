// Package metrics declares what Mortise's two programs report to Prometheus.
// No label names a pod, a node or an instance type, so the number of series
// grows only with the number of pools, and up to a bound with that of namespaces.
package metrics

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
)

// poolInterval is how soon a new pool's counters appear at zero, and a deleted pool's go.
const poolInterval = 5 * time.Second

// Definition describes a metric.
type Definition struct {
	// Type is counter, gauge or histogram.
	Name, Type, Help string
	Labels           []string
}

// MetricSet is the metrics of one program.
type MetricSet struct {
	prefix      string
	definitions []Definition
	vectors     []*vector
	gauges      []*Gauge
	leader      *Gauge
	// source is nil on a standby.
	source atomic.Pointer[GaugeSource]

	mu sync.Mutex
	// pools are those that have series.
	pools sets.Set[string]
}

// GaugeSource is what a leader knows.
type GaugeSource interface {
	// Pools names the pools that exist, or still have nodes.
	Pools() sets.Set[string]
	// Read gives the gauges their values, for one scrape.
	Read(Reading)
}

func newSet(program string) *MetricSet {
	s := &MetricSet{prefix: "mortise_" + program + "_", pools: sets.Set[string]{}}
	s.leader = s.gauge("leader", "1 on the replica that is at work, and 0 on a standby.")
	return s
}

func (s *MetricSet) define(kind, name, help string, labels []label) Definition {
	definition := Definition{Name: name, Type: kind, Help: help}
	for _, l := range labels {
		definition.Labels = append(definition.Labels, l.name)
	}
	s.definitions = append(s.definitions, definition)
	return definition
}

// Definitions lists the metrics by name.
func (s *MetricSet) Definitions() []Definition {
	return slices.SortedFunc(slices.Values(s.definitions), func(a, b Definition) int { return strings.Compare(a.Name, b.Name) })
}

// Register adds the metrics to those that the program serves. Call it once.
func (s *MetricSet) Register() {
	s.registerWith(legacyregistry.MustRegister, legacyregistry.CustomMustRegister)
}

func (s *MetricSet) registerWith(plain func(...metrics.Registerable), custom func(...metrics.StableCollector)) {
	custom(&collector{set: s})
	for _, v := range s.vectors {
		plain(v.Registerable)
		if !v.isByPool() {
			v.startAtZero(nil)
		}
	}
}

// Lead serves the gauges from a source until the context ends. A standby serves
// none, so that a sum over replicas is right.
func (s *MetricSet) Lead(ctx context.Context, source GaugeSource) {
	s.source.Store(&source)
	defer s.source.Store(nil)
	wait.UntilWithContext(ctx, func(context.Context) { s.keepPools(source.Pools()) }, poolInterval)
}

// IsLeading reports whether Lead is running.
func (s *MetricSet) IsLeading() bool { return s.source.Load() != nil }

func (s *MetricSet) keepPools(pools sets.Set[string]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for pool := range s.pools.Difference(pools) {
		s.pools.Delete(pool)
		for _, v := range s.vectors {
			v.forget(map[string]string{nodePool.name: pool})
		}
	}
	for pool := range pools {
		s.addPool(pool)
	}
}

// addPool needs the lock.
func (s *MetricSet) addPool(pool string) {
	if s.pools.Has(pool) {
		return
	}
	s.pools.Insert(pool)
	for _, v := range s.vectors {
		if v.isByPool() {
			v.startAtZero([]string{pool})
		}
	}
}

package metrics

import (
	"slices"
	"time"

	"k8s.io/component-base/metrics"
)

// label is a label's name, and those of its values that are known in advance.
type label struct {
	name   string
	values []string
}

// nodePool comes first among a metric's labels.
var nodePool = label{name: "nodepool"}

func oneOf[T ~string](name string, values ...T) label {
	l := label{name: name}
	for _, value := range values {
		l.values = append(l.values, string(value))
	}
	return l
}

// vector is what counters and histograms have in common.
type vector struct {
	metrics.Registerable
	set    *MetricSet
	labels []label
	create func(values []string)
	forget func(match map[string]string)
}

func (v *vector) isByPool() bool { return len(v.labels) > 0 && v.labels[0].name == nodePool.name }

// startAtZero creates the known series whose labels begin with some values.
// Prometheus sees no increase in a series that appears at 1.
func (v *vector) startAtZero(values []string) {
	if len(values) == len(v.labels) {
		v.create(values)
		return
	}
	for _, value := range v.labels[len(values)].values {
		v.startAtZero(append(slices.Clip(values), value))
	}
}

// record changes a series. One that comes after its pool's deletion goes with the next look at the pools.
func (v *vector) record(values []string, change func()) {
	if v.isByPool() {
		v.set.mu.Lock()
		defer v.set.mu.Unlock()
		v.set.addPool(values[0])
	}
	change()
}

// Counter counts events.
type Counter struct {
	vector
	series *metrics.CounterVec
}

func (s *MetricSet) counter(name, help string, labels ...label) *Counter {
	return s.counterNamed(s.prefix+name, help, labels...)
}

func (s *MetricSet) counterNamed(name, help string, labels ...label) *Counter {
	definition := s.define("counter", name, help, labels)
	series := metrics.NewCounterVec(&metrics.CounterOpts{Name: definition.Name, Help: help, StabilityLevel: metrics.STABLE}, definition.Labels)
	c := &Counter{series: series, vector: vector{
		Registerable: series, set: s, labels: labels,
		create: func(values []string) { series.WithLabelValues(values...) },
		forget: func(match map[string]string) {
			// --disabled-metrics leaves a metric uncreated.
			if series.IsCreated() {
				series.DeletePartialMatch(match)
			}
		},
	}}
	s.vectors = append(s.vectors, &c.vector)
	return c
}

// Inc counts one event.
func (c *Counter) Inc(labels ...string) { c.Add(1, labels...) }

// Add counts an amount that is not negative.
func (c *Counter) Add(amount float64, labels ...string) {
	c.record(labels, func() { c.series.WithLabelValues(labels...).Add(amount) })
}

// Timer is a histogram of durations.
type Timer struct {
	vector
	series *metrics.HistogramVec
}

func (s *MetricSet) timer(name, help string, buckets []float64, labels ...label) *Timer {
	definition := s.define("histogram", s.prefix+name, help, labels)
	series := metrics.NewHistogramVec(&metrics.HistogramOpts{Name: definition.Name, Help: help, Buckets: buckets, StabilityLevel: metrics.STABLE}, definition.Labels)
	t := &Timer{series: series, vector: vector{
		Registerable: series, set: s, labels: labels,
		create: func(values []string) { series.WithLabelValues(values...) },
		forget: func(match map[string]string) {
			if series.IsCreated() {
				series.DeletePartialMatch(match)
			}
		},
	}}
	s.vectors = append(s.vectors, &t.vector)
	return t
}

// Since records the time from start until now. A start by another machine's clock may lie ahead, and counts as none.
func (t *Timer) Since(start time.Time, labels ...string) {
	t.record(labels, func() { t.series.WithLabelValues(labels...).Observe(max(0, time.Since(start).Seconds())) })
}

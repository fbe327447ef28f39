package metrics

import "k8s.io/component-base/metrics"

// Gauge is worked out afresh for each scrape, so no series outlives what it describes.
type Gauge struct {
	description *metrics.Desc
	labels      int
}

func (s *MetricSet) gauge(name, help string, labels ...label) *Gauge {
	definition := s.define("gauge", s.prefix+name, help, labels)
	g := &Gauge{description: metrics.NewDesc(definition.Name, help, definition.Labels, nil, metrics.STABLE, ""), labels: len(labels)}
	s.gauges = append(s.gauges, g)
	return g
}

// Series is a gauge with values for its labels.
type Series struct {
	gauge  *Gauge
	labels [3]string
}

// Of returns one of the gauge's series.
func (g *Gauge) Of(labels ...string) Series {
	series := Series{gauge: g}
	copy(series.labels[:], labels)
	return series
}

// Reading is the gauges' values at one scrape.
type Reading map[Series]float64

// Raise makes a series at least as high as a value, and at least zero.
func (r Reading) Raise(series Series, value float64) { r[series] = max(r[series], value) }

type collector struct {
	metrics.BaseStableCollector
	set *MetricSet
}

// DescribeWithStability implements metrics.StableCollector.
func (c *collector) DescribeWithStability(out chan<- *metrics.Desc) {
	for _, g := range c.set.gauges {
		out <- g.description
	}
}

// CollectWithStability implements metrics.StableCollector.
func (c *collector) CollectWithStability(out chan<- metrics.Metric) {
	reading := Reading{c.set.leader.Of(): 0}
	if source := c.set.source.Load(); source != nil {
		reading[c.set.leader.Of()] = 1
		(*source).Read(reading)
	}
	for series, value := range reading {
		out <- metrics.NewLazyConstMetric(series.gauge.description, metrics.GaugeValue, value, series.labels[:series.gauge.labels]...)
	}
}

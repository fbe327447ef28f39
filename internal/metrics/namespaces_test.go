package metrics

import (
	"fmt"
	"testing"

	"k8s.io/component-base/metrics"
)

func TestOnlyTheLatestNamespacesKeepTheirSeries(t *testing.T) {
	set, registry := newSet("test"), metrics.NewKubeRegistry()
	evictions := set.evictions()
	set.registerWith(registry.MustRegister, registry.CustomMustRegister)
	for i := range 1000 {
		evictions.Inc(fmt.Sprint("preview-", i), "Empty")
		evictions.Inc("busy", "Drifted")
	}
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	if series := families[0].Metric; len(series) != mostNamespaces || series[0].GetCounter().GetValue() != 1000 {
		t.Errorf("%s has %d series, of which the first is %v", families[0].GetName(), len(series), series[0])
	}
}

package status

import (
	"fmt"
	"math"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/internal/allocation"
	"github.com/mortise-autoscaler/mortise/internal/metrics"
)

func TestTheBillHasBoundedSeriesThatLoseNoDollar(t *testing.T) {
	var pods []allocation.Pod
	for i := range 1000 {
		pods = append(pods, allocation.Pod{Pod: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: fmt.Sprint("team-", i)}}, MilliCPU: 1})
	}
	pods[999].MilliCPU = 501
	nodes := []allocation.Node{
		{Cost: 2e6, Covered: 4e6, Allocatable: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2")}},
		{Unpriced: "it is not on EC2"},
	}
	r := metrics.Reading{}
	readSplit(r, nodes, func(*allocation.Node) []allocation.Pod { return pods })

	var sum float64
	for _, value := range r {
		sum += value
	}
	if want := 2*(metrics.MostBilledNamespaces+3) + 1; len(r) != want || math.Abs(sum-7) > 1e-9 {
		t.Errorf("%d series add up to %v, want %d with $2 of cost, $4 covered and 1 unpriced node", len(r), sum, want)
	}
	for series, want := range map[metrics.Series]float64{
		metrics.AllocatedCost.Of("workloads", "team-999"):    0.501,
		metrics.AllocatedCovered.Of("workloads", "team-999"): 1.002,
		metrics.AllocatedCost.Of("workloads", "(others)"):    0.8,
		metrics.AllocatedCost.Of("idle", ""):                 0.5,
		metrics.UnpricedNodes.Of():                           1,
	} {
		if r[series] != want {
			t.Errorf("%v is %v, want %v", series, r[series], want)
		}
	}
}

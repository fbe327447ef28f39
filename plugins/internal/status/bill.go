package status

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/allocation"
	"github.com/mortise-autoscaler/mortise/internal/metrics"
)

// meterInterval bounds how much of a node's life the dollars spent can miss at either end.
const meterInterval = 15 * time.Second

// dollars counts what is spent and saved. Nodes are listed under its lock, so that none is metered after its removal.
type dollars struct {
	sync.Mutex
	allocation.Meter
}

func newDollars() *dollars {
	return &dollars{Meter: allocation.Meter{
		Spend: func(amount float64, pool string, as v1alpha1.CapacityType) {
			metrics.Spent.Add(amount, pool, string(as))
		},
		Save: func(amount float64, pool string, by v1alpha1.MoveReason) { metrics.Saved.Add(amount, pool, string(by)) },
	}}
}

func (d *dollars) claimChanged(before, after *v1alpha1.NodeClaim) {
	if after == nil && metrics.Scheduler.IsLeading() {
		d.Lock()
		defer d.Unlock()
		d.Removed(time.Now(), before)
	}
}

// meter prices the nodes, and brings the counters of dollars up to date.
func (m *Monitor) meter() []allocation.Node {
	m.dollars.Lock()
	defer m.dollars.Unlock()
	own, all, now := m.cluster.Own.Mortise().V1alpha1(), labels.Everything(), time.Now()
	cluster := allocation.PricedCluster{Claims: m.cluster.Client.Claims.List(), Commitments: m.cluster.Commitments()}
	// A list from an informer cannot fail.
	cluster.Nodes, _ = m.cluster.Informers.Core().V1().Nodes().Lister().List(all)
	cluster.Slices, _ = own.CatalogSlices().Lister().List(all)
	nodes, _ := cluster.Price(now)
	m.dollars.Advance(now, nodes, m.Pools())
	return nodes
}

// readBill takes the requests that the scheduler's cache has added up already.
func (m *Monitor) readBill(r metrics.Reading) {
	// A list from an informer cannot fail.
	published, _ := m.cluster.Informers.Resource().V1().ResourceSlices().Lister().List(labels.Everything())
	claims, _ := m.cluster.Informers.Resource().V1().ResourceClaims().Lister().List(labels.Everything())
	devices := allocation.NewDevices(published, claims)
	var pods []allocation.Pod
	readSplit(r, m.meter(), func(node *allocation.Node) []allocation.Pod {
		info, err := m.cluster.Scheduler.GetNode(node.Name)
		if err != nil {
			return nil
		}
		pods = pods[:0]
		for _, pod := range info.Pods {
			requests := pod.CalculateResource().Resource
			pods = append(pods, allocation.Pod{
				Pod: pod.GetPod(), MilliCPU: requests.GetMilliCPU(), Memory: requests.GetMemory(),
				EphemeralStorage: requests.GetEphemeralStorage(), Scalars: requests.GetScalarResources(),
			})
		}
		return devices.Count(node, pods)
	})
}

func readSplit(r metrics.Reading, nodes []allocation.Node, podsOn func(*allocation.Node) []allocation.Pod) {
	rows := allocation.Dearest(allocation.Split(nodes, podsOn, allocation.ByNamespace), metrics.MostBilledNamespaces)
	// The empty rows tell a cluster without nodes from a scheduler that is down.
	for _, row := range append(rows, allocation.Row{Part: allocation.Daemons}, allocation.Row{Part: allocation.Idle}) {
		r[metrics.AllocatedCost.Of(string(row.Part), row.Name)] += row.Cost.Dollars()
		r[metrics.AllocatedCovered.Of(string(row.Part), row.Name)] += row.Covered.Dollars()
	}
	r[metrics.UnpricedNodes.Of()] = 0
	for i := range nodes {
		if nodes[i].Unpriced != "" {
			r[metrics.UnpricedNodes.Of()]++
		}
	}
}

package metrics

import "github.com/mortise-autoscaler/mortise/api/v1alpha1"

// MostBilledNamespaces bounds the series of the bill.
const MostBilledNamespaces = 200

var billLabels = []label{{name: "part"}, {name: "namespace"}}

// The scheduler's metrics of the bill by team.
var (
	AllocatedCost = Scheduler.gauge("allocated_cost_dollars_per_hour",
		"What all the cluster's nodes cost on top of commitments, split as mortise cost does. "+
			"The part is workloads, daemons or idle. "+
			"Only workloads have a namespace, and all but the 200 dearest are summed as (others).", billLabels...)
	AllocatedCovered = Scheduler.gauge("allocated_covered_dollars_per_hour",
		"What commitments and capacity reservations absorb, at list prices, split in the same way.", billLabels...)
	UnpricedNodes = Scheduler.gauge("unpriced_nodes",
		"Nodes whose price is not known, and which the allocated cost therefore lacks.")
	Spent = Scheduler.counter("spent_dollars_total",
		"What Mortise's nodes have cost on top of commitments.", nodePool, capacityType)
	Saved = Scheduler.counter("saved_dollars_total",
		"What consolidation has saved. A move's hourly saving counts until its pool has bought as much again, "+
			"and for a day at most.",
		nodePool, oneOf("reason", v1alpha1.MoveEmpty, v1alpha1.MoveUnderutilized))
)

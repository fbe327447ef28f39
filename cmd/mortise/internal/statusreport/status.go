// Package statusreport sums up a cluster's nodes, their cost and what is under way.
package statusreport

import (
	"cmp"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	quota "k8s.io/apiserver/pkg/quota/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/cmd/mortise/internal/explain"
	"github.com/mortise-autoscaler/mortise/internal/diagnose"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
)

// Kinds are those that New looks at.
var Kinds = []string{"NodePool", "NodeClaim", "Node", "Pod"}

// Report is the state of Mortise's nodes.
type Report struct {
	HourlyCost float64 `json:"hourlyCost"`
	// HourlyWaste is the part of that which no pod requests.
	HourlyWaste float64 `json:"hourlyWaste"`
	// Requested and Allocatable are summed over the nodes that have joined.
	Requested   corev1.ResourceList `json:"requested"`
	Allocatable corev1.ResourceList `json:"allocatable"`
	// Pending counts the pods of every scheduler.
	Pending int `json:"pending"`
	// NodePools are sorted by cost and Nodes by waste, dearest first.
	NodePools []pool `json:"nodePools"`
	Nodes     []node `json:"nodes"`
	// UnderWay are the NodeClaims that are starting, leaving or in trouble.
	UnderWay []explain.Claim `json:"underWay"`
	// Rolls are those of the pools that have outdated nodes.
	Rolls    []explain.Roll     `json:"rolls"`
	Findings []diagnose.Finding `json:"findings"`

	cost v1alpha1.Price
	now  time.Time
	// moves are the reasons of the claims that a move takes away.
	moves map[string]v1alpha1.MoveReason
	shown rows
}

type pool struct {
	Name       string              `json:"name"`
	State      string              `json:"state"`
	Nodes      int                 `json:"nodes"`
	HourlyCost float64             `json:"hourlyCost"`
	Limits     corev1.ResourceList `json:"limits,omitempty"`
	Used       corev1.ResourceList `json:"used,omitempty"`

	cost v1alpha1.Price
}

type node struct {
	explain.Claim
	HourlyWaste float64             `json:"hourlyWaste"`
	Pods        int                 `json:"pods"`
	Requested   corev1.ResourceList `json:"requested,omitempty"`
	Allocatable corev1.ResourceList `json:"allocatable,omitempty"`
}

// New sums up a cluster's objects.
func New(objects *inventory.Objects, findings []diagnose.Finding, now time.Time) *Report {
	r := &Report{
		Requested: corev1.ResourceList{}, Allocatable: corev1.ResourceList{}, NodePools: []pool{}, Nodes: []node{},
		UnderWay: explain.Unsettled(objects.Claims), Findings: append([]diagnose.Finding{}, findings...),
		Rolls: explain.Rolls(objects.Pools, objects.Claims),
		now:   now, moves: map[string]v1alpha1.MoveReason{}, shown: usualRows,
	}
	r.Findings = append(r.Findings, explain.Unhealthy(objects.Claims, now)...)
	bound := map[string][]*corev1.Pod{}
	for _, pod := range objects.Pods {
		if inventory.IsPending(pod) {
			r.Pending++
		} else if !workloads.IsFinished(pod) {
			bound[pod.Spec.NodeName] = append(bound[pod.Spec.NodeName], pod)
		}
	}
	joined := inventory.ByKey(objects.Nodes)
	for _, claim := range objects.Claims {
		n := node{Claim: explain.Summarize(claim)}
		if actual := joined[n.Node]; actual != nil {
			n.Pods, n.Requested, n.Allocatable = len(bound[n.Node]), inventory.Requests(bound[n.Node]...), actual.Status.Allocatable
			n.HourlyWaste = dollars(n.HourlyCost * inventory.WastedShare(n.Requested, n.Allocatable)).Dollars()
			r.Requested, r.Allocatable = quota.Add(r.Requested, n.Requested), quota.Add(r.Allocatable, n.Allocatable)
		}
		if move := claim.Spec.Move; move != nil {
			r.moves[claim.Name] = move.Reason
		}
		r.Nodes, r.cost, r.HourlyWaste = append(r.Nodes, n), r.cost+n.Price, r.HourlyWaste+n.HourlyWaste
	}
	slices.SortStableFunc(r.Nodes, func(a, b node) int { return cmp.Compare(b.HourlyWaste, a.HourlyWaste) })
	r.HourlyCost, r.HourlyWaste = r.cost.Dollars(), dollars(r.HourlyWaste).Dollars()
	for _, p := range objects.Pools {
		r.NodePools = append(r.NodePools, r.sumUp(p))
	}
	slices.SortStableFunc(r.NodePools, func(a, b pool) int { return cmp.Compare(b.cost, a.cost) })
	return r
}

// dollars rounds to the millionth that a price counts in.
func dollars(amount float64) v1alpha1.Price { return v1alpha1.Price(math.Round(amount * 1e6)) }

func (r *Report) sumUp(nodePool *v1alpha1.NodePool) pool {
	p := pool{Name: nodePool.Name, State: explain.ReasonNotJudgedYet, Limits: nodePool.Spec.Limits, Used: nodePool.Status.Resources}
	if ready := meta.FindStatusCondition(nodePool.Status.Conditions, v1alpha1.ConditionReady); ready != nil {
		p.State = ready.Reason
	}
	if len(nodePool.Status.Breakers) > 0 {
		p.State = v1alpha1.ReasonLaunchesPaused
	}
	for _, n := range r.Nodes {
		if n.NodePool == p.Name {
			p.Nodes, p.cost = p.Nodes+1, p.cost+n.Price
		}
	}
	p.HourlyCost = p.cost.Dollars()
	return p
}

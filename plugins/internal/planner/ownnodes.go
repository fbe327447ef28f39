package planner

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodeselect"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/hypothetical"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// buyNodes buys a node of its pool for each pod that wants one to itself, whether or not that pool buys for others.
// The draft may have some of those nodes already.
func (d *draft) buyNodes(wanted demand.List) {
	byPool := func(a, b demand.Demand) int { return strings.Compare(a.NodesOf, b.NodesOf) }
	for _, each := range slices.SortedFunc(slices.Values(wanted), byPool) {
		current, name := d.current(), each.NodesOf
		if each.Pods = withoutTakers(each, d.result.NewNodes); len(each.Pods) == 0 {
			continue
		}
		fixed := current.Pool(name)
		pool := *fixed
		pool.BuyForPods()
		alone := snapshot.Snapshot{Pools: []snapshot.Pool{pool}, Daemons: current.Daemons, Commitments: current.Unused()}
		usedByOthers := quota.Subtract(UsedByAll(current.Pools), pool.Used)
		stage := d.forOwnNodes.prepare(d.ctx, alone, each.Pods, usedByOthers).solve()
		for i := range stage.NewNodes {
			bought := &stage.NewNodes[i]
			bought.Pool, bought.Pods = fixed.NodePool, nil
			bought.Why = fmt.Sprintf("NodePool %s keeps %s, and %s is the cheapest type that it allows",
				name, plural(fixed.FixedSize(), "node"), bought.Offerings[0].InstanceType)
		}
		// The pod is of no interest to anyone.
		withoutPod := strings.NewReplacer("NodePool "+name+": ", "", " that holds the pod", "", " that suits the pod", "")
		for i, unplaced := range stage.Unplaced {
			stage.Unplaced[i].Message, stage.Unplaced[i].NodeOf = withoutPod.Replace(unplaced.Message), name
		}
		d.accept(Result{NewNodes: stage.NewNodes, Unplaced: stage.Unplaced})
	}
}

// ownNodesOf returns a plan's nodes of pools that have a fixed size, without their pods.
func ownNodesOf(cluster *snapshot.Snapshot, plan Result) (own []NewNode) {
	for _, node := range plan.NewNodes {
		if node.Pods = nil; cluster.Pool(node.Pool.Name).HasFixedSize() {
			own = append(own, node)
		}
	}
	return own
}

// withoutTakers leaves out a pod for each chosen node of a demand's pool: one that prefers it, or else the last.
func withoutTakers(wanted demand.Demand, chosen []NewNode) []*corev1.Pod {
	pods := slices.Clone(wanted.Pods)
	for _, node := range chosen {
		if node.Pool.Name != wanted.NodesOf {
			continue
		}
		at := slices.IndexFunc(pods, func(pod *corev1.Pod) bool {
			preferred, err := nodeaffinity.NewPreferredSchedulingTerms(nodeselect.Preferred(&pod.Spec))
			return err == nil && preferred.Score(hypothetical.Node("", node.Labels, nil, nil)) > 0
		})
		if at < 0 {
			at = len(pods) - 1
		}
		pods = slices.Delete(pods, at, at+1)
	}
	return pods
}

func wantsNodes(d *demand.Demand) bool { return d.NodesOf != "" }

// suitOwnNodes returns a draft whose pools' own nodes are chosen for the pods, if that places more than the plain one.
func (p *Planner) suitOwnNodes(ctx context.Context, cluster snapshot.Snapshot, wanted demand.List, plain *draft) *draft {
	trial := p.chooseForPods(ctx, cluster, wanted)
	// The pools' other nodes will be empty, so a spread over nodes must hold beside an empty one.
	if own := ownNodesOf(&cluster, plain.result); len(ownNodesOf(&cluster, trial)) < len(own) &&
		wanted.Has(func(d *demand.Demand) bool { return snapshot.SpreadsOverNodes(d.Pods[0]) }) {
		beside, pool := cluster.Fork(), cluster.Pool(own[0].Pool.Name)
		empty := snapshot.Expected(own[0].Claim("mortise-empty"), pool.InstanceTypes, cluster.Daemons)
		beside.Prepare(&empty)
		empty.Closed = true
		beside.Nodes = append(beside.Nodes, empty)
		trial = p.chooseForPods(ctx, beside, wanted)
	}
	chosen := ownNodesOf(&cluster, trial)
	if len(chosen) == 0 || len(trial.Unplaced) >= plain.result.PodsLeftOut() {
		return plain
	}
	// Planned again, the pods fill those nodes before they buy others. But an empty claim takes no pod with rules about
	// what its launch has yet to decide, so the trial itself may place more.
	asTried := &draft{Planner: p, ctx: ctx, snapshot: cluster}
	asTried.accept(trial)
	asTried.buyNodes(wanted.Where(wantsNodes))
	return slices.MinFunc([]*draft{p.draftWith(ctx, cluster, wanted, chosen), plain, asTried}, func(a, b *draft) int {
		return cmp.Or(a.result.PodsLeftOut()-b.result.PodsLeftOut(), len(a.result.Unplaced)-len(b.result.Unplaced))
	})
}

// chooseForPods plans as if pods could buy, as a last resort, from the pools whose own nodes are wanted.
func (p *Planner) chooseForPods(ctx context.Context, cluster snapshot.Snapshot, wanted demand.List) Result {
	opened := cluster.Fork()
	for _, own := range wanted.Where(wantsNodes) {
		pool := opened.Pool(own.NodesOf)
		pool.BuyForPods()
		pool.Trend = snapshot.Trend{}
		spec, most := &pool.NodePool.Spec, pool.Used[v1alpha1.ResourceNodes].DeepCopy()
		most.Add(*resource.NewQuantity(int64(len(own.Pods)), resource.DecimalSI))
		if limit, isLimited := spec.Limits[v1alpha1.ResourceNodes]; !isLimited || limit.Cmp(most) > 0 {
			spec.Limits = corev1.ResourceList{}
			maps.Copy(spec.Limits, cluster.Pool(own.NodesOf).NodePool.Spec.Limits)
			spec.Limits[v1alpha1.ResourceNodes] = most
		}
		if spec.Weight = -1; len(p.config.Limits) > 0 {
			// Its nodes are bought first, and may leave nothing of a shared limit.
			spec.Weight = math.MaxInt32
		}
	}
	trial := p.draftWith(ctx, opened, wanted.Where(func(d *demand.Demand) bool { return d.NodesOf == "" }), nil).result
	for i := range trial.NewNodes {
		node := &trial.NewNodes[i]
		pool := cluster.Pool(node.Pool.Name)
		if node.Pool = pool.NodePool; pool.HasFixedSize() {
			node.Why = fmt.Sprintf("NodePool %s keeps %s, and %s", node.Pool.Name, plural(pool.FixedSize(), "node"), node.Why)
		}
	}
	return trial
}

package planner

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/effective"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/options"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// apartPercent is how much more a spot node may cost so that a workload does not depend on one spot pool.
const apartPercent = 3

// spotPool is what EC2 takes back together. The zero value stands for every node that is not spot.
type spotPool struct{ instanceType, zone string }

// ranking orders the offerings of a plan's claims, one claim after the other. The launcher keeps that order.
type ranking struct {
	*run
	// hosting has, by owner, the spot pools of its pods on the existing nodes and on the claims so far.
	hosting map[string]sets.Set[spotPool]
}

// rank orders a node's options, of which the planned one is the first.
func (k *ranking) rank(n *node, offered []options.NodeOption) []options.NodeOption {
	// The planned option stays ahead of its equals, since its zone was chosen.
	slices.SortStableFunc(offered, func(a, b options.NodeOption) int { return cmp.Compare(a.Cost(), b.Cost()) })
	if c := k.creditOf(n.spent); c != nil {
		toFront(offered, c.options.Has)
	}
	if isSpot(n.option) {
		offered = k.apartFromReplicas(n, offered)
	}
	// Only minValues adds offerings that a credit does not cover.
	if len(n.spent) == 0 || !needsPeers(n.option) {
		breakNearTies(k.pools[n.option.Pool].NodePool, offered)
	}
	if !k.market.Spot.Empty() {
		for _, d := range n.pods {
			k.hostsOf(d.class).Insert(spotPoolOf(offered[0]))
		}
	}
	return offered
}

func toFront(offered []options.NodeOption, test func(options.NodeOption) bool) {
	front := slices.DeleteFunc(slices.Clone(offered), func(o options.NodeOption) bool { return !test(o) })
	copy(offered, append(front, slices.DeleteFunc(slices.Clone(offered), test)...))
}

// breakNearTies puts first the better types among those that cost about as much as the first.
func breakNearTies(pool *v1alpha1.NodePool, offered []options.NodeOption) {
	first, best, tied := offered[0], offered[0], 0
	for ; tied < len(offered) && effective.IsNearTie(offered[tied].Cost(), first.Cost()); tied++ {
		if o := offered[tied]; effective.WinsNearTie(pool, o.Type, best.Type) && !effective.IsRiskier(o.Offering, first.Offering) {
			best = o
		}
	}
	if best != first {
		wins := func(o options.NodeOption) bool {
			return o.Type == best.Type && !effective.IsRiskier(o.Offering, first.Offering)
		}
		toFront(offered[:tied], wins)
		toFront(offered[:tied], func(o options.NodeOption) bool { return wins(o) && o.Offering.Zone == first.Offering.Zone })
	}
}

func spotPoolOf(o options.NodeOption) spotPool {
	if !isSpot(o) {
		return spotPool{}
	}
	return spotPool{o.Type.Name, o.Offering.Zone}
}

// apartFromReplicas leaves out the spot pools that have all the other replicas of one of a node's workloads, if
// another costs about the same. EC2 would be free to choose one that was only ranked lower.
func (k *ranking) apartFromReplicas(n *node, offered []options.NodeOption) []options.NodeOption {
	crowded := sets.Set[spotPool]{}
	for _, d := range n.pods {
		if hosts := k.hostsOf(d.class); len(hosts) == 1 {
			crowded.Insert(hosts.UnsortedList()...)
		}
	}
	isApart := func(o options.NodeOption) bool { return !crowded.Has(spotPoolOf(o)) }
	at := slices.IndexFunc(offered, isApart)
	if at < 0 || offered[at].Cost()*100 > offered[0].Cost()*(100+apartPercent) {
		return offered
	}
	if needsPeers(n.option) {
		toFront(offered, isApart)
		return offered
	}
	return slices.DeleteFunc(offered, func(o options.NodeOption) bool { return !isApart(o) })
}

// hostsOf returns the spot pools that hold the pods of a class's controller.
func (k *ranking) hostsOf(c *class) sets.Set[spotPool] {
	owner, isOwned := labelOf(c.pod, ownerKey)
	if !isOwned {
		return sets.Set[spotPool]{}
	}
	if k.hosting[owner] == nil {
		k.hosting[owner] = sets.Set[spotPool]{}
		for _, replica := range k.replicasOf(c) {
			if given := replica.node.given; given != nil && !given.Leaving {
				k.hosting[owner].Insert(spotPoolOfNode(given))
			}
		}
	}
	return k.hosting[owner]
}

func spotPoolOfNode(n *snapshot.Node) spotPool {
	object := n.Info.Node()
	switch {
	case !snapshot.IsSpot(object):
		return spotPool{}
	case n.Claim != nil && n.Claim.Status.InstanceType == "":
		return spotPool{n.Claim.Spec.Offerings[0].InstanceType, n.Claim.Spec.Offerings[0].Zone}
	}
	return spotPool{object.Labels[corev1.LabelInstanceTypeStable], object.Labels[corev1.LabelTopologyZone]}
}

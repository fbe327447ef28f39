package snapshot

import (
	"maps"
	"path"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

// Setup is what a snapshot is built from, beside nodes and claims.
type Setup struct {
	// Snapshot has all but its nodes, and its pools' usage.
	Snapshot
	// CatalogOf returns what a claim's class can launch.
	CatalogOf func(*v1alpha1.NodeClaim) Catalog
	// These name claims, and hold what the scheduler has done that no object may show yet.
	// It has closed the nodes of Closing, and holds seats on Seated.
	Closing, Seated sets.Set[string]
	// IsFreed reports whether a claim's charge has ended early. It may be nil.
	IsFreed func(claim string) bool
}

// Builder makes snapshots, live or from files, each at a cost that follows what has changed since the last.
// The zero value is an empty cluster.
type Builder struct {
	nodes  map[string]joined
	claims map[string]*v1alpha1.NodeClaim
	last   Setup
	// stale are the nodes of last that have changed. isRegrouped is true if nodes and claims must be paired again.
	stale       []*Node
	isRegrouped bool
	usage       usages
	revision    int64
}

type joined struct {
	info     *framework.NodeInfo
	lastUsed time.Time
	says     pairing
}

// origin is all that a Node is derived from. While it is the same, so is the Node.
type origin struct {
	joined
	claim                          *v1alpha1.NodeClaim
	deadline                       time.Time
	definitions                    int64
	isClosing, isSeated, isOverdue bool
}

// SetNode adds or changes a node, which holds its bound pods and never changes. With nil it removes the node.
func (b *Builder) SetNode(name string, info *framework.NodeInfo, lastUsed time.Time) {
	now := joined{info: info, lastUsed: lastUsed}
	if info != nil {
		now.says = pairingOf(info.Node())
	}
	b.isRegrouped = b.isRegrouped || b.nodes[name].info == nil || info == nil || b.nodes[name].says != now.says
	b.stale = append(b.stale, b.last.Node(name))
	if b.nodes == nil {
		b.nodes = map[string]joined{}
	}
	if b.nodes[name] = now; info == nil {
		delete(b.nodes, name)
	}
}

// SetClaim adds or changes a claim. With nil it removes the claim.
func (b *Builder) SetClaim(name string, claim *v1alpha1.NodeClaim) {
	before := b.claims[name]
	b.isRegrouped = b.isRegrouped || before == nil || claim == nil ||
		openedInstance(before) != openedInstance(claim) || !before.CreationTimestamp.Equal(&claim.CreationTimestamp)
	b.stale = append(b.stale, b.last.OfClaim(name))
	if b.claims == nil {
		b.claims = map[string]*v1alpha1.NodeClaim{}
	}
	if b.claims[name] = claim; claim == nil {
		delete(b.claims, name)
	}
}

// pairing is what a node says of its claim.
type pairing struct {
	claim, instance string
	isRegistered    bool
	created         int64
}

func pairingOf(node *corev1.Node) pairing {
	return pairing{
		HostOf(node).Claim, path.Base(node.Spec.ProviderID), !hasTaint(node, v1alpha1.TaintUnregistered),
		node.CreationTimestamp.UnixNano(),
	}
}

func openedInstance(claim *v1alpha1.NodeClaim) string {
	if meta.IsStatusConditionTrue(claim.Status.Conditions, v1alpha1.ConditionOpened) {
		return claim.Status.InstanceID
	}
	return ""
}

// Build returns the cluster as it is now.
func (b *Builder) Build(setup Setup) Snapshot {
	last := b.last
	setup.Nodes, setup.byName, setup.byClaim = last.Nodes, last.byName, last.byClaim
	for name := range setup.Closing.SymmetricDifference(last.Closing).Union(setup.Seated.SymmetricDifference(last.Seated)) {
		b.stale = append(b.stale, last.OfClaim(name))
	}
	for i := range last.Nodes {
		if node := &last.Nodes[i]; !node.origin.isOverdue && isPast(node.origin.deadline, setup.Now) {
			b.stale = append(b.stale, node)
		}
	}
	if b.isRegrouped || setup.Version.Definitions != last.Version.Definitions {
		b.regroup(&setup)
	} else if len(b.stale) > 0 {
		setup.Nodes = slices.Clone(last.Nodes)
		for _, was := range b.stale {
			if was != nil {
				node := setup.Node(was.Name())
				*node = b.update(&setup, node, was.origin.nodeName(), b.claims[was.claimName()])
			}
		}
	}
	b.stale, b.isRegrouped = nil, false
	setup.Pools = b.usage.addTo(setup)
	b.last = setup
	return setup.Snapshot
}

func (o *origin) nodeName() string {
	if o.info == nil {
		return ""
	}
	return o.info.Node().Name
}

// regroup pairs every node with its claim.
func (b *Builder) regroup(setup *Setup) {
	unjoined, opened := maps.Clone(b.claims), make(map[string]string, len(b.claims))
	for name, claim := range b.claims {
		// A Node that has lost its labels is still its claim's, until the launcher puts them back.
		opened[openedInstance(claim)] = name
	}
	nodes, kept := make([]Node, 0, len(b.last.Nodes)+1), make(map[*origin]bool, len(b.last.Nodes))
	add := func(name string, claim *v1alpha1.NodeClaim, was *Node) {
		if was != nil && kept[was.origin] {
			was = nil
		} else if was != nil {
			kept[was.origin] = true
		}
		nodes = append(nodes, b.update(setup, was, name, claim))
	}
	var labelled []string
	for name, each := range b.nodes {
		// Until the launcher has labelled a node, its claim stands for it.
		if says := each.says; unjoined[opened[says.instance]] != nil {
			add(name, unjoined[opened[says.instance]], b.last.Node(name))
			delete(unjoined, opened[says.instance])
		} else if says.isRegistered {
			labelled = append(labelled, name)
		}
	}
	for _, name := range slices.Sorted(slices.Values(labelled)) {
		claim := b.nodes[name].says.claim
		add(name, unjoined[claim], b.last.Node(name))
		delete(unjoined, claim)
	}
	for name, claim := range unjoined {
		add("", claim, b.last.OfClaim(name))
	}
	for was := range b.last.AllNodes {
		if !kept[was.origin] {
			b.usage.count(was, -1)
		}
	}
	slices.SortFunc(nodes, func(a, b Node) int { return ByAge(&a, &b) })
	setup.Nodes, setup.byName, setup.byClaim = nodes, make(map[string]int, len(nodes)), make(map[string]int, len(nodes))
	for i := range nodes {
		if setup.byName[nodes[i].Name()] = i; nodes[i].Claim != nil {
			setup.byClaim[nodes[i].Claim.Name] = i
		}
	}
}

// update returns the node of a name and a claim, either of which may be missing, in place of an earlier one or nil.
func (b *Builder) update(setup *Setup, was *Node, name string, claim *v1alpha1.NodeClaim) Node {
	from := origin{joined: b.nodes[name], claim: claim, definitions: setup.Version.Definitions}
	if claim != nil {
		from.isClosing, from.isSeated = setup.Closing.Has(claim.Name), setup.Seated.Has(claim.Name)
		if was != nil && was.Claim == claim {
			from.deadline = was.origin.deadline
		} else {
			from.deadline = startDeadline(claim)
		}
		from.isOverdue = isPast(from.deadline, setup.Now)
	}
	if was != nil && *was.origin == from {
		return *was
	}
	node := setup.derive(from)
	b.revision++
	node.Revision = b.revision
	b.usage.replace(was, &node)
	return node
}

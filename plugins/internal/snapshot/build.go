package snapshot

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/protection"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/hypothetical"
)

// Objects are what a Snapshot is built from.
type Objects struct {
	Now time.Time
	// Nodes hold their bound pods. They are shared, never changed.
	Nodes  []*framework.NodeInfo
	Claims []*v1alpha1.NodeClaim
	// Pools have what they can buy. Build adds what they have bought.
	Pools   []Pool
	Daemons []daemons.Daemon
	// CatalogOf returns what a claim's class can launch.
	CatalogOf func(*v1alpha1.NodeClaim) Catalog

	// The rest name claims, and hold what the scheduler has done that no object may show yet. It has
	// closed the nodes of Closing, deleted Deleted, freed the charges of Freed, and holds seats on Seated.
	Closing, Deleted, Freed, Seated sets.Set[string]
}

// Build returns the cluster that some objects describe.
func Build(o Objects) Snapshot {
	s := Snapshot{Now: o.Now, Pools: o.Pools, Daemons: o.Daemons, Nodes: make([]Node, 0, len(o.Nodes))}
	unjoined := make(map[string]*v1alpha1.NodeClaim, len(o.Claims))
	// A Node that has lost its labels is still its claim's, until the launcher puts them back.
	opened := make(map[string]string, len(o.Claims))
	for _, claim := range o.Claims {
		unjoined[claim.Name] = claim
		if meta.IsStatusConditionTrue(claim.Status.Conditions, v1alpha1.ConditionOpened) {
			opened[claim.Status.InstanceID] = claim.Name
		}
	}
	for _, info := range o.Nodes {
		name, wasOpened := opened[path.Base(info.Node().Spec.ProviderID)]
		if !wasOpened && hasTaint(info.Node(), v1alpha1.TaintUnregistered) {
			// Until the launcher has labelled a node, its claim stands for it.
			continue
		}
		name = cmp.Or(name, info.Node().Labels[v1alpha1.LabelNodeClaim])
		s.Nodes = append(s.Nodes, o.joined(info, unjoined[name]))
		delete(unjoined, name)
	}
	for _, claim := range unjoined {
		node := Expected(claim, o.CatalogOf(claim), o.Daemons)
		o.mark(&node)
		s.Nodes = append(s.Nodes, node)
	}
	slices.SortFunc(s.Nodes, func(a, b Node) int {
		return cmp.Or(a.created().Compare(b.created()), strings.Compare(a.claimName(), b.claimName()),
			strings.Compare(a.Name(), b.Name()))
	})
	s.countUsage(o.Freed)
	return s
}

func (o Objects) joined(info *framework.NodeInfo, claim *v1alpha1.NodeClaim) Node {
	var node Node
	if claim != nil {
		node = ofClaim(claim, o.CatalogOf(claim))
		o.mark(&node)
	}
	node.Info, node.Real = info, info.Node()
	node.Leaving = node.Leaving || IsLeaving(node.Real)
	node.Closed = node.IsOpen() && !IsReady(node.Real) || protection.AwaitsJobs(node.Real)
	if metav1.HasAnnotation(node.Real.ObjectMeta, v1alpha1.AnnotationAwaitedDaemons) {
		node.Info = showing(info, uncordoned(node.Real))
	}
	if claim != nil && !node.Leaving && (!node.IsOpen() || !node.IsOverdue(o.Now)) {
		node.Info = showing(info, node.started(!node.IsOpen() || o.Seated.Has(claim.Name) || node.isEmpty()))
	}
	return node
}

// showing returns a node that has the pods of one, without copying them, and the object of another.
func showing(info *framework.NodeInfo, node *corev1.Node) *framework.NodeInfo {
	shown := *info
	shown.SetNode(node)
	return &shown
}

func (o Objects) mark(node *Node) {
	name := node.Claim.Name
	node.Draining = node.Claim.DeletionTimestamp != nil || o.Deleted.Has(name)
	node.Leaving = node.Draining || o.Closing.Has(name) || IsGivenUp(node.Claim)
}

func ofClaim(claim *v1alpha1.NodeClaim, catalog Catalog) Node {
	got := launched(claim)
	node := Node{Claim: claim, Type: catalog.Find(got.InstanceType), Price: LaunchPrice(claim), catalog: catalog}
	if today := catalog.Offering(got); today != nil {
		// A spot price moves after the launch.
		node.Price = today.Price
	}
	return node
}

// LaunchPrice returns what a claim's instance cost at its launch, or until then the price of its first offering.
func LaunchPrice(claim *v1alpha1.NodeClaim) v1alpha1.Price {
	if claim.Status.InstanceType == "" && len(claim.Spec.Offerings) > 0 {
		return claim.Spec.Offerings[0].Price
	}
	return claim.Status.Price
}

// Expected returns the node that a claim promises before its instance has joined.
func Expected(claim *v1alpha1.NodeClaim, catalog Catalog, all []daemons.Daemon) Node {
	node, labels, allocatable := ofClaim(claim, catalog), map[string]string{}, claim.Spec.Allocatable
	maps.Copy(labels, claim.Spec.Labels)
	if node.Type != nil {
		allocatable = node.Type.Allocatable
		maps.Copy(labels, catalog.Labels(launched(claim)))
	}
	info := framework.NewNodeInfo()
	info.SetNode(hypothetical.Node(claim.Name, labels, claim.Spec.Taints, allocatable))
	// The labels that the offerings share may be too few to tell which daemons come.
	for _, daemon := range all {
		if !daemon.Surge && slices.Contains(claim.Spec.DaemonSets, daemon.Name) {
			info.AddPod(OnNode(daemon.Pod, claim.Name))
		}
	}
	node.Info = info
	return node
}

func uncordoned(node *corev1.Node) *corev1.Node {
	open := *node
	open.Spec.Unschedulable = false
	open.Spec.Taints = slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t corev1.Taint) bool {
		return t.Key == corev1.TaintNodeUnschedulable
	})
	return &open
}

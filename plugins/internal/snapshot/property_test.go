package snapshot

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	st "k8s.io/kubernetes/pkg/scheduler/testing"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
)

// history is a cluster that changes at random, and a Builder that is told of each change. Node i goes with claim i.
type history struct {
	*rand.Rand
	Setup
	builder Builder
	nodes   map[string]joined
	claims  map[string]*v1alpha1.NodeClaim
	// recreatesNodes lets a node be replaced by a younger one of its name with no snapshot in between.
	recreatesNodes bool
}

const places = 6

func (h *history) oneIn(n int) bool { return h.IntN(n) == 0 }

func (h *history) lately() metav1.Time {
	return metav1.NewTime(h.Now.Add(-time.Duration(h.IntN(3)) * 7 * time.Minute))
}

func (h *history) define() {
	catalog := Catalog{{
		Name: "m5.large", Capacity: corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(2+h.Int64N(2), resource.DecimalSI)},
		Offerings: []v1alpha1.Offering{{Zone: "a", CapacityType: v1alpha1.CapacityTypeSpot, Price: v1alpha1.Price(40 + h.IntN(9))}},
	}}
	if h.oneIn(5) {
		catalog = nil
	}
	h.Pools, h.Daemons, h.CatalogOf = nil, nil, func(*v1alpha1.NodeClaim) Catalog { return catalog }
	for i := range 1 + h.IntN(2) {
		pool := &v1alpha1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("pool-", i)}}
		pool.Spec.NodeCost = v1alpha1.Price(h.IntN(3))
		pool.Status.Charges = []v1alpha1.Charge{{
			NodeClaim: fmt.Sprint("claim-", h.IntN(places)), Time: metav1.NewTime(h.Now),
			Resources: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("8")},
		}}
		h.Pools = append(h.Pools, Pool{NodePool: pool, InstanceTypes: catalog})
	}
	if h.oneIn(2) {
		set := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "ops", Name: "logs"}}
		set.Spec.Template.Spec = st.MakePod().Req(cpu("100m")).Spec
		h.Daemons = daemons.ForSet(set, daemons.Template(set))
	}
	h.Version.Definitions++
}

func (h *history) changeNode(i int) {
	name := fmt.Sprint("node-", i)
	before := h.nodes[name].info
	if h.oneIn(8) {
		delete(h.nodes, name)
		h.builder.SetNode(name, nil, time.Time{})
		return
	}
	node := st.MakeNode().Name(name).Capacity(cpu("2")).Obj()
	node.Spec.ProviderID, node.CreationTimestamp = fmt.Sprint("aws:///a/i-", i), h.lately()
	if before != nil && (!h.recreatesNodes || !h.oneIn(4)) {
		node.CreationTimestamp = before.Node().CreationTimestamp
	}
	if !h.oneIn(6) {
		node.Labels = map[string]string{v1alpha1.LabelNodeClaim: fmt.Sprint("claim-", i)}
	}
	for _, key := range []string{v1alpha1.TaintUnregistered, v1alpha1.TaintLeaving, "agent"} {
		if h.oneIn(6) {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
		}
	}
	for _, key := range []string{v1alpha1.AnnotationOpening, v1alpha1.AnnotationAwaitedDaemons} {
		if h.oneIn(6) {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, key, "")
		}
	}
	info := framework.NewNodeInfo()
	info.SetNode(node)
	for j := range h.IntN(3) {
		info.AddPod(replica(fmt.Sprint(name, "-", j), "ReplicaSet").Req(cpu("500m")).Node(name).Obj())
	}
	h.nodes[name] = joined{info: info, lastUsed: h.Now}
	h.builder.SetNode(name, info, h.Now)
}

func (h *history) changeClaim(i int) {
	name := fmt.Sprint("claim-", i)
	if h.oneIn(8) {
		delete(h.claims, name)
		h.builder.SetClaim(name, nil)
		return
	}
	claim := &v1alpha1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: h.lately()}}
	if before := h.claims[name]; before != nil && !h.oneIn(8) {
		claim.CreationTimestamp = before.CreationTimestamp
	}
	claim.Spec.NodePool, claim.Spec.Offerings = fmt.Sprint("pool-", h.IntN(2)), []v1alpha1.ClaimOffering{reserved, spot}[h.IntN(2):]
	claim.Spec.Capacity, claim.Spec.DaemonSets = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4")}, []string{"ops/logs"}
	if got := claim.Spec.Offerings[0]; !h.oneIn(4) {
		claim.Status = v1alpha1.NodeClaimStatus{
			InstanceID: fmt.Sprint("i-", i), InstanceType: got.InstanceType, Zone: got.Zone, CapacityType: got.CapacityType,
			ReservationID: got.ReservationID, Price: got.Price,
		}
		if !h.oneIn(4) {
			claim.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionOpened, Status: metav1.ConditionTrue}}
		}
	}
	switch h.IntN(10) {
	case 0:
		claim.DeletionTimestamp = &metav1.Time{Time: h.Now}
	case 1:
		claim.Spec.Move = &v1alpha1.Move{}
	case 2:
		claim.Spec.Seats = []v1alpha1.Seat{{Owner: "web", Count: 1}}
	}
	h.claims[name] = claim
	h.builder.SetClaim(name, claim)
}

func (h *history) change() {
	i := h.IntN(places)
	mark := sets.New(fmt.Sprint("claim-", i))
	switch choice := h.IntN(20); {
	case choice < 7:
		h.changeNode(i)
	case choice < 12:
		h.changeClaim(i)
	case choice < 14:
		h.Closing = h.Closing.SymmetricDifference(mark)
	case choice < 16:
		h.Seated = h.Seated.SymmetricDifference(mark)
	case choice < 19:
		h.Now = h.Now.Add(time.Duration(h.IntN(300)) * time.Second)
	default:
		h.define()
	}
}

func (h *history) fresh() Snapshot {
	var b Builder
	for name, node := range h.nodes {
		b.SetNode(name, node.info, node.lastUsed)
	}
	for name, claim := range h.claims {
		b.SetClaim(name, claim)
	}
	return b.Build(h.Setup)
}

func describe(n *Node) string {
	if n == nil {
		return "none"
	}
	var pods []string
	for _, info := range n.Info.GetPods() {
		pods = append(pods, info.GetPod().Name)
	}
	seen := n.Info.Node()
	return fmt.Sprintf("%s (%p) of %s (%p), type %p at %d, %v %v %v, pods %v (%d), used %s, free %v, reserve %v, %v",
		n.Name(), n.Real, n.claimName(), n.Claim, n.Type, n.Price, seen.Labels, seen.Spec.Taints, room.Of(seen.Status.Allocatable),
		pods, len(n.Pods), n.LastUsed, n.Free, room.Of(n.Reserve), []bool{n.Overdue, n.Closed, n.Leaving, n.Draining, n.isUnsettled})
}

// linesOf writes out a snapshot's nodes, lookups and usage.
func linesOf(s Snapshot) (lines []string) {
	for node := range s.AllNodes {
		lines = append(lines, describe(node))
	}
	for i := range places {
		node, claim := fmt.Sprint("node-", i), fmt.Sprint("claim-", i)
		for _, found := range []*Node{s.Node(node), s.Node(claim), s.OfClaim(claim)} {
			index := 0
			for index < len(s.Nodes) && found != &s.Nodes[index] {
				index++
			}
			lines = append(lines, fmt.Sprint("a lookup of ", i, " gives ", index))
		}
	}
	for _, pool := range s.Pools {
		used := map[corev1.ResourceName]int64{}
		for name, amount := range quota.RemoveZeros(pool.Used) {
			used[name] = amount.ScaledValue(resource.Micro)
		}
		lines = append(lines, fmt.Sprintln(
			pool.NodePool.Name, used, pool.Claims, pool.Staying, pool.Cost, pool.ReservationsUsed["cr-1"], len(pool.Charges)))
	}
	return lines
}

func TestABuilderGivesWhatAFreshOneWouldAndChangesNoEarlierSnapshot(t *testing.T) {
	for name, recreatesNodes := range map[string]bool{"nodes come, change and go": false, "nodes are also re-created": true} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(8) {
				h := &history{
					Rand: rand.New(rand.NewPCG(seed, 0)), recreatesNodes: recreatesNodes,
					nodes: map[string]joined{}, claims: map[string]*v1alpha1.NodeClaim{},
				}
				h.check(t, seed)
			}
		})
	}
}

func (h *history) check(t *testing.T, seed uint64) {
	h.Now = time.Date(2026, time.July, 1, 12, 0, 0, 0, time.UTC)
	h.define()
	snapshots, asReturned := make([]Snapshot, 150), make([][]string, 150)
	byRevision := map[int64]string{}
	for step := range snapshots {
		for range h.IntN(4) {
			h.change()
		}
		snapshots[step] = h.builder.Build(h.Setup)
		asReturned[step] = linesOf(snapshots[step])
		if want := linesOf(h.fresh()); !slices.Equal(want, asReturned[step]) {
			t.Fatalf("seed %d, step %d: (-fresh +kept)\n%s", seed, step, cmp.Diff(want, asReturned[step]))
		}
		for i, node := range snapshots[step].Nodes {
			if known, isKnown := byRevision[node.Revision]; node.Revision == 0 || isKnown && known != asReturned[step][i] {
				t.Fatalf("seed %d, step %d: revision %d was %s, and is %s", seed, step, node.Revision, known, asReturned[step][i])
			}
			byRevision[node.Revision] = asReturned[step][i]
		}
	}
	for step, s := range snapshots {
		if now := linesOf(s); !slices.Equal(asReturned[step], now) {
			t.Fatalf("seed %d: the snapshot of step %d has changed:\n%s", seed, step, cmp.Diff(asReturned[step], now))
		}
	}
}

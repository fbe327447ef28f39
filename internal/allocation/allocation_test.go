package allocation

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
)

const (
	gpu  = "nvidia.com/gpu"
	zone = "us-east-1a"
)

var now = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

func amounts(namesAndAmounts ...string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for i := 0; i < len(namesAndAmounts); i += 2 {
		list[corev1.ResourceName(namesAndAmounts[i])] = resource.MustParse(namesAndAmounts[i+1])
	}
	return list
}

func pod(namespace string, requests ...string) Pod {
	return NewPod(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: amounts(requests...)}}}},
	})
}

func ownedBy(kind string, p Pod) Pod {
	p.OwnerReferences = []metav1.OwnerReference{{Kind: kind, Name: "owner", Controller: new(true)}}
	return p
}

func node(name, instanceType string, keysAndValues ...string) *corev1.Node {
	labels := map[string]string{corev1.LabelInstanceTypeStable: instanceType, corev1.LabelTopologyZone: zone}
	for i := 0; i < len(keysAndValues); i += 2 {
		labels[keysAndValues[i]] = keysAndValues[i+1]
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}, Spec: corev1.NodeSpec{ProviderID: "aws:///" + zone + "/i-" + name},
		Status: corev1.NodeStatus{Allocatable: amounts("cpu", "4", "memory", "16Gi")},
	}
}

// claim is that of the node of the same name.
func claim(name string, price v1alpha1.Price) *v1alpha1.NodeClaim {
	return &v1alpha1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: "claim-" + name}, Spec: v1alpha1.NodeClaimSpec{NodePool: "web"},
		Status: v1alpha1.NodeClaimStatus{
			InstanceID: "i-" + name, InstanceType: "m5.large", Zone: zone, CapacityType: v1alpha1.CapacityTypeOnDemand, Price: price,
		},
	}
}

func TestPrices(t *testing.T) {
	overlaid, free, reserved, unlaunched := claim("a", 48_000), claim("a", 0), claim("a", 0), claim("b", 0)
	overlaid.Status.Overlay, overlaid.Status.ListPrice = "half", 96_000
	free.Status.Overlay, free.Status.ListPrice = "free", 96_000
	reserved.Status.CapacityType, unlaunched.Status = v1alpha1.CapacityTypeReserved, v1alpha1.NodeClaimStatus{}
	published := []*v1alpha1.CatalogSlice{{Spec: v1alpha1.CatalogSliceSpec{InstanceTypes: []v1alpha1.InstanceType{{
		Name: "m5.large", Offerings: []v1alpha1.Offering{
			{Zone: "us-east-1b", CapacityType: v1alpha1.CapacityTypeSpot, Price: 1},
			{Zone: zone, CapacityType: v1alpha1.CapacityTypeSpot, Price: 2, Overlay: "of-a-class", ListPrice: 30_000},
		},
	}}}}}
	m5 := []*v1alpha1.Commitment{{Spec: v1alpha1.CommitmentSpec{HourlyListCost: 120_000, Requirements: []v1alpha1.Requirement{
		{Key: v1alpha1.LabelInstanceFamily, Operator: v1alpha1.OperatorIn, Values: []string{"m5"}},
	}}}}
	type (
		nodes  = []*corev1.Node
		claims = []*v1alpha1.NodeClaim
	)
	a, spot := node("a", "m5.large"), node("a", "m5.large", v1alpha1.LabelCapacityType, "spot")
	for name, c := range map[string]struct {
		cluster PricedCluster
		want    []Node
	}{
		"a claim's price is its node's":       {PricedCluster{Nodes: nodes{a}, Claims: claims{claim("a", 7)}}, []Node{{Cost: 7}}},
		"an instance costs before it joins":   {PricedCluster{Claims: claims{claim("a", 7), unlaunched}}, []Node{{Cost: 7}}},
		"a claim without a price is not free": {PricedCluster{Claims: claims{claim("a", 0)}}, []Node{{Cost: 96_000}}},
		"an overlay may make it free":         {PricedCluster{Claims: claims{free}}, []Node{{}}},
		"a reservation is covered":            {PricedCluster{Claims: claims{reserved}}, []Node{{Covered: 96_000}}},
		"a published spot price is used":      {PricedCluster{Nodes: nodes{spot}, Slices: published}, []Node{{Cost: 30_000}}},
		"spot is otherwise a guess, never covered": {
			PricedCluster{Nodes: nodes{spot}, Commitments: m5}, []Node{{Cost: 38_400, Estimated: true}},
		},
		"another region's price is a guess": {
			PricedCluster{Nodes: nodes{node("a", "m5.large", corev1.LabelTopologyZone, "eu-west-1a")}}, []Node{{Cost: 96_000, Estimated: true}},
		},
		"others' nodes use a commitment too, and an overlay applies to the rest": {
			PricedCluster{Nodes: nodes{a, node("0", "m5.large")}, Claims: claims{overlaid}, Commitments: m5},
			[]Node{{Covered: 96_000}, {Cost: 36_000, Covered: 24_000}},
		},
		"what has no price says why": {
			PricedCluster{Nodes: nodes{node("a", ""), node("b", "z9.large"), node("c", "m5.large", corev1.LabelOSStable, "windows")}, Commitments: m5},
			[]Node{
				{Unpriced: "it has no label node.kubernetes.io/instance-type"},
				{Unpriced: "the catalog has no price for z9.large"},
				{Unpriced: "the catalog has no prices for Windows"},
			},
		},
	} {
		got, _ := c.cluster.Price(now)
		described := cmpopts.IgnoreFields(Node{}, "Name", "Pool", "InstanceType", "CapacityType", "Allocatable", "Claim")
		if diff := cmp.Diff(c.want, got, described); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestShares(t *testing.T) {
	dollar := Node{Cost: 1e6, Allocatable: amounts("cpu", "4", "memory", "16Gi", gpu, "4")}
	type costs = map[string]v1alpha1.Price
	for name, c := range map[string]struct {
		pods []Pod
		want costs
	}{
		"an empty node is idle":            {nil, costs{"idle": 1e6}},
		"a pod pays for its largest share": {[]Pod{pod("a", "cpu", "1", "memory", "8Gi")}, costs{"a": 500_000, "idle": 500_000}},
		"unlike pods share what they save": {
			[]Pod{pod("a", "cpu", "2"), pod("b", "memory", "8Gi")}, costs{"a": 250_000, "b": 250_000, "idle": 500_000},
		},
		"a GPU counts":                   {[]Pod{pod("a", gpu, "3", "cpu", "1")}, costs{"a": 750_000, "idle": 250_000}},
		"a pod with no requests is 0":    {[]Pod{pod("a"), pod("b", "example.com/absent", "1", "cpu", "-1")}, costs{"a": 0, "b": 0, "idle": 1e6}},
		"an overfull node costs no more": {[]Pod{pod("a", "cpu", "6"), pod("b", "cpu", "2")}, costs{"a": 750_000, "b": 250_000, "idle": 0}},
		"daemons and static pods are apart": {
			[]Pod{ownedBy("DaemonSet", pod("a", "cpu", "1")), ownedBy("Node", pod("b", "cpu", "1")), pod("a", "cpu", "2")},
			costs{"a": 500_000, "daemons": 500_000, "idle": 0},
		},
	} {
		got := costs{}
		for _, row := range Split([]Node{dollar}, func(*Node) []Pod { return c.pods }, ByNamespace) {
			if row.Part != Workloads {
				row.Name += string(row.Part)
			}
			got[row.Name] = row.Cost
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

// randomCluster has 30 pods on each node. A tenth of the nodes are not Mortise's.
func randomCluster(size int, random *rand.Rand) (PricedCluster, map[string][]Pod) {
	cluster := PricedCluster{Commitments: []*v1alpha1.Commitment{{Spec: v1alpha1.CommitmentSpec{HourlyListCost: v1alpha1.Price(size) * 20_011}}}}
	pods := map[string][]Pod{}
	for i := range size {
		name := fmt.Sprint("node-", i)
		cluster.Nodes = append(cluster.Nodes, node(name, "m5.large", v1alpha1.LabelInstanceFamily, "m5"))
		if bought := claim(name, v1alpha1.Price(1+random.IntN(1e6))); i%10 > 0 {
			if i%3 == 0 {
				bought.Status.CapacityType = v1alpha1.CapacityTypeSpot
			}
			cluster.Claims = append(cluster.Claims, bought)
		}
		for range 30 {
			p := pod(fmt.Sprint("team-", random.IntN(size)), "cpu", fmt.Sprint(random.IntN(250), "m"), "memory", fmt.Sprint(random.IntN(1000), "Mi"))
			p.Labels = map[string]string{"pod-template-hash": "abc"}
			pods[name] = append(pods[name], ownedBy("ReplicaSet", p))
		}
	}
	return cluster, pods
}

func TestRowsAddUpToTheNodesAndIdleIsTheirWaste(t *testing.T) {
	for seed := range uint64(20) {
		cluster, pods := randomCluster(30, rand.New(rand.NewPCG(seed, 0)))
		nodes, _ := cluster.Price(now)
		want, waste := Row{Pods: 900}, 0.0
		for _, node := range nodes {
			want.Cost, want.Covered = want.Cost+node.Cost, want.Covered+node.Covered
			if node.CapacityType == v1alpha1.CapacityTypeSpot {
				want.Spot += node.Cost
			}
			var bound []*corev1.Pod
			for _, pod := range pods[node.Name] {
				bound = append(bound, pod.Pod)
			}
			waste += float64(node.Cost) * inventory.WastedShare(inventory.Requests(bound...), node.Allocatable)
		}
		for _, by := range []Grouping{ByNamespace, ByPool} {
			var got Row
			var idle float64
			for _, row := range Dearest(Split(nodes, func(node *Node) []Pod { return pods[node.Name] }, by), 5) {
				if got.Add(row); row.Part == Idle {
					idle += float64(row.Cost)
				}
			}
			// Each idle row rounds its spot and its on-demand part.
			if got != want || math.Abs(idle-waste) > 4 {
				t.Errorf("Seed %d: the rows have %+v and %.0f idle, the nodes %+v and %.0f of waste", seed, got, idle, want, waste)
			}
		}
	}
}

func BenchmarkSplitOf5000NodesAnd150000Pods(b *testing.B) {
	cluster, pods := randomCluster(5000, rand.New(rand.NewPCG(1, 0)))
	b.ReportAllocs()
	for b.Loop() {
		nodes, _ := cluster.Price(now)
		Split(nodes, func(node *Node) []Pod { return pods[node.Name] }, ByNamespace)
	}
}

func TestTheMeter(t *testing.T) {
	var spent, saved float64
	meter := Meter{
		Spend: func(dollars float64, _ string, _ v1alpha1.CapacityType) { spent += dollars },
		Save:  func(dollars float64, _ string, _ v1alpha1.MoveReason) { saved += dollars },
	}
	clock, pools := now, sets.New("web")
	pass := func(what string, hours time.Duration, wantSpent, wantSaved float64, claims ...*v1alpha1.NodeClaim) {
		t.Helper()
		nodes, _ := PricedCluster{Claims: claims, Nodes: []*corev1.Node{node("not-ours", "m5.large")}}.Price(clock)
		meter.Advance(clock, nodes, pools)
		spent, saved, clock = 0, 0, clock.Add(hours*time.Hour)
		if meter.Advance(clock, nodes, pools); spent != wantSpent || saved != wantSaved {
			t.Errorf("%s: $%v spent and $%v saved, want $%v and $%v", what, spent, saved, wantSpent, wantSaved)
		}
	}
	remove := func(reason v1alpha1.MoveReason, gone *v1alpha1.NodeClaim) {
		gone.Spec.Move = &v1alpha1.Move{Reason: reason, NodeClaims: []string{gone.Name}}
		meter.Removed(clock, gone)
	}
	a, b, c, small, later := claim("a", 2e6), claim("b", 4e6), claim("c", 1e6), claim("small", 3e6), claim("later", 1e6)
	pass("three nodes", 2, 14, 0, a, b, c)
	a.Spec.Move = &v1alpha1.Move{Reason: v1alpha1.MoveUnderutilized, NodeClaims: []string{a.Name, b.Name}, Replacements: []string{small.Name}}
	b.Spec.Move = a.Spec.Move
	pass("a replacement beside them", 1, 10, 0, a, b, c, small)
	meter.Removed(clock, a)
	pass("half a move", 1, 8, 0, b, c, small)
	meter.Removed(clock, b)
	remove(v1alpha1.MoveDrifted, c)
	pass("the whole move, and a drift", 2, 6, 6, small)
	pass("some is bought again", 1, 4, 2, small, later)
	pass("the day ends", 100, 400, 40, small, later)
	remove(v1alpha1.MoveEmpty, later)
	pass("an empty node has gone", 1, 3, 1, small)
	meter.Removed(clock, small)
	pools.Delete("web")
	pass("the pool has gone", 1, 0, 0)
}

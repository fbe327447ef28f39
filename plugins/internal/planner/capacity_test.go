package planner_test

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

const tracked = "tracked.example.com"

// reporting returns a StorageClass whose driver reports its capacity, and a claim of 100Gi for each pod.
func reporting(pods []*corev1.Pod, others ...runtime.Object) []runtime.Object {
	claims := claimsFor(pods, "fast")
	for _, claim := range claims {
		claim.(*corev1.PersistentVolumeClaim).Spec.Resources.Requests = resources("storage", "100Gi")
	}
	return slices.Concat(claims, others, []runtime.Object{
		storageClass("fast", tracked),
		&storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: tracked}, Spec: storagev1.CSIDriverSpec{StorageCapacity: new(true)}},
	})
}

func free(key, value, amount string) *storagev1.CSIStorageCapacity {
	return &storagev1.CSIStorageCapacity{
		ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: value}, StorageClassName: "fast",
		NodeTopology: &metav1.LabelSelector{MatchLabels: map[string]string{key: value}}, Capacity: new(resource.MustParse(amount)),
	}
}

func TestStorageCapacityOfZones(t *testing.T) {
	db, unavailable := replicas("db", 5, "1500m", mounting("")), v1alpha1.ReasonVolumeUnavailable
	thin := free(zoneKey, "b", "0")
	thin.MaximumVolumeSize = new(resource.MustParse("1Ti"))
	restored := volume("restored", "fast", "b")
	restored.Spec.Capacity = resources("storage", "100Gi")
	runCases(t, map[string]planCase{
		"the node goes to the zone that has room": {
			pools: small, pods: db[:1], bought: counts{"/c": 1},
			objects: reporting(db, free(zoneKey, "a", "99Gi"), free(zoneKey, "c", "100Gi")),
		},
		"or to the type": {
			pools: pools(pool("default", "m5.large m5.xlarge")), pods: db[:1], bought: counts{"m5.xlarge": 1},
			objects: reporting(db, free(corev1.LabelInstanceTypeStable, "m5.xlarge", "1Ti")),
		},
		"a volume that fits nowhere buys nothing": {
			pools: small, pods: db[:1], objects: reporting(db, free(zoneKey, "a", "50Gi")), unplaced: counts{unavailable: 1},
			mentions: []string{"claim db-0 needs 100Gi of StorageClass fast", "50Gi for " + zoneKey + "=a"},
		},
		"nor does a driver that has reported nothing": {
			pools: small, pods: db[:1], objects: reporting(db), unplaced: counts{unavailable: 1},
			mentions: []string{"StorageClass fast, whose driver reports no capacity at all"},
		},
		"a volume that exists takes no capacity": {
			pools: small, pods: db[:1], objects: reporting(db, free(zoneKey, "b", "0"), restored), bought: counts{"/b": 1},
		},
		"volumes add up": {
			pools: small, pods: db, objects: reporting(db, free(zoneKey, "a", "250Gi"), free(zoneKey, "b", "100Gi")),
			bought: counts{"/a": 2, "/b": 1}, unplaced: counts{unavailable: 2}, mentions: []string{"200Gi promised to other pods"},
		},
		"with those of pods that have their nodes already": {
			pools: small, nodes: []snapshot.Node{node("booting", "m5.large", "a", db[:1])}, pods: db[1:3],
			objects: reporting(db, free(zoneKey, "a", "250Gi")), bought: counts{"/a": 1}, unplaced: counts{unavailable: 1},
		},
		"a claim that pods share counts once": {
			pools: small, pods: replicas("web", 3, "1500m", mounting("db-0")),
			objects: reporting(db, free(zoneKey, "a", "100Gi")), bought: counts{"/a": 3},
		},
		"a driver that reports only the largest volume has no total": {
			pools: small, pods: db, objects: reporting(db, thin), bought: counts{"/b": 5},
		},
	})
}

// Upstream's filter cannot confirm these plans, since it knows of no capacity on a node that does not exist.
func TestStorageCapacityOfEachNode(t *testing.T) {
	db := replicas("db", 5, "100m", mounting(""))
	own := func(name string, age time.Duration) snapshot.Node {
		n := node(name, "m5.xlarge", "a")
		n.Info.Node().CreationTimestamp = metav1.NewTime(time.Unix(0, 0).Add(-age))
		return n
	}
	full, silent, starting := own("full", time.Hour), own("silent", 0), own("starting", 0)
	starting.Claim = &v1alpha1.NodeClaim{}
	made := unboundClaim("made", "fast")
	made.Spec.VolumeName, made.Spec.Resources.Requests = "pv", resources("storage", "200Gi")
	made.Annotations = map[string]string{storagehelpers.AnnSelectedNode: "full"}
	refused := counts{v1alpha1.ReasonVolumeUnavailable: 5}
	for name, c := range map[string]planCase{
		"a new node is like one of its type, without that one's volumes": {
			nodes: []snapshot.Node{full}, objects: []runtime.Object{made}, bought: counts{"m5.xlarge": 3},
		},
		"so is one that is starting": {
			nodes: []snapshot.Node{full, starting}, objects: []runtime.Object{made},
			placed: counts{"starting": 2}, bought: counts{"m5.xlarge": 2},
		},
		"disks that are too small buy nothing": {
			nodes: []snapshot.Node{full}, unplaced: refused,
			mentions: []string{"needs 100Gi of StorageClass fast", "50Gi on a new m5.xlarge of NodePool default"},
		},
		"nothing is bought after a node that never reported": {
			nodes: []snapshot.Node{full, silent}, objects: []runtime.Object{made}, unplaced: refused,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for _, n := range c.nodes {
				c.objects = append(c.objects, n.Info.Node())
			}
			c.pools, c.pods = pools(pool("default", "m5.large m5.xlarge m6i.xlarge")), db
			c.objects = reporting(db, append(c.objects, free("lvm.example.com/node", "full", "50Gi"))...)
			result := newRig(t, c).planDemand(c.snapshot(), c.wanted())
			c.compare(t, result)
			for _, n := range result.NewNodes {
				if len(n.Pods) > 2 || slices.ContainsFunc(n.Offerings, func(o v1alpha1.ClaimOffering) bool { return o.InstanceType != "m5.xlarge" }) {
					t.Errorf("a node has %d pods and the offerings %v", len(n.Pods), n.Offerings)
				}
			}
		})
	}
}

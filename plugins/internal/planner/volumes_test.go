package planner_test

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

func TestVolumes(t *testing.T) {
	db := replicas("db", 1, "1", mounting("data"))
	stateful := replicas("db", 7, "100m", mounting(""))
	attachments := planCase{pools: small, pods: stateful, objects: append(claimsFor(stateful, "gp3"), storageClass("gp3", ebs)), bought: counts{"m5.large": 2}}
	for i := range 3 {
		name := fmt.Sprint("full-", i)
		running := replicas(name, 5, "100m", mounting(""))
		attachments.nodes = append(attachments.nodes, node(name, "m5.large", "a", running))
		attachments.objects = slices.Concat(attachments.objects, claimsFor(running, "gp3"), []runtime.Object{csiNode(name, map[string]int32{ebs: 5})})
	}
	attachments.check = func(t *testing.T, result planner.Result) {
		for _, n := range result.NewNodes {
			if len(n.Pods) > 5 {
				t.Errorf("a node has %d volumes", len(n.Pods))
			}
		}
	}
	annotated := func(name, class string) *corev1.PersistentVolumeClaim {
		claim := unboundClaim(name, "")
		claim.Annotations = map[string]string{corev1.BetaStorageClassAnnotation: class}
		return claim
	}
	booting := node("booting", "m5.large", "a")
	booting.VolumeLimits = map[string]int32{ebs: 2}
	overdue := booting
	overdue.Overdue = true
	mustBeInstalled := &storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: ebs}, Spec: storagev1.CSIDriverSpec{PreventPodSchedulingIfMissing: new(true)}}

	runCases(t, map[string]planCase{
		"a volume's terms are alternatives": {
			pools: pools(pool("default", "m5.large", inZones("b", "c"))), objects: boundClaim("data", corev1.ReadWriteOnce, "a", "b"),
			pods: db, bought: counts{"/b": 1},
		},
		"a volume out of reach is named with its zones": {
			pools: pools(pool("default", "m5.large", inZones("c"))), objects: boundClaim("data", corev1.ReadWriteOnce, "a", "b"),
			pods: db, unplaced: counts{v1alpha1.ReasonVolumeUnavailable: 1}, mentions: []string{"volume pv-data", "a or b", "the pool has c"},
		},
		"replicas follow their own volumes": {
			pools: small, pods: replicas("db", 3, "100m", mounting("")),
			objects: slices.Concat(boundClaim("db-0", corev1.ReadWriteOnce, "c"), boundClaim("db-1", corev1.ReadWriteOnce, "b"), boundClaim("db-2", corev1.ReadWriteOnce, "c")),
			bought:  counts{"/b": 1, "/c": 1},
		},
		"a StorageClass's allowed topologies hold for an unbound claim": {
			pools: small, objects: []runtime.Object{storageClass("gp3", ebs, "c"), unboundClaim("data", "gp3")}, pods: db, bought: counts{"/c": 1},
		},
		"the pods of one unbound claim stay in one zone": {
			pools: small, objects: []runtime.Object{storageClass("gp3", ebs), unboundClaim("data", "gp3")},
			pods: replicas("db", 3, "1500m", mounting("data")), bought: counts{"/a": 3},
		},
		"also when the first of them has its node already": {
			pools: small, objects: []runtime.Object{storageClass("gp3", ebs), unboundClaim("data", "gp3")},
			nodes: []snapshot.Node{node("booting", "m5.large", "b", replicas("first", 1, "1500m", mounting("data")))},
			pods:  db, bought: counts{"/b": 1},
		},
		"offerings agree on the zone that a volume will be in": {
			pools: small, objects: []runtime.Object{storageClass("gp3", ebs, "a", "b"), unboundClaim("data", "gp3")}, pods: db, check: labelsOfNodes(zoneKey, "a"),
		},
		"claims that name their classes by annotation are told apart": {
			pools: small, pods: stateful[:2], bought: counts{"/b": 1, "/c": 1},
			objects: []runtime.Object{storageClass("in-b", ebs, "b"), storageClass("in-c", ebs, "c"), annotated("db-0", "in-b"), annotated("db-1", "in-c")},
		},
		"attachments run out before CPU": attachments,
		"a node on its way has its expected attach limit": {
			pools: small, nodes: []snapshot.Node{booting}, objects: append(claimsFor(stateful, "gp3"), storageClass("gp3", ebs)),
			pods: stateful, placed: counts{"booting": 2}, bought: counts{"m5.large": 1},
		},
		"an old node keeps that limit while its driver is not there": {
			pools: small, nodes: []snapshot.Node{overdue}, objects: append(claimsFor(stateful, "gp3"), storageClass("gp3", ebs)),
			pods: stateful, placed: counts{"booting": 2}, bought: counts{"m5.large": 1},
		},
		"an old node is not taken to get a driver that must be installed first": {
			pools: small, nodes: []snapshot.Node{overdue}, pods: db, bought: counts{"m5.large": 1},
			objects: []runtime.Object{storageClass("gp3", ebs), unboundClaim("data", "gp3"), mustBeInstalled},
		},
		"a driver that must be installed first is taken to come with the node": {
			pools: small, pods: db, bought: counts{"m5.large": 1},
			objects: []runtime.Object{storageClass("gp3", ebs), unboundClaim("data", "gp3"), mustBeInstalled},
		},
		"a missing StorageClass stops only its own pod": {
			pools: small, objects: []runtime.Object{unboundClaim("data", "gone")}, pods: all(db, replicas("web", 3, "1500m")),
			bought: counts{"m5.large": 3}, unplaced: counts{v1alpha1.ReasonVolumeUnavailable: 1}, mentions: []string{"StorageClass gone, which does not exist"},
		},
		"a missing claim stops only its own replica": {
			pools: small, objects: append(claimsFor(stateful[1:], "gp3"), storageClass("gp3", ebs)), pods: stateful,
			bought: counts{"m5.large": 1}, unplaced: counts{v1alpha1.ReasonVolumeUnavailable: 1}, mentions: []string{"claim db-0 does not exist"},
		},
		"a ReadWriteOncePod claim serves one pod": {
			pools: pools(pool("default", "m5.large m5.xlarge")), objects: boundClaim("data", corev1.ReadWriteOncePod, "a"),
			pods: replicas("db", 2, "1500m", mounting("data")), bought: counts{"m5.large": 1}, unplaced: counts{v1alpha1.ReasonVolumeUnavailable: 1},
		},
		"no two claims get one ready-made volume": {
			pools: small, pods: stateful[:3],
			objects: append(claimsFor(stateful[:3], "static"),
				storageClass("static", storagehelpers.NotSupportedProvisioner), volume("one", "static", "a"), volume("two", "static", "c")),
			bought: counts{"/a": 1, "/c": 1}, unplaced: counts{v1alpha1.ReasonVolumeUnavailable: 1}, mentions: []string{"needs a free volume of StorageClass static"},
		},
	})
}

func TestALimitsLastNodeGoesWhereASpreadNeedsIt(t *testing.T) {
	db := replicas("db", 5, "1500m", spreadBy(zoneKey), mounting(""))
	var objects []runtime.Object
	for i, zone := range []string{"a", "c", "b", "a", "c"} {
		objects = append(objects, boundClaim(db[i].Name, corev1.ReadWriteOnce, zone)...)
	}
	runCases(t, map[string]planCase{"the other zones' pods must wait for it": {
		pools: pools(pool("default", "m5.large", limited("nodes", "1"), eachOffering(func(_ string, o *v1alpha1.Offering) {
			if o.Zone == "b" {
				o.Price *= 2
			}
		}))),
		nodes: []snapshot.Node{node("one", "m5.large", "a", db[:1]), node("other", "m5.large", "c", db[1:2])}, pods: db[2:], objects: objects,
		bought: counts{"/b": 1}, unplaced: counts{v1alpha1.ReasonLimitReached: 2},
	}})
}

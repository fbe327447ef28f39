package engine_test

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/kubernetes/pkg/controller/statefulset"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cache"
	"github.com/mortise-autoscaler/mortise/test/scenario"
)

// runStatefulSets starts Kubernetes' controller, and a driver that makes each volume in the zone of its claim's first pod.
func (w *world) runStatefulSets() {
	kube, _, _ := w.clients()
	factory := informers.NewSharedInformerFactory(kube, 0)
	apps, claims := factory.Apps().V1(), factory.Core().V1().PersistentVolumeClaims()
	controller := statefulset.NewStatefulSetController(w.ctx, factory.Core().V1().Pods(), apps.StatefulSets(), claims, apps.ControllerRevisions(), kube)
	must(w, cache.OnChange(claims.Informer(), func(_, claim *corev1.PersistentVolumeClaim) {
		if claim != nil && claim.Spec.VolumeName == "" && claim.Annotations[storagehelpers.AnnSelectedNode] != "" {
			w.provision(claim.Name, corev1.LabelTopologyZone, w.node(claim.Annotations[storagehelpers.AnnSelectedNode]).Labels[corev1.LabelTopologyZone])
		}
	}))
	factory.Start(w.ctx.Done())
	go controller.Run(w.ctx, 1)
	w.apply(scenario.StorageClass("disks"))
}

func (w *world) provision(claim, key, value string) {
	volume := scenario.LocalVolume("pv-"+claim, "disks", value)
	volume.Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0].Key = key
	must(w.kube.CoreV1().PersistentVolumes().Create(w.ctx, volume, metav1.CreateOptions{}))
	update(w, w.kube.CoreV1().PersistentVolumeClaims(namespace), claim, func(claim *corev1.PersistentVolumeClaim) {
		claim.Spec.VolumeName, claim.Status.Phase = volume.Name, corev1.ClaimBound
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, storagehelpers.AnnBindCompleted, "yes")
	})
}

// database has pods that each need a node, and a volume of 1Gi.
func database(replicas int32, policy appsv1.PodManagementPolicyType, options ...scenario.PodOption) *appsv1.StatefulSet {
	set := scenario.WithVolumes(scenario.StatefulSet("db", replicas, "1500m", "1Gi", options...), "disks")
	set.Spec.PodManagementPolicy = policy
	return set
}

func TestAStatefulSetsNextPodsGetNodesBeforeTheyHaveClaims(t *testing.T) {
	for _, policy := range []appsv1.PodManagementPolicyType{appsv1.OrderedReadyPodManagement, appsv1.ParallelPodManagement} {
		t.Run(string(policy), func(t *testing.T) {
			start(t, "", func(w *world) {
				w.runStatefulSets()
				w.apply(Pool("default", "m5.large"), scenario.VolumeClaim("data-db-2", "disks"))
				w.provision("data-db-2", corev1.LabelTopologyZone, zones[2])
				w.set(func() { w.podTakes = 5 * time.Second })
				w.apply(database(4, policy))
				w.awaitLaunches(4)
				w.expect(len(w.podsOf("db")) == 1, "the nodes were bought only once %d pods existed", len(w.podsOf("db")))
				w.awaitReady("db", 4)
				w.expectLaunched(large(4)...)
			})
		})
	}
}

func TestAnOrderedStatefulSetThatIsStuckKeepsNoSpareNodes(t *testing.T) {
	start(t, "", func(w *world) {
		w.patience = 10 * time.Minute
		w.runStatefulSets()
		w.apply(consolidating(Pool("default", "m5.large"), "100%"), database(50, appsv1.OrderedReadyPodManagement, neverReady))
		w.awaitLaunches(6)
		w.await("the first pod is bound", func() bool { return w.bound("db") == 1 })
		update(w, w.kube.CoreV1().Pods(namespace), "db-0", func(pod *corev1.Pod) { pod.Status.StartTime = new(metav1.Now()) })
		w.awaitNodes("default", "m5.large")
		w.pass(20 * time.Minute)
		w.expectLaunched(large(6)...)
	})
}

func TestNothingIsBoughtBehindAnOrderedPodThatGetsNoNode(t *testing.T) {
	start(t, "", func(w *world) {
		w.runStatefulSets()
		w.apply(Pool("default", "m5.large"), scenario.VolumeClaim("data-db-0", "disks"))
		w.provision("data-db-0", corev1.LabelTopologyZone, "elsewhere")
		w.apply(database(3, appsv1.OrderedReadyPodManagement))
		w.awaitReason("db", v1alpha1.ReasonVolumeUnavailable)
		w.pass(time.Minute)
		w.expectLaunched()
	})
}

func TestStorageThatEachNodeReportsForItself(t *testing.T) {
	report := func(w *world, node, amount string) {
		update(w, w.kube.StorageV1().CSIStorageCapacities(namespace), node, func(c *storagev1.CSIStorageCapacity) {
			c.Capacity = new(resource.MustParse(amount))
		})
	}
	startDriver := func(w *world, node string) {
		must(w.kube.StorageV1().CSIStorageCapacities(namespace).Create(w.ctx, &storagev1.CSIStorageCapacity{
			ObjectMeta: metav1.ObjectMeta{Name: node}, StorageClassName: "disks", Capacity: new(resource.MustParse("1Gi")),
			NodeTopology: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelHostname: node}},
		}, metav1.CreateOptions{}))
	}
	// second has the pool's one node filled by db-0, and returns the node that is then bought for db-1.
	second := func(w *world) string {
		w.runStatefulSets()
		driver := &storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: scenario.StorageClass("").Provisioner}}
		driver.Spec.StorageCapacity = new(true)
		w.apply(driver, Pool("default", "m5.large"), database(1, appsv1.ParallelPodManagement))
		w.awaitReason("db", v1alpha1.ReasonVolumeUnavailable, "claim data-db-0 needs 1Gi of StorageClass disks")
		w.expectLaunched()

		w.deploy("web", 1, "100m")
		w.awaitReady("web", 1)
		first := w.claims()[0].Name
		startDriver(w, first)
		w.awaitReady("db", 1)
		report(w, first, "0")
		w.apply(database(2, appsv1.ParallelPodManagement))
		w.awaitLaunches(2)
		return where(w.claims(), func(claim v1alpha1.NodeClaim) bool { return claim.Name != first })[0].Name
	}
	t.Run("a driver that starts late", func(t *testing.T) {
		start(t, "", func(w *world) {
			node := second(w)
			w.pass(bootTime + 2*time.Minute)
			startDriver(w, node)
			w.awaitReady("db", 2)
			w.expectLaunched(large(2)...)
			w.expectNoBreaker("default")
		})
	})
	t.Run("a driver that never starts", func(t *testing.T) {
		start(t, "", func(w *world) {
			w.patience = 15 * time.Minute
			second(w)
			w.awaitBreaker("default", v1alpha1.ReasonNodeRefusesPods, 1)
			w.expectLaunched(large(2)...)
		})
	})
}

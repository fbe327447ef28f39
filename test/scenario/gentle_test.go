package scenario

import (
	"errors"
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/kubelet"
)

// letShrink lets some pools, whose nodes are m5.xlarge, save money as the defaults allow.
func (c *Cluster) letShrink(pools ...string) {
	for _, name := range pools {
		pool := Pool(name, "m5.large", "m5.xlarge", "m6g.large")
		pool.Spec.Disruption = v1alpha1.Disruption{}
		c.Apply(pool)
	}
}

func TestByDefaultAMoveIsAsGentleAsARollout(t *testing.T) {
	c := Start(t, Options{})
	small := func(name, pool string, replicas int32, options ...PodOption) *appsv1.Deployment {
		return Deployment(name, replicas, "100m", "100Mi", append(options, ownPool(pool), Annotated(kubelet.AnnotationImageArch, "amd64"))...)
	}
	recreated, broken, limited := small("recreated", "shared", 3), small("broken", "broken", 4), small("limited", "shared", 2)
	recreated.Spec.Strategy.Type, broken.Spec.ProgressDeadlineSeconds = appsv1.RecreateDeploymentStrategyType, new(int32(8))
	limited.Namespace = "limited"
	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: "limited", Name: "pods"}}
	quota.Spec.Hard = corev1.ResourceList{corev1.ResourcePods: resource.MustParse("2")}
	pools := []string{"shared", "broken", "only", "cache"}
	for _, name := range pools {
		c.Apply(Pool(name, "m5.xlarge"))
	}
	c.Apply(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "limited"}}, quota)
	// A pod that is admitted before then may not be counted.
	c.Eventually("the quota is in force", func() error {
		got, err := c.Kube.CoreV1().ResourceQuotas(quota.Namespace).Get(t.Context(), quota.Name, metav1.GetOptions{})
		c.Must(err)
		return Expect(len(got.Status.Used) > 0, "it has no status")
	})
	c.Apply(Class("default"), StorageClass("gp3"),
		small("web", "shared", 3), small("single", "shared", 1), recreated, limited, WithVolumes(StatefulSet("db", 2, "100m", "100Mi", ownPool("shared")), "gp3"),
		broken, small("cache", "cache", 1, HostPath("/data")), StatefulSet("only", 1, "100m", "100Mi", ownPool("only")))
	wanted := map[string]struct{ replicas, leastReady, mostPods, evictions int }{
		"web": {3, 3, 4, 3}, "single": {1, 1, 2, 1}, "recreated": {3, 2, 3, 3}, "db": {2, 1, 2, 2}, "limited": {2, 1, 2, 2},
		"only": {1, 1, 1, 0}, "broken": {4, 4, 5, 0}, "cache": {1, 1, 1, 0},
	}
	for app, want := range wanted {
		c.AwaitReady(app, want.replicas)
	}
	seen, history := c.WatchAvailability(), c.WatchPods()
	c.BreakNewPods("broken")
	c.letShrink(pools...)

	t.Log("A workload whose new pods are never Ready keeps what it has, and says so.")
	c.awaitRemovable("broken", v1alpha1.ReasonMoveDropped, "Deployment default/broken is left alone", "not Ready within 8s")
	explained := c.CLI("explain", "deployment/broken")
	c.Must(Expect(containsAll(explained.Stdout, []string{"left alone", "not Ready"}), "explain says %+v", explained))
	c.awaitTypes("broken", "m5.xlarge")

	c.awaitTypes("shared", "m5.large")
	c.awaitRemovable("only", v1alpha1.ReasonOnlyReplica, "StatefulSet default/only")
	c.awaitRemovable("cache", v1alpha1.ReasonLocalData, "/data")
	for app, want := range wanted {
		c.AwaitReady(app, want.replicas)
		c.Must(errors.Join(seen.Check(app, want.leastReady, want.mostPods), checkEvictions(history, app, want.evictions)))
	}
	c.Must(c.CheckLaunched("m5.xlarge", "m5.xlarge", "m5.xlarge", "m5.xlarge", "m5.large", "m5.large"))
}

func TestDriftSparesJobsAndDataAndTakesTheRest(t *testing.T) {
	c := Start(t, Options{})
	for _, name := range []string{"batch", "dns", "only", "disk"} {
		c.Apply(Pool(name, "m5.large"))
	}
	c.Apply(Class("default"), LocalStorageClass("local"), Job("batch", 1, "100m", "100Mi", ownPool("batch")), StatefulSet("only", 1, "100m", "100Mi", ownPool("only")),
		Deployment("wedge", 1, "100m", "100Mi", ownPool("dns")), Deployment("disk", 1, "100m", "100Mi", ownPool("disk")))
	for _, app := range []string{"batch", "only", "wedge", "disk"} {
		c.AwaitReady(app, 1)
	}
	batch, dns, disk := c.claimsIn("batch")[0], c.claimsIn("dns")[0], c.claimsIn("disk")[0]
	data := VolumeClaim("data", "local")
	data.Spec.VolumeName = "disk"
	c.Apply(Deployment("dns", 1, "100m", "100Mi", ownPool("dns"), ScheduledBy(corev1.DefaultSchedulerName)), LocalVolume("disk", "local", disk.Status.NodeName), data)
	c.AwaitReady("dns", 1)
	c.Eventually("the volume is bound", func() error {
		volume, err := c.Kube.CoreV1().PersistentVolumes().Get(t.Context(), "disk", metav1.GetOptions{})
		return errors.Join(err, Expect(volume.Spec.ClaimRef != nil, "it is not"))
	})
	c.Scale("wedge", 0)
	c.Scale("disk", 0)
	seen, history := c.WatchAvailability(), c.WatchPods()
	c.Must(c.Fault("release-images"))

	t.Log("A pod of the default scheduler hands over, and an only replica is told why it did not.")
	c.AwaitGone(&dns)
	c.Must(seen.Check("dns", 1, 2))
	c.AwaitEvent("only-0", v1alpha1.ReasonEvictedBeforeSuccessor, "only Ready pod of StatefulSet default/only")

	t.Log("A Job's node takes no new pod, and goes when the Job has ended.")
	c.awaitRemovable("batch", v1alpha1.ReasonWaitingForJobs, "default/batch-")
	c.Eventually("the node is cordoned", func() error { return Expect(c.NodeOf(&batch).Spec.Unschedulable, "it is not") })
	c.Apply(Deployment("late", 1, "100m", "100Mi", ownPool("batch"), Tolerating("")))
	c.AwaitReady("late", 1)
	c.Must(Expect(c.Pods("late")[0].Spec.NodeName != batch.Status.NodeName, "it took one"))
	finish := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"0s"}}}`, kubelet.AnnotationCompleteAfter)
	_, err := c.Kube.CoreV1().Pods(metav1.NamespaceDefault).Patch(t.Context(), c.Pods("batch")[0].Name, types.MergePatchType, finish, metav1.PatchOptions{})
	c.Must(err)
	c.AwaitGone(&batch)
	c.Must(checkEvictions(history, "batch", 0))

	t.Log("A node with a local volume stays until someone deletes it.")
	c.awaitRemovable("disk", v1alpha1.ReasonLocalData, "PersistentVolume disk")
	c.Delete(&disk)
	c.AwaitEvent(disk.Name, "LocalDataLost", "claim default/data")
	c.AwaitGone(&disk)
}

func TestADrainThatNoMoveBeganKeepsServicesUp(t *testing.T) {
	c := Start(t, Options{})
	c.Apply(Class("default"), Pool("deleted", "m5.large"), Require(Pool("spot", "m5.large", "m6i.large"), v1alpha1.LabelCapacityType, "spot"))
	for _, pool := range []string{"deleted", "spot"} {
		c.Apply(Deployment("web-"+pool, 3, "100m", "100Mi", ownPool(pool)), StatefulSet("db-"+pool, 3, "100m", "100Mi", ownPool(pool)))
		c.AwaitReady("web-"+pool, 3)
		c.AwaitReady("db-"+pool, 3)
	}
	seen, deleted, spot := c.WatchAvailability(), c.claimsIn("deleted")[0], c.claimsIn("spot")[0]
	c.Delete(&deleted)
	c.Must(c.Fault("interrupt", spot.Status.InstanceID, (2 * time.Minute).String()))
	c.AwaitGone(&deleted)
	c.AwaitGone(&spot)
	c.Must(errors.Join(seen.Check("web-deleted", 3, 4), seen.Check("db-deleted", 2, 3), seen.Check("web-spot", 3, 6), seen.Check("db-spot", 1, 3)))
}

package scenario

import (
	"errors"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/kubelet"
)

func onePerZone(pod *corev1.PodTemplateSpec) {
	OnePerNode()(pod)
	pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].TopologyKey = corev1.LabelTopologyZone
}

// stopsSlowly takes longer than the filters may refuse a seat twice.
var stopsSlowly = Annotated(kubelet.AnnotationStopAfter, "9s")

func TestASeatWaitsForThePodThatIsStoppingInItsWay(t *testing.T) {
	c := Start(t, Options{})
	drifting := Pool("drifting", "m5.large")
	exclusive := VolumeClaim("exclusive", "gp3")
	exclusive.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOncePod}
	c.Apply(Class("default"), drifting, Pool("deleted", "c5.large"), StorageClass("gp3"), exclusive,
		Deployment("zonal", 3, "1", "64Mi", onePerZone, stopsSlowly, inPool("drifting")),
		Deployment("single", 1, "1", "64Mi", Mounting("exclusive"), stopsSlowly, inPool("deleted")))
	c.AwaitRunning("zonal", 3)
	c.AwaitRunning("single", 1)
	old := c.Claims()

	drifting.Spec.Template.Metadata.Labels = map[string]string{"revision": "two"}
	c.Apply(drifting)
	c.Must(c.Mortise.NodeClaims().Delete(t.Context(), c.claimsIn("deleted")[0].Name, metav1.DeleteOptions{}))
	c.AwaitReason("single", v1alpha1.ReasonWaitingForNode, "pods that are stopping")
	for _, claim := range old {
		c.AwaitGone(&claim)
	}
	c.AwaitRunning("zonal", 3)
	c.AwaitRunning("single", 1)
	c.Must(errors.Join(c.checkNoBreaker("drifting"), c.checkNoBreaker("deleted"),
		c.CheckLaunched(append(slices.Repeat([]string{"m5.large"}, 6), "c5.large", "c5.large")...)))
}

package scenario

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAnEBSVolumeIsProvisionedFollowsItsPodAndIsReclaimed(t *testing.T) {
	c := Start(t, Options{})
	immediate := StorageClass("immediate")
	immediate.VolumeBindingMode = new(storagev1.VolumeBindingImmediate)
	immediate.ReclaimPolicy = new(corev1.PersistentVolumeReclaimRetain)
	immediate.AllowedTopologies = []corev1.TopologySelectorTerm{{
		MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: corev1.LabelTopologyZone, Values: []string{"us-east-1c"}}},
	}}
	db, files := WithVolumes(StatefulSet("db", 1, "1", "1Gi"), "gp3"), Deployment("files", 1, "1", "1Gi", Mounting("files"))
	c.Apply(Class("default"), Pool("default", "m5.large"), StorageClass("gp3"), immediate, VolumeClaim("files", "immediate"), db, files)
	c.AwaitReady("db", 1)
	c.AwaitReady("files", 1)
	c.Must(Expect(c.CountBy("files", corev1.LabelTopologyZone)["us-east-1c"] == 1, "files is not in its volume's zone"))

	t.Log("The pod of a node that dies gets its volume on another, in the same zone.")
	before := claimUnder(c, "db")
	c.Must(c.Fault("terminate", before.Status.InstanceID))
	c.AwaitGone(before)
	c.AwaitReady("db", 1)
	after := claimUnder(c, "db")
	c.Must(Expect(after.Status.Zone == before.Status.Zone, "db went from %s to %s", before.Status.Zone, after.Status.Zone))
	attachments, err := c.Kube.StorageV1().VolumeAttachments().List(t.Context(), metav1.ListOptions{})
	c.Must(err)
	c.Must(Expect(len(attachments.Items) == 2, "two volumes have the attachments %v", attachments.Items))

	c.Delete(db, files, VolumeClaim("data-db-0", ""), VolumeClaim("files", ""))
	c.AwaitEmpty()
	c.Eventually("only the volume to be retained is left", func() error {
		volumes, err := c.Kube.CoreV1().PersistentVolumes().List(t.Context(), metav1.ListOptions{})
		c.Must(err)
		return Expect(len(volumes.Items) == 1 && volumes.Items[0].Spec.StorageClassName == "immediate", "there are %v", volumes.Items)
	})
}

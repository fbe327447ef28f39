package ebsdriver

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	storagehelpers "k8s.io/component-helpers/storage/volume"
)

func volumeName(claim *corev1.PersistentVolumeClaim) string { return "pvc-" + string(claim.UID) }

// provision makes a volume for each claim that Kubernetes has handed to the driver.
func (d driver) provision(ctx context.Context) error {
	claims, err := d.claims.List(labels.Everything())
	errs := []error{err}
	for _, claim := range claims {
		_, err := d.volumes.Get(volumeName(claim))
		if err == nil || claim.Spec.VolumeName != "" || claim.Annotations[storagehelpers.AnnStorageProvisioner] != Name {
			continue
		}
		if err := d.provisionFor(ctx, claim); err != nil {
			errs = append(errs, fmt.Errorf("provisioning for %s/%s: %w", claim.Namespace, claim.Name, err))
		}
	}
	return errors.Join(errs...)
}

func (d driver) provisionFor(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	className := storagehelpers.GetPersistentVolumeClaimClass(claim)
	class, err := d.client.StorageV1().StorageClasses().Get(ctx, className, metav1.GetOptions{})
	if err != nil {
		return err
	}
	var zone string
	if *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer {
		zone, err = d.selectedZone(ctx, claim)
	} else {
		zone, err = d.anyZone(ctx, class)
	}
	if zone == "" {
		return err
	}
	_, err = d.client.CoreV1().PersistentVolumes().Create(ctx, newVolume(claim, class, zone), metav1.CreateOptions{})
	return err
}

// selectedZone is that of the node which a scheduler chose, or empty until the driver has registered there.
func (d driver) selectedZone(ctx context.Context, claim *corev1.PersistentVolumeClaim) (string, error) {
	name := claim.Annotations[storagehelpers.AnnSelectedNode]
	if name == "" {
		return "", nil
	}
	node, err := d.client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		// This tells the scheduler to choose again.
		claim = claim.DeepCopy()
		delete(claim.Annotations, storagehelpers.AnnSelectedNode)
		_, err = d.client.CoreV1().PersistentVolumeClaims(claim.Namespace).Update(ctx, claim, metav1.UpdateOptions{})
		return "", err
	} else if err != nil {
		return "", err
	}
	return node.Labels[ZoneLabel], nil
}

// anyZone is one that the class allows, or if it names none, one with a node. It is empty while there is neither.
func (d driver) anyZone(ctx context.Context, class *storagev1.StorageClass) (string, error) {
	var zones []string
	for _, term := range class.AllowedTopologies {
		for _, requirement := range term.MatchLabelExpressions {
			if requirement.Key == ZoneLabel || requirement.Key == corev1.LabelTopologyZone {
				zones = append(zones, requirement.Values...)
			}
		}
	}
	if len(zones) == 0 {
		nodes, err := d.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: ZoneLabel})
		if err != nil || len(nodes.Items) == 0 {
			return "", err
		}
		for _, node := range nodes.Items {
			zones = append(zones, node.Labels[ZoneLabel])
		}
	}
	return zones[rand.IntN(len(zones))], nil
}

func newVolume(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass, zone string) *corev1.PersistentVolume {
	inZone := corev1.NodeSelectorRequirement{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{zone}}
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{
			Name:        volumeName(claim),
			Annotations: map[string]string{storagehelpers.AnnDynamicallyProvisioned: Name},
		},
		Spec: corev1.PersistentVolumeSpec{
			StorageClassName:              class.Name,
			PersistentVolumeReclaimPolicy: *class.ReclaimPolicy,
			AccessModes:                   claim.Spec.AccessModes,
			VolumeMode:                    claim.Spec.VolumeMode,
			Capacity:                      claim.Spec.Resources.Requests,
			ClaimRef: &corev1.ObjectReference{
				APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID,
			},
			PersistentVolumeSource: corev1.PersistentVolumeSource{
				CSI: &corev1.CSIPersistentVolumeSource{Driver: Name, VolumeHandle: fmt.Sprintf("vol-0%016x", rand.Uint64())},
			},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{inZone}}},
			}},
		},
	}
}

// reclaim deletes the volumes whose claims have gone, if their policy says so, once they are detached.
func (d driver) reclaim(ctx context.Context) error {
	volumes, volumesErr := d.volumes.List(labels.Everything())
	attachments, attachmentsErr := d.attachments.List(labels.Everything())
	errs := []error{volumesErr, attachmentsErr}
	for _, volume := range volumes {
		attaches := func(attachment *storagev1.VolumeAttachment) bool { return volumeOf(attachment) == volume.Name }
		if volume.Annotations[storagehelpers.AnnDynamicallyProvisioned] == Name && volume.DeletionTimestamp == nil &&
			volume.Status.Phase == corev1.VolumeReleased &&
			volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete &&
			!slices.ContainsFunc(attachments, attaches) {
			errs = append(errs, d.client.CoreV1().PersistentVolumes().Delete(ctx, volume.Name, metav1.DeleteOptions{}))
		}
	}
	return errors.Join(errs...)
}

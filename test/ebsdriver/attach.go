package ebsdriver

import (
	"context"
	"errors"
	"slices"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

// finalizer keeps a VolumeAttachment until its volume is detached.
const finalizer = "external-attacher/ebs-csi-aws-com"

func volumeOf(attachment *storagev1.VolumeAttachment) string {
	return ptr.Deref(attachment.Spec.Source.PersistentVolumeName, "")
}

// attachAndDetach takes each VolumeAttachment one step further. One that names no existing volume is left alone.
func (d driver) attachAndDetach(ctx context.Context) error {
	attachments, err := d.attachments.List(labels.Everything())
	errs := []error{err}
	client := d.client.StorageV1().VolumeAttachments()
	for _, attachment := range attachments {
		attachment = attachment.DeepCopy()
		_, noVolume := d.volumes.Get(volumeOf(attachment))
		held := slices.Contains(attachment.Finalizers, finalizer)
		var err error
		switch {
		case attachment.DeletionTimestamp != nil && held:
			attachment.Finalizers = slices.DeleteFunc(attachment.Finalizers, func(name string) bool { return name == finalizer })
			_, err = client.Update(ctx, attachment, metav1.UpdateOptions{})
		case attachment.DeletionTimestamp != nil, attachment.Spec.Attacher != Name, noVolume != nil:
		case !held:
			attachment.Finalizers = append(attachment.Finalizers, finalizer)
			_, err = client.Update(ctx, attachment, metav1.UpdateOptions{})
		case !attachment.Status.Attached:
			attachment.Status.Attached = true
			_, err = client.UpdateStatus(ctx, attachment, metav1.UpdateOptions{})
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

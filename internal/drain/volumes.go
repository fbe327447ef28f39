package drain

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/mortise-autoscaler/mortise/internal/workloads"
)

// detachLimit bounds the wait for a storage driver. Terminating the instance detaches its volumes too, only less gently.
const detachLimit = 2 * time.Minute

// awaitedVolumes returns the volumes that are still attached though their pods have gone.
func (d *Drainer) awaitedVolumes(state *drain, node string, pods []*corev1.Pod, now time.Time) []string {
	var attached []string
	for _, disk := range d.cluster.DisksOn(node) {
		if volume := disk.Spec.Source.PersistentVolumeName; volume != nil {
			attached = append(attached, *volume)
		}
	}
	if len(attached) == 0 {
		return nil
	}
	if state.detachSince.IsZero() {
		state.detachSince = now
	}
	if now.Sub(state.detachSince) > detachLimit {
		return nil
	}
	for _, pod := range pods {
		for _, name := range volumeClaimsOf(pod) {
			if claim, err := d.cluster.VolumeClaims.PersistentVolumeClaims(pod.Namespace).Get(name); err == nil {
				attached = slices.DeleteFunc(attached, func(volume string) bool { return volume == claim.Spec.VolumeName })
			}
		}
	}
	slices.Sort(attached)
	return attached
}

func volumeClaimsOf(pod *corev1.Pod) []string {
	if workloads.IsFinished(pod) {
		return nil
	}
	var names []string
	for i, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			names = append(names, volume.PersistentVolumeClaim.ClaimName)
		} else if volume.Ephemeral != nil {
			names = append(names, ephemeral.VolumeClaimName(pod, &pod.Spec.Volumes[i]))
		}
	}
	return names
}

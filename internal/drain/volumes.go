package drain

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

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
		for i := 0; !workloads.IsFinished(pod) && i < len(pod.Spec.Volumes); i++ {
			name := workloads.VolumeClaimName(pod, &pod.Spec.Volumes[i])
			if claim, err := d.cluster.VolumeClaims.PersistentVolumeClaims(pod.Namespace).Get(name); err == nil {
				attached = slices.DeleteFunc(attached, func(volume string) bool { return volume == claim.Spec.VolumeName })
			}
		}
	}
	slices.Sort(attached)
	return attached
}

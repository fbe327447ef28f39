package kubelet

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	csiplugins "k8s.io/csi-translation-lib/plugins"

	"github.com/mortise-autoscaler/mortise/test/ebsdriver"
)

// initialCSINode has the annotation that makes a scheduler treat in-tree EBS volumes as the driver's.
func (n *node) initialCSINode() *storagev1.CSINode {
	object := &storagev1.CSINode{ObjectMeta: n.ownedMeta()}
	object.Annotations = map[string]string{corev1.MigratedPluginsAnnotationKey: csiplugins.AWSEBSInTreePluginName}
	return object
}

// publishCSINode creates the CSINode with no driver, as a kubelet does, and adds the EBS driver when that starts.
func (n *node) publishCSINode(ctx context.Context) error {
	csiNodes := n.fleet.client.StorageV1().CSINodes()
	if !n.hasCSINode {
		_, err := csiNodes.Create(ctx, n.initialCSINode(), metav1.CreateOptions{})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
		n.hasCSINode = true
	}
	if n.hasDriver || !n.due(n.readyAt().Add(n.driverDelay)) {
		return nil
	}
	object, err := csiNodes.Get(ctx, n.name, metav1.GetOptions{})
	if err != nil {
		n.hasCSINode = !apierrors.IsNotFound(err)
		return err
	}
	// An earlier instance of this name may have left its own, and a driver's entry cannot be changed.
	if len(object.Spec.Drivers) == 0 {
		object.Spec.Drivers = []storagev1.CSINodeDriver{{
			Name: ebsdriver.Name, NodeID: n.machine.ID, TopologyKeys: []string{ebsdriver.ZoneLabel, corev1.LabelTopologyZone},
			Allocatable: &storagev1.VolumeNodeResources{Count: &n.volumeLimit},
		}}
		if _, err := csiNodes.Update(ctx, object, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	n.hasDriver = true
	n.edits = append(n.edits, edit{apply: func(object *corev1.Node) { object.Labels[ebsdriver.ZoneLabel] = n.machine.Zone }})
	return nil
}

// ebsVolumes names a pod's EBS volumes as a Node's status does, and reports whether all the pod's claims are bound.
func (n *node) ebsVolumes(ctx context.Context, pod *corev1.Pod) (names []corev1.UniqueVolumeName, bound bool, _ error) {
	core := n.fleet.client.CoreV1()
	for _, volume := range pod.Spec.Volumes {
		var claimName string
		switch {
		case volume.PersistentVolumeClaim != nil:
			claimName = volume.PersistentVolumeClaim.ClaimName
		case volume.Ephemeral != nil:
			claimName = ephemeral.VolumeClaimName(pod, &volume)
		default:
			continue
		}
		claim, err := core.PersistentVolumeClaims(pod.Namespace).Get(ctx, claimName, metav1.GetOptions{})
		if err != nil || claim.Spec.VolumeName == "" {
			return nil, false, err
		}
		persistent, err := core.PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
		if err != nil {
			return nil, false, err
		}
		if csi := persistent.Spec.CSI; csi != nil && csi.Driver == ebsdriver.Name {
			names = append(names, corev1.UniqueVolumeName("kubernetes.io/csi/"+csi.Driver+"^"+csi.VolumeHandle))
		}
	}
	return names, true, nil
}

// mount reports whether a pod's volumes are all there, so that its containers can start.
func (n *node) mount(ctx context.Context, state *podState, object *corev1.Node) (bool, error) {
	if state.volumes == nil {
		volumes, bound, err := n.ebsVolumes(ctx, state.pod)
		if !bound {
			// Claims and volumes are not watched.
			n.fleet.queue.AddAfter(n.name, claimRetryDelay)
			return false, err
		}
		state.volumes = volumes
	}
	for _, name := range state.volumes {
		isIt := func(attached corev1.AttachedVolume) bool { return attached.Name == name }
		if !n.hasDriver || !slices.ContainsFunc(object.Status.VolumesAttached, isIt) {
			return false, nil
		}
	}
	return true, nil
}

// volumesInUse are those that Kubernetes must not detach. A node that dies goes on saying so.
func (n *node) volumesInUse() []corev1.UniqueVolumeName {
	names := []corev1.UniqueVolumeName{}
	for _, state := range n.pods {
		if state.holdsRoom() {
			names = append(names, state.volumes...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

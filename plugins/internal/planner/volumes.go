package planner

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"
	storagelisters "k8s.io/client-go/listers/storage/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	csiplugins "k8s.io/csi-translation-lib/plugins"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodeselect"
	"github.com/mortise-autoscaler/mortise/internal/volumes"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/options"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

type storage struct {
	reports  volumes.Reports
	volumes  corelisters.PersistentVolumeLister
	classes  storagelisters.StorageClassLister
	csiNodes storagelisters.CSINodeLister
}

func newStorage(factory informers.SharedInformerFactory) storage {
	return storage{
		reports:  volumes.NewReports(factory),
		volumes:  factory.Core().V1().PersistentVolumes().Lister(),
		classes:  factory.Storage().V1().StorageClasses().Lister(),
		csiNodes: factory.Storage().V1().CSINodes().Lister(),
	}
}

// volumeClaim is a pod's PersistentVolumeClaim and what it refers to. Whatever does not exist is nil.
type volumeClaim struct {
	name      string
	ephemeral bool
	object    *corev1.PersistentVolumeClaim
	volume    *corev1.PersistentVolume
	class     *storagev1.StorageClass
}

// claimsOf looks up a pod's claims. Listers fail only for objects that they lack, which the filters then report.
func (s storage) claimsOf(pod *corev1.Pod) []volumeClaim {
	var claims []volumeClaim
	for i := range pod.Spec.Volumes {
		c := volumeClaim{name: workloads.VolumeClaimName(pod, &pod.Spec.Volumes[i]), ephemeral: pod.Spec.Volumes[i].Ephemeral != nil}
		if c.name == "" {
			continue
		}
		if c.object, _ = s.reports.Get(pod.Namespace, c.name); c.object != nil {
			c.volume, _ = s.volumes.Get(c.object.Spec.VolumeName)
			c.class, _ = s.classes.Get(storagehelpers.GetPersistentVolumeClaimClass(c.object))
		}
		claims = append(claims, c)
	}
	return claims
}

func (c volumeClaim) isBound() bool { return c.object != nil && c.object.Spec.VolumeName != "" }

// needsReadyVolume reports whether the claim must bind one of the volumes that exist.
func (c volumeClaim) needsReadyVolume() bool {
	return !c.isBound() && c.class != nil && c.class.Provisioner == storagehelpers.NotSupportedProvisioner
}

// driver returns the CSI driver that attaches the claim's volume, or "".
func (c volumeClaim) driver() string {
	switch {
	case c.volume != nil && c.volume.Spec.CSI != nil:
		return c.volume.Spec.CSI.Driver
	case c.volume != nil && c.volume.Spec.AWSElasticBlockStore != nil,
		c.volume == nil && c.class != nil && c.class.Provisioner == csiplugins.AWSEBSInTreePluginName:
		return csiplugins.AWSEBSDriverName
	case c.volume == nil && c.class != nil && !c.needsReadyVolume():
		return c.class.Provisioner
	}
	return ""
}

// labelTests returns what the claim's volume, or failing that its class, asks of node labels.
func (c volumeClaim) labelTests() []corev1.NodeSelectorRequirement {
	switch {
	case c.volume != nil:
		return nodeselect.OfVolume(c.volume)
	case c.class != nil:
		return nodeselect.OfStorageClass(c.class)
	}
	return nil
}

// volumeUse is what a pod's volumes ask of a node.
type volumeUse struct {
	claims []volumeClaim
	// key is the same for pods whose volumes confine them alike. It is empty if they do not.
	key string
	// attachments counts volumes by driver. One that pods share is counted for each, which errs on the safe side.
	attachments map[string]int64
	// shared are the unbound claims that other pods use too, whose volumes will be in one zone.
	shared []string
	// zonal is set if some volume is, or will be, tied to where its node is.
	zonal bool
}

type volumeReader struct {
	storage
	capacity func() *volumes.Book
	// users counts pods by claim: the demand's, and those on nodes.
	users map[string]int
}

func (r *run) newVolumeReader(pods []*corev1.Pod) volumeReader {
	reader := volumeReader{r.storage, r.capacity, map[string]int{}}
	for _, pod := range pods {
		for _, volume := range pod.Spec.Volumes {
			if source := volume.PersistentVolumeClaim; source != nil {
				reader.users[pod.Namespace+"/"+source.ClaimName]++
			}
		}
	}
	if len(reader.users) > 0 {
		for _, n := range r.existing() {
			for id, count := range n.base.GetPVCRefCounts() {
				reader.users[id] += count
			}
		}
	}
	return reader
}

func (v volumeReader) read(pod *corev1.Pod) volumeUse {
	var use volumeUse
	var key []byte
	attach := func(driver string) {
		if use.attachments == nil {
			use.attachments = map[string]int64{}
		}
		use.attachments[driver]++
	}
	for i := range pod.Spec.Volumes {
		source := &pod.Spec.Volumes[i].VolumeSource
		if source.AWSElasticBlockStore != nil {
			attach(csiplugins.AWSEBSDriverName)
		}
		if source.AWSElasticBlockStore != nil || source.GCEPersistentDisk != nil || source.RBD != nil || source.ISCSI != nil {
			key = appendMessage(key, source)
		}
	}
	use.claims = v.claimsOf(pod)
	for _, c := range use.claims {
		key = appendText(key, c.driver())
		if c.driver() != "" {
			attach(c.driver())
		}
		id := pod.Namespace + "/" + c.name
		followsFirstPod := !c.isBound() && c.object != nil &&
			!slices.Contains(c.object.Spec.AccessModes, corev1.ReadWriteMany) &&
			!slices.Contains(c.object.Spec.AccessModes, corev1.ReadOnlyMany)
		use.zonal = use.zonal || followsFirstPod || c.needsReadyVolume() || len(c.labelTests()) > 0 ||
			len(v.capacity().LabelTests(c.object)) > 0
		if followsFirstPod && v.users[id] > 1 {
			use.shared = append(use.shared, id)
			key = appendText(key, id)
		}
		key = c.appendKey(key, pod)
	}
	use.key = string(key)
	return use
}

// appendKey encodes what confines a sound claim, and the name of any other, so that it spoils no class but its own.
func (c volumeClaim) appendKey(key []byte, pod *corev1.Pod) []byte {
	sound := c.object != nil && c.object.DeletionTimestamp == nil && c.object.Status.Phase != corev1.ClaimLost &&
		!slices.Contains(c.object.Spec.AccessModes, corev1.ReadWriteOncePod) &&
		(!c.ephemeral || ephemeral.VolumeIsForPod(pod, c.object) == nil)
	switch {
	case sound && c.volume != nil && c.object.Annotations[storagehelpers.AnnBindCompleted] != "":
		if c.volume.Spec.NodeAffinity != nil {
			key = appendMessage(key, c.volume.Spec.NodeAffinity)
		}
		for _, test := range nodeselect.OfVolume(c.volume) {
			key = appendMessage(key, &test)
		}
		return append(key, 'b')
	case sound && !c.isBound() && c.class != nil && !c.needsReadyVolume():
		key = appendText(key, c.class.Name)
		return append(appendMessage(appendText(key, c.object.Annotations[storagehelpers.AnnSelectedNode]), &c.object.Spec), 'u')
	}
	return appendText(key, pod.Namespace+"/"+c.name)
}

// supplyTests returns what the volumes that a claim could bind, or the capacity to make one, ask of node labels.
func (r *run) supplyTests(c volumeClaim) []corev1.NodeSelectorRequirement {
	tests := r.capacity().LabelTests(c.object)
	if c.needsReadyVolume() {
		for _, volume := range r.storage.volumesOf(c.class) {
			tests = append(tests, nodeselect.OfVolume(volume)...)
		}
	}
	return tests
}

func (s storage) volumesOf(class *storagev1.StorageClass) []*corev1.PersistentVolume {
	// Listing everything cannot fail.
	all, _ := s.volumes.List(labels.Everything())
	all = slices.DeleteFunc(all, func(v *corev1.PersistentVolume) bool {
		return storagehelpers.GetPersistentVolumeClass(v) != class.Name
	})
	slices.SortFunc(all, func(a, b *corev1.PersistentVolume) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// matchReadyVolumes returns the volumes that a pod would bind on a node, by
// claim. The filter reserves none, so it would offer two pods the same one.
func (r *run) matchReadyVolumes(pod *corev1.Pod, node *corev1.Node) (map[string]*corev1.PersistentVolume, *fwk.Status) {
	var chosen, excluded map[string]*corev1.PersistentVolume
	for _, c := range r.storage.claimsOf(pod) {
		if !c.needsReadyVolume() {
			continue
		}
		if chosen == nil {
			chosen, excluded = map[string]*corev1.PersistentVolume{}, map[string]*corev1.PersistentVolume{}
			for _, volume := range r.takenVolumes {
				excluded[volume.Name] = volume
			}
		}
		id := pod.Namespace + "/" + c.name
		candidates := r.storage.volumesOf(c.class)
		if own := r.takenVolumes[id]; own != nil {
			candidates = []*corev1.PersistentVolume{own}
			delete(excluded, own.Name)
		}
		volume, err := storagehelpers.FindMatchingVolume(c.object, candidates, node, excluded, true, true)
		if err != nil || volume == nil {
			return nil, fwk.NewStatus(fwk.Unschedulable, "every volume that suits the claim is taken or out of reach").
				WithPlugin(names.VolumeBinding)
		}
		chosen[id], excluded[volume.Name] = volume, volume
	}
	return chosen, nil
}

// describeClaims says what confines or spoils each of a pod's claims.
func (r *run) describeClaims(pod *corev1.Pod) string {
	var notes phrases
	for _, c := range r.storage.claimsOf(pod) {
		if c.object == nil {
			notes.addf("claim %s does not exist", c.name)
			continue
		}
		className, tests := storagehelpers.GetPersistentVolumeClaimClass(c.object), c.labelTests()
		switch {
		case c.isBound() && c.volume == nil:
			notes.addf("claim %s is bound to volume %s, which does not exist", c.name, c.object.Spec.VolumeName)
		case c.isBound() && len(tests) > 0:
			notes.addf("claim %s is bound to volume %s, which is in %s", c.name, c.volume.Name, nodeselect.DescribeValues(tests))
		case c.isBound():
		case className == "":
			notes.addf("claim %s is not bound and names no StorageClass", c.name)
		case c.class == nil:
			notes.addf("claim %s names StorageClass %s, which does not exist", c.name, className)
		case c.class.VolumeBindingMode == nil || *c.class.VolumeBindingMode == storagev1.VolumeBindingImmediate:
			notes.addf("claim %s waits for StorageClass %s to bind it (volumeBindingMode Immediate)", c.name, className)
		case c.needsReadyVolume():
			notes.addf("claim %s needs a free volume of StorageClass %s, which provisions none", c.name, className)
		case len(tests) > 0:
			notes.addf("claim %s has StorageClass %s, which allows only %s", c.name, className, nodeselect.DescribeValues(tests))
		}
		if capacity := r.capacity().Describe(c.object); capacity != "" {
			notes.addf("%s", capacity)
		}
	}
	return strings.Join(notes, ", ")
}

func (r *run) reportedVolumeLimits() options.VolumeLimits {
	if len(r.dimensions.Drivers) == 0 {
		return nil
	}
	reported := options.VolumeLimits{}
	lower := func(pool, instanceType, driver string, count int32) {
		key := options.VolumeLimitKey{Pool: pool, InstanceType: instanceType, Driver: driver}
		if known, ok := reported[key]; !ok || count < known {
			reported[key] = count
		}
	}
	for _, n := range r.existing() {
		labels := n.base.Node().Labels
		name := cmp.Or(labels[v1alpha1.LabelNodePool], labels[v1alpha1.LabelKarpenterNodePool])
		pool := snapshot.Snapshot{Pools: r.pools}.Pool(name)
		csiNode, err := r.storage.csiNodes.Get(n.name())
		if err != nil || pool == nil {
			continue
		}
		instanceType := pool.InstanceTypes.Find(labels[corev1.LabelInstanceTypeStable])
		for _, driver := range csiNode.Spec.Drivers {
			if instanceType == nil || driver.Allocatable == nil || driver.Allocatable.Count == nil {
				continue
			}
			count := *driver.Allocatable.Count
			lower(name, instanceType.Name, driver.Name, count)
			// A limit that the catalog did not foresee is a setting of the driver, and so holds for other types too.
			if predicted, foreseen := instanceType.VolumeLimits[driver.Name]; !foreseen || count < predicted {
				lower(name, "", driver.Name, count)
			}
		}
	}
	return reported
}

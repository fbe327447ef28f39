package volumes

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	appslisters "k8s.io/client-go/listers/apps/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	storagelisters "k8s.io/client-go/listers/storage/v1"
	"k8s.io/client-go/tools/cache"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	storageutil "k8s.io/kubernetes/pkg/apis/storage/util"
	"k8s.io/utils/ptr"
)

// Claims reads volume claims, and foresees those of StatefulSets.
type Claims struct {
	claims  corelisters.PersistentVolumeClaimLister
	pods    corelisters.PodLister
	sets    appslisters.StatefulSetLister
	classes storagelisters.StorageClassLister
}

// NewClaims registers the informers that it needs.
func NewClaims(factory informers.SharedInformerFactory) Claims {
	return Claims{
		claims:  factory.Core().V1().PersistentVolumeClaims().Lister(),
		pods:    factory.Core().V1().Pods().Lister(),
		sets:    factory.Apps().V1().StatefulSets().Lister(),
		classes: factory.Storage().V1().StorageClasses().Lister(),
	}
}

// Get returns a claim as it is, or as it will be if it does not exist yet. It returns nil if there will be none.
func (c Claims) Get(namespace, name string) (claim *corev1.PersistentVolumeClaim, exists bool) {
	if claim, err := c.claims.PersistentVolumeClaims(namespace).Get(name); err == nil {
		return claim, true
	}
	return c.foresee(cache.NewObjectName(namespace, name)), false
}

// foresee returns the claim of a name that a StatefulSet's controller will create, or nil. The controller makes the
// claims before the pod, so one that an existing pod lacks is not to be counted on.
func (c Claims) foresee(name cache.ObjectName) *corev1.PersistentVolumeClaim {
	dash := strings.LastIndex(name.Name, "-")
	ordinal, err := strconv.ParseInt(name.Name[dash+1:], 10, 32)
	if dash < 0 || err != nil {
		return nil
	}
	// Listing everything cannot fail.
	sets, _ := c.sets.StatefulSets(name.Namespace).List(labels.Everything())
	for _, set := range sets {
		podName := set.Name + name.Name[dash:]
		index := int32(ordinal) - ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start
		for i := range set.Spec.VolumeClaimTemplates {
			template := &set.Spec.VolumeClaimTemplates[i]
			if template.Name+"-"+podName != name.Name || index < 0 || index >= ptr.Deref(set.Spec.Replicas, 1) {
				continue
			}
			if _, err := c.pods.Pods(name.Namespace).Get(podName); err != nil {
				return c.fromTemplate(template, name)
			}
		}
	}
	return nil
}

// fromTemplate also does what the API server would.
func (c Claims) fromTemplate(template *corev1.PersistentVolumeClaim, name cache.ObjectName) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name, Annotations: template.Annotations},
		Spec:       template.Spec,
	}
	if storagehelpers.PersistentVolumeClaimHasClass(claim) {
		return claim
	}
	// Upstream's function for this would bring the kubelet's code for mounts into the scheduler.
	classes, _ := c.classes.List(labels.Everything())
	classes = slices.DeleteFunc(classes, func(class *storagev1.StorageClass) bool { return !storageutil.IsDefaultAnnotation(class.ObjectMeta) })
	if len(classes) > 0 {
		claim.Spec.StorageClassName = &slices.MinFunc(classes, func(a, b *storagev1.StorageClass) int {
			return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
		}).Name
	}
	return claim
}

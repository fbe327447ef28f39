package scenario

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/mortise-autoscaler/mortise/test/ebsdriver"
)

var (
	volumeSize    = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	readWriteOnce = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
)

// StorageClass has the sandbox provision an EBS volume in the zone of a claim's first pod.
func StorageClass(name string) *storagev1.StorageClass {
	return &storagev1.StorageClass{
		ObjectMeta:        metav1.ObjectMeta{Name: name},
		Provisioner:       ebsdriver.Name,
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}
}

// LocalStorageClass provisions nothing: its claims bind to the volumes that LocalVolume makes.
func LocalStorageClass(name string) *storagev1.StorageClass {
	class := StorageClass(name)
	class.Provisioner = storagehelpers.NotSupportedProvisioner
	return class
}

// LocalVolume is a PersistentVolume on one node's own disk.
func LocalVolume(name, class, node string) *corev1.PersistentVolume {
	onNode := corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeSpec{
			StorageClassName: class, Capacity: volumeSize.DeepCopy(), AccessModes: readWriteOnce,
			PersistentVolumeSource: corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: "/mnt/" + name}},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{onNode}}},
			}},
		},
	}
}

// VolumeClaim asks a class for a volume that one node at a time may use.
func VolumeClaim(name, class string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceDefault},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: &class, AccessModes: readWriteOnce,
			Resources: corev1.VolumeResourceRequirements{Requests: volumeSize.DeepCopy()},
		},
	}
}

// StatefulSet is a StatefulSet of Template's pods, which start all at once.
func StatefulSet(name string, replicas int32, cpu, memory string, options ...PodOption) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceDefault},
		Spec: appsv1.StatefulSetSpec{
			Replicas: &replicas, Selector: selectApp(name), Template: Template(name, cpu, memory, options...),
			PodManagementPolicy: appsv1.ParallelPodManagement,
		},
	}
}

// WithVolumes gives each of a StatefulSet's pods a claim of a class, named data-SET-ORDINAL.
func WithVolumes(set *appsv1.StatefulSet, class string) *appsv1.StatefulSet {
	set.Spec.VolumeClaimTemplates = append(set.Spec.VolumeClaimTemplates, *VolumeClaim("data", class))
	mount(&set.Spec.Template, "data")
	return set
}

// Mounting has the pod write to a claim's volume.
func Mounting(claim string) PodOption {
	return withVolume(claim, corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}})
}

// HostPath has the pod write to a folder of its node.
func HostPath(path string) PodOption {
	return withVolume("host", corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path}})
}

func withVolume(name string, source corev1.VolumeSource) PodOption {
	return func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		mount(pod, name)
	}
}

func mount(pod *corev1.PodTemplateSpec, volume string) {
	container := &pod.Spec.Containers[0]
	container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: volume, MountPath: "/mnt/" + volume})
}

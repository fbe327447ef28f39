package admission

import (
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
)

// AdmitIn is Admit with the LimitRanges and RuntimeClasses of some informers.
func AdmitIn(factory informers.SharedInformerFactory, pod *corev1.Pod) (*corev1.Pod, error) {
	// A lister's only error is that there is no such object.
	limitRanges, _ := factory.Core().V1().LimitRanges().Lister().LimitRanges(pod.Namespace).List(labels.Everything())
	var runtimeClass *nodev1.RuntimeClass
	if name := pod.Spec.RuntimeClassName; name != nil {
		runtimeClass, _ = factory.Node().V1().RuntimeClasses().Lister().Get(*name)
	}
	return Admit(pod, limitRanges, runtimeClass)
}

package successors

import (
	"errors"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"

	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
)

// story is a controller whose template asks for one CPU, with one running pod.
type story struct {
	*Predictor
	template *corev1.PodTemplateSpec
	stateful *appsv1.StatefulSet
	pod      *corev1.Pod
}

func cpu(amount string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
}

func newStory(t *testing.T, kind string) *story {
	factory := informers.NewSharedInformerFactory(nil, 0)
	s, named := &story{Predictor: New(factory)}, metav1.ObjectMeta{Namespace: "default", Name: "web-hash", UID: "set", Generation: 2}
	template := corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Resources: corev1.ResourceRequirements{Requests: cpu("1")}}}}}
	set := &appsv1.ReplicaSet{ObjectMeta: named, Spec: appsv1.ReplicaSetSpec{Template: template}}
	s.stateful = &appsv1.StatefulSet{ObjectMeta: named, Spec: appsv1.StatefulSetSpec{Template: template}, Status: appsv1.StatefulSetStatus{CurrentRevision: "1", UpdateRevision: "1"}}
	if err := errors.Join(factory.Apps().V1().ReplicaSets().Informer().GetStore().Add(set), factory.Apps().V1().StatefulSets().Informer().GetStore().Add(s.stateful)); err != nil {
		t.Fatal(err)
	}
	s.pod = &corev1.Pod{Spec: *template.Spec.DeepCopy(), ObjectMeta: metav1.ObjectMeta{
		Namespace: "default", Name: "web-0", UID: "pod", Generation: 1,
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: named.Name, UID: named.UID, Controller: new(true)}},
	}}
	s.pod.Spec.NodeName, s.template = "node", &set.Spec.Template
	switch kind {
	case "Deployment":
		s.pod.Labels = map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: "hash"}
	case "StatefulSet":
		s.pod.Labels = map[string]string{appsv1.StatefulSetRevisionLabel: "1", appsv1.PodIndexLabel: "0"}
		s.pod.OwnerReferences[0].Kind, s.template = kind, &s.stateful.Spec.Template
	}
	return s
}

func (s *story) resize(to string) (before *corev1.Pod) {
	before, s.pod = s.pod, s.pod.DeepCopy()
	s.pod.Generation, s.pod.Spec.Containers[0].Resources.Requests = 2, cpu(to)
	return before
}

func (s *story) inject() {
	s.pod.Spec.Containers = append(s.pod.Spec.Containers, corev1.Container{Name: "proxy", Resources: corev1.ResourceRequirements{Requests: cpu("100m")}})
}

// surprise shows a new pod of the controller that a webhook has given other requests.
func (s *story) surprise(requests string) {
	born := s.pod.DeepCopy()
	born.UID, born.Generation, born.CreationTimestamp = types.UID(requests), 1, metav1.NewTime(time.Unix(1, 0))
	born.Spec.NodeName, born.Spec.Containers[0].Resources.Requests = "", cpu(requests)
	s.PodChanged(nil, born)
}

func TestASuccessorsSize(t *testing.T) {
	edit := func(s *story) {
		s.template.Spec.Containers = []corev1.Container{{Name: "main", Resources: corev1.ResourceRequirements{Requests: cpu("2")}}}
	}
	for name, c := range map[string]struct {
		kind, want string
		given      func(*story)
	}{
		"is its pod's":                  {"Deployment", "1", func(*story) {}},
		"with what a webhook has added": {"Deployment", "1100m", (*story).inject},
		"or changed":                    {"Deployment", "300m", func(s *story) { s.pod.Spec.Containers[0].Resources.Requests = cpu("300m") }},
		"without a resize":              {"Deployment", "1100m", func(s *story) { s.inject(); s.resize("200m") }},
		"as the pod was before it": {"StatefulSet", "3", func(s *story) {
			s.pod.Spec.Containers[0].Resources.Requests = cpu("3")
			before := s.resize("200m")
			s.PodChanged(before, s.pod)
		}},
		"that of the newest pod":             {"Deployment", "3", func(s *story) { s.PodChanged(nil, s.pod); s.surprise("3") }},
		"of any ReplicaSet":                  {"ReplicaSet", "3", func(s *story) { s.surprise("3") }},
		"that of a template that was edited": {"ReplicaSet", "2", edit},
		"or of the next revision":            {"StatefulSet", "2", func(s *story) { edit(s); s.stateful.Status.UpdateRevision = "2" }},
		"but not below a partition": {"StatefulSet", "1", func(s *story) {
			edit(s)
			s.stateful.Status.UpdateRevision, s.stateful.Spec.UpdateStrategy.RollingUpdate = "2", &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(1))}
		}},
		"with the defaults of a newer LimitRange": {"Deployment", "4", func(s *story) {
			s.template.Spec.Containers = []corev1.Container{{Name: "main"}}
			limits := &corev1.LimitRange{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "defaults"}}
			limits.Spec.Limits = []corev1.LimitRangeItem{{Type: corev1.LimitTypeContainer, DefaultRequest: cpu("4")}}
			_ = s.factory.Core().V1().LimitRanges().Informer().GetStore().Add(limits)
		}},
	} {
		s := newStory(t, c.kind)
		c.given(s)
		successor, err := s.Of(s.pod)
		if got := room.Requests(successor)[corev1.ResourceCPU]; err != nil || got.Cmp(resource.MustParse(c.want)) != 0 {
			t.Errorf("%s: got %s CPUs and the error %v, want %s", name, &got, err, c.want)
		}
	}
}

func TestASuccessorsRules(t *testing.T) {
	s := newStory(t, "StatefulSet")
	s.template.Spec.NodeSelector, s.stateful.Status.UpdateRevision = map[string]string{"disk": "fast"}, "2"
	s.pod.Spec.Tolerations = []corev1.Toleration{{Key: "dedicated", Operator: corev1.TolerationOpExists}}
	successor, err := s.Of(s.pod)
	tolerates := slices.ContainsFunc(successor.Spec.Tolerations, func(each corev1.Toleration) bool { return each.Key == "dedicated" })
	if err != nil || successor.Spec.NodeSelector["disk"] != "fast" || tolerates {
		t.Errorf("it selects %v and tolerates %v, with the error %v", successor.Spec.NodeSelector, successor.Spec.Tolerations, err)
	}
	if s.pod.Spec.NodeSelector != nil || len(s.pod.Spec.Tolerations) != 1 {
		t.Error("the running pod was changed")
	}
}

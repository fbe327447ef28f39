package daemons

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	controller "k8s.io/kubernetes/pkg/controller/daemon"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	st "k8s.io/kubernetes/pkg/scheduler/testing"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
)

func requesting(cpu string) *st.PodWrapper {
	return st.MakePod().Req(map[corev1.ResourceName]string{corev1.ResourceCPU: cpu})
}

func daemonSet(pod *st.PodWrapper) *appsv1.DaemonSet {
	return &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ops", Name: "logs", Annotations: map[string]string{appsv1.DeprecatedTemplateGeneration: "2"}},
		Spec:       appsv1.DaemonSetSpec{Template: corev1.PodTemplateSpec{Spec: pod.Spec}},
	}
}

func admitted(cpu, generation string) *corev1.Pod {
	pod := Template(daemonSet(requesting(cpu)))
	pod.Labels = map[string]string{"pod-template-generation": generation}
	return pod
}

func TestRunsOnAgreesWithTheController(t *testing.T) {
	tainted := func(key string, effect corev1.TaintEffect) *corev1.Node {
		return st.MakeNode().Name("n").Taints([]corev1.Taint{{Key: key, Effect: effect}}).Obj()
	}
	nodes := []*corev1.Node{
		st.MakeNode().Name("n").Obj(), st.MakeNode().Name("other").Label("disk", "ssd").Obj(),
		tainted("gpu", corev1.TaintEffectNoSchedule), tainted("gpu", corev1.TaintEffectNoExecute), tainted("gpu", corev1.TaintEffectPreferNoSchedule),
		tainted(corev1.TaintNodeUnschedulable, corev1.TaintEffectNoSchedule), tainted(corev1.TaintNodeNotReady, corev1.TaintEffectNoSchedule),
	}
	for i, pod := range []*st.PodWrapper{
		st.MakePod(), st.MakePod().Toleration("gpu"), st.MakePod().Node("other"),
		st.MakePod().NodeSelector(map[string]string{"disk": "ssd"}), st.MakePod().NodeAffinityNotIn("disk", []string{"ssd"}),
	} {
		set := daemonSet(pod)
		for j, node := range nodes {
			want, _ := controller.NodeShouldRunDaemonPod(klog.Background(), node, set)
			if got := New(Template(set)).RunsOn(node); got != want {
				t.Errorf("daemon %d on node %d: got %t, the controller says %t", i, j, got, want)
			}
		}
	}
}

func TestSizedFrom(t *testing.T) {
	for name, tc := range map[string]struct {
		pods []*corev1.Pod
		want int64
	}{
		"the template, with no pod":        {nil, 200},
		"a sidecar was injected":           {[]*corev1.Pod{admitted("700m", "2")}, 700},
		"requests were lowered":            {[]*corev1.Pod{admitted("50m", "2"), admitted("80m", "2")}, 80},
		"a rollout to a larger template":   {[]*corev1.Pod{admitted("100m", "1")}, 200},
		"old pods may show a sidecar":      {[]*corev1.Pod{admitted("600m", "1")}, 600},
		"current pods outweigh older ones": {[]*corev1.Pod{admitted("600m", "1"), admitted("200m", "2")}, 200},
	} {
		set := daemonSet(requesting("200m"))
		if got := room.Of(room.Requests(SizedFrom(set, Template(set), tc.pods)))[corev1.ResourceCPU]; got != tc.want {
			t.Errorf("%s: %dm, want %dm", name, got, tc.want)
		}
	}
}

func TestOwed(t *testing.T) {
	surging := daemonSet(requesting("200m"))
	surging.Spec.UpdateStrategy = appsv1.DaemonSetUpdateStrategy{
		Type: appsv1.RollingUpdateDaemonSetStrategyType, RollingUpdate: &appsv1.RollingUpdateDaemonSet{MaxSurge: new(intstr.FromInt32(1))},
	}
	for name, tc := range map[string]struct {
		set            *appsv1.DaemonSet
		present        []*corev1.Pod
		absent, growth int64
	}{
		"a pod that is not there yet":  {set: daemonSet(requesting("200m")), absent: 200},
		"a pod that is there":          {set: daemonSet(requesting("200m")), present: []*corev1.Pod{admitted("200m", "2")}},
		"a pod about to be enlarged":   {set: daemonSet(requesting("500m")), present: []*corev1.Pod{admitted("200m", "1")}, growth: 300},
		"a surge that may come":        {set: surging, present: []*corev1.Pod{admitted("200m", "2")}, growth: 200},
		"a surge under way":            {set: surging, present: []*corev1.Pod{admitted("200m", "1"), admitted("200m", "2")}},
		"a daemon that can never fit":  {set: daemonSet(requesting("3"))},
		"a daemon for different nodes": {set: daemonSet(requesting("1").NodeSelector(map[string]string{"a": "b"}))},
	} {
		node := st.MakeNode().Name("n").Capacity(map[corev1.ResourceName]string{corev1.ResourceCPU: "2"}).Obj()
		absent, growth := Owed(ForSet(tc.set, Template(tc.set)), node, framework.NewNodeInfo(tc.present...))
		if absent[corev1.ResourceCPU] != tc.absent || growth[corev1.ResourceCPU] != tc.growth {
			t.Errorf("%s: absent %v and growth %v, want %dm and %dm", name, absent, growth, tc.absent, tc.growth)
		}
	}
}

func TestLearnPools(t *testing.T) {
	booted := func(family string, labelled, settled bool) Booted {
		node := func() *st.NodeWrapper {
			return st.MakeNode().Label(v1alpha1.LabelNodePool, "main").Label(v1alpha1.LabelInstanceFamily, family)
		}
		now := node()
		if labelled {
			now.Label("gpu.present", "true")
		}
		return Booted{Node: now.Obj(), AsBought: node().Obj(), Settled: settled}
	}
	for name, tc := range map[string]struct {
		known []string
		nodes []Booted
		want  []string
	}{
		"every node gains the label":     {nodes: []Booted{booted("g5", true, false)}, want: []string{"main", "main/g5"}},
		"only one family gains it":       {nodes: []Booted{booted("g5", true, true), booted("m5", false, true)}, want: []string{"main/g5"}},
		"one node was labelled by hand":  {nodes: []Booted{booted("m5", true, true), booted("m5", false, true)}, want: []string{}},
		"a young node may yet gain it":   {known: []string{"main"}, nodes: []Booted{booted("g5", false, false)}, want: []string{"main"}},
		"an empty pool keeps its lesson": {known: []string{"main"}, want: []string{"main"}},
		"the label has stopped coming":   {known: []string{"main"}, nodes: []Booted{booted("g5", false, true)}, want: []string{}},
	} {
		daemon := New(Template(daemonSet(st.MakePod().NodeSelector(map[string]string{"gpu.present": "true"}))))
		daemon.SeenInPools = sets.New(tc.known...)
		if diff := cmp.Diff(tc.want, sets.List(daemon.LearnPools(tc.nodes))); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

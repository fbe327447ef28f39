package record

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/internal/timeline"
)

// podOf returns a running pod named NAMESPACE/NAME. Its owner is KIND/NAME, Deployment/NAME/HASH or "".
func podOf(id, owner string, row timeline.Row) *corev1.Pod {
	row.Name = "app"
	template, now := row.Template(), metav1.Now()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec, Status: corev1.PodStatus{StartTime: &now}}
	pod.Namespace, pod.Name, _ = strings.Cut(id, "/")
	pod.UID, pod.CreationTimestamp = types.UID(id), now
	parts := strings.Split(owner, "/")
	if len(parts) == 3 {
		pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = parts[2]
		parts = []string{"ReplicaSet", parts[1] + "-" + parts[2]}
	}
	if owner != "" {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: parts[0], Name: parts[1], Controller: new(true)}}
	}
	return pod
}

func size(milliCPU int64) timeline.Row { return timeline.Row{MilliCPU: milliCPU, MemoryMiB: 64} }

// brief reads a recording back, and returns a line for each row.
func brief(t *testing.T, recording string) (lines []string) {
	t.Helper()
	rows, err := timeline.Read(strings.NewReader(recording))
	if err != nil {
		t.Fatalf("%v in:\n%s", err, recording)
	}
	for _, row := range rows {
		lines = append(lines, strings.ReplaceAll(strings.TrimRight(row.String(), "\t"), "\t", ","))
	}
	return lines
}

func expectRows(t *testing.T, recording string, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, brief(t, recording)); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func printed(t *testing.T, summary *Summary) string {
	t.Helper()
	var text strings.Builder
	if err := printing.Format("").Write(&text, summary); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

// watched is a fake cluster that is being recorded.
type watched struct {
	t    *testing.T
	kube *fake.Clientset
	out  strings.Builder
}

// watching runs a test on a fake clock. It begins in the middle of second 0, so a change is written at the next second.
func watching(t *testing.T, first func() []runtime.Object, test func(*watched)) {
	synctest.Test(t, func(t *testing.T) {
		w := &watched{t: t, kube: fake.NewClientset(first()...)}
		ctx, stop := context.WithCancel(t.Context())
		begun, ended := make(chan string), make(chan error)
		go func() {
			_, err := ClusterWatcher{Kube: w.kube, Tell: func(news string) { begun <- news }}.Record(ctx, &w.out)
			ended <- err
		}()
		<-begun
		w.wait(time.Second / 2)
		test(w)
		stop()
		w.must(<-ended)
		for _, action := range w.kube.Actions() {
			if verb := action.GetVerb(); verb != "list" && verb != "watch" {
				t.Errorf("It used the verb %s", verb)
			}
		}
	})
}

func (w *watched) wait(length time.Duration) {
	time.Sleep(length)
	synctest.Wait()
}

func (w *watched) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

var (
	pods        = corev1.SchemeGroupVersion.WithResource("pods")
	deployments = appsv1.SchemeGroupVersion.WithResource("deployments")
)

func (w *watched) add(object runtime.Object) { w.must(w.kube.Tracker().Add(object)) }

func (w *watched) remove(names ...string) {
	for _, name := range names {
		w.must(w.kube.Tracker().Delete(pods, "shop", name))
	}
}

func deployment(replicas int32) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}, Spec: appsv1.DeploymentSpec{Replicas: &replicas}}
}

func TestADeploymentIsRecordedWithoutItsSurgesAndEvictions(t *testing.T) {
	watching(t, func() []runtime.Object {
		ready := podOf("shop/a", "Deployment/web/one", size(100))
		ready.Status.Conditions = []corev1.PodCondition{{Type: "Ready", Status: "True", LastTransitionTime: metav1.NewTime(time.Now().Add(40 * time.Second))}}
		return []runtime.Object{deployment(2), ready, podOf("shop/b", "Deployment/web/one", size(100))}
	}, func(w *watched) {
		const pause = 10 * time.Second
		w.remove("b")
		w.wait(pause)
		w.add(podOf("shop/resized", "Deployment/web/one", size(900)))
		w.wait(pause)
		w.must(w.kube.Tracker().Update(deployments, deployment(3), "shop"))
		w.wait(pause)
		w.add(podOf("shop/c", "Deployment/web/two", size(200)))
		w.wait(pause)
		w.add(podOf("shop/again", "Deployment/web/one", size(100)))
		w.wait(pause)
		w.must(w.kube.Tracker().Delete(deployments, "shop", "web"))
		w.remove("a", "resized", "c", "again")
		w.wait(pause)
		expectRows(w.t, w.out.String(),
			"0,web.shop,2,100,64,0,,1,,40", "21,web.shop,3,100,64,0,,1,,40", "31,web.shop,3,200,64,0,,2,,40", "51,web.shop,0,200,64,0,,2,,40")
	})
}

func TestTheFileIsTrueWhereverTheRecordingStops(t *testing.T) {
	finish := func(pod *corev1.Pod, at time.Time) *corev1.Pod {
		pod.Status.Phase = corev1.PodSucceeded
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{FinishedAt: metav1.NewTime(at)}}}}
		return pod
	}
	watching(t, func() []runtime.Object {
		return []runtime.Object{podOf("shop/bare", "", size(100)), finish(podOf("shop/old", "Job/old", size(100)), time.Now())}
	}, func(w *watched) {
		w.wait(10 * time.Second)
		train, neverStarted := podOf("shop/train", "Job/train", size(200)), podOf("shop/never", "Job/never", size(200))
		neverStarted.Status.StartTime = nil
		w.add(train)
		w.add(neverStarted)
		w.wait(30 * time.Second)
		expectRows(w.t, w.out.String(), "0,bare.shop,1,100,64,0,,,31622400", "10,train.shop,1,200,64,0,,,31622400")

		w.must(w.kube.Tracker().Update(pods, finish(train, time.Now()), "shop"))
		w.wait(10 * time.Second)
		w.remove("train", "never", "bare")
		w.wait(time.Second)
		expectRows(w.t, w.out.String(), "0,bare.shop,1,100,64,0,,,50", "10,train.shop,1,200,64,0,,,30")
	})
}

func TestEveryWorkloadButDaemonsGetsANameOfItsOwn(t *testing.T) {
	long := strings.Repeat("x", 62)
	watching(t, func() []runtime.Object {
		return []runtime.Object{
			&appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}, Spec: appsv1.StatefulSetSpec{Replicas: new(int32(5))}},
			podOf("shop/a", "Deployment/web/one", size(100)), podOf("test/a", "Deployment/web/one", size(200)), podOf("shop/web-0", "StatefulSet/web", size(300)),
			podOf("shop/k1", "Kafka/Big:Bus", size(400)), podOf("shop/k2", "Kafka/Big:Bus", size(400)), podOf("shop/k3", "Kafka/Big:Bus", size(500)),
			podOf("shop/"+long, "", size(600)), podOf("test/"+long, "", size(700)),
			podOf("shop/agent", "DaemonSet/agent", size(1)), podOf("shop/static", "Node/n", size(1)), podOf("shop/huge", "ReplicaSet/huge", size(1e12)),
		}
	}, func(w *watched) {
		expectRows(w.t, w.out.String(),
			"0,web.shop,1,100,64,0,,1", "0,web.test,1,200,64,0,,1",
			"0,big-bus.shop,2,400,64,0,,1,,,,,,1", "0,big-bus.shop-2,1,500,64,0,,1,,,,,,1", "0,web.shop-2,5,300,64,0,,1",
			"0,"+long+",1,600,64,0,,,31622400", "0,"+long[1:]+"-2,1,700,64,0,,,31622400")
	})
}

func TestARecordingEndsByItselfAndSaysWhatItLeftOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pod := podOf("shop/db-0", "StatefulSet/db", size(100))
		pod.Spec.Priority = new(int32(5))
		watcher := ClusterWatcher{Kube: fake.NewClientset(pod), Length: time.Minute, Tell: func(string) {}}
		summary, err := watcher.Record(t.Context(), &strings.Builder{})
		if err != nil {
			t.Fatal(err)
		}
		for _, want := range []string{"Recorded 1 workload in 1 row. Simulate them with --duration 1m0s.", "Priorities are left out: StatefulSet shop/db."} {
			if got := printed(t, summary); !strings.Contains(got, want) {
				t.Errorf("%q is not in:\n%s", want, got)
			}
		}
	})
}

func TestAClusterThatStopsAnsweringIsToldOf(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		kube, start := fake.NewClientset(), time.Now()
		kube.PrependReactor("list", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
			return time.Since(start) > 50*time.Second && time.Since(start) < 100*time.Second, nil, errors.New("connection refused")
		})
		var told []string
		watcher := ClusterWatcher{Kube: kube, Length: 200 * time.Second, Tell: func(news string) { told = append(told, news) }}
		summary, err := watcher.Record(t.Context(), &strings.Builder{})
		if err != nil || len(told) != 3 || !strings.HasSuffix(told[1], "connection refused") ||
			!strings.Contains(printed(t, summary), "did not answer for about 1m0s") {
			t.Errorf("Got error %v, the news %q and the summary %v", err, told, summary)
		}
	})
}

func TestAMissingRightIsAnError(t *testing.T) {
	kube, forbidden := fake.NewClientset(), errors.New("forbidden")
	kube.PrependReactor("list", "statefulsets", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, forbidden })
	_, err := ClusterWatcher{Kube: kube, Tell: func(string) {}}.Record(t.Context(), &strings.Builder{})
	if !errors.Is(err, forbidden) || !errors.Is(CheckAccess(t.Context(), kube), forbidden) {
		t.Errorf("Got %v", err)
	}
}

func TestARowsTemplateIsRecordedAsThatRow(t *testing.T) {
	for _, constraint := range []timeline.Constraint{"", timeline.ZoneSpread, timeline.HostSpread, timeline.HostAnti, timeline.ZoneAffinity} {
		want := timeline.Row{
			MilliCPU: 250, MemoryMiB: 100, GPUs: 2, Constraint: constraint, StopAfter: 45 * time.Second, DoNotDisrupt: true,
			NodeSelector: []corev1.NodeSelectorRequirement{{Key: "disk", Operator: "NotIn", Values: []string{"hdd"}}},
			Tolerations:  []corev1.Toleration{{Key: "gpu", Operator: "Exists"}},
		}
		got, omissions := shapeOf(podOf("shop/a", "Deployment/web/one", want))
		if diff := cmp.Diff(want, got.row); diff != "" || len(omissions) > 0 {
			t.Errorf("%s: it left out %q, and -want +got:\n%s", constraint, omissions, diff)
		}
	}
}

func TestWhatARowCannotHoldIsTold(t *testing.T) {
	spread := func(pod *corev1.Pod) *corev1.TopologySpreadConstraint { return &pod.Spec.TopologySpreadConstraints[0] }
	for name, test := range map[string]struct {
		change func(*corev1.Pod)
		kept   timeline.Constraint
		want   omission
	}{
		"a soft spread": {func(p *corev1.Pod) { spread(p).WhenUnsatisfiable = corev1.ScheduleAnyway }, "", preferences},
		"another key":   {func(p *corev1.Pod) { spread(p).TopologyKey = "rack" }, "", podRules},
		"other pods":    {func(p *corev1.Pod) { spread(p).LabelSelector.MatchLabels["app"] = "db" }, "", podRules},
		"a Job's rule":  {func(p *corev1.Pod) { p.Spec.RestartPolicy = corev1.RestartPolicyNever }, "", podRules},
		"a wider skew":  {func(p *corev1.Pod) { spread(p).MaxSkew = 3 }, timeline.ZoneSpread, widerSkew},
		"a second rule": {func(p *corev1.Pod) {
			p.Spec.Affinity = podOf("a/b", "", timeline.Row{Constraint: timeline.HostAnti}).Spec.Affinity
		}, timeline.HostAnti, podRules},
		"a host port":     {func(p *corev1.Pod) { p.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80}} }, timeline.ZoneSpread, hostPorts},
		"a Gt toleration": {func(p *corev1.Pod) { p.Spec.Tolerations = []corev1.Toleration{{Key: "a", Operator: "Gt"}} }, timeline.ZoneSpread, comparisons},
		"another resource": {func(p *corev1.Pod) {
			requests := p.Spec.Containers[0].Resources.Requests
			requests["a.io/fpga"] = requests["cpu"]
		}, timeline.ZoneSpread, "Requests for a.io/fpga are left out"},
	} {
		pod := podOf("shop/a", "Deployment/web/one", timeline.Row{MilliCPU: 1000, Constraint: timeline.ZoneSpread})
		test.change(pod)
		if got, omissions := shapeOf(pod); got.row.Constraint != test.kept || fmt.Sprint(omissions) != fmt.Sprint([]omission{test.want}) {
			t.Errorf("%s: it kept %q and left out %q", name, got.row.Constraint, omissions)
		}
	}
}

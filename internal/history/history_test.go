package history

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/component-base/metrics/legacyregistry"
	"sigs.k8s.io/yaml"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/metrics"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
)

func podOf(kind, name string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID(name)}}
	pod.Spec.NodeName, pod.Labels = "node", map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: "hash"}
	if kind != "" {
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: kind, Name: "web-hash", UID: "owner", Controller: new(true)}}
	}
	return pod
}

// record returns a cluster with a Deployment, once a Recorder has written all that it is told. Its first writes fail.
func record(t *testing.T, tell func(*Recorder)) *fake.Clientset {
	client := fake.NewSimpleClientset(&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "web"}})
	failures := 1
	client.PrependReactor("create", "events", func(clienttesting.Action) (bool, runtime.Object, error) {
		failures--
		return failures >= 0, nil, errors.New("try later")
	})
	factory := informers.NewSharedInformerFactory(client, 0)
	recorder := NewRecorder(client, workloads.NewControllers(factory), "test", metrics.LauncherEvictions)
	factory.Start(t.Context().Done())
	go recorder.Run(t.Context())
	time.Sleep(time.Second)
	tell(recorder)
	time.Sleep(time.Minute)
	return client
}

func TestEachOfAHundredPodsIsToldOnceAndSoIsItsWorkload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		claim := &v1alpha1.NodeClaim{}
		claim.Spec.Move = &v1alpha1.Move{Reason: v1alpha1.MoveUnderutilized, Message: "saves $1\x1b[2J\n" + strings.Repeat("é", 2000)}
		client := record(t, func(r *Recorder) {
			for _, action := range []string{ReasonEvicted, ReasonLostWithNode} {
				for i := range 100 {
					r.Pod(action, podOf("ReplicaSet", fmt.Sprint("web-", i)), claim, time.Now())
				}
				for _, kind := range []string{"", "Job", "DaemonSet"} {
					r.Pod(action, podOf(kind, "of-"+strings.ToLower(kind)+"x"), claim, time.Now())
				}
				time.Sleep(time.Minute)
			}
		})
		events, _ := client.CoreV1().Events("shop").List(t.Context(), metav1.ListOptions{})
		counts := map[string]int{}
		for _, event := range events.Items {
			about, note := event.InvolvedObject, event.Message
			counts[about.Kind]++
			if event.Reason != ReasonEvicted || !strings.Contains(note, `from node node. Underutilized: saves $1\x1b[2J\n`) ||
				len(note) > 1024 || about.Kind == "Deployment" && about.UID != "web" {
				t.Fatalf("got the event %s about %+v: %q", event.Reason, about, note)
			}
		}
		if got := fmt.Sprint(counts); got != "map[Deployment:100 Job:1 Pod:102]" {
			t.Errorf("the events are about %s", got)
		}
		if records, err := Pods(t.Context(), client, ""); len(records) != 102 || err != nil {
			t.Errorf("read %d records, and the error %v", len(records), err)
		}
	})
}

func TestAnEvictionEndsAHandoverAndOnlyItsOwnNamespaceSpeaksForAPod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := record(t, func(r *Recorder) {
			r.Pod(ReasonSuccessorStarted, podOf("ReplicaSet", "gone"), &v1alpha1.NodeClaim{}, time.Now())
			r.Pod(ReasonEvicted, podOf("ReplicaSet", "gone"), &v1alpha1.NodeClaim{}, time.Now())
			r.Pod(ReasonSuccessorStarted, podOf("ReplicaSet", "serving"), &v1alpha1.NodeClaim{}, time.Now())
			for name, text := range map[string]string{"forged": `{"namespace":"shop","uid":"a"}`, "garbled": "{"} {
				event := attach(&corev1.Event{ObjectMeta: metav1.ObjectMeta{Namespace: "other", Name: name}}, subjectPod, PodRecord{})
				event.Annotations[annotationRecord] = text
				r.queue.Add(&entry{event: event})
			}
		})
		got, err := Pods(t.Context(), client, "")
		if err != nil || len(got) != 2 || got[0].Action != ReasonEvicted || got[1].Action != ReasonSuccessorStarted {
			t.Errorf("got %+v and the error %v", got, err)
		}
	})
}

var registerMetrics = sync.OnceFunc(metrics.Launcher.Register)

// counted returns the evictions that the metric has for a namespace and a reason.
func counted(t *testing.T, namespace, reason string) (count float64) {
	registerMetrics()
	families, err := legacyregistry.DefaultGatherer.Gather()
	if err != nil {
		t.Fatal(err)
	}
	for _, family := range families {
		for _, series := range family.Metric {
			if labels := series.Label; family.GetName() == "mortise_pod_evictions_total" &&
				labels[0].GetValue() == namespace && labels[1].GetValue() == reason {
				count += series.GetCounter().GetValue()
			}
		}
	}
	return count
}

func TestAPreemptedPodCountsOnceAndADaemonsNever(t *testing.T) {
	before := counted(t, "shop", ReasonPreempted)
	synctest.Test(t, func(t *testing.T) {
		record(t, func(r *Recorder) {
			for range 2 {
				r.Preempted(podOf("ReplicaSet", "web-1"), "Job shop/urgent", "shop", 1000, time.Now())
				r.Preempted(podOf("DaemonSet", "agent"), "Job shop/urgent", "shop", 1000, time.Now())
				time.Sleep(time.Minute)
			}
		})
	})
	if got := counted(t, "shop", ReasonPreempted) - before; got != 1 {
		t.Errorf("the metric rose by %v", got)
	}
}

func TestEveryWayInWhichANodeGoesHasItsCause(t *testing.T) {
	const (
		deleted = `metadata: {deletionTimestamp: "2026-01-01T00:00:00Z"}, `
		opened  = `{type: Opened, status: "True"}`
		down    = opened + `, {type: NodeHealthy, status: "False", reason: NotReady}`
	)
	for _, test := range []struct{ want, rest, conditions string }{
		{"Drifted", "spec: {move: {reason: Drifted}}, ", opened},
		{"SpotInterruption", "spec: {move: {reason: Drifted}}, ", `{type: Interrupted, status: "True", reason: SpotInterruption}`},
		{"Deleted", deleted, opened + `, {type: Interrupted, status: "True", reason: RebalanceRecommended}`},
		{"NeverJoined", deleted, `{type: LaunchFailed, status: "True", reason: NeverJoined}`},
		{"TaintStayed", deleted, opened + `, {type: Unfit, status: "True", reason: TaintStayed}`},
		{"Cancelled", deleted, ""},
		{"NotReady", "", down},
		{"NotReady", "spec: {move: {reason: Empty}}, ", down},
		{"Unhealthy", "spec: {move: {reason: Unhealthy}}, ", down},
		{"Deleted", deleted, down},
	} {
		claim := &v1alpha1.NodeClaim{}
		if err := yaml.UnmarshalStrict([]byte("{"+test.rest+"status: {conditions: ["+test.conditions+"]}}"), claim); err != nil {
			t.Fatal(err)
		}
		if got := CauseOf(claim); got.Reason != test.want {
			t.Errorf("got %+v for %+v", got, test)
		}
	}
}

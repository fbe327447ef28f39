package explain

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/history"
	"github.com/mortise-autoscaler/mortise/internal/metrics"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
)

func TestWhichEvictionsAPodMayHaveFollowed(t *testing.T) {
	for name, test := range map[string]struct {
		kind, evicted    string
		created, started time.Duration
		want             bool
	}{
		"created at once":                 {kind: "ReplicaSet", evicted: "a", want: true},
		"created before":                  {kind: "ReplicaSet", evicted: "a", created: -time.Minute},
		"created for the handover":        {kind: "ReplicaSet", evicted: "a", created: -time.Minute, started: -time.Minute, want: true},
		"created by a later scale-up":     {kind: "ReplicaSet", evicted: "a", created: 5 * time.Minute},
		"created once a Job's pod ended":  {kind: "Job", evicted: "a", created: 5 * time.Minute, want: true},
		"a StatefulSet's other pod":       {kind: "StatefulSet", evicted: "a"},
		"a StatefulSet's pod of the name": {kind: "StatefulSet", evicted: "new", created: time.Hour, want: true},
	} {
		owner := metav1.OwnerReference{Kind: test.kind, Name: "web", Controller: new(true)}
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: "new", OwnerReferences: []metav1.OwnerReference{owner},
			CreationTimestamp: metav1.NewTime(now.Add(test.created)),
		}}
		record := history.PodRecord{
			Time: metav1.NewTime(now), Pod: test.evicted, Workload: test.kind + " shop/web", Controller: &owner, GraceSeconds: 300,
		}
		if test.started != 0 {
			record.HandoverTime = metav1.NewTime(now.Add(test.started))
		}
		if got := concerns(record, pod); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestAPreemptedPodAndItsSuccessorAreExplained(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pod := func(name string) *corev1.Pod {
			return parse[corev1.Pod](t, "{metadata: {namespace: shop, name: "+name+", uid: "+name+`, creationTimestamp: "2026-01-01T12:00:00Z", `+
				`ownerReferences: [{kind: ReplicaSet, name: web, controller: true}]}, spec: {nodeName: node-1}}`)
		}
		e := running([]runtime.Object{pod("new")})
		controllers := workloads.NewControllers(informers.NewSharedInformerFactory(e.Client.Kube, 0))
		recorder := history.NewRecorder(e.Client.Kube, controllers, "test", metrics.SchedulerEvictions)
		go recorder.Run(t.Context())
		recorder.Preempted(pod("old"), "Job shop/urgent", "shop", 1000, now)
		time.Sleep(time.Second)
		const want = "Preempted pod old on node node-1: Job shop/urgent needed its room, and has the higher priority 1000"
		for _, name := range []string{"old", "new"} {
			if got := textOf(t)(e.Pod(t.Context(), "shop", name)); !strings.Contains(got, want) {
				t.Errorf("of pod %s it says:\n%s", name, got)
			}
		}
	})
}

func TestARollCountsEachNodeOnceAndNamesItsBlockersFirst(t *testing.T) {
	claim := func(name, spec, conditions string) *v1alpha1.NodeClaim {
		return parse[v1alpha1.NodeClaim](t, "{metadata: {name: "+name+"}, spec: {nodePool: p"+spec+"}, "+
			"status: {nodeName: "+name+", imageID: ami-1, conditions: ["+conditions+"]}}")
	}
	const outdated = `{type: Outdated, status: "True", reason: Drifted, lastTransitionTime: "2025-12-29T12:00:00Z"}, `
	e := running(nil, parse[v1alpha1.NodePool](t, "metadata: {name: p}"),
		claim("done", "", ""), claim("replacement", "", ""),
		claim("leaving", ", move: {reason: Drifted, replacements: [replacement]}", ""),
		claim("next", "", outdated+`{type: Removable, reason: WaitingForRoll}`),
		claim("pinned", "", outdated+`{type: Removable, reason: DoNotDisrupt, message: pod shop/a is annotated}`))
	want := `NodePool p: 1 of 4 nodes replaced or already up to date
  - pinned, on ami-1, is Drifted for 3d. DoNotDisrupt: pod shop/a is annotated
  - next, on ami-1, is Drifted for 3d. WaitingForRoll`
	lines := strings.Split(textOf(t)(e.Cluster(t.Context(), "")), "\n")
	if diff := cmp.Diff(want, strings.Join(lines[1:4], "\n")); diff != "" {
		t.Error(diff)
	}
}

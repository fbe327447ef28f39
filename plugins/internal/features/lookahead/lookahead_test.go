package lookahead

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	st "k8s.io/kubernetes/pkg/scheduler/testing"
)

var (
	now  = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	meta = metav1.ObjectMeta{Namespace: "shop", Name: "web"}
)

func forecast(t *testing.T, at time.Time, objects ...runtime.Object) *Forecast {
	t.Helper()
	factory := informers.NewSharedInformerFactory(fake.NewSimpleClientset(objects...), 0)
	owners := New(factory)
	factory.Start(t.Context().Done())
	factory.WaitForCacheSync(t.Context().Done())
	return owners.Forecast(at)
}

func twoPods(kind string) (pods []*corev1.Pod) {
	for i := range 2 {
		pods = append(pods, st.MakePod().Namespace("shop").Name(fmt.Sprint("web-", i)).CreationTimestamp(metav1.NewTime(now)).
			OwnerReference("web", schema.GroupVersionKind{Kind: kind}).Req(map[corev1.ResourceName]string{corev1.ResourceCPU: "500m"}).Obj())
	}
	return pods
}

func replicaSet(replicas int32, conditions ...appsv1.ReplicaSetCondition) *appsv1.ReplicaSet {
	return &appsv1.ReplicaSet{ObjectMeta: meta, Spec: appsv1.ReplicaSetSpec{Replicas: &replicas}, Status: appsv1.ReplicaSetStatus{Conditions: conditions}}
}

func cpuQuota(hard string, scopes ...corev1.ResourceQuotaScope) *corev1.ResourceQuota {
	limit := corev1.ResourceList{corev1.ResourceRequestsCPU: resource.MustParse(hard)}
	return &corev1.ResourceQuota{
		ObjectMeta: meta, Spec: corev1.ResourceQuotaSpec{Hard: limit, Scopes: scopes},
		Status: corev1.ResourceQuotaStatus{Hard: limit, Used: corev1.ResourceList{corev1.ResourceRequestsCPU: resource.MustParse("1")}},
	}
}

func TestHowManyAreToCome(t *testing.T) {
	job := func(spec batchv1.JobSpec, status batchv1.JobStatus) []runtime.Object {
		spec.Parallelism = new(int32(10))
		return []runtime.Object{&batchv1.Job{ObjectMeta: meta, Spec: spec, Status: status}}
	}
	statefulSet := func(policy appsv1.PodManagementPolicyType) []runtime.Object {
		return []runtime.Object{&appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Replicas: new(int32(10)), PodManagementPolicy: policy}}}
	}
	failing := appsv1.ReplicaSetCondition{Type: appsv1.ReplicaSetReplicaFailure, Status: corev1.ConditionTrue}
	for name, tc := range map[string]struct {
		kind    string
		objects []runtime.Object
		after   time.Duration
		want    int
	}{
		"the rest of a ReplicaSet":         {kind: "ReplicaSet", objects: []runtime.Object{replicaSet(10)}, want: 8},
		"none once it has shrunk":          {kind: "ReplicaSet", objects: []runtime.Object{replicaSet(1)}},
		"none once it is gone":             {kind: "ReplicaSet"},
		"none while its creates fail":      {kind: "ReplicaSet", objects: []runtime.Object{replicaSet(10, failing)}},
		"none once it has stalled":         {kind: "ReplicaSet", objects: []runtime.Object{replicaSet(10)}, after: time.Minute},
		"a bounded part of two billion":    {kind: "ReplicaSet", objects: []runtime.Object{replicaSet(2e9)}, want: maxPerOwner},
		"what a quota lets in":             {kind: "ReplicaSet", objects: []runtime.Object{replicaSet(10), cpuQuota("2700m")}, want: 3},
		"all, past another scope's quota":  {kind: "ReplicaSet", objects: []runtime.Object{replicaSet(10), cpuQuota("1", corev1.ResourceQuotaScopeTerminating)}, want: 8},
		"a Job's parallelism":              {kind: "Job", objects: job(batchv1.JobSpec{}, batchv1.JobStatus{}), want: 8},
		"a Job's remaining completions":    {kind: "Job", objects: job(batchv1.JobSpec{Completions: new(int32(20))}, batchv1.JobStatus{Succeeded: 15}), want: 3},
		"none of a work queue that is dry": {kind: "Job", objects: job(batchv1.JobSpec{}, batchv1.JobStatus{Succeeded: 1})},
		"none of a suspended Job":          {kind: "Job", objects: job(batchv1.JobSpec{Suspend: new(true)}, batchv1.JobStatus{})},
		"a parallel StatefulSet":           {kind: "StatefulSet", objects: statefulSet(appsv1.ParallelPodManagement), want: 8},
		"none behind an unready ordinal":   {kind: "StatefulSet", objects: statefulSet(appsv1.OrderedReadyPodManagement)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if got := forecast(t, now.Add(tc.after), tc.objects...).Pods(twoPods(tc.kind)); len(got) != tc.want {
				t.Errorf("foresaw %d pods, want %d", len(got), tc.want)
			}
		})
	}
}

func TestOwnersShareAQuota(t *testing.T) {
	f := forecast(t, now, replicaSet(5), cpuQuota("3"))
	if first, second := len(f.Pods(twoPods("ReplicaSet"))), len(f.Pods(twoPods("ReplicaSet"))); first != 3 || second != 1 {
		t.Errorf("foresaw %d and %d pods, want 3 and 1", first, second)
	}
}

func TestAStatefulSetsPodsGetTheirOwnVolumes(t *testing.T) {
	set := &appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{
		Replicas: new(int32(4)), PodManagementPolicy: appsv1.ParallelPodManagement,
		VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}}},
	}}
	existing := twoPods("StatefulSet")
	for _, pod := range existing {
		pod.Spec.Volumes = []corev1.Volume{{Name: "data"}}
	}
	got := map[string]string{}
	for _, pod := range forecast(t, now, set, st.MakePersistentVolumeClaim().Namespace("shop").Name("data-web-3").Obj()).Pods(existing) {
		got[pod.Name] = pod.Spec.Volumes[0].PersistentVolumeClaim.ClaimName
	}
	if diff := cmp.Diff(map[string]string{"web-2": "data-web-2", "web-3": "data-web-3"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestIsScalingUntilTheControllerHasActed(t *testing.T) {
	set := func(uid types.UID, scheduler string, observed int64, replicas int32) *appsv1.ReplicaSet {
		set := replicaSet(5)
		set.Name, set.UID, set.Generation, set.Spec.Template.Spec.SchedulerName = string(uid), uid, 2, scheduler
		set.OwnerReferences = []metav1.OwnerReference{{UID: "of " + uid, Controller: new(true)}}
		set.Status = appsv1.ReplicaSetStatus{ObservedGeneration: observed, Replicas: replicas}
		return set
	}
	deployment := func(uid types.UID, observed int64) *appsv1.Deployment {
		deployment := &appsv1.Deployment{ObjectMeta: meta, Status: appsv1.DeploymentStatus{ObservedGeneration: observed}}
		deployment.UID, deployment.Generation, deployment.Spec.Template.Spec.SchedulerName = uid, 1, "mortise"
		return deployment
	}
	for name, tc := range map[string]struct {
		objects []runtime.Object
		want    bool
	}{
		"scaled up":                     {[]runtime.Object{set("a", "mortise", 1, 2)}, true},
		"scaled down":                   {[]runtime.Object{set("a", "mortise", 1, 9)}, false},
		"seen, but short still":         {[]runtime.Object{set("a", "mortise", 2, 2)}, false},
		"its pods have begun to come":   {[]runtime.Object{set("begun", "mortise", 1, 2), deployment("of begun", 0)}, false},
		"another scheduler's":           {[]runtime.Object{set("a", "other", 1, 2)}, false},
		"ours by admission":             {[]runtime.Object{set("a", "other", 1, 2), set("begun", "other", 2, 5)}, true},
		"a Deployment with no set yet":  {[]runtime.Object{deployment("new", 0)}, true},
		"a Deployment that is attended": {[]runtime.Object{deployment("new", 1)}, false},
	} {
		owners := forecast(t, now, tc.objects...).owners
		e := Expectation{Now: now, Patience: time.Second, Schedulers: []string{"mortise"}, HasBegun: func(set types.UID) bool { return set == "begun" }}
		if got := owners.IsScaling(e); got != tc.want {
			t.Errorf("%s: got %t", name, got)
		}
		if e.Now = now.Add(e.Patience); owners.IsScaling(e) {
			t.Errorf("%s: it is waited for without end", name)
		}
	}
}

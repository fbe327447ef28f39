package kube_test

import (
	"errors"
	"maps"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/drain"
	"github.com/mortise-autoscaler/mortise/internal/fakeclient"
	"github.com/mortise-autoscaler/mortise/launcher/internal/launchertest"
)

const (
	stopTime      = 10 * time.Second
	balancerDelay = 30 * time.Second
	// refused names the pod whose eviction the API server refuses.
	refused = "guarded"
)

// pod has a grace period of 30 s, and is its owner's only one.
func pod(name, ownerKind string, changes ...func(*corev1.Pod)) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, UID: types.UID(name)}}
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: ownerKind, Name: name, Controller: new(true)}}
	pod.Spec.NodeName, pod.Status.Phase = "node", corev1.PodRunning
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	for _, change := range changes {
		change(pod)
	}
	return pod
}

func critical(pod *corev1.Pod) { pod.Spec.PriorityClassName = "system-cluster-critical" }

func pinned(pod *corev1.Pod) {
	pod.Annotations = map[string]string{v1alpha1.AnnotationDoNotDisrupt: "true"}
}

// run drains a node for up to an hour. It returns after how many seconds each pod was told to stop, and the drain was "done".
func run(t *testing.T, claim *v1alpha1.NodeClaim, objects []runtime.Object) (seconds map[string]int, last drain.Progress) {
	cluster, start := launchertest.Cluster(t, objects...), time.Now()
	client, stops := cluster.Kube.(fakeclient.Clientset), make(chan string, len(objects))
	stop := func(name string) (bool, runtime.Object, error) {
		stops <- name
		time.AfterFunc(stopTime, func() { _ = client.Tracker().Delete(corev1.SchemeGroupVersion.WithResource("pods"), "default", name) })
		return true, nil, nil
	}
	client.PrependReactor("delete", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		return stop(action.(clienttesting.DeleteAction).GetName())
	})
	client.PrependReactor("create", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		if name := action.(clienttesting.CreateAction).GetObject().(*policyv1.Eviction).Name; name != refused {
			return stop(name)
		}
		return true, nil, errors.New("refused")
	})

	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	claim.DeletionTimestamp = &metav1.Time{Time: start}
	claim.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionOpened, Status: metav1.ConditionTrue}}
	drainer, seconds := drain.New(cluster.ForDrains(), balancerDelay), map[string]int{}
	for second := 0; second < 3600 && !last.Done; second++ {
		var err error
		if last, err = drainer.Step(t.Context(), claim, node); err != nil {
			t.Fatal(err)
		}
		for len(stops) > 0 {
			seconds[<-stops] = second
		}
		if last.Done {
			seconds["done"] = second
		}
		time.Sleep(time.Second)
		synctest.Wait()
	}
	return seconds, last
}

func TestWhenEachPodOfADrainIsStopped(t *testing.T) {
	web, logs := pod("web", "StatefulSet"), pod("logs", "DaemonSet")
	job := pod("job", "Job")
	attached := &storagev1.VolumeAttachment{ObjectMeta: metav1.ObjectMeta{Name: "data"}}
	attached.Spec.NodeName, attached.Spec.Source.PersistentVolumeName = "node", new("data")
	balanced := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer}}
	drifted := &v1alpha1.Move{Reason: v1alpha1.MoveDrifted}
	for name, c := range map[string]struct {
		claim   v1alpha1.NodeClaimSpec
		objects []runtime.Object
		want    map[string]int
		reason  string
	}{
		"workloads, critical workloads, daemons, critical daemons": {
			objects: []runtime.Object{web, pod("dns", "StatefulSet", critical), logs, pod("cni", "DaemonSet", critical)},
			want:    map[string]int{"web": 0, "dns": 10, "logs": 20, "cni": 30, "done": 40}, reason: drain.ReasonDrained,
		},
		"daemons wait for a volume, but not for ever": {
			objects: []runtime.Object{web, logs, attached},
			want:    map[string]int{"web": 0, "logs": 131, "done": 141}, reason: drain.ReasonDrained,
		},
		"and for load balancers": {
			objects: []runtime.Object{web, logs, balanced},
			want:    map[string]int{"web": 0, "logs": 30, "done": 40}, reason: drain.ReasonDrained,
		},
		"nothing is forced without a deadline": {
			objects: []runtime.Object{web, logs, pod(refused, "StatefulSet"), pod("kept", "StatefulSet", pinned)},
			want:    map[string]int{"web": 0}, reason: drain.ReasonPodBlocks,
		},
		"with one, a pod still gets its grace period": {
			claim:   v1alpha1.NodeClaimSpec{TerminationGracePeriod: "5m"},
			objects: []runtime.Object{web, logs, pod(refused, "StatefulSet"), pod("kept", "StatefulSet", pinned)},
			want:    map[string]int{"web": 0, refused: 270, "kept": 270, "logs": 280, "done": 290}, reason: drain.ReasonDrained,
		},
		"a move leaves a Job until then": {
			claim:   v1alpha1.NodeClaimSpec{TerminationGracePeriod: "5m", Move: drifted},
			objects: []runtime.Object{job},
			want:    map[string]int{"job": 270, "done": 280}, reason: drain.ReasonDrained,
		},
		"a deletion by hand does not": {
			claim:   v1alpha1.NodeClaimSpec{TerminationGracePeriod: "5m"},
			objects: []runtime.Object{job},
			want:    map[string]int{"job": 0, "done": 10}, reason: drain.ReasonDrained,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				if got, last := run(t, &v1alpha1.NodeClaim{Spec: c.claim}, c.objects); !maps.Equal(got, c.want) || last.Reason != c.reason {
					t.Errorf("got %v and %+v, want %v and %s", got, last, c.want, c.reason)
				}
			})
		})
	}
}

package snapshot

import (
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	st "k8s.io/kubernetes/pkg/scheduler/testing"
)

func replica(name, kind string) *st.PodWrapper {
	return st.MakePod().Namespace("shop").Name(name).UID(name).OwnerReference("web", schema.GroupVersionKind{Kind: kind})
}

func cpu(amount string) map[corev1.ResourceName]string {
	return map[corev1.ResourceName]string{corev1.ResourceCPU: amount}
}

func TestWhoSharesASeat(t *testing.T) {
	for name, tc := range map[string]struct {
		a, b *st.PodWrapper
		want bool
	}{
		"replicas, bound or not":         {replica("a", "ReplicaSet").Req(cpu("1")), replica("b", "ReplicaSet").Req(cpu("1000m")).Node("n"), true},
		"replicas sharing one volume":    {replica("a", "ReplicaSet").PVC("files"), replica("b", "ReplicaSet").PVC("files"), true},
		"a pod and its re-creation":      {replica("a", "StatefulSet").PVC("data-a"), replica("a", "StatefulSet").PVC("data-a").UID("new"), true},
		"not pods with their own volume": {replica("a", "StatefulSet").PVC("data-a"), replica("b", "StatefulSet").PVC("data-b"), false},
		"not a pod that has grown":       {replica("a", "ReplicaSet").Req(cpu("1")), replica("b", "ReplicaSet").Req(cpu("2")), false},
		"not one owner's unlike pods":    {replica("a", "Workflow"), replica("b", "Workflow").NodeSelector(map[string]string{"gpu": "yes"}), false},
		"not bare pods":                  {st.MakePod().Name("a").UID("a"), st.MakePod().Name("b").UID("b"), false},
	} {
		t.Run(name, func(t *testing.T) {
			var keys Keys
			if a, b := keys.Of(tc.a.Obj()), keys.Of(tc.b.Obj()); (a == b) != tc.want {
				t.Errorf("keys %v and %v", a, b)
			}
		})
	}
}

// A claim's seats outlive an upgrade only while the digest stays the same.
func TestTheShapeDigestIsStable(t *testing.T) {
	var keys Keys
	got := keys.Of(replica("a", "ReplicaSet").Req(cpu("1")).NodeSelector(map[string]string{"a": "1", "b": "2"}).Obj())
	if want := (Key{Owner: "shop/ReplicaSet/web", Shape: "1ts81d1hd2i71"}); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestStaleCopiesOfDeletedPodsAreNotRememberedForEver(t *testing.T) {
	const churn = 10_000
	var keys Keys
	for i := range churn {
		pod := replica(strconv.Itoa(i), "ReplicaSet").Obj()
		keys.Forget(pod.UID)
		keys.Of(pod)
	}
	if len(keys.shapes) > churn/4 {
		t.Errorf("%d of %d deleted pods are remembered", len(keys.shapes), churn)
	}
}

func TestTheOrderOfAPodsVolumesIsNoPartOfItsKey(t *testing.T) {
	mounting := func(claims ...string) Key {
		pod := &corev1.Pod{}
		for _, name := range claims {
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{VolumeSource: corev1.VolumeSource{
				PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name},
			}})
		}
		return KeyOf(pod)
	}
	if key := mounting("data", "wal"); key != mounting("wal", "data") || key == mounting("data", "logs") {
		t.Error("the key does not go by the set of claims")
	}
}

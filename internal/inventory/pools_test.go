package inventory

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
)

func TestOnlyLikeClassesShareTheirTypes(t *testing.T) {
	objects := &Objects{Classes: []*v1alpha1.EC2NodeClass{
		{ObjectMeta: metav1.ObjectMeta{Name: "plain"}},
		{ObjectMeta: metav1.ObjectMeta{Name: "other-role"}, Spec: v1alpha1.EC2NodeClassSpec{Role: "other"}},
		{ObjectMeta: metav1.ObjectMeta{Name: "raid"}, Spec: v1alpha1.EC2NodeClassSpec{InstanceStorePolicy: "RAID0"}},
	}}
	shares := map[string]bool{"plain": true, "other-role": true, "missing": true, "raid": false}
	for _, name := range []string{"plain", "other-role", "missing", "raid"} {
		pool := &v1alpha1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: name}}
		pool.Spec.Template.Spec.NodeClassRef.Name = name
		objects.Pools = append(objects.Pools, pool)
	}
	pools, err := objects.OfflinePools(instance.Builtin(), Region{Name: "us-east-1", Zones: []string{"us-east-1a"}})
	if err != nil {
		t.Fatal(err)
	}
	for _, pool := range pools {
		if got, want := &pool.InstanceTypes[0] == &pools[0].InstanceTypes[0], shares[pool.Name]; got != want {
			t.Errorf("class %s shares the plain class's types: %v, want %v", pool.Name, got, want)
		}
	}
}

func TestAPoolThatIsTriedKeepsWhatWasLearnedOfItsDaemons(t *testing.T) {
	pool := func(name string, weight int32, daemons ...v1alpha1.LearnedDaemon) *v1alpha1.NodePool {
		return &v1alpha1.NodePool{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       v1alpha1.NodePoolSpec{Weight: weight}, Status: v1alpha1.NodePoolStatus{Daemons: daemons},
		}
	}
	agent := v1alpha1.LearnedDaemon{Name: "kube-system/agent"}
	objects := &Objects{Pools: []*v1alpha1.NodePool{pool("default", 1)}}
	objects.TakeOwnResources(&Objects{Pools: []*v1alpha1.NodePool{pool("default", 2, agent)}})
	objects.TakeOwnResources(&Objects{Pools: []*v1alpha1.NodePool{pool("default", 3), pool("new", 4)}})
	if diff := cmp.Diff([]*v1alpha1.NodePool{pool("default", 3, agent), pool("new", 4)}, objects.Pools); diff != "" {
		t.Error(diff)
	}
}

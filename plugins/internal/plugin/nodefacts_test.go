package plugin

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/rest"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	st "k8s.io/kubernetes/pkg/scheduler/testing"

	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
)

func TestAMemberOfANativePodGroupSeesTheRoomThatItsMatesHaveTaken(t *testing.T) {
	cpus := func(amount string) map[corev1.ResourceName]string {
		return map[corev1.ResourceName]string{corev1.ResourceCPU: amount}
	}
	// No informer is started, so nothing is dialled.
	c, err := cluster.New(cluster.Config{Informers: informers.NewSharedInformerFactory(nil, 0), API: &rest.Config{Host: "127.0.0.1:1"}})
	if err != nil {
		t.Fatal(err)
	}
	facts, set := &Facts{cluster: c, byName: map[string]*nodeFacts{}}, &daemons.Set{}
	node := framework.NewNodeInfo()
	node.SetNode(st.MakeNode().Name("a").Capacity(cpus("4")).Obj())
	ordinary, member := st.MakePod().Obj(), st.MakePod().UID("member").Req(cpus("3")).Obj()
	member.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{}
	facts.of(ordinary, node, set)

	// Upstream assumes a member in its snapshot, and keeps the node's generation.
	generation := node.Generation
	node.AddPod(member)
	node.Generation = generation
	if free := facts.of(member, node, set).free[corev1.ResourceCPU]; free != 1000 {
		t.Errorf("the next member sees %dm free, want 1000m", free)
	}
}

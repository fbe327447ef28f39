package plugin

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	st "k8s.io/kubernetes/pkg/scheduler/testing"

	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
)

func TestAMemberOfANativePodGroupSeesTheRoomThatItsMatesHaveTaken(t *testing.T) {
	cpus := func(amount string) map[corev1.ResourceName]string {
		return map[corev1.ResourceName]string{corev1.ResourceCPU: amount}
	}
	facts, board := &Facts{}, &seats.Board{}
	node := framework.NewNodeInfo()
	node.SetNode(st.MakeNode().Name("a").Capacity(cpus("4")).Obj())
	ordinary, member := st.MakePod().Obj(), st.MakePod().UID("member").Req(cpus("3")).Obj()
	member.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{}
	facts.of(ordinary, node, board)

	// Upstream assumes a member in its snapshot, and keeps the node's generation.
	generation := node.Generation
	node.AddPod(member)
	node.Generation = generation
	if _, free := facts.of(member, node, board).room(node, board); free[corev1.ResourceCPU] != 1000 {
		t.Errorf("the next member sees %v free, want 1000m of CPU", free)
	}
}

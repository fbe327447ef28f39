package cluster

import (
	"errors"
	"fmt"
	"runtime"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	schedulercache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/metrics"
	st "k8s.io/kubernetes/pkg/scheduler/testing"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/upstream"
)

// BenchmarkOneView measures the view that each round of buying takes of 5,000 nodes and 150,000 pods, when 100 pods have changed.
func BenchmarkOneView(b *testing.B) {
	const nodes, podsPerNode = 5000, 30
	metrics.Register()
	c := clusterWith(b)
	c.Cache = upstream.NewCache(schedulercache.New(b.Context(), nil, false, false))
	own, core := c.Own().Mortise().V1alpha1(), c.Informers.Core().V1()
	err := own.NodePools().Informer().GetStore().Add(&v1alpha1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "default"}})
	for i := range nodes {
		name := fmt.Sprint("node-", i)
		capacity := map[corev1.ResourceName]string{corev1.ResourceCPU: "16", corev1.ResourceMemory: "64Gi", corev1.ResourcePods: "110"}
		node := st.MakeNode().Name(name).Label(v1alpha1.LabelNodeClaim, name).Label(v1alpha1.LabelNodePool, "default").Capacity(capacity).Obj()
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		c.Cache.AddNode(klog.Background(), node)
		err = errors.Join(err, core.Nodes().Informer().GetStore().Add(node), own.NodeClaims().Informer().GetStore().Add(&v1alpha1.NodeClaim{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       v1alpha1.NodeClaimSpec{NodePool: "default", Capacity: node.Status.Capacity},
			Status:     v1alpha1.NodeClaimStatus{InstanceType: "m5.4xlarge", NodeName: name},
		}))
		for j := range podsPerNode {
			id := fmt.Sprint(name, "-", j)
			pod := st.MakePod().Namespace("default").Name(id).UID(id).Node(name).Req(map[corev1.ResourceName]string{corev1.ResourceCPU: "500m"}).Obj()
			err = errors.Join(err, c.Cache.AddPod(klog.Background(), pod), core.Pods().Informer().GetStore().Add(pod))
		}
	}
	if err != nil {
		b.Fatal(err)
	}
	view := c.View(klog.Background(), seats.Ledger{})
	runtime.GC()
	for b.Loop() {
		for _, node := range view.Nodes[:100] {
			pod := node.Workloads()[0]
			err = errors.Join(err, c.Cache.UpdatePod(klog.Background(), pod, pod))
		}
		view = c.View(klog.Background(), seats.Ledger{})
	}
	if err != nil || len(view.Nodes) != nodes || view.Nodes[0].Claim == nil || len(view.Nodes[0].Workloads()) != podsPerNode {
		b.Fatalf("the view has %d nodes: %v", len(view.Nodes), err)
	}
}

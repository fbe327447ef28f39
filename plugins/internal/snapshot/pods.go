package snapshot

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// WithPods returns a node that also has some pods, which are bound to it. It leaves the given one as it is.
func WithPods(info fwk.NodeInfo, pods []*corev1.Pod) fwk.NodeInfo {
	if len(pods) > 0 {
		info = info.Snapshot()
	}
	for _, pod := range pods {
		// The error is about affinity terms, which the API server has accepted; upstream ignores it too.
		parsed, _ := framework.NewPodInfo(pod)
		info.AddPodInfo(parsed)
	}
	return info
}

// WithoutPods returns a node without some of its pods. It leaves the given one as it is.
func WithoutPods(info fwk.NodeInfo, pods []*corev1.Pod) fwk.NodeInfo {
	if len(pods) > 0 {
		info = info.Snapshot()
	}
	for _, pod := range pods {
		// The only error is that the pod is not there.
		_ = info.RemovePod(klog.Background(), pod)
	}
	return info
}

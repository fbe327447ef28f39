package filters

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/backend/cache"
)

// ClusterView is the nodes and pods that plugins see.
type ClusterView interface {
	// Nodes returns every node, planned ones included.
	Nodes() []fwk.NodeInfo
	// Node returns nil for an unknown name.
	Node(name string) fwk.NodeInfo
	// UsesClaim reports whether a pod on some node uses the claim namespace/name.
	UsesClaim(key string) bool
	// ExpectedCapacity returns the storage capacity that a node will report for itself once it has started.
	ExpectedCapacity(*corev1.Node) []*storagev1.CSIStorageCapacity
	// VolumeLimits is a Prediction.
	VolumeLimits(node string) (map[string]int32, bool)
	// CheckClaims says why a pod's resource claims can be met nowhere, and Allocate why they cannot on a node.
	CheckClaims(*corev1.Pod) error
	Allocate(*corev1.Pod, fwk.NodeInfo) error
}

// lister serves a ClusterView through the framework's interfaces.
type lister struct {
	// An empty snapshot answers for pod groups.
	fwk.SharedLister

	cluster ClusterView
	// shown stands in for the cluster's nodes during a PreFilter, and judged for its namesake during a Filter.
	shown  []fwk.NodeInfo
	judged fwk.NodeInfo
}

func newLister() *lister { return &lister{SharedLister: cache.NewEmptySnapshot()} }

func (l *lister) NodeInfos() fwk.NodeInfoLister       { return l }
func (l *lister) StorageInfos() fwk.StorageInfoLister { return l }

func (l *lister) volumeLimits(node string) (map[string]int32, bool) {
	if l.cluster == nil {
		return nil, false
	}
	return l.cluster.VolumeLimits(node)
}

func (l *lister) expectedCapacity() []*storagev1.CSIStorageCapacity {
	if l.cluster == nil || l.judged == nil {
		return nil
	}
	return l.cluster.ExpectedCapacity(l.judged.Node())
}

func (l *lister) IsPVCUsedByPods(key string) bool {
	return l.cluster != nil && l.cluster.UsesClaim(key)
}

func (l *lister) List() ([]fwk.NodeInfo, error) {
	if l.shown != nil || l.cluster == nil {
		return l.shown, nil
	}
	return l.cluster.Nodes(), nil
}

func (l *lister) having(pods func(fwk.NodeInfo) []fwk.PodInfo) ([]fwk.NodeInfo, error) {
	all, err := l.List()
	var having []fwk.NodeInfo
	for _, node := range all {
		if len(pods(node)) > 0 {
			having = append(having, node)
		}
	}
	return having, err
}

func (l *lister) HavePodsWithAffinityList() ([]fwk.NodeInfo, error) {
	return l.having(fwk.NodeInfo.GetPodsWithAffinity)
}

func (l *lister) HavePodsWithRequiredAntiAffinityList() ([]fwk.NodeInfo, error) {
	return l.having(fwk.NodeInfo.GetPodsWithRequiredAntiAffinity)
}

func (l *lister) HavePodsWithRequiredNonHostScopedAntiAffinityList() ([]fwk.NodeInfo, error) {
	return l.having(fwk.NodeInfo.GetPodsWithRequiredNonHostScopedAntiAffinity)
}

func (l *lister) Get(name string) (fwk.NodeInfo, error) {
	if l.judged != nil && l.judged.Node().Name == name {
		return l.judged, nil
	}
	if l.cluster != nil {
		if node := l.cluster.Node(name); node != nil {
			return node, nil
		}
	}
	return nil, fmt.Errorf("node %q is not in the plan's cluster", name)
}

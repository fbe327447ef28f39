package buffers

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/mortise-autoscaler/mortise/internal/headroom"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/loading"
)

// Load is a loading.Loader.
func Load(files *loading.Files) (demand.Provider, error) {
	var wanted demand.List
	for _, buffer := range files.Buffers {
		standIns, problem := buffer.StandIns(headroom.Namespace{
			Find: func(kind, name string) runtime.Object {
				return findSource(files.Objects, kind, buffer.Namespace+"/"+name)
			},
			Pods: func(selector labels.Selector) []*corev1.Pod {
				return slices.DeleteFunc(slices.Clone(files.Existing), func(pod *corev1.Pod) bool {
					return pod.Namespace != buffer.Namespace || !selector.Matches(labels.Set(pod.Labels))
				})
			},
			Admit: func(pod *corev1.Pod) (*corev1.Pod, error) { return files.Admit(buffer, pod) },
		})
		if problem != nil && problem.Reason == headroom.ReasonResolutionFailed {
			return nil, files.Errorf(buffer, "%s", problem.Message)
		}
		if problem != nil {
			files.Notef("No room is kept for CapacityBuffer %s: %s.", inventory.Key(buffer), problem.Message)
			continue
		}
		if err := files.Count(buffer, int64(len(standIns))); err != nil {
			return nil, err
		}
		wanted = append(wanted, Demand(standIns)...)
	}
	return func(all *demand.Collection) { all.List = append(all.List, wanted...) }, nil
}

func findSource(o *inventory.Objects, kind, key string) runtime.Object {
	switch kind {
	case "PodTemplate":
		return find(o.PodTemplates, key)
	case "Deployment":
		return find(o.Deployments, key)
	case "ReplicaSet":
		return find(o.ReplicaSets, key)
	case "StatefulSet":
		return find(o.StatefulSets, key)
	case "Job":
		return find(o.Jobs, key)
	default:
		return find(o.ReplicationControllers, key)
	}
}

func find[T interface {
	runtime.Object
	metav1.Object
}](objects []T, key string) runtime.Object {
	if at := slices.IndexFunc(objects, func(object T) bool { return inventory.Key(object) == key }); at >= 0 {
		return objects[at]
	}
	return nil
}

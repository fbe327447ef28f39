package offline

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/mortise-autoscaler/mortise/internal/headroom"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/manifest"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/plugins/internal/features/buffers"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

func (c *LoadedCluster) loadHeadroom(a *admitter) error {
	for _, buffer := range c.objects.Buffers {
		standIns, problem := buffer.StandIns(headroom.Namespace{
			Find: func(kind, name string) runtime.Object { return c.findSource(kind, buffer.Namespace+"/"+name) },
			Pods: func(selector labels.Selector) []*corev1.Pod {
				return slices.DeleteFunc(slices.Clone(c.existing), func(pod *corev1.Pod) bool {
					return pod.Namespace != buffer.Namespace || !selector.Matches(labels.Set(pod.Labels))
				})
			},
			Admit: func(pod *corev1.Pod) (*corev1.Pod, error) { return a.admitOrRefuse(buffer, pod) },
		})
		switch {
		case problem == nil:
			c.Headroom = append(c.Headroom, standIns...)
		case problem.Reason == headroom.ReasonResolutionFailed:
			return c.objects.Errorf(buffer, "%s", problem.Message)
		default:
			c.objects.Notef("No room is kept for CapacityBuffer %s: %s.", inventory.Key(buffer), problem.Message)
		}
		if len(c.Headroom)+len(c.Demand) > manifest.MaxPods {
			return c.objects.Errorf(buffer, "it brings the plan to more than the limit of %s", printing.Count(manifest.MaxPods, "pod"))
		}
	}
	return nil
}

// admitOrRefuse is admit for a stand-in, whose refusal is an error.
func (a *admitter) admitOrRefuse(object metav1.Object, pod *corev1.Pod) (*corev1.Pod, error) {
	admitted, refusal, err := a.admit(object, nil, pod)
	if refusal != "" {
		err = errors.New(refusal)
	}
	return admitted, err
}

func (c *LoadedCluster) findSource(kind, key string) runtime.Object {
	switch o := c.objects; kind {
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

// HoldHeadroom gives the stand-ins what room the existing nodes have, so that moves leave it alone.
func (c *LoadedCluster) HoldHeadroom(ctx context.Context, p planner.Interface) error {
	result, err := p.Plan(ctx, snapshot.Snapshot{Nodes: c.Snapshot.Nodes, Daemons: c.Snapshot.Daemons}, buffers.Demand(c.Headroom))
	for _, placement := range result.Placements {
		c.Snapshot.Node(placement.Node).Yielding = placement.Pods
	}
	return err
}

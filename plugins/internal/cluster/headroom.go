package cluster

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/mortise-autoscaler/mortise/internal/headroom"
	"github.com/mortise-autoscaler/mortise/internal/optional"
	"github.com/mortise-autoscaler/mortise/plugins/internal/admission"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
)

// Buffer is a CapacityBuffer with the pods that it keeps room for.
type Buffer struct {
	*headroom.CapacityBuffer
	StandIns []*corev1.Pod
	Key      seats.Key
	Problem  *headroom.Problem
}

// bufferTracker keeps each buffer's stand-ins until the buffer, or what it names, changes.
type bufferTracker struct {
	client    *optional.Client
	informer  *optional.Informer
	listeners []func()

	mu    sync.Mutex
	built map[string]Buffer
}

// OnHeadroomChange calls notify whenever a buffer may want other room. Call it before the informers start.
func (c *Cluster) OnHeadroomChange(notify func()) {
	c.buffers.listeners = append(c.buffers.listeners, notify)
}

func (c *Cluster) watchBuffers() error {
	core, apps := c.Informers.Core().V1(), c.Informers.Apps().V1()
	c.OnHeadroomChange(c.setupChanged)
	return errors.Join(
		OnChange(c.buffers.informer, func(before, after *headroom.CapacityBuffer) {
			if before == nil || after == nil || before.Generation != after.Generation {
				changed := cmp.Or(after, before)
				c.buffers.forget(func(b Buffer) bool { return b.Namespace == changed.Namespace && b.Name == changed.Name })
				c.buffers.notify()
			}
		}),
		OnChange(core.PodTemplates().Informer(), sourceChanged[corev1.PodTemplate](c.buffers)),
		OnChange(core.ReplicationControllers().Informer(), sourceChanged[corev1.ReplicationController](c.buffers)),
		OnChange(apps.Deployments().Informer(), sourceChanged[appsv1.Deployment](c.buffers)),
		OnChange(apps.ReplicaSets().Informer(), sourceChanged[appsv1.ReplicaSet](c.buffers)),
		OnChange(apps.StatefulSets().Informer(), sourceChanged[appsv1.StatefulSet](c.buffers)),
		OnChange(c.Informers.Batch().V1().Jobs().Informer(), sourceChanged[batchv1.Job](c.buffers)),
	)
}

// sourceChanged heeds a workload's status too, which changes when it gets pods to size the stand-ins by.
func sourceChanged[T any, P interface {
	*T
	metav1.Object
}](t *bufferTracker) func(before, after *T) {
	return func(before, after *T) {
		changed := P(cmp.Or(after, before))
		if t.forget(func(b Buffer) bool {
			return b.Namespace == changed.GetNamespace() && b.SourceName() == changed.GetName()
		}) {
			t.notify()
		}
	}
}

func (t *bufferTracker) forget(isStale func(Buffer) bool) (anyWas bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	before := len(t.built)
	maps.DeleteFunc(t.built, func(_ string, b Buffer) bool { return isStale(b) })
	return len(t.built) < before
}

func (t *bufferTracker) notify() {
	for _, listener := range t.listeners {
		listener()
	}
}

func (v *View) readBuffers() (waiters []Waiter) {
	t := v.cluster.buffers
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, name := range slices.Sorted(slices.Values(t.informer.GetStore().ListKeys())) {
		item, _, _ := t.informer.GetStore().GetByKey(name)
		latest, exists := item.(*headroom.CapacityBuffer)
		if !exists || latest.DeletionTimestamp != nil {
			continue
		}
		buffer, isBuilt := t.built[name]
		if !isBuilt || buffer.Generation != latest.Generation {
			buffer = Buffer{}
			if buffer.StandIns, buffer.Problem = latest.StandIns(v.cluster.namespace(latest.Namespace)); len(buffer.StandIns) > 0 {
				buffer.Key = seats.KeyOf(buffer.StandIns[0])
			}
		}
		buffer.CapacityBuffer = latest
		t.built[name], v.Buffers = buffer, append(v.Buffers, buffer)
		for _, pod := range buffer.StandIns {
			waiters = append(waiters, Waiter{Pod: pod, Key: buffer.Key, Demands: true, Foreseen: true})
		}
	}
	return waiters
}

func (c *Cluster) namespace(namespace string) headroom.Namespace {
	core, apps := c.Informers.Core().V1(), c.Informers.Apps().V1()
	sources := map[string]cache.SharedIndexInformer{
		"PodTemplate": core.PodTemplates().Informer(), "ReplicationController": core.ReplicationControllers().Informer(),
		"Deployment": apps.Deployments().Informer(), "ReplicaSet": apps.ReplicaSets().Informer(),
		"StatefulSet": apps.StatefulSets().Informer(), "Job": c.Informers.Batch().V1().Jobs().Informer(),
	}
	return headroom.Namespace{
		Find: func(kind, name string) runtime.Object {
			item, _, _ := sources[kind].GetStore().GetByKey(namespace + "/" + name)
			object, _ := item.(runtime.Object)
			return object
		},
		Pods: func(selector labels.Selector) []*corev1.Pod {
			// A lister only fails on a bad selector.
			pods, _ := core.Pods().Lister().Pods(namespace).List(selector)
			return pods
		},
		Admit: func(pod *corev1.Pod) (*corev1.Pod, error) {
			if rules, _ := admission.Validate(pod, nil); len(rules) > 0 {
				return nil, rules[0]
			}
			return admission.AdmitIn(c.Informers, pod)
		},
	}
}

// UpdateBufferStatus writes a buffer's status.
func (c *Cluster) UpdateBufferStatus(ctx context.Context, buffer Buffer, status headroom.Status) error {
	patch, err := mergePatch(&headroom.CapacityBuffer{Status: buffer.Status}, &headroom.CapacityBuffer{Status: status})
	if err == nil {
		err = c.buffers.client.Patch(types.MergePatchType).Namespace(buffer.Namespace).Resource(headroom.Resource.Resource).Name(buffer.Name).
			SubResource("status").Body(patch).Do(ctx).Error()
	}
	return unlessGone(err, "updating the status of CapacityBuffer "+buffer.Namespace+"/"+buffer.Name)
}

// Headroom returns the stand-ins that hold room on the node.
func (n *Node) Headroom() (standIns []*corev1.Pod) {
	for _, seating := range n.Seats {
		for _, waiter := range seating.Waiters {
			if waiter.Key.IsHeadroom() {
				standIns = append(standIns, waiter.Pod)
			}
		}
	}
	return standIns
}

// PodSeats returns the node's seats, but for those of headroom.
func (n *Node) PodSeats() []*Seating {
	return slices.DeleteFunc(slices.Clone(n.Seats), func(s *Seating) bool { return s.Seat.Key.IsHeadroom() })
}

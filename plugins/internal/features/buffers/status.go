package buffers

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/internal/conditions"
	"github.com/mortise-autoscaler/mortise/internal/headroom"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

// Report writes each buffer's status, at most once a second.
func (f *Feature) Report(chart *seats.Chart) (actions []writes.Action, isBehind bool) {
	ready, starting := map[snapshot.Key]int{}, map[snapshot.Key]int{}
	for i := 0; len(f.buffers) > 0 && i < len(chart.Seatings); i++ {
		if s := chart.Seatings[i]; s.Obstacle.IsNone() {
			ready[s.Key] += s.Served.Len()
		} else {
			starting[s.Key] += s.Served.Len()
		}
	}
	for _, b := range f.buffers {
		var key snapshot.Key
		if len(b.demand) > 0 {
			key = b.demand[0].Key
		}
		stored, status := b.CapacityBuffer, b.status(chart, key, ready[key], starting[key])
		if equality.Semantic.DeepEqual(stored.Status, status) {
			continue
		}
		if isBehind = true; chart.Now.Sub(b.written) >= time.Second {
			object := writes.Object{Kind: headroom.Kind, Name: b.Namespace + "/" + b.Name}
			b.written, actions = chart.Now, append(actions, writes.On(object, func(ctx context.Context, _ *writes.Client) error {
				return f.update(ctx, stored, status)
			}))
		}
	}
	return actions, isBehind
}

func (f *Feature) update(ctx context.Context, b *headroom.CapacityBuffer, status headroom.Status) error {
	patch, err := writes.MergePatch(&headroom.CapacityBuffer{Status: b.Status}, &headroom.CapacityBuffer{Status: status})
	if err == nil {
		err = f.client.Patch(types.MergePatchType).Namespace(b.Namespace).Resource(headroom.Resource.Resource).Name(b.Name).
			SubResource("status").Body(patch).Do(ctx).Error()
	}
	return writes.UnlessGone(err, "updating the status of CapacityBuffer "+b.Namespace+"/"+b.Name)
}

func (b *buffer) status(chart *seats.Chart, key snapshot.Key, ready, starting int) headroom.Status {
	status, wanted := *b.Status.DeepCopy(), b.demand.Len()
	set := func(kind string, holds metav1.ConditionStatus, reason, message string) {
		conditions.Set(&status.Conditions, metav1.Condition{
			Type: kind, Status: holds, Reason: reason, Message: message,
			ObservedGeneration: b.Generation, LastTransitionTime: metav1.NewTime(chart.Now),
		})
	}
	status.Replicas, status.ProvisioningStrategy = ptr.To(int32(wanted)), headroom.ActiveCapacity
	if problem := b.problem; problem != nil {
		set(headroom.ConditionResolved, metav1.ConditionFalse, problem.Reason, problem.Message)
		set(headroom.ConditionProvisioning, metav1.ConditionFalse, problem.Reason, problem.Message)
		return status
	}
	set(headroom.ConditionResolved, metav1.ConditionTrue, headroom.ReasonResolved, "")
	switch refused, isRefused := chart.Refused[key]; {
	case wanted == 0:
		set(headroom.ConditionProvisioning, metav1.ConditionTrue, headroom.ReasonBufferEmpty, "It asks for no room")
	case ready == wanted:
		set(headroom.ConditionProvisioning, metav1.ConditionTrue, headroom.ReasonFitsExistingCapacity, "All of the room is there")
	case isRefused && ready+starting < wanted:
		set(headroom.ConditionProvisioning, metav1.ConditionFalse, refused.Reason,
			fmt.Sprintf("There is room for %d of %d pods. %s", ready+starting, wanted, refused.Message))
	default:
		set(headroom.ConditionProvisioning, metav1.ConditionTrue, headroom.ReasonRequiresNewCapacity, "Nodes are on their way")
	}
	return status
}

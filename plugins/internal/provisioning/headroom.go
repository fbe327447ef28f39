package provisioning

import (
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	schedulerutil "k8s.io/kubernetes/pkg/scheduler/util"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/internal/headroom"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

// recheckHeadroom gives up a seat with rules about other pods when the pods on
// its node change, so that the filters judge it again. Others only need room, which each view checks.
func (r *round) recheckHeadroom() {
	company := map[bar]uint64{}
	for _, node := range r.view.Nodes {
		for _, seating := range node.Seats {
			if !seating.Seat.Key.IsHeadroom() || len(seating.Waiters) == 0 {
				continue
			}
			if pod := seating.Waiters[0].Pod; !seating.Seat.Tied && len(schedulerutil.GetHostPorts(pod)) == 0 {
				continue
			}
			place, now := bar{seating.Seat.Key, node.Host}, digestOf(node.Workloads())
			if before, isKnown := r.company[place]; isKnown && before != now && now != 0 {
				r.unseat(seating)
			} else {
				company[place] = now
			}
		}
	}
	r.company = company
}

// digestOf is zero for no pods, and does not depend on their order.
func digestOf(pods []*corev1.Pod) (sum uint64) {
	for _, pod := range pods {
		sum += uint64(crc32.ChecksumIEEE([]byte(pod.UID))) + 1
	}
	return sum
}

// batchRefill keeps the batch open while pods go on taking headroom, so that it is refilled with a few large nodes.
func (r *round) batchRefill() {
	missing := 0
	for twins := range cluster.Twins(r.view.Unseated) {
		if twins[0].Key.IsHeadroom() {
			missing += len(twins)
		}
	}
	if missing > r.headroomMissing {
		r.Cluster.Pending.NoteArrival(r.view.Now)
	}
	r.headroomMissing = missing
}

// updateBuffers writes each buffer's status, at most once a second.
func (r *round) updateBuffers(ctx context.Context) error {
	maps.DeleteFunc(r.bufferWritten, func(_ types.UID, at time.Time) bool { return r.view.Now.Sub(at) >= busyTick })
	if len(r.view.Buffers) == 0 {
		return nil
	}
	ready, starting := map[seats.Key]int{}, map[seats.Key]int{}
	for _, node := range r.view.Nodes {
		for _, seating := range node.Seats {
			if seating.Obstacle.IsNone() {
				ready[seating.Seat.Key] += len(seating.Waiters)
			} else {
				starting[seating.Seat.Key] += len(seating.Waiters)
			}
		}
	}
	statusOf := func(b cluster.Buffer) headroom.Status { return r.bufferStatus(b, ready[b.Key], starting[b.Key]) }
	var due []cluster.Buffer
	for _, buffer := range r.view.Buffers {
		if equality.Semantic.DeepEqual(buffer.Status, statusOf(buffer)) {
			continue
		}
		if r.lookAgainIn(busyTick); r.bufferWritten[buffer.UID].IsZero() {
			r.bufferWritten[buffer.UID], due = r.view.Now, append(due, buffer)
		}
	}
	return writes.Each(ctx, due, func(ctx context.Context, b cluster.Buffer) error {
		return r.Cluster.UpdateBufferStatus(ctx, b, statusOf(b))
	})
}

func (r *round) bufferStatus(buffer cluster.Buffer, ready, starting int) headroom.Status {
	status, wanted := *buffer.Status.DeepCopy(), len(buffer.StandIns)
	set := func(kind string, holds metav1.ConditionStatus, reason, message string) {
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{Type: kind, Status: holds, Reason: reason, Message: message, ObservedGeneration: buffer.Generation})
	}
	status.Replicas, status.ProvisioningStrategy = ptr.To(int32(wanted)), headroom.ActiveCapacity
	if problem := buffer.Problem; problem != nil {
		set(headroom.ConditionResolved, metav1.ConditionFalse, problem.Reason, problem.Message)
		set(headroom.ConditionProvisioning, metav1.ConditionFalse, problem.Reason, problem.Message)
		return status
	}
	set(headroom.ConditionResolved, metav1.ConditionTrue, headroom.ReasonResolved, "")
	switch refused, isRefused := r.refusals[buffer.Key]; {
	case wanted == 0:
		set(headroom.ConditionProvisioning, metav1.ConditionTrue, headroom.ReasonBufferEmpty, "It asks for no room")
	case ready == wanted:
		set(headroom.ConditionProvisioning, metav1.ConditionTrue, headroom.ReasonFitsExistingCapacity, "All of the room is there")
	case isRefused && ready+starting < wanted:
		set(headroom.ConditionProvisioning, metav1.ConditionFalse, refused.reason, fmt.Sprintf("There is room for %d of %d pods. %s", ready+starting, wanted, refused.message))
	default:
		set(headroom.ConditionProvisioning, metav1.ConditionTrue, headroom.ReasonRequiresNewCapacity, "Nodes are on their way")
	}
	return status
}

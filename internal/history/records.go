// Package history keeps the answers to "why did that pod restart?" and "why did that node go?" in Kubernetes events.
// Each event has a sentence for people, and the same facts in an annotation for the command line.
package history

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/printing"
)

const (
	// labelSubject tells the two kinds of record apart, and annotationRecord holds one as JSON.
	labelSubject     = "mortise.dev/history"
	annotationRecord = "mortise.dev/record"

	subjectPod, subjectNode = "pod", "node"
)

// What happens to a pod. Each is the reason of its event.
const (
	// ReasonSuccessorStarted begins a handover. The pod still runs.
	ReasonSuccessorStarted = "SuccessorStarted"
	ReasonEvicted          = "Evicted"
	ReasonDrainDeadline    = "DrainDeadline"
	ReasonLostWithNode     = "LostWithNode"
	// ReasonPreempted is also the cause, since the node stays.
	ReasonPreempted = "Preempted"
)

// What happens to a node. Each is the reason of its event.
const (
	ReasonBought  = "Bought"
	ReasonLeaving = "Leaving"
	ReasonRemoved = "Removed"
)

// Why a node goes, where no move or condition says.
const (
	ReasonCancelled = "Cancelled"
	ReasonDeleted   = "Deleted"
	ReasonOrphaned  = "Orphaned"
)

// Cause is why a node goes. A move's message has its saving.
type Cause struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// CauseOf returns why pods leave the node of a claim that is deleted, in a move or down.
func CauseOf(claim *v1alpha1.NodeClaim) Cause {
	for _, kind := range []string{v1alpha1.ConditionInterrupted, v1alpha1.ConditionLaunchFailed, v1alpha1.ConditionUnfit} {
		found := meta.FindStatusCondition(claim.Status.Conditions, kind)
		if found != nil && found.Status == metav1.ConditionTrue && found.Reason != v1alpha1.ReasonRebalanceRecommended {
			return Cause{found.Reason, found.Message}
		}
	}
	// Kubernetes itself deletes the pods of a node that stays down, which then goes as an empty one.
	move, state := claim.Spec.Move, meta.FindStatusCondition(claim.Status.Conditions, v1alpha1.ConditionNodeHealthy)
	if IsDown(claim) && (move == nil && claim.DeletionTimestamp == nil || move != nil && move.Reason == v1alpha1.MoveEmpty) {
		return Cause{state.Reason, "the node stopped being Ready at " + state.LastTransitionTime.UTC().Format(time.RFC3339)}
	}
	if move != nil {
		return Cause{string(move.Reason), move.Message}
	}
	if !meta.IsStatusConditionTrue(claim.Status.Conditions, v1alpha1.ConditionOpened) {
		return Cause{ReasonCancelled, "its NodeClaim was deleted before the node opened, as happens when no pod waits for it any more"}
	}
	return Cause{ReasonDeleted, "a person or another program deleted the Node or its NodeClaim"}
}

// IsDown reports whether a claim's node has opened, and was not Ready when the launcher last looked.
func IsDown(claim *v1alpha1.NodeClaim) bool {
	state := meta.FindStatusCondition(claim.Status.Conditions, v1alpha1.ConditionNodeHealthy)
	return state != nil && state.Reason == v1alpha1.ReasonNotReady
}

// PodRecord is a step by which a pod left its node.
type PodRecord struct {
	Time metav1.Time `json:"time"`
	// Action is the reason of the event.
	Action    string    `json:"action"`
	Namespace string    `json:"namespace"`
	Pod       string    `json:"pod"`
	UID       types.UID `json:"uid"`
	// Workload is as in "Deployment shop/web". Controller is absent for a bare pod.
	Workload   string                 `json:"workload"`
	Controller *metav1.OwnerReference `json:"controller,omitempty"`
	// HandoverTime is when its successor was started, if that came first.
	HandoverTime metav1.Time `json:"handoverTime,omitzero"`
	GraceSeconds int64       `json:"graceSeconds"`
	Node         string      `json:"node"`
	// NodeClaim is "" if the node stays.
	NodeClaim string `json:"nodeClaim"`
	Cause
}

// Sentence says what happened to the pod, or to some that shared its fate, and why.
func (r PodRecord) Sentence(pods string) string {
	format := "Evicted %s from node %s"
	switch r.Action {
	case ReasonSuccessorStarted:
		format = "Started a successor for %s on node %s"
	case ReasonDrainDeadline:
		format = "Deleted %s to meet the deadline of the drain of node %s"
	case ReasonPreempted:
		return fmt.Sprintf("Preempted %s on node %s: %s", pods, r.Node, r.Message)
	case ReasonLostWithNode:
		format = "Lost %s with node %s"
	}
	return fmt.Sprintf(format+". %s: %s", pods, r.Node, r.Reason, r.Message)
}

// NodeRecord is a purchase or a removal.
type NodeRecord struct {
	Time metav1.Time `json:"time"`
	// Action is the reason of the event.
	Action       string                `json:"action"`
	NodeClaim    string                `json:"nodeClaim,omitempty"`
	Node         string                `json:"node,omitempty"`
	NodePool     string                `json:"nodePool,omitempty"`
	InstanceID   string                `json:"instanceID,omitempty"`
	InstanceType string                `json:"instanceType,omitempty"`
	Zone         string                `json:"zone,omitempty"`
	CapacityType v1alpha1.CapacityType `json:"capacityType,omitempty"`
	ImageID      string                `json:"imageID,omitempty"`
	HourlyCost   float64               `json:"hourlyCost"`
	Created      metav1.Time           `json:"created,omitzero"`
	// Reason is a removal's. Message is that too, or says whom a node was bought for.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message"`
	// Seats counts the pods that a node was bought for, by owner.
	Seats map[string]int32 `json:"seats,omitempty"`
}

func nodeRecord(action string, claim *v1alpha1.NodeClaim) NodeRecord {
	status := claim.Status
	return NodeRecord{
		Time: metav1.Now(), Action: action, NodeClaim: claim.Name, Node: status.NodeName, NodePool: claim.Spec.NodePool,
		InstanceID: status.InstanceID, InstanceType: status.InstanceType, Zone: status.Zone, CapacityType: status.CapacityType,
		ImageID: status.ImageID, HourlyCost: status.Price.Dollars(), Created: claim.CreationTimestamp,
	}
}

// Name returns the node's name, or its claim's if it has not joined.
func (r NodeRecord) Name() string { return cmp.Or(r.Node, r.NodeClaim, r.InstanceID) }

// Price returns HourlyCost.
func (r NodeRecord) Price() v1alpha1.Price { return v1alpha1.Price(r.HourlyCost*1e6 + 0.5) }

// Why returns the reason and the message together.
func (r NodeRecord) Why() string { return strings.TrimPrefix(r.Reason+": "+r.Message, ": ") }

func (r NodeRecord) sentence() string {
	if r.HourlyCost == 0 {
		return fmt.Sprintf("%s %s. %s", r.Action, r.Name(), r.Why())
	}
	return fmt.Sprintf("%s %s (%s, %s, %s an hour). %s",
		r.Action, r.Name(), r.InstanceType, r.CapacityType, printing.Hourly(r.Price()), r.Why())
}

// Note makes a message fit to be an event's: no longer than the API server allows, and with no line that a terminal
// would act on.
func Note(message string) string {
	const longest, ellipsis = 1024, "..."
	lines := strings.Split(message, "\n")
	for i := range lines {
		lines[i] = printing.Safe(lines[i])
	}
	if message = strings.Join(lines, "\n"); len(message) <= longest {
		return message
	}
	return strings.ToValidUTF8(message[:longest-len(ellipsis)], "") + ellipsis
}

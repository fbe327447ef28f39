package handover

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

// refusedFor outlasts a round of planning and a few of a ReplicaSet's tries, since a successor may be refused only for a moment.
const refusedFor = 20 * time.Second

// OtherAutoscalerWait is how long a successor may lack a node that another autoscaler is to buy.
const OtherAutoscalerWait = 5 * time.Minute

// refusal says why no successor is on its way. It is zero while one is.
type refusal struct {
	why   string
	cause cause
}

type cause int

const (
	// passing causes, such as a webhook that is down or a shortage at EC2, are not mended by evicting a pod.
	passing cause = iota
	fullQuota
	noPlace
)

func (s Situation) refusal() (found refusal) {
	if s.CreateFailure != "" {
		found.why = "its successor cannot be created: " + s.CreateFailure
		if strings.Contains(s.CreateFailure, "exceeded quota") {
			found.cause = fullQuota
		}
	}
	unplacedFor := refusedFor
	if slices.ContainsFunc(s.Leaving, func(d Departure) bool { return d.GoesElsewhere }) {
		unplacedFor = OtherAutoscalerWait
	}
	for _, pod := range s.Pods {
		if pod.DeletionTimestamp != nil || IsReleased(pod) || s.isAvailable(pod) {
			continue
		}
		planned := cmp.Or(condition(pod, v1alpha1.PodConditionNodePlanned), condition(pod, corev1.PodScheduled))
		switch age := s.Now.Sub(pod.CreationTimestamp.Time); {
		case pod.Spec.NodeName == "" && planned.Status == corev1.ConditionFalse && age >= unplacedFor:
			unplaced := refusal{fmt.Sprintf("its successor %s gets no node: %s", pod.Name, planned.Message), noPlace}
			if planned.Reason == v1alpha1.ReasonNoOfferingInStock || planned.Reason == v1alpha1.ReasonLaunchesPaused {
				unplaced.cause = passing
			}
			found = cmp.Or(found, unplaced)
		case age < s.Patience:
			return refusal{}
		}
	}
	return found
}

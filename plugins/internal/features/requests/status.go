package requests

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mortise-autoscaler/mortise/internal/conditions"
	"github.com/mortise-autoscaler/mortise/internal/provreq"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

const (
	// bookedFor is how long room is held for pods that do not come. It is what clients expect of Cluster Autoscaler.
	bookedFor = 10 * time.Minute
	// templateWait lets a request be applied before its templates.
	templateWait = 30 * time.Second
)

// booking is how the stand-ins of one request fare.
type booking struct {
	// open have seats that a pod could take now.
	open    int
	refusal string
}

func progressIn(chart *seats.Chart) map[*demand.Group]booking {
	all := map[*demand.Group]booking{}
	for _, s := range chart.Seatings {
		if g := s.Group(); g != nil && (s.Obstacle.IsNone() || s.Obstacle.Group) {
			all[g] = booking{open: all[g].open + s.Served.Len()}
		}
	}
	for _, d := range chart.Unseated {
		if own := all[d.Group]; d.Source == Source && own.refusal == "" {
			all[d.Group] = booking{own.open, chart.Refused[d.Key].Message}
		}
	}
	return all
}

// Report writes each request's conditions: a change of state at once, and mere progress once a second.
func (f *Feature) Report(chart *seats.Chart) (actions []writes.Action, isBehind bool) {
	if len(f.requests) == 0 {
		return nil, false
	}
	fares := progressIn(chart)
	for _, r := range f.requests {
		stored, wanted := r.ProvisioningRequest, r.DeepCopy()
		r.judge(wanted, fares[r.group], chart.Now)
		// Its deadlines bring no event.
		isBehind = isBehind || r.problem != nil
		if stored.ResourceVersion == r.replaced || equality.Semantic.DeepEqual(stored.Status, wanted.Status) {
			continue
		}
		if isBehind = true; chart.Now.Sub(r.written) >= time.Second || wanted.IsOver() || wanted.Is(provreq.ConditionProvisioned) {
			r.written, actions = chart.Now, append(actions, writes.Action{
				Objects: []writes.Object{{Kind: provreq.Kind, Name: r.Namespace + "/" + r.Name}},
				Do:      func(ctx context.Context, _ *writes.Client) error { return f.update(ctx, stored, wanted.Status) },
				Then: func(err error) {
					if err == nil {
						r.replaced = stored.ResourceVersion
					}
				},
			})
		}
	}
	return actions, isBehind
}

// update is refused if the request has changed, so that a stale cache takes back nothing that a client has acted on.
func (f *Feature) update(ctx context.Context, r *provreq.ProvisioningRequest, status provreq.Status) error {
	patch, err := writes.MergePatch(&provreq.ProvisioningRequest{Status: r.Status},
		&provreq.ProvisioningRequest{ObjectMeta: metav1.ObjectMeta{ResourceVersion: r.ResourceVersion}, Status: status})
	if err == nil {
		err = f.client.Patch(types.MergePatchType).Namespace(r.Namespace).Resource(provreq.Resource.Resource).Name(r.Name).
			SubResource("status").Body(patch).Do(ctx).Error()
	}
	return writes.UnlessGone(err, "updating the status of "+r.Describe())
}

// judge gives a copy of the request the conditions that it should have.
func (r *request) judge(wanted *provreq.ProvisioningRequest, fare booking, now time.Time) {
	set := func(kind string, holds metav1.ConditionStatus, reason, message string) {
		conditions.Set(&wanted.Status.Conditions, metav1.Condition{
			Type: kind, Status: holds, Reason: reason, Message: message,
			ObservedGeneration: r.Generation, LastTransitionTime: metav1.NewTime(now),
		})
	}
	if r.Is(provreq.ConditionProvisioned) {
		// It never fails now, since Kueue would stop a workload that runs.
		if reason, message := r.bookingsEnd(now); reason != "" {
			set(provreq.ConditionBookingExpired, metav1.ConditionTrue, reason, message)
		}
		return
	}
	set(provreq.ConditionAccepted, metav1.ConditionTrue, provreq.ReasonAccepted, "Mortise serves this request")
	if r.problem == nil && fare.open == r.group.Least {
		set(provreq.ConditionProvisioned, metav1.ConditionTrue, provreq.ReasonProvisioned,
			"All of its nodes are open, and their room is booked for its pods")
		return
	}
	reason, message, isFinal := r.lack(fare, now)
	set(provreq.ConditionProvisioned, metav1.ConditionFalse, reason, message)
	if r.isOverdue(now) {
		set(provreq.ConditionFailed, metav1.ConditionTrue, provreq.ReasonCapacityIsNotFound,
			fmt.Sprintf("Its %s have passed. %s", provreq.ParameterValidUntil, message))
	} else if isFinal {
		set(provreq.ConditionFailed, metav1.ConditionTrue, reason, message)
	}
}

// isOverdue reports whether the time for a request to be provisioned, or for its booking to be used, has run out.
func (r *request) isOverdue(now time.Time) bool {
	if r.Is(provreq.ConditionProvisioned) {
		return now.Sub(meta.FindStatusCondition(r.Status.Conditions, provreq.ConditionProvisioned).LastTransitionTime.Time) >= bookedFor
	}
	return r.settings.ValidFor > 0 && now.Sub(r.CreationTimestamp.Time) >= r.settings.ValidFor
}

// lack says why a request has no booking yet, and whether it will never get one.
func (r *request) lack(fare booking, now time.Time) (reason, message string, isFinal bool) {
	shown := cmp.Or(meta.FindStatusCondition(r.Status.Conditions, provreq.ConditionProvisioned), &metav1.Condition{})
	switch p, g := r.problem, r.group; {
	case p != nil:
		return p.Reason, p.Message, p.Reason == provreq.ReasonInvalidRequest ||
			p.Reason == provreq.ReasonPodTemplateNotFound && now.Sub(r.troubled) >= templateWait
	case fare.refusal != "":
		return provreq.ReasonCapacityIsNotFound, fare.refusal, r.settings.NoRetry && g.Seated == 0
	// Between two plans nothing has a refusal.
	case shown.Reason == provreq.ReasonCapacityIsNotFound && g.Seated == 0:
		return shown.Reason, shown.Message, false
	default:
		return provreq.ReasonProvisioning, fmt.Sprintf("There is room on open nodes for %d of its %d pods", fare.open, g.Least), false
	}
}

// bookingsEnd says why a request's room is held no longer, or returns "".
func (r *request) bookingsEnd(now time.Time) (reason, message string) {
	switch {
	case r.problem != nil:
		return r.problem.Reason, r.problem.Message
	case int64(len(r.used)) >= r.Pods():
		return provreq.ReasonBookingUsed, "All of its pods have nodes"
	case r.isOverdue(now):
		return provreq.ReasonBookingUnused, fmt.Sprintf(
			"Only %d of its %d pods came within %.0f minutes, and the rest of the room is given up", len(r.used), r.Pods(), bookedFor.Minutes())
	}
	return "", ""
}

package interruption

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/pricing"
)

// Reasons of ConditionInterrupted.
const (
	reasonSpot        = "SpotInterruption"
	reasonMaintenance = "ScheduledMaintenance"
	reasonReservation = "ReservationInterruption"
)

// EC2 gives this much notice before it reclaims an instance, or those of a capacity block.
const (
	warningLead      = 2 * time.Minute
	blockWarningLead = 10 * time.Minute
)

// notice is what one event says of some instances.
type notice struct {
	instances []string
	// reason is empty for a change of state, which EC2 is asked to confirm.
	reason, message string
	// deadline is when the instances go, if the event says so.
	deadline time.Time
	// block is set, in place of instances, when the event is about all those of a capacity block.
	block string
}

// event is an EventBridge envelope, with the details that we read.
type event struct {
	Source     string    `json:"source"`
	DetailType string    `json:"detail-type"`
	Time       time.Time `json:"time"`
	Detail     struct {
		InstanceID       string              `json:"instance-id"`
		ReservationID    string              `json:"capacity-reservation-id"`
		State            cloud.InstanceState `json:"state"`
		Service          string              `json:"service"`
		Category         string              `json:"eventTypeCategory"`
		Code             string              `json:"eventTypeCode"`
		Status           string              `json:"statusCode"`
		StartTime        string              `json:"startTime"`
		AffectedEntities []struct {
			Value string `json:"entityValue"`
		} `json:"affectedEntities"`
	} `json:"detail"`
}

// parse returns a notice without instances for an event that calls for nothing.
func parse(body string, now time.Time) (notice, error) {
	var e event
	if err := json.Unmarshal([]byte(body), &e); err != nil {
		return notice{}, fmt.Errorf("reading an event: %w", err)
	}
	one := []string{e.Detail.InstanceID}
	// A warning cannot have been sent after it came, and such a date would put off the drain's deadline.
	if e.Time.Unix() <= 0 || e.Time.After(now) {
		e.Time = now
	}
	reclaiming := func(reason, kind string) notice {
		at := e.Time.Add(warningLead)
		message := fmt.Sprintf("EC2 reclaims the %s instance at %s", kind, at.UTC().Format(time.RFC3339))
		return notice{instances: one, reason: reason, message: message, deadline: at}
	}
	switch e.Source + ": " + e.DetailType {
	case "aws.ec2: EC2 Spot Instance Interruption Warning":
		return reclaiming(reasonSpot, "spot"), nil
	case "aws.ec2: EC2 Capacity Reservation Instance Interruption Warning":
		return reclaiming(reasonReservation, "reserved"), nil
	// AWS's guide has given the event both names.
	case "aws.ec2: Capacity Block Expiration Warning", "aws.ec2: Capacity Block Reservation Expiration Warning":
		// An instance that has outlived the warning is in a block that was extended.
		if at := e.Time.Add(blockWarningLead); at.After(now) {
			ending := pricing.BlockEnding(e.Detail.ReservationID, at)
			return notice{block: e.Detail.ReservationID, reason: ending.Reason, message: ending.Message, deadline: at}, nil
		}
	case "aws.ec2: EC2 Instance Rebalance Recommendation":
		return notice{instances: one, reason: v1alpha1.ReasonRebalanceRecommended, message: "EC2 says that the spot instance is at a raised risk of interruption"}, nil
	case "aws.ec2: EC2 Instance State-change Notification":
		if e.Detail.State.IsEnding() {
			return notice{instances: one}, nil
		}
	case "aws.health: AWS Health Event":
		if e.Detail.Service == "EC2" && e.Detail.Category == "scheduledChange" && e.Detail.Status != "closed" {
			return maintenance(e, now), nil
		}
	}
	return notice{}, nil
}

func maintenance(e event, now time.Time) notice {
	found := notice{reason: reasonMaintenance, message: fmt.Sprintf("AWS has scheduled %.200s", cmp.Or(e.Detail.Code, "maintenance"))}
	for _, entity := range e.Detail.AffectedEntities {
		found.instances = append(found.instances, entity.Value)
	}
	// A start that has passed sets no deadline: the instance is evidently still there, and its pods keep their budgets.
	if start, err := time.Parse("Mon, 2 Jan 2006 15:04:05 MST", e.Detail.StartTime); err == nil && start.After(now) {
		found.deadline = start
		found.message += " for " + start.UTC().Format(time.RFC3339)
	}
	return found
}

package explain

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/diagnose"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/internal/roll"
)

// ReasonRequested is the state of a NodeClaim on which the launcher has not written yet.
const ReasonRequested = "Requested"

// Claim is a NodeClaim in a line. Until it is launched, its type and zone are those that it asks for first.
type Claim struct {
	Name         string                `json:"name"`
	NodePool     string                `json:"nodePool"`
	Node         string                `json:"node,omitempty"`
	InstanceType string                `json:"instanceType"`
	Zone         string                `json:"zone"`
	CapacityType v1alpha1.CapacityType `json:"capacityType"`
	HourlyCost   float64               `json:"hourlyCost"`
	ImageID      string                `json:"imageID,omitempty"`
	Created      metav1.Time           `json:"created"`
	State        Statement             `json:"state"`
	// Outdated says why the node is due to be replaced, if it is.
	Outdated *Statement `json:"outdated,omitempty"`
	// Problems are the conditions that are not as a healthy node has them.
	Problems []Statement `json:"problems,omitempty"`

	// Price is HourlyCost, exactly.
	Price v1alpha1.Price `json:"-"`
}

// Summarize returns a NodeClaim in a line.
func Summarize(claim *v1alpha1.NodeClaim) Claim {
	status := claim.Status
	offering := v1alpha1.ClaimOffering{InstanceType: status.InstanceType, Zone: status.Zone, CapacityType: status.CapacityType, Price: status.Price}
	if status.InstanceType == "" && len(claim.Spec.Offerings) > 0 {
		offering = claim.Spec.Offerings[0]
	}
	summary := Claim{
		Name: claim.Name, NodePool: claim.Spec.NodePool, Node: status.NodeName, Created: claim.CreationTimestamp,
		InstanceType: offering.InstanceType, Zone: offering.Zone, CapacityType: offering.CapacityType, Price: offering.Price, HourlyCost: offering.Price.Dollars(),
		ImageID: status.ImageID, Outdated: statementFrom(roll.Outdated(claim)),
		State: statementOf(status.Conditions, v1alpha1.ConditionReady, Statement{Reason: ReasonRequested, Message: "The launcher has not taken it up yet", Since: claim.CreationTimestamp}),
	}
	for _, c := range status.Conditions {
		isProblem := slices.Contains([]string{v1alpha1.ConditionLaunched, v1alpha1.ConditionResourcesReady, v1alpha1.ConditionDrained}, c.Type) && c.Status == metav1.ConditionFalse ||
			slices.Contains([]string{v1alpha1.ConditionLaunchFailed, v1alpha1.ConditionUnfit, v1alpha1.ConditionInterrupted}, c.Type) && c.Status == metav1.ConditionTrue
		if isProblem {
			summary.Problems = append(summary.Problems, Statement{Reason: c.Reason, Message: c.Message, Since: c.LastTransitionTime})
		}
	}
	return summary
}

// verdictOn returns why the scheduler keeps a node, or takes it away.
func verdictOn(claim *v1alpha1.NodeClaim) Statement {
	unjudged := Statement{Reason: ReasonNotJudgedYet, Message: "the scheduler has not yet said whether it may go"}
	return statementOf(claim.Status.Conditions, v1alpha1.ConditionRemovable, unjudged)
}

// Unhealthy returns a finding for each way in which some nodes that are not being drained are down, faulty or cordoned.
// It quotes the node that has been so for longest.
func Unhealthy(claims []*v1alpha1.NodeClaim, now time.Time) (findings []diagnose.Finding) {
	byReason := map[string][]Claim{}
	for _, claim := range claims {
		if summary := Summarize(claim); claim.DeletionTimestamp == nil {
			byReason[summary.State.Reason] = append(byReason[summary.State.Reason], summary)
		}
	}
	for _, reason := range []string{v1alpha1.ReasonNotReady, v1alpha1.ReasonFaulty, v1alpha1.ReasonCordoned} {
		found := byReason[reason]
		if len(found) == 0 {
			continue
		}
		slices.SortStableFunc(found, func(a, b Claim) int { return a.State.Since.Compare(b.State.Since.Time) })
		var nodes []string
		for _, claim := range found {
			nodes = append(nodes, "Node "+claim.Node)
		}
		message := fmt.Sprintf("%s is %s.", nodes[0], found[0].State.line(now))
		if len(nodes) > 1 {
			message += fmt.Sprintf(" Also %s: %s.", reason, printing.Some(nodes[1:], 3))
		}
		findings = append(findings, diagnose.Finding{Reason: reason, Objects: nodes, Message: message})
	}
	return findings
}

// Unsettled returns the claims that are starting, leaving or in trouble, those in trouble first.
func Unsettled(claims []*v1alpha1.NodeClaim) []Claim {
	found := []Claim{}
	for _, claim := range claims {
		summary := Summarize(claim)
		isReady := meta.IsStatusConditionTrue(claim.Status.Conditions, v1alpha1.ConditionReady)
		if move := claim.Spec.Move; isReady && move != nil {
			summary.State = Statement{Reason: string(move.Reason), Message: move.Message, Since: move.StartTime}
		} else if isReady && len(summary.Problems) == 0 {
			continue
		}
		found = append(found, summary)
	}
	slices.SortStableFunc(found, func(a, b Claim) int { return cmp.Compare(len(b.Problems), len(a.Problems)) })
	return found
}

// PrintClaims adds a table of the first few claims under a title, if there are any.
func PrintClaims(page *printing.Page, title string, claims []Claim, now time.Time) {
	const shown = 10
	if len(claims) == 0 {
		return
	}
	var rows [][]string
	for _, claim := range claims[:min(len(claims), shown)] {
		state := claim.State
		if len(claim.Problems) > 0 {
			state.Message = claim.Problems[0].Message
		}
		rows = append(rows, []string{claim.Name, claim.InstanceType, claim.Zone, Age(state.Since, now), state.Reason, state.Message})
	}
	page.Heading(printing.Strong, "%s", title)
	page.Table([]string{"NODECLAIM", "TYPE", "ZONE", "FOR", "STATE", "MESSAGE"}, rows)
	if len(claims) > shown {
		page.Linef(printing.Plain, "and %s more", printing.Number(len(claims)-shown))
	}
}

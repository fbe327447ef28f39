package explain

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/diagnose"
	"github.com/mortise-autoscaler/mortise/internal/history"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
)

// The reasons of a node that has no Removable condition.
const (
	ReasonNotManaged   = "NotManaged"
	ReasonNotJudgedYet = "NotJudgedYet"
)

// nodeReport explains a node, or the claim of one that has not joined.
type nodeReport struct {
	Name string `json:"name"`
	// NodeClaim is absent for a node that Mortise did not launch.
	NodeClaim  *Claim `json:"nodeClaim,omitempty"`
	InstanceID string `json:"instanceID,omitempty"`
	// Overlay is the one that sets the price, which would otherwise be ListHourlyCost.
	Overlay          string  `json:"overlay,omitempty"`
	ListHourlyCost   float64 `json:"listHourlyCost,omitempty"`
	PlacementGroupID string  `json:"placementGroupID,omitempty"`
	// Purpose says whom the node was bought for, and why this type.
	Purpose string          `json:"purpose,omitempty"`
	Seats   []v1alpha1.Seat `json:"seats,omitempty"`
	// Removable is true once the node is on its way out. Removal says why it is, or what keeps it.
	Removable bool      `json:"removable"`
	Removal   Statement `json:"removal"`
	// Workloads counts the pods on the node, those of DaemonSets too.
	Workloads   map[string]int      `json:"workloads"`
	Requested   corev1.ResourceList `json:"requested,omitempty"`
	Allocatable corev1.ResourceList `json:"allocatable,omitempty"`
	Conditions  []metav1.Condition  `json:"conditions,omitempty"`
	Findings    []diagnose.Finding  `json:"findings"`

	listPrice v1alpha1.Price
	now       time.Time
}

// Node explains a node, even one that has lately gone. The name is the Node's, its NodeClaim's or its instance's.
func (e Explainer) Node(ctx context.Context, name string) (printing.Report, error) {
	objects, err := e.Client.Read(ctx, "", "NodeClaim")
	if err != nil {
		return nil, err
	}
	claim := ClaimNamed(objects.Claims, name)
	report := &nodeReport{Name: name, Workloads: map[string]int{}, now: e.Now}
	nodeName := name
	if claim == nil {
		report.Removal = Statement{Reason: ReasonNotManaged, Message: "Mortise did not launch this node, and never removes it"}
	} else {
		report.addClaim(claim)
		nodeName = claim.Status.NodeName
	}
	if nodeName != "" {
		switch err := e.addNode(ctx, report, nodeName); {
		case apierrors.IsNotFound(err) && claim == nil:
			return e.departed(ctx, name, err)
		case err != nil && !apierrors.IsNotFound(err):
			return nil, err
		}
	}
	stopped, err := e.Stopped(ctx)
	report.Findings = append(stopped, report.Findings...)
	return report, err
}

// ClaimNamed returns the claim that has a name, or whose node or instance has it, or nil.
func ClaimNamed(claims []*v1alpha1.NodeClaim, name string) (claim *v1alpha1.NodeClaim) {
	// A name that EC2 has given out again may be on two claims. The newer has the node.
	for _, c := range claims {
		if slices.Contains([]string{c.Name, c.Status.NodeName, c.Status.InstanceID}, name) && (claim == nil || claim.CreationTimestamp.Before(&c.CreationTimestamp)) {
			claim = c
		}
	}
	return claim
}

func (r *nodeReport) addClaim(claim *v1alpha1.NodeClaim) {
	conditions := claim.Status.Conditions
	r.NodeClaim, r.InstanceID, r.Purpose, r.Seats, r.Conditions = new(Summarize(claim)), claim.Status.InstanceID, claim.Spec.Purpose, claim.Spec.Seats, conditions
	r.Overlay, r.listPrice, r.ListHourlyCost, r.PlacementGroupID = claim.Status.Overlay, claim.Status.ListPrice, claim.Status.ListPrice.Dollars(), claim.Status.PlacementGroupID
	r.Removable = meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionRemovable)
	r.Removal = verdictOn(claim)
	// A claim that someone else deleted still has the verdict from before.
	if deleted := claim.DeletionTimestamp; deleted != nil && !r.Removable {
		cause := history.CauseOf(claim)
		r.Removable, r.Removal = true, Statement{Reason: cause.Reason, Message: cause.Message, Since: *deleted}
	}
}

func (e Explainer) addNode(ctx context.Context, report *nodeReport, name string) error {
	node, err := e.Client.Kube.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	list, err := e.Client.Kube.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", name).String()})
	if err != nil {
		return fmt.Errorf("listing the pods of node %s: %w", name, err)
	}
	var pods []*corev1.Pod
	for i := range list.Items {
		if pod := &list.Items[i]; !workloads.IsFinished(pod) {
			pods = append(pods, pod)
			report.Workloads[workloads.NameOf(pod).String()]++
		}
	}
	report.Findings = mistakes("Node", []*corev1.Node{node})
	report.Name, report.Requested, report.Allocatable = name, inventory.Requests(pods...), node.Status.Allocatable
	return nil
}

// Print implements printing.Report.
func (r *nodeReport) Print(page *printing.Page) {
	if claim := r.NodeClaim; claim == nil {
		page.Linef(printing.Strong, "Node %s", r.Name)
	} else {
		page.Linef(printing.Strong, "Node %s: %s, %s, in %s", r.Name, claim.InstanceType, claim.CapacityType, claim.Zone)
		field(page, "Cost", printing.Cost(claim.Price))
		if r.Overlay != "" {
			field(page, "Overlay", fmt.Sprintf("%s sets the price; the list price is %s", r.Overlay, printing.Hourly(r.listPrice)))
		}
		field(page, "Placement", r.PlacementGroupID)
		field(page, "Claim", strings.TrimSuffix(fmt.Sprintf("%s of NodePool %s, %s old, instance %s", claim.Name, claim.NodePool, Age(claim.Created, r.now), r.InstanceID), ", instance "))
		field(page, "State", claim.State.line(r.now))
		for _, problem := range claim.Problems {
			if problem.Message != claim.State.Message {
				field(page, "Problem", problem.line(r.now))
			}
		}
		field(page, "Image", claim.ImageID)
		if claim.Outdated != nil {
			field(page, "Outdated", claim.Outdated.line(r.now))
		}
	}
	field(page, "Purpose", r.Purpose)
	var seats, workloads []string
	for _, seat := range r.Seats {
		seats = append(seats, fmt.Sprintf("%s (%d)", seat.Owner, seat.Count))
	}
	for _, name := range slices.Sorted(maps.Keys(r.Workloads)) {
		workloads = append(workloads, fmt.Sprintf("%s (%d)", name, r.Workloads[name]))
	}
	field(page, "Seats", printing.Some(seats, 10))
	field(page, "Runs", printing.Some(workloads, 20))
	if r.Allocatable != nil {
		field(page, "CPU", usage(corev1.ResourceCPU, r.Requested, r.Allocatable)+" requested")
		field(page, "Memory", usage(corev1.ResourceMemory, r.Requested, r.Allocatable)+" requested")
	}
	for _, name := range slices.Sorted(maps.Keys(r.Allocatable)) {
		if offered := r.Allocatable[name]; !offered.IsZero() && (strings.Contains(string(name), "/") || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)) {
			field(page, "Offers", usage(name, r.Requested, r.Allocatable)+" "+string(name)+" requested")
		}
	}
	if r.Removable {
		field(page, "Leaving", r.Removal.line(r.now))
	} else {
		field(page, "Stays", r.Removal.line(r.now))
	}
	PrintFindings(page, r.Findings)
}

func usage(name corev1.ResourceName, used, whole corev1.ResourceList) string {
	return fmt.Sprintf("%s  %s of %s", printing.Share(name, used, whole), printing.Amount(name, used[name]), printing.Amount(name, whole[name]))
}

package breakglass

import (
	"cmp"
	"slices"

	"github.com/mortise-autoscaler/mortise/internal/printing"
)

// Report says what Run did, or in a dry run would do.
type Report struct {
	DryRun bool `json:"dryRun"`
	// Policy is false on a server that has no mutating admission policies.
	Policy    bool          `json:"policy"`
	Recreated []PendingPods `json:"recreated"`
	Left      []PendingPods `json:"left"`
}

// PendingPods is the pending pods of one workload that fared alike.
type PendingPods struct {
	Workload       string `json:"workload"`
	Pods           int    `json:"pods"`
	TemplateEdited bool   `json:"templateEdited,omitempty"`
	// Message says why they still wait for Mortise.
	Message string `json:"message,omitempty"`
}

func newReport(b *breaker, outcomes []outcome) *Report {
	counts := map[PendingPods]int{}
	for _, o := range outcomes {
		group := PendingPods{Workload: o.workload.String(), TemplateEdited: o.workload.edited}
		if o.left != nil {
			group.Message = o.left.Error()
		}
		counts[group]++
	}
	r := &Report{DryRun: b.DryRun, Policy: b.overridden, Recreated: []PendingPods{}, Left: []PendingPods{}}
	for group, pods := range counts {
		if group.Pods = pods; group.Message == "" {
			r.Recreated = append(r.Recreated, group)
		} else {
			r.Left = append(r.Left, group)
		}
	}
	for _, groups := range [][]PendingPods{r.Recreated, r.Left} {
		slices.SortFunc(groups, func(a, b PendingPods) int {
			return cmp.Or(cmp.Compare(a.Workload, b.Workload), cmp.Compare(a.Message, b.Message))
		})
	}
	return r
}

func countPods(groups []PendingPods) string {
	pods := 0
	for _, group := range groups {
		pods += group.Pods
	}
	return printing.Count(pods, "pending pod")
}

// Print implements printing.Report.
func (r *Report) Print(page *printing.Page) {
	if r.DryRun {
		page.Linef(printing.Caution, "A dry run changes nothing, so none of this has been done.")
	}
	page.Linef(printing.Strong, "%s re-created under the default scheduler, %s left", countPods(r.Recreated), countPods(r.Left))
	if r.Policy {
		page.Paragraph("", "New pods go to the default scheduler too, until you run mortise break-glass --undo.")
	} else {
		page.Paragraph("", "This cluster has no mutating admission policies, so a template that names Mortise still makes pods for it.")
	}
	var rows [][]string
	for _, group := range r.Recreated {
		template := "unchanged"
		if group.TemplateEdited {
			template = "edited"
		}
		rows = append(rows, []string{group.Workload, printing.Number(group.Pods), template})
	}
	if len(rows) > 0 {
		page.Gap()
		page.Table([]string{"RE-CREATED", "PODS", "TEMPLATE"}, rows)
	}
	var left []string
	for _, group := range r.Left {
		left = append(left, group.Workload+", "+printing.Count(group.Pods, "pod")+": "+group.Message)
	}
	page.List("Still waiting for Mortise", left)
}

// Undone says what Undo did.
type Undone struct {
	PolicyDeleted bool `json:"policyDeleted"`
}

// Print implements printing.Report.
func (u *Undone) Print(page *printing.Page) {
	if u.PolicyDeleted {
		page.Paragraph("", "New pods go to Mortise again. Pods that are pending under the default scheduler get no node until they are re-created.")
	} else {
		page.Paragraph("", "There is no policy "+policyName+" to delete. Templates that --roll-workloads edited are restored by applying your manifests again.")
	}
}

package explain

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mortise-autoscaler/mortise/internal/diagnose"
	"github.com/mortise-autoscaler/mortise/internal/history"
	"github.com/mortise-autoscaler/mortise/internal/printing"
)

// eventsExpire tells why a record may be missing.
const eventsExpire = "Kubernetes keeps events for an hour by default, and the launcher's log has older ones"

// change is a purchase or a removal.
type change struct {
	history.NodeRecord
	// Evictions are the pods that a removal made stop.
	Evictions []history.PodRecord `json:"evictions"`
}

// pods counts, by workload, the pods that a node was bought for or that its removal made stop.
func (c change) pods() string {
	counts := map[string]int32{}
	maps.Copy(counts, c.Seats)
	for _, eviction := range c.Evictions {
		counts[eviction.Workload]++
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%s (%d)", name, counts[name]))
	}
	return printing.Some(parts, 10)
}

// historyReport lists the recent purchases and removals, oldest first.
type historyReport struct {
	Changes  []change           `json:"changes"`
	Findings []diagnose.Finding `json:"findings"`

	showsAll bool
	now      time.Time
}

// History lists the purchases and removals of which the cluster still has events. People see the latest, or all.
func (e Explainer) History(ctx context.Context, all bool) (printing.Report, error) {
	report, err := e.history(ctx)
	if err != nil {
		return nil, err
	}
	report.showsAll = all
	return report, nil
}

func (e Explainer) history(ctx context.Context) (*historyReport, error) {
	objects, err := e.Client.Read(ctx, "", "NodeClaim")
	if err != nil {
		return nil, err
	}
	records, err := history.Nodes(ctx, e.Client.Kube)
	if err != nil {
		return nil, err
	}
	evictions, gaps, err := e.evictions(ctx, "")
	if err != nil {
		return nil, err
	}
	// A purchase is recorded before its node has a name.
	nodeOf, stopped := map[string]string{}, map[string][]history.PodRecord{}
	for _, claim := range objects.Claims {
		nodeOf[claim.Status.InstanceID] = claim.Status.NodeName
	}
	for _, record := range records {
		nodeOf[record.InstanceID] = cmp.Or(record.Node, nodeOf[record.InstanceID])
	}
	for _, eviction := range evictions {
		if eviction.Action != history.ReasonSuccessorStarted {
			stopped[eviction.NodeClaim] = append(stopped[eviction.NodeClaim], eviction)
		}
	}
	report := &historyReport{Changes: []change{}, Findings: append([]diagnose.Finding{}, gaps...), now: e.Now}
	for _, record := range records {
		next := change{record, []history.PodRecord{}}
		if next.Node = nodeOf[record.InstanceID]; record.Action == history.ReasonRemoved {
			next.Evictions = append(next.Evictions, stopped[record.NodeClaim]...)
		}
		report.Changes = append(report.Changes, next)
	}
	return report, nil
}

// Print implements printing.Report.
func (r *historyReport) Print(page *printing.Page) {
	const usually = 20
	counts, shown := map[string]int{}, r.Changes
	for _, c := range r.Changes {
		counts[c.Action]++
	}
	page.Linef(printing.Strong, "%s bought and %s removed lately",
		printing.Count(counts[history.ReasonBought], "node"), printing.Number(counts[history.ReasonRemoved]))
	page.Linef(printing.Faint, "%s.", eventsExpire)
	if !r.showsAll && len(shown) > usually {
		shown = shown[len(shown)-usually:]
		page.Linef(printing.Faint, "These are the last %d; mortise history --all lists the rest.", usually)
	}
	for _, c := range shown {
		page.Heading(printing.Strong, "%s ago: %s %s%s", Age(c.Time, r.now), c.Action, c.Name(), c.offering())
		page.Paragraph("  ", printing.Safe(c.Why()))
		if pods := c.pods(); pods != "" {
			page.Paragraph("  Pods: ", printing.Safe(pods))
		}
	}
	PrintFindings(page, r.Findings)
}

func (c change) offering() string {
	switch {
	case c.InstanceType == "":
		return ", which was never launched"
	case c.HourlyCost == 0:
		return fmt.Sprintf(", %s, %s, in %s", c.InstanceType, c.CapacityType, c.Zone)
	}
	return fmt.Sprintf(", %s, %s, in %s, at %s an hour", c.InstanceType, c.CapacityType, c.Zone, printing.Hourly(c.Price()))
}

// departedReport explains a node that has gone.
type departedReport struct {
	Name     string             `json:"name"`
	Departed change             `json:"departed"`
	Purpose  string             `json:"purpose,omitempty"`
	Findings []diagnose.Finding `json:"findings"`

	now time.Time
}

// departed explains the last node that had a name. notFound is the API server's word on it.
func (e Explainer) departed(ctx context.Context, name string, notFound error) (printing.Report, error) {
	past, err := e.history(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w, and its history cannot be read: %w", notFound, err)
	}
	var report *departedReport
	purposes := map[string]string{}
	for _, c := range past.Changes {
		if c.Action == history.ReasonBought {
			purposes[c.InstanceID] = c.Message
		} else if slices.Contains([]string{c.Node, c.NodeClaim, c.InstanceID}, name) {
			report = &departedReport{Name: c.Name(), Departed: c, Purpose: purposes[c.InstanceID], Findings: past.Findings, now: e.Now}
		}
	}
	if report == nil {
		return nil, fmt.Errorf("%w, and no event tells of its removal. %s", notFound, eventsExpire)
	}
	return report, nil
}

// Print implements printing.Report.
func (r *departedReport) Print(page *printing.Page) {
	c := r.Departed
	page.Linef(printing.Strong, "Node %s%s: removed %s ago", r.Name, c.offering(), Age(c.Time, r.now))
	field(page, "Why", printing.Safe(c.Why()))
	field(page, "Claim", fmt.Sprintf("%s of NodePool %s, which lasted %s", c.NodeClaim, c.NodePool, Age(c.Created, c.Time.Time)))
	field(page, "Instance", c.InstanceID)
	field(page, "Image", c.ImageID)
	field(page, "Purpose", r.Purpose)
	field(page, "Stopped", printing.Safe(c.pods()))
	PrintFindings(page, r.Findings)
}

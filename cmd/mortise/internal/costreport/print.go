package costreport

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/allocation"
	"github.com/mortise-autoscaler/mortise/internal/printing"
)

// Print implements printing.Report.
func (r *Report) Print(page *printing.Page) {
	page.Linef(printing.Strong, "%s, %s: %s", printing.Count(r.NodeCount, "node"), printing.Count(r.Pods, "pod"), r.headline())
	if len(r.Rows) > 0 {
		page.Gap()
		r.printRows(page)
	}
	if len(r.Commitments) > 0 {
		var rows [][]string
		for _, c := range r.Commitments {
			cells := roundColumn([]v1alpha1.Price{c.use.Total, c.use.Idle()})
			rows = append(rows, []string{c.Name, cells[2].perHour(), cells[0].perHour(), cells[1].perHour()})
		}
		page.Gap()
		page.Table([]string{"COMMITMENT", "PER HOUR", "USED", "UNUSED"}, rows)
	}
	if r.exact.Covered > 0 {
		page.Heading(printing.Faint,
			"Covered usage is paid for already, and is shown at list prices. The cost is what is paid on top.")
	}
	page.List("Nodes with no known price", r.unpricedLines())
	page.List("Warnings", r.Warnings)
}

func (r *Report) headline() string {
	if r.HourlyCost == nil {
		return "the cost is not known"
	}
	text := fmt.Sprintf("%s an hour, %s a month", r.cost.perHour(), r.cost.perMonth())
	if r.Estimated {
		text = "about " + text
	}
	if len(r.UnpricedNodes) > 0 {
		text += ", and " + printing.Count(len(r.UnpricedNodes), "node") + " with no known price"
	}
	return text
}

func (r *Report) printRows(page *printing.Page) {
	key, _ := r.By.label()
	header := []string{strings.ToUpper(key), "PODS", "PER HOUR", "PER MONTH", "ON SPOT"}
	if r.exact.Covered > 0 {
		header = append(header, "COVERED PER HOUR", "COVERED PER MONTH")
	}
	if r.UnpricedPods > 0 {
		header = append(header, "UNPRICED PODS")
	}
	var rows [][]string
	for _, row := range r.Rows {
		rows = append(rows, r.cells(row.title(), row.figures))
	}
	page.Table(header, append(rows, r.cells("TOTAL", r.figures)))
}

// title has brackets, which no name can have, around what is not a name.
func (r row) title() string {
	if r.Part == allocation.Workloads {
		return cmp.Or(r.Name, "(none)")
	}
	return strings.TrimSpace("(" + string(r.Part) + ") " + r.Name)
}

func (r *Report) cells(title string, f figures) []string {
	spot := "-"
	if f.exact.Spot > 0 {
		spot = fmt.Sprintf("%.0f%%", 100*f.exact.Spot.Dollars()/f.exact.Cost.Dollars())
	}
	amounts := func(amount rounded) []string {
		if f.HourlyCost == nil {
			return []string{"unknown", "unknown"}
		}
		return []string{amount.perHour(), amount.perMonth()}
	}
	cells := append(append([]string{title, printing.Number(f.Pods)}, amounts(f.cost)...), spot)
	if r.exact.Covered > 0 {
		cells = append(cells, amounts(f.covered)...)
	}
	if r.UnpricedPods > 0 {
		cells = append(cells, printing.Number(f.UnpricedPods))
	}
	return cells
}

func (r *Report) unpricedLines() (lines []string) {
	var causes []string
	names := map[string][]string{}
	for _, node := range r.UnpricedNodes {
		if names[node.Message] = append(names[node.Message], node.Name); len(names[node.Message]) == 1 {
			causes = append(causes, node.Message)
		}
	}
	for _, cause := range causes {
		lines = append(lines, printing.Some(names[cause], 3)+": "+cause+".")
	}
	return lines
}

// perHour keeps four decimals however large the amount is, unlike printing.Hourly, so that a column adds up.
func (r rounded) perHour() string  { return dollars(r.hourly, 4) }
func (r rounded) perMonth() string { return dollars(r.monthly, 2) }

func dollars(amount v1alpha1.Price, decimals int) string {
	const dollar = 1_000_000
	return "$" + printing.Number(amount/dollar) + "." + fmt.Sprintf("%06d", int64(amount%dollar))[:decimals]
}

package bill

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/mortise-autoscaler/mortise/internal/printing"
)

var (
	english  = message.NewPrinter(language.English)
	errNoRun = errors.New("there is no run to show")
)

// figure is a line of the table that the terminal and the page share.
type figure struct {
	Name   string
	Values []string
	// Change is from the first run to the second, if there are just two.
	Change string
	// IsPart marks the lines that divide the bill.
	IsPart bool
}

func dollars(amount float64) string { return english.Sprintf("$%.2f", amount) }

func count(n float64) string { return english.Sprintf("%.0f", n) }

func figures(runs []Run) []figure {
	var all []figure
	add := func(name string, isPart bool, format func(float64) string, value func(Run) float64) {
		f := figure{Name: name, IsPart: isPart}
		for _, run := range runs {
			if isPart && run.Breakdown == (Breakdown{}) {
				return
			}
			f.Values = append(f.Values, format(value(run)))
		}
		if len(runs) == 2 && f.Values[0] != f.Values[1] && value(runs[0]) > 0 {
			f.Change = english.Sprintf("%+.1f%%", 100*(value(runs[1])/value(runs[0])-1))
		} else if len(runs) == 1 && isPart {
			f.Change = fmt.Sprintf("%.0f%%", 100*ratio(value(runs[0]), runs[0].Dollars))
		}
		all = append(all, f)
	}
	add("The bill", false, dollars, func(r Run) float64 { return r.Dollars })
	add("for pods", true, dollars, func(r Run) float64 { return r.Breakdown.Pods })
	add("for daemons", true, dollars, func(r Run) float64 { return r.Breakdown.Daemons })
	add("for unused room", true, dollars, func(r Run) float64 { return r.Breakdown.UnusedRoom })
	add("for booting nodes", true, dollars, func(r Run) float64 { return r.Breakdown.Booting })
	add("for draining nodes", true, dollars, func(r Run) float64 { return r.Breakdown.Draining })
	if slices.ContainsFunc(runs, func(r Run) bool { return r.CommittedDollars > 0 }) {
		add("Covered by commitments", false, dollars, func(r Run) float64 { return r.CoveredDollars })
		add("Commitments left unused", false, dollars, func(r Run) float64 { return r.CommittedDollars - r.CoveredDollars })
	}
	if slices.ContainsFunc(runs, func(r Run) bool { return r.Interruptions > 0 }) {
		add("Nodes interrupted", false, count, func(r Run) float64 { return float64(r.Interruptions) })
		add("Pods interrupted", false, count, func(r Run) float64 { return float64(r.InterruptedPods) })
	}
	add("Launches", false, count, func(r Run) float64 { return float64(r.Launches) })
	add("Evictions", false, count, func(r Run) float64 { return float64(r.Evictions) })
	add("Evictions a pod and day", false, func(n float64) string { return english.Sprintf("%.2f", n) }, Run.EvictionsPerPodDay)
	add("Seconds that pods waited", false, count, func(r Run) float64 { return r.PendingPodSeconds })
	add("Outages", false, count, func(r Run) float64 { return float64(r.Outages) })
	return all
}

// names returns a name for each run, on one line and short enough for a column.
func names(runs []Run) []string {
	const longest = 28
	all := make([]string, len(runs))
	for i, run := range runs {
		name := []rune(printing.Safe(cmp.Or(run.Name, fmt.Sprint("run ", i+1))))
		// Paths differ at their ends.
		if len(name) > longest {
			name = slices.Concat([]rune("…"), name[len(name)-longest+1:])
		}
		all[i] = string(name)
	}
	return all
}

// headline says in a sentence what the runs cost.
func headline(runs []Run) string {
	over := " over " + span(seconds(runs...))
	if len(runs) == 1 {
		return dollars(runs[0].Dollars) + over
	}
	if len(runs) > 2 {
		return fmt.Sprint(len(runs), " bills", over)
	}
	name, difference := names(runs), runs[1].Dollars-runs[0].Dollars
	if dollars(math.Abs(difference)) == dollars(0) {
		return "Both cost " + dollars(runs[0].Dollars) + over
	}
	cheaper := name[0]
	if difference < 0 {
		cheaper = name[1]
	}
	share := 100 * math.Abs(difference) / max(runs[0].Dollars, runs[1].Dollars)
	return fmt.Sprintf("%s costs %s (%.1f%%) less%s", cheaper, dollars(math.Abs(difference)), share, over)
}

// warnings tell of bills that are low because pods did not run.
func warnings(runs []Run) (all []string) {
	for i, name := range names(runs) {
		if unplaced := runs[i].UnplacedPods; unplaced > 0 {
			warning := printing.Count(unplaced, "pod") + " had no node at the end, which the bill leaves out."
			if len(runs) > 1 {
				warning = name + ": " + warning
			}
			all = append(all, warning)
		}
	}
	return all
}

// span writes a length of time in its two largest units, such as 1d 6h.
func span(seconds float64) string {
	var parts []string
	left := int(math.Round(seconds))
	for _, unit := range []struct {
		name    string
		seconds int
	}{{"d", day}, {"h", hour}, {"m", minute}, {"s", 1}} {
		if left >= unit.seconds && len(parts) < 2 {
			parts, left = append(parts, fmt.Sprint(left/unit.seconds, unit.name)), left%unit.seconds
		}
	}
	return cmp.Or(strings.Join(parts, " "), "0s")
}

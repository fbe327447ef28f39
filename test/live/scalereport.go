package main

import (
	"fmt"
	"time"

	"github.com/mortise-autoscaler/mortise/test/sandbox"
)

const (
	// memoryToReturn is the share of its growth that a program must give back.
	memoryToReturn  = 0.75
	idleCorePercent = 2
	// noise is how far apart two figures may be and still count as equal.
	noise = 1.1
)

func (s *scaleResult) print() error {
	table := newFigureTable(fmt.Sprintf("%d nodes, %d pods and their daemons", s.nodes, s.pods))
	for _, way := range []struct {
		name string
		usage
	}{{"Up, until every pod and daemon runs", s.up}, {"Down, until no instance remains", s.down}} {
		table.report(way.name, rounded(way.length).String())
		table.report("  CPU", fmt.Sprintf("scheduler %.1f s, launcher %.1f s", way.cpuSeconds[sandbox.Scheduler], way.cpuSeconds[sandbox.Launcher]))
		table.report("  API writes per pod", fmt.Sprintf("%.2f", float64(way.podWrites.total())/float64(s.pods)))
		table.report("  API writes per node", fmt.Sprintf("%.1f", float64(way.otherWrites.total())/float64(s.nodes)))
		table.report("  AWS calls", fmt.Sprint(way.awsCalls.total()))
	}
	for _, program := range programs {
		table.report(fmt.Sprintf("Peak memory of the %s", program), fmt.Sprintf("%.0f MiB", s.after.processes[program].peakMiB))
		table.report("  above the empty cluster's", fmt.Sprintf("%.0f MiB", s.growthMiB(program)))
		table.judge("  given back", fmt.Sprintf("%.0f%% within %s: %.0f MiB before, %.0f after", 100*s.returned(program), s.after.time.Sub(s.emptied.time).Round(time.Second),
			s.before.processes[program].ownMiB, s.after.processes[program].ownMiB), fmt.Sprintf("%.0f%%", 100*memoryToReturn), s.returned(program) >= memoryToReturn)
	}
	s.idle.judgeIdle(table, "Idle")
	table.report(fmt.Sprintf("A stream of %d new pods", streamPods),
		fmt.Sprintf("%s, with %.1f s of the scheduler's CPU", rounded(s.stream.length), s.stream.cpuSeconds[sandbox.Scheduler]))
	if !s.isBrief {
		s.judgeBinding(table)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	s.up.list("up")
	s.idle.list("idle")
	if !s.isBrief {
		s.hopeless.list("with the pods that fit nowhere")
	}
	s.down.list("down")
	return nil
}

func (s *scaleResult) judgeBinding(table figureTable) {
	rate := func(times burstTimes) float64 { return float64(s.nodes*burstPerNode) / median(times.whole).Seconds() }
	ours, theirs, beside := rate(s.bursts), rate(s.defaultBursts), rate(s.burstsBesideHopeless)
	table.judge("Pods bound a second", fmt.Sprintf("%.0f", ours), fmt.Sprintf("the default scheduler's %.0f", theirs), ours >= theirs)
	table.report("  last one created, to last one bound", fmt.Sprintf("%s; the default scheduler's %s", rounded(median(s.bursts.behind)), rounded(median(s.defaultBursts.behind))))
	table.report("A pod that needs a node, to CreateFleet", summary(s.probes))

	s.hopeless.judgeIdle(table, fmt.Sprintf("With %d pods that fit nowhere", s.nodes*hopelessPerNode))
	table.judge("  pods bound a second", fmt.Sprintf("%.0f", beside), fmt.Sprintf("within 10%% of %.0f", ours), beside*noise >= ours)
	table.judge("  a pod that needs a node, to CreateFleet", summary(s.probesBesideHopeless), "within 10% of "+rounded(median(s.probes)).String(),
		median(s.probesBesideHopeless).Seconds() <= noise*median(s.probes).Seconds())
}

func (u usage) judgeIdle(table figureTable, title string) {
	table.judge(fmt.Sprintf("%s: writes but leases in %s", title, rounded(u.length)), fmt.Sprint(u.writes()), "0", u.writes() == 0)
	percent := func(program sandbox.Program) float64 { return 100 * u.cpuSeconds[program] / u.length.Seconds() }
	both := percent(sandbox.Scheduler) + percent(sandbox.Launcher)
	table.judge("  share of a core", fmt.Sprintf("%.2f%%: scheduler %.2f%%, launcher %.2f%%", both, percent(sandbox.Scheduler), percent(sandbox.Launcher)),
		fmt.Sprintf("under %d%%", idleCorePercent), both < idleCorePercent)
}

func (u usage) list(title string) {
	fmt.Printf("\nRequests, %s\n  for pods: %s\n  for the rest: %s\n  to AWS: %s\n", title, u.podWrites, u.otherWrites, u.awsCalls)
}

// printGrowth sets the growth of each cost from one size to another beside that of the work.
func printGrowth(small, large *scaleResult) error {
	if small.nodes > large.nodes {
		small, large = large, small
	}
	work := float64(large.nodes) / float64(small.nodes)
	table := newFigureTable(fmt.Sprintf("Growth from %d to %d nodes", small.nodes, large.nodes))
	compare := func(name string, of func(*scaleResult) float64) {
		growth := of(large) / of(small)
		table.judge(name, fmt.Sprintf("%.1f times", growth), fmt.Sprintf("%.1f times, and 10%%", work), growth <= work*noise)
	}
	compare("Time up", func(s *scaleResult) float64 { return s.up.length.Seconds() })
	compare("Time down", func(s *scaleResult) float64 { return s.down.length.Seconds() })
	for _, program := range programs {
		compare(fmt.Sprintf("CPU of the %s", program), func(s *scaleResult) float64 { return s.up.cpuSeconds[program] + s.down.cpuSeconds[program] })
		compare(fmt.Sprintf("Memory of the %s above the empty cluster's", program), func(s *scaleResult) float64 { return s.growthMiB(program) })
	}
	stream := large.stream.cpuSeconds[sandbox.Scheduler] / small.stream.cpuSeconds[sandbox.Scheduler]
	table.judge("CPU of the scheduler for the same stream", fmt.Sprintf("%.1f times", stream), "1.5 times", stream <= 1.5)
	compare("API writes", func(s *scaleResult) float64 { return float64(s.up.writes() + s.down.writes()) })
	compare("AWS calls", func(s *scaleResult) float64 { return float64(s.up.awsCalls.total() + s.down.awsCalls.total()) })
	return table.Flush()
}

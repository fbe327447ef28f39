package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/bill"
	benchdata "github.com/mortise-autoscaler/mortise/test/bench/workload"
	"github.com/mortise-autoscaler/mortise/test/sandbox"
	"github.com/mortise-autoscaler/mortise/test/scenario"
)

const (
	// committed is about half of what services-day costs an hour at its trough.
	committed v1alpha1.Price = 21_120_000
	// An m6a has the room of the m6i of its size, for m6aShare of the price. So any cluster with some m6i has a twin
	// without, and a dollar of the commitment takes at most that much off the bound.
	m6aShare = 0.9
	// interruptionRates are far above AWS's, so that one day has enough interruptions to count.
	interruptionRates = "300,3000"
	// spotSeeds days are added up, since most pods run on two or three types, and one seed may give those either rate.
	spotSeeds = 3
)

// pricedDay simulates services-day in ways that the list price does not tell apart.
type pricedDay struct {
	benchdata.Timeline
	config sandbox.Config
	in     input
}

// runPrices runs the cases commitment and spot.
func runPrices(ctx context.Context, config sandbox.Config, data string, names []string) (err error) {
	day := pricedDay{config: config}
	if day.Timeline, err = findTimeline(data, "services-day"); err != nil {
		return err
	}
	if day.in, err = readInput(data, nil); err != nil {
		return err
	}
	cases := map[string]func(context.Context, *v1alpha1.NodePool) error{"commitment": day.withCommitment, "spot": day.onSpot}
	for _, name := range names {
		if cases[name] == nil {
			return fmt.Errorf("there is no case %q: use commitment or spot", name)
		}
		pool, err := timelinePool(day.Pool)
		if err != nil {
			return err
		}
		if err := cases[name](ctx, pool); err != nil {
			return err
		}
	}
	return nil
}

func (d pricedDay) simulate(ctx context.Context, name string, objects []runtime.Object, flags ...string) (run bill.Run, _ error) {
	text, err := yaml.Marshal(listOf(slices.Concat([]runtime.Object{scenario.Class("default")}, objects, d.in.daemonSets)))
	if err := errors.Join(err, os.MkdirAll(d.config.Dir, 0o750), os.WriteFile(poolFile(d.config, name), text, 0o600)); err != nil {
		return run, err
	}
	progress("Simulating %s", name)
	if err := runMortise(ctx, d.config.Programs, nil, &run, append([]string{
		"simulate", "-f", poolFile(d.config, name), "--catalog", d.in.catalog, "--timeline", d.File,
		"--duration", d.Length.String(), "--boot-delay", d.config.BootDelay.String(),
	}, flags...)...); err != nil {
		return run, err
	}
	return run, writeRun(filepath.Join(d.config.Dir, name+".json"), run)
}

func (d pricedDay) withCommitment(ctx context.Context, pool *v1alpha1.NodePool) error {
	run, err := d.simulate(ctx, "commitment", []runtime.Object{pool, &v1alpha1.Commitment{
		ObjectMeta: metav1.ObjectMeta{Name: "m6i"},
		Spec: v1alpha1.CommitmentSpec{HourlyListCost: committed, Requirements: []v1alpha1.Requirement{
			{Key: v1alpha1.LabelInstanceFamily, Operator: v1alpha1.OperatorIn, Values: []string{"m6i"}},
		}},
	}})
	if err != nil {
		return err
	}
	table := newFigureTable(fmt.Sprintf("%s, $%s an hour of m6i", d.Name, committed))
	used, left := 100*run.CoveredDollars/run.CommittedDollars, d.Bound-m6aShare*run.CommittedDollars
	table.report("The bill on top, and the bound for what is left", fmt.Sprintf("$%.2f, $%.2f", run.Dollars, left))
	table.judge("The commitment used", fmt.Sprintf("%.1f%%", used), "at least 98%", used >= 98)
	table.judgeAtMost("Over that bound", "%.1f%%", 100*(run.Dollars/left-1), 10)
	table.judgeAtMost("Evictions a pod and day", "%.2f", run.EvictionsPerPodDay(), 1.5)
	table.judgeAtMost("Outages", "%.0f", float64(run.Outages), 0)
	return table.Flush()
}

func (d pricedDay) onSpot(ctx context.Context, pool *v1alpha1.NodePool) error {
	for i, r := range pool.Spec.Template.Spec.Requirements {
		if r.Key == v1alpha1.LabelCapacityType {
			pool.Spec.Template.Spec.Requirements[i].Values = []string{string(v1alpha1.CapacityTypeSpot)}
		}
	}
	var blind bill.Run
	table := newFigureTable(fmt.Sprintf("%s on spot with %d seeds, at rates of %s", d.Name, spotSeeds, interruptionRates))
	for _, risk := range []string{"ignore", "learn", "know"} {
		var run bill.Run
		for i := range spotSeeds {
			seed := strconv.Itoa(i + 1)
			day, err := d.simulate(ctx, "spot-"+risk+"-"+seed, []runtime.Object{pool},
				"--interruptions", interruptionRates, "--spot-risk", risk, "--seed", seed)
			if err != nil {
				return err
			}
			run.Dollars, run.Evictions = run.Dollars+day.Dollars, run.Evictions+day.Evictions
			run.Interruptions, run.InterruptedPods = run.Interruptions+day.Interruptions, run.InterruptedPods+day.InterruptedPods
		}
		table.report(risk, fmt.Sprintf("$%.2f, %d nodes and %d pods interrupted, %d evictions",
			run.Dollars, run.Interruptions, run.InterruptedPods, run.Evictions))
		if risk == "ignore" {
			blind = run
			continue
		}
		table.judgeAtMost("  Pods interrupted", "%.0f%%", 100*float64(run.InterruptedPods)/float64(blind.InterruptedPods), 50)
		table.judgeAtMost("  More cost", "%.1f%%", 100*(run.Dollars/blind.Dollars-1), 3)
	}
	return table.Flush()
}

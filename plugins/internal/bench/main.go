// Command bench measures the planner, beside Karpenter's solver. Every run is a
// process of its own, so that its memory can be measured and nothing is cached.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"os/exec"
	"regexp"
	"runtime/pprof"
	"slices"
	"time"

	"github.com/mortise-autoscaler/mortise/test/bench/workload"
)

type settings struct {
	data, cases, karpenter, solve, profile string
	runs                                   int
}

func main() {
	var s settings
	flag.StringVar(&s.data, "data", "", "the folder of the cases; without it, generated ones")
	flag.StringVar(&s.cases, "cases", "", "a regular expression that selects cases by workload/pool")
	flag.StringVar(&s.karpenter, "karpenter", "", "the program that runs Karpenter's solver; without it, only Mortise runs")
	flag.IntVar(&s.runs, "runs", 3, "how often to run each solver, unless it takes over 10 s; the run of median time is shown")
	flag.StringVar(&s.solve, "solve", "", "run this one case in this process, and print JSON")
	flag.StringVar(&s.profile, "cpuprofile", "", "with -solve, the file to write a CPU profile to")
	flag.Parse()
	run := s.compare
	if s.solve != "" {
		run = s.solveOne
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func (s settings) solveOne() (err error) {
	if s.profile != "" {
		file, createErr := os.Create(s.profile)
		if createErr != nil {
			return createErr
		}
		defer func() { err = errors.Join(err, file.Close()) }()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	measured, err := solve(context.Background(), s.data, s.solve)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(measured)
}

const (
	ownColumns   = "%-29s %6s %9s %6s %6s %6s %7s %7s %5s"
	theirColumns = " | %9s %6s %7s %7s %5s | %6s %7s %7s %6s"
	// timedFrom is the number of pods from which a case counts for speed.
	timedFrom = 1000
)

func (s settings) compare() error {
	selected, err := regexp.Compile(s.cases)
	if err != nil {
		return fmt.Errorf("-cases: %w", err)
	}
	cases, err := workload.Cases(s.data)
	if err != nil {
		return err
	}
	names := make([]string, len(cases))
	for i, c := range cases {
		names[i] = c.Name()
	}
	names = append(names, ownCases...)
	for _, c := range cases {
		if c.Pool == "gpu" {
			names = append(names, claimsPrefix+c.Name())
		}
	}
	if !slices.ContainsFunc(names, selected.MatchString) {
		return fmt.Errorf("-cases %q selects none of %v", s.cases, names)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}

	fmt.Printf(ownColumns, "MORTISE", "PODS", "USD/H", "/BOUND", "/REF", "NODES", "WALL S", "CPU S", "MIB")
	if s.karpenter != "" {
		fmt.Printf(theirColumns, "KARPENTER", "NODES", "WALL S", "CPU S", "MIB", "COST X", "WALL X", "CPU X", "MIB X")
	}
	fmt.Println()
	var overBound, theirCost, theirWall, theirCPU []float64
	for i, name := range names {
		if !selected.MatchString(name) {
			continue
		}
		var c workload.Case
		if i < len(cases) {
			c = cases[i]
		}
		ours, err := s.measure(self, name)
		if err != nil {
			return err
		}
		fmt.Printf(ownColumns, name, fmt.Sprint(ours.Pods), fixed(ours.Cost, 2),
			ratio(ours.Cost, c.Bound), ratio(ours.Cost, c.Reference),
			fmt.Sprint(ours.Nodes), fixed(ours.Wall.Seconds(), 3), fixed(ours.CPU.Seconds(), 3), fmt.Sprint(ours.PeakBytes>>20))
		if c.Bound > 0 {
			overBound = append(overBound, ours.Cost/c.Bound)
		}
		if s.karpenter != "" && i < len(cases) {
			theirs, err := s.measure(s.karpenter, name)
			if err != nil {
				return err
			}
			wall, cpu := theirs.Wall.Seconds()/ours.Wall.Seconds(), theirs.CPU.Seconds()/ours.CPU.Seconds()
			fmt.Printf(theirColumns, fixed(theirs.Cost, 2), fmt.Sprint(theirs.Nodes),
				fixed(theirs.Wall.Seconds(), 2), fixed(theirs.CPU.Seconds(), 2),
				fmt.Sprint(theirs.PeakBytes>>20), ratio(theirs.Cost, ours.Cost), fixed(wall, 1), fixed(cpu, 1),
				fixed(float64(theirs.PeakBytes)/float64(ours.PeakBytes), 1))
			if theirCost = append(theirCost, theirs.Cost/ours.Cost); ours.Pods >= timedFrom {
				theirWall, theirCPU = append(theirWall, wall), append(theirCPU, cpu)
			}
		}
		fmt.Println()
	}
	printMean("Mortise's cost over the bound", overBound)
	printMean("Karpenter's cost over Mortise's", theirCost)
	printMean("Karpenter's wall time over Mortise's, from 1,000 pods up", theirWall)
	printMean("Karpenter's CPU time over Mortise's, from 1,000 pods up", theirCPU)
	return nil
}

// measure returns the run of median wall time. A plan that leaves pods out has no cost to compare, and is an error.
func (s settings) measure(program, name string) (workload.Measurement, error) {
	const slow = 10 * time.Second
	var runs []workload.Measurement
	for len(runs) == 0 || len(runs) < s.runs && runs[0].Wall < slow {
		command := exec.Command(program, "-data", s.data, "-solve", name)
		command.Stderr = os.Stderr
		var run workload.Measurement
		output, err := command.Output()
		if err == nil {
			err = json.Unmarshal(output, &run)
		}
		if err != nil {
			return run, fmt.Errorf("running %s on %s: %w", program, name, err)
		}
		if run.Unplaced > 0 && name != hopeless {
			return run, fmt.Errorf("%s left %d pods of %s without a node", program, run.Unplaced, name)
		}
		runs = append(runs, run)
	}
	slices.SortFunc(runs, func(a, b workload.Measurement) int { return cmp.Compare(a.Wall, b.Wall) })
	return runs[len(runs)/2], nil
}

func fixed(value float64, places int) string { return fmt.Sprintf("%.*f", places, value) }

func ratio(value, base float64) string {
	if base == 0 {
		return "-"
	}
	return fixed(value/base, 3)
}

func printMean(what string, ratios []float64) {
	if len(ratios) == 0 {
		return
	}
	sum := 0.0
	for _, ratio := range ratios {
		sum += math.Log(ratio)
	}
	fmt.Printf("Geometric mean of %s: %.3f\n", what, math.Exp(sum/float64(len(ratios))))
}

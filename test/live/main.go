package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/mortise-autoscaler/mortise/test/sandbox"
)

func main() {
	var config sandbox.Config
	data := flag.String("data", "", "a folder with ec2-us-east-1.csv, daemonsets.csv and workloads/NAME.csv (default: a generated workload and the built-in catalog)")
	names := flag.String("workloads", "openb-cpu,services-200", "the workloads of --data to run, one after the other")
	moves := flag.String("moves", "", "run these cases of the deschedule loop instead, separated by spaces: settle:WORKLOAD, shrink:WORKLOAD, roll")
	latency := flag.String("latency", "", "time these cases instead, separated by spaces: pod, hopeless, node, headroom, request, surge, surge-blind")
	scale := flag.String("scale", "", "run clusters of these numbers of nodes up and down instead, separated by spaces; N:brief times no bindings")
	replay := flag.String("replay", "", "replay this timeline of --data, or this CSV file, instead")
	bills := flag.String("bill", "", "simulate these timelines of --data instead, separated by spaces")
	prices := flag.String("prices", "", "simulate services-day for these cases instead, separated by spaces: commitment, spot")
	pools := flag.String("write-pools", "", "only write the objects of these pools to --dir as YAML, separated by spaces: general, capped, gpu")
	bin := flag.String("bin", "bin", "the folder with Mortise's programs")
	flag.StringVar(&config.Dir, "dir", "bin/live", "the folder for the kubeconfig and the logs")
	flag.DurationVar(&config.BootDelay, "boot-delay", 2*time.Second, "the time from an instance's launch until its node is Ready")
	flag.DurationVar(&config.PodStartDelay, "pod-start-delay", 10*time.Second, "how long a pod runs before it is Ready")
	flag.DurationVar(&config.PodStopDelay, "pod-stop-delay", 10*time.Second, "how long a deleted pod takes to stop")
	flag.DurationVar(&config.Quirks.ShutdownDelay, "shutdown-delay", 10*time.Second, "how long an instance takes to shut down")
	flag.IntVar(&config.ControllerQPS, "controller-qps", 200, "requests a second for each of Kubernetes' controllers")
	flag.Parse()
	config.Programs = sandbox.Programs{
		Sandbox:   filepath.Join(*bin, "mortise-sandbox"),
		Scheduler: filepath.Join(*bin, "mortise-scheduler"),
		Launcher:  filepath.Join(*bin, "mortise-launcher"),
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	benchmark, cases := run, strings.Split(*names, ",")
	switch {
	case *moves != "":
		benchmark, cases = runMoves, strings.Fields(*moves)
	case *latency != "":
		benchmark, cases = runLatency, strings.Fields(*latency)
	case *replay != "":
		benchmark, cases = runReplay, []string{*replay}
	case *bills != "":
		benchmark, cases = runBills, strings.Fields(*bills)
	case *prices != "":
		benchmark, cases = runPrices, strings.Fields(*prices)
	case *pools != "":
		benchmark, cases = writePools, strings.Fields(*pools)
	case *scale != "":
		benchmark, cases = runScale, strings.Fields(*scale)
	}
	err := benchmark(ctx, config, *data, cases)
	stop()
	if err != nil {
		fmt.Fprintf(os.Stderr, "live: %v\nThe logs are in %s/logs\n", err, config.Dir)
		os.Exit(1)
	}
}

func run(ctx context.Context, config sandbox.Config, data string, names []string) error {
	input, err := readInput(data, names)
	if err != nil {
		return err
	}
	config.Catalog = input.catalog
	s, err := sandbox.Start(ctx, config)
	if err != nil {
		return err
	}
	defer s.Stop()
	if err := prepare(ctx, s, generalPool(), input.daemonSets); err != nil {
		return err
	}

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	_, _ = fmt.Fprintln(table, "workload\tpods\tnodes\tUSD/h\tfirst launch\tlast launch\tall running\tall gone\t")
	var broken []error
	for _, w := range input.workloads {
		fmt.Fprintf(os.Stderr, "Running %s\n", w.name)
		r, err := measure(ctx, s, w)
		if err != nil {
			return errors.Join(append(broken, fmt.Errorf("%s: %w", w.name, err), table.Flush())...)
		}
		if r.broken != nil {
			broken = append(broken, fmt.Errorf("%s: %w", w.name, r.broken))
		}
		_, _ = fmt.Fprintf(table, "%s\t%d\t%d\t%.2f\t%.1f s\t%.1f s\t%.1f s\t%.1f s\t\n", w.name, r.pods, r.nodes, r.cost.Dollars(),
			r.firstLaunch.Seconds(), r.lastLaunch.Seconds(), r.running.Seconds(), r.gone.Seconds())
	}
	return errors.Join(append(broken, table.Flush())...)
}

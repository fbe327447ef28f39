package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/test/sandbox"
	"github.com/mortise-autoscaler/mortise/test/scenario"
)

const (
	// defaultControllerQPS is kube-controller-manager's own default.
	defaultControllerQPS = 20
	latencySamples       = 11

	withoutLookAhead = `{apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration, profiles: [{pluginConfig: [{name: Mortise, args: {lookAhead: false}}]}]}`
)

type latencyCase struct {
	run             func(*rig, context.Context, figureTable) error
	schedulerConfig string
	// controllerQPS, if set, saves time in a case that times no controller.
	controllerQPS int
}

var latencyCases = map[string]latencyCase{
	"pod":         {run: (*rig).timeOnePod},
	"hopeless":    {run: (*rig).timeBesideHopeless, controllerQPS: 200},
	"node":        {run: (*rig).timeOneNode},
	"surge":       {run: (*rig).timeSurge},
	"headroom":    {run: (*rig).timeHeadroom},
	"request":     {run: (*rig).timeRequest},
	"surge-blind": {run: (*rig).timeSurge, schedulerConfig: withoutLookAhead},
}

// runLatency runs some of latencyCases, each in a sandbox of its own.
func runLatency(ctx context.Context, config sandbox.Config, data string, names []string) (err error) {
	for _, name := range names {
		if latencyCases[name].run == nil {
			return fmt.Errorf("--latency %s: use some of %s", name, slices.Sorted(maps.Keys(latencyCases)))
		}
	}
	in, err := readInput(data, []string{"surge-4k"})
	if err != nil {
		return err
	}
	if data == "" {
		in.workloads = []workload{generatedSurge()}
	}
	table := newFigureTable(fmt.Sprintf("With controllers at %d requests a second", defaultControllerQPS))
	defer func() { err = errors.Join(err, table.Flush()) }()
	for _, name := range names {
		progress("Running %s", name)
		config.ControllerQPS = cmp.Or(latencyCases[name].controllerQPS, defaultControllerQPS)
		config.SchedulerConfig = latencyCases[name].schedulerConfig
		pool := scenario.Pool("m6i", "m6i.xlarge", "m6i.2xlarge", "m6i.4xlarge", "m6i.8xlarge", "m6i.12xlarge")
		if err := withRig(ctx, config, in, pool, func(ctx context.Context, r *rig) error { return latencyCases[name].run(r, ctx, table) }); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func generatedSurge() workload {
	return workload{"a generated surge", []*appsv1.Deployment{
		scenario.Deployment("small", 2000, "500m", "2Gi"), scenario.Deployment("medium", 1500, "1", "3Gi"), scenario.Deployment("large", 500, "3", "12Gi"),
	}}
}

func (r *rig) timeOnePod(ctx context.Context, table figureTable) error {
	var times []time.Duration
	for deployment := scenario.Deployment("one", 1, "1", "1Gi"); len(times) < latencySamples; {
		start := time.Now()
		pods, err := r.deploy(ctx, deployment)
		if err != nil {
			return err
		}
		called, err := r.fleetCallAfter(start)
		if err := errors.Join(err, scenario.Expect(!pods[0].unschedulable.IsZero(), "the pod was never marked unschedulable"), r.empty(ctx, deployment)); err != nil {
			return err
		}
		times = append(times, called.Sub(pods[0].unschedulable))
	}
	table.judgeMedian("One pod marked unschedulable, to CreateFleet received", times, 300*time.Millisecond)
	return nil
}

func (r *rig) timeBesideHopeless(ctx context.Context, table figureTable) error {
	const hopeless = 5000
	alone, err := r.timeProbes(ctx, "probe")
	if err != nil {
		return err
	}
	if _, err := r.deployHopeless(ctx, hopeless); err != nil {
		return err
	}
	// Their events are still being written.
	if err := sleep(ctx, time.Minute); err != nil {
		return err
	}
	beside, err := r.timeProbes(ctx, "late-probe")
	if err != nil {
		return err
	}
	table.report(fmt.Sprintf("One pod created at %d requests a second, to CreateFleet", r.config.ControllerQPS), summary(alone))
	table.judgeMedian(fmt.Sprintf("  beside %d pods that fit nowhere", hopeless), beside, rounded(median(alone)*105/100))
	return nil
}

func (r *rig) timeOneNode(ctx context.Context, table figureTable) error {
	var daemons []string
	for _, object := range r.daemonSets {
		// Tolerating nothing, their pods are not even created until the node is Ready.
		set := object.(*appsv1.DaemonSet).DeepCopy()
		set.Spec.Template.Spec.Tolerations, daemons = nil, append(daemons, set.Name)
		if err := r.Applier.Objects(ctx, set); err != nil {
			return err
		}
	}
	var toCreation, toDaemons, toPods []time.Duration
	for deployment := scenario.Deployment("ten", 10, "250m", "256Mi", scenario.TogetherIn(corev1.LabelHostname)); len(toPods) < latencySamples; {
		pods, err := r.deploy(ctx, deployment)
		if err != nil {
			return err
		}
		node := pods[0].node
		onNode := slices.DeleteFunc(r.podsOf(daemons...), func(pod podTimes) bool { return pod.node != node })
		if len(onNode) != len(daemons) {
			return fmt.Errorf("pods were bound to %s when it had %d of its %d daemons", node, len(onNode), len(daemons))
		}
		ready := r.readyAt(node)
		toCreation = append(toCreation, last(onNode, created).Sub(ready))
		toDaemons, toPods = append(toDaemons, last(onNode, bound).Sub(ready)), append(toPods, last(pods, bound).Sub(ready))
		if err := r.empty(ctx, deployment); err != nil {
			return err
		}
		// The controllers' clean-up uses the same allowance of requests.
		if _, err := r.awaitPods(ctx, 0, bound, daemons...); err != nil {
			return err
		}
		time.Sleep(2 * time.Second)
	}
	table.judgeMedian(fmt.Sprintf("One node Ready, to its %d daemons and then its 10 seated pods bound", len(daemons)), toPods, time.Second)
	table.report("  of which until Kubernetes has created the daemon pods", summary(toCreation))
	table.report("  and until they are bound", summary(toDaemons))
	return nil
}

// timeSurge waits for every pod to be bound, since until then another claim may come.
func (r *rig) timeSurge(ctx context.Context, table figureTable) error {
	surge := r.workloads[0]
	for _, deployment := range surge.deployments {
		idle := deployment.DeepCopy()
		idle.Spec.Replicas = new(int32(0))
		if err := r.Applier.Objects(ctx, idle); err != nil {
			return err
		}
	}
	planned, err := planCost(ctx, r.config.Programs, r.input, r.pool, surge.deployments)
	if err := errors.Join(err, r.Await(ctx, func() error { return r.CheckWorkloads(ctx) })); err != nil {
		return err
	}
	start := time.Now()
	pods, err := r.deploy(ctx, surge.deployments...)
	if err != nil {
		return err
	}
	claims, cost := r.claimsSince(start), liveCost(r.Sandbox)
	took, excess := claims[len(claims)-1].Sub(start), cost/planned-1
	tookText := fmt.Sprintf("%s, for %d claims", rounded(took), len(claims))
	costText := fmt.Sprintf("$%.2f an hour, %+.1f%% against $%.2f", cost, 100*excess, planned)
	if r.config.SchedulerConfig == withoutLookAhead {
		table.report(surge.name+" without look-ahead: scale-up, to the last claim created", tookText)
		table.report("  its cost, against mortise plan", costText)
	} else {
		table.judge(surge.name+": scale-up, to the last claim created", tookText, "3s", took <= 3*time.Second)
		table.report("  of which until Kubernetes has created a pod of each Deployment", rounded(r.allBegun(appsOf(surge.deployments)).Sub(start)).String())
		table.report("  and until the first claim", rounded(claims[0].Sub(start)).String())
		table.judge("  its cost, against mortise plan", costText, "within 2%", excess <= 0.02)
	}
	table.report(fmt.Sprintf("  until all %d pods are bound", len(pods)), rounded(last(pods, bound).Sub(start)).String())
	return nil
}

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/sandbox"
	"github.com/mortise-autoscaler/mortise/test/scenario"
)

const (
	// podsPerNode pods of podCPU fill an m5.4xlarge beside its daemons.
	podsPerNode = 40
	podCPU      = "380m"
	serviceSize = 100
	// For each node there are this many pods that fit nowhere, and this many in a burst.
	hopelessPerNode = 10
	burstPerNode    = 8
	// The stream is the same for every size of cluster, and fills ten nodes.
	streamPods = 10 * podsPerNode
	streamGap  = 100 * time.Millisecond

	// idleWindow is the period of the collections that Go forces, so that it always has one.
	idleWindow = 2 * time.Minute
	// memoryPatience covers three of the collections that Go forces in a quiet process.
	memoryPatience = 7 * time.Minute
	bursts         = 3
)

// scaleResult is what one size of cluster showed.
type scaleResult struct {
	nodes, pods int
	// isBrief leaves out the bursts and the pods that fit nowhere, which take half the time.
	isBrief                bool
	up, idle, stream, down usage
	// hopeless is the idle cluster's use while the pods that fit nowhere wait.
	hopeless usage
	// The readings are of the empty cluster, at the end of the way down, and when memory has returned.
	before, emptied, after                      reading
	defaultBursts, bursts, burstsBesideHopeless burstTimes
	// The times are each probe's until its launch.
	probes, probesBesideHopeless []time.Duration
}

// burstTimes are until each burst's last pod is bound: from its start, and from the last one's creation.
type burstTimes struct{ whole, behind []time.Duration }

// runScale runs a cluster of each size up and down, each in a sandbox of its own.
func runScale(ctx context.Context, config sandbox.Config, _ string, sizes []string) error {
	var results []*scaleResult
	for _, size := range sizes {
		number, isBrief := strings.CutSuffix(size, ":brief")
		count, err := strconv.Atoi(number)
		if err != nil || count < 1 || count > 5000 {
			return fmt.Errorf("--scale %s: use a number of nodes from 1 to 5000, with or without :brief", size)
		}
		results = append(results, &scaleResult{nodes: count, pods: count * podsPerNode, isBrief: isBrief})
	}
	config.WritesLog = filepath.Join(config.Dir, "logs", "writes.log")
	for _, result := range results {
		if err := os.RemoveAll(config.WritesLog); err != nil {
			return err
		}
		// Consolidation is on, since its searches are part of what a cluster costs.
		pool := scenario.Pool("scale", "m5.4xlarge")
		pool.Spec.Disruption.ConsolidationPolicy, pool.Spec.Disruption.ConsolidateAfter = v1alpha1.ConsolidateWhenEmptyOrUnderutilized, "10s"
		if err := withRig(ctx, config, generatedInput(), pool, result.measure); err != nil {
			return fmt.Errorf("%d nodes: %w", result.nodes, err)
		}
		if err := result.print(); err != nil {
			return err
		}
	}
	for i := 1; i < len(results); i++ {
		if err := printGrowth(results[i-1], results[i]); err != nil {
			return err
		}
	}
	return nil
}

// services splits pods into Deployments, of which every fifth spreads over zones.
func services(name string, pods int, cpu func(service int) string) (deployments []*appsv1.Deployment) {
	for i := 0; i*serviceSize < pods; i++ {
		var options []scenario.PodOption
		if i%5 == 0 {
			options = append(options, scenario.SpreadOver(corev1.LabelTopologyZone))
		}
		deployments = append(deployments, scenario.Deployment(fmt.Sprint(name, "-", i), int32(min(serviceSize, pods-i*serviceSize)), cpu(i), "1Gi", options...))
	}
	return deployments
}

func (s *scaleResult) measure(ctx context.Context, r *rig) (err error) {
	load := services("service", s.pods, func(int) string { return podCPU })
	type stage struct {
		name string
		run  func() error
	}
	steps := []stage{
		{"starting", func() error { s.before, err = r.read(); return err }},
		{"going up", func() error { s.up, err = r.meter(func() error { return r.goUp(ctx, load) }); return err }},
		{"idling", func() error { s.idle, err = r.meterIdle(ctx); return err }},
		{"adding a stream of pods", func() error { s.stream, err = r.meterStream(ctx); return err }},
	}
	if !s.isBrief {
		steps = append(steps,
			stage{"binding bursts", func() error { return s.compareSchedulers(ctx, r) }},
			stage{"adding pods that fit nowhere", func() error { return s.addHopeless(ctx, r) }},
		)
	}
	for _, step := range append(steps,
		stage{"going down", func() error { s.down, err = r.meter(func() error { return r.empty(ctx, load...) }); return err }},
		stage{"waiting for memory to return", func() error { return s.awaitMemory(ctx, r) }},
	) {
		progress("%s %d nodes: %s", time.Now().Format(time.TimeOnly), s.nodes, step.name)
		if err := step.run(); err != nil {
			return fmt.Errorf("%s: %w", step.name, err)
		}
	}
	return nil
}

func (r *rig) goUp(ctx context.Context, load []*appsv1.Deployment) error {
	if _, err := r.deploy(ctx, load...); err != nil {
		return err
	}
	return r.Await(ctx, func() error { return r.CheckAllRunning(ctx) })
}

// meterIdle first lets the writes that the last step caused run out, if they ever do.
func (r *rig) meterIdle(ctx context.Context) (usage, error) {
	const lull, tries = 15 * time.Second, 20
	for range tries {
		used, err := r.meter(func() error { return sleep(ctx, lull) })
		if err != nil {
			return used, err
		}
		if used.writes() == 0 {
			break
		}
	}
	return r.meter(func() error { return sleep(ctx, idleWindow) })
}

// meterStream scales a Deployment up by one pod at a time, and then takes it and its nodes away again.
func (r *rig) meterStream(ctx context.Context) (usage, error) {
	stream, nodes := scenario.Deployment("stream", 0, podCPU, "1Gi"), len(r.LiveInstances())
	if err := r.Applier.Objects(ctx, stream); err != nil {
		return usage{}, err
	}
	used, err := r.meter(func() error {
		start := time.Now()
		for pods := 1; pods <= streamPods; pods++ {
			time.Sleep(time.Until(start.Add(time.Duration(pods) * streamGap)))
			if err := r.ScaleDeployment(ctx, stream.Name, pods); err != nil {
				return err
			}
		}
		_, err := r.awaitPods(ctx, streamPods, bound, stream.Name)
		return err
	})
	if err != nil {
		return used, err
	}
	return used, r.shrinkTo(ctx, nodes, stream)
}

// shrinkTo scales Deployments to zero, and waits until at most so many nodes are left.
func (r *rig) shrinkTo(ctx context.Context, nodes int, deployments ...*appsv1.Deployment) error {
	if err := r.scaleToZero(ctx, deployments...); err != nil {
		return err
	}
	return r.Await(ctx, func() error {
		left := len(r.LiveInstances())
		return scenario.Expect(left <= nodes, "%d nodes remain, and there were %d", left, nodes)
	})
}

func sleep(ctx context.Context, length time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(length):
		return nil
	}
}

// compareSchedulers gives them bursts in turn, so that a change in the machine's load falls on both.
func (s *scaleResult) compareSchedulers(ctx context.Context, r *rig) error {
	for range bursts {
		if err := r.timeBurst(ctx, s.nodes*burstPerNode, corev1.DefaultSchedulerName, &s.defaultBursts); err != nil {
			return err
		}
		if err := r.timeBurst(ctx, s.nodes*burstPerNode, v1alpha1.SchedulerName, &s.bursts); err != nil {
			return err
		}
	}
	return nil
}

// timeBurst creates pods that fit in the nodes' spare room, faster than a controller would, and times them until all are bound.
func (r *rig) timeBurst(ctx context.Context, count int, scheduler string, into *burstTimes) error {
	const app = "burst"
	pods, start := r.Kube.CoreV1().Pods(metav1.NamespaceDefault), time.Now()
	if err := forEachOfBurst(ctx, count, func(ctx context.Context, name string) error {
		pod := scenario.Pod(app, "1m", "1Mi", scenario.ScheduledBy(scheduler))
		pod.Name = name
		_, err := pods.Create(ctx, pod, metav1.CreateOptions{})
		return err
	}); err != nil {
		return err
	}
	times, err := r.awaitPods(ctx, count, bound, app)
	if err != nil {
		return err
	}
	// One request for all would outlast the minute that the API server allows.
	if err := forEachOfBurst(ctx, count, func(ctx context.Context, name string) error {
		return pods.Delete(ctx, name, *metav1.NewDeleteOptions(0))
	}); err != nil {
		return err
	}
	if _, err := r.awaitPods(ctx, 0, bound, app); err != nil {
		return err
	}
	end := last(times, bound)
	into.whole, into.behind = append(into.whole, end.Sub(start)), append(into.behind, end.Sub(last(times, created)))
	progress("  %s bound %d pods in %s", scheduler, count, rounded(end.Sub(start)))
	// The schedulers' events are still being written.
	return sleep(ctx, 5*time.Second)
}

func forEachOfBurst(ctx context.Context, count int, act func(ctx context.Context, name string) error) error {
	const clients = 16
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	workqueue.ParallelizeUntil(ctx, clients, count, func(i int) {
		if err := act(ctx, fmt.Sprint("burst-", i)); err != nil {
			fail(err)
		}
	})
	return context.Cause(ctx)
}

// timeProbes times pods that each need a node, from their creation to the launch.
func (r *rig) timeProbes(ctx context.Context, name string) (times []time.Duration, _ error) {
	var deployments []*appsv1.Deployment
	// Beside large daemons a probe gets a node that has room for a second.
	alone := func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 8000, HostPort: 8000}}
	}
	for i := range latencySamples {
		deployments = append(deployments, scenario.Deployment(fmt.Sprint(name, "-", i), 1, "15300m", "1Gi", alone))
		pods, err := r.deploy(ctx, deployments[i])
		if err != nil {
			return nil, err
		}
		called, err := r.fleetCallAfter(pods[0].created)
		if err != nil {
			return nil, err
		}
		times = append(times, called.Sub(pods[0].created))
		progress("  a launch took %s", rounded(times[i]))
	}
	return times, r.shrinkTo(ctx, len(r.LiveInstances())-latencySamples, deployments...)
}

// deployHopeless adds pods that fit nowhere, and waits until each has been told.
func (r *rig) deployHopeless(ctx context.Context, pods int) ([]*appsv1.Deployment, error) {
	hopeless := services("hopeless", pods, func(service int) string { return strconv.Itoa(100 + service) })
	for _, deployment := range hopeless {
		if err := r.Applier.Objects(ctx, deployment); err != nil {
			return nil, err
		}
	}
	_, err := r.awaitPods(ctx, pods, refused, appsOf(hopeless)...)
	return hopeless, err
}

func (s *scaleResult) addHopeless(ctx context.Context, r *rig) (err error) {
	if s.probes, err = r.timeProbes(ctx, "probe"); err != nil {
		return err
	}
	hopeless, err := r.deployHopeless(ctx, s.nodes*hopelessPerNode)
	if err != nil {
		return err
	}
	if s.hopeless, err = r.meterIdle(ctx); err != nil {
		return err
	}
	for range bursts {
		if err := r.timeBurst(ctx, s.nodes*burstPerNode, v1alpha1.SchedulerName, &s.burstsBesideHopeless); err != nil {
			return err
		}
	}
	if s.probesBesideHopeless, err = r.timeProbes(ctx, "late-probe"); err != nil {
		return err
	}
	return r.scaleToZero(ctx, hopeless...)
}

func (s *scaleResult) awaitMemory(ctx context.Context, r *rig) (err error) {
	s.emptied, err = r.read()
	for s.after = s.emptied; err == nil && time.Since(s.emptied.time) < memoryPatience; {
		if s.returned(sandbox.Scheduler) >= memoryToReturn && s.returned(sandbox.Launcher) >= memoryToReturn {
			break
		}
		if err = sleep(ctx, 5*time.Second); err == nil {
			s.after, err = r.read()
		}
	}
	return err
}

// growthMiB is how far a program's memory rose above that of the empty cluster.
func (s *scaleResult) growthMiB(program sandbox.Program) float64 {
	last := s.emptied.processes[program]
	return last.peakMiB - last.codeMiB - s.before.processes[program].ownMiB
}

// returned is the share of that growth which the program has given back.
func (s *scaleResult) returned(program sandbox.Program) float64 {
	return min(1, 1-(s.after.processes[program].ownMiB-s.before.processes[program].ownMiB)/max(1, s.growthMiB(program)))
}

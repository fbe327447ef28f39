package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/sandbox"
	"github.com/mortise-autoscaler/mortise/test/scenario"
)

const (
	// quietFor is how long there must be no move for a cluster to count as settled. The search is never put off so long.
	quietFor = 35 * time.Second

	shrunkPods     = 1000
	maxUnavailable = 2
)

// moveCase is one case of the deschedule benchmark, in a sandbox of its own with default disruption settings.
type moveCase struct {
	*sandbox.Sandbox
	input
	programs sandbox.Programs
	pool     *v1alpha1.NodePool
	table    figureTable
}

// runMoves runs cases named settle:WORKLOAD, shrink:WORKLOAD and roll.
func runMoves(ctx context.Context, config sandbox.Config, data string, cases []string) error {
	runners := map[string]func(*moveCase, context.Context) error{"settle": (*moveCase).settle, "shrink": (*moveCase).shrink, "roll": (*moveCase).roll}
	for _, name := range cases {
		kind, workload, _ := strings.Cut(name, ":")
		if runners[kind] == nil || (workload == "") != (kind == "roll") {
			return fmt.Errorf("--moves %s: use settle:WORKLOAD, shrink:WORKLOAD or roll", name)
		}
		in, err := readInput(data, strings.Fields(workload))
		if err != nil {
			return err
		}
		fmt.Fprintf(os.Stderr, "Running %s\n", name)
		config.Catalog = in.catalog
		s, err := sandbox.Start(ctx, config)
		if err != nil {
			return err
		}
		caseCtx, cancel := context.WithTimeout(ctx, timeout)
		c := &moveCase{s, in, config.Programs, generalPool(), newFigureTable(name)}
		err = errors.Join(runners[kind](c, caseCtx), c.reportHolds(), errors.Join(s.Crashes()...), c.table.Flush())
		cancel()
		s.Stop()
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// apply applies workloads to the empty cluster, one by one, and waits until it has settled.
func (c *moveCase) apply(ctx context.Context, deployments []*appsv1.Deployment) (*observer, error) {
	c.pool.Spec.Disruption = v1alpha1.Disruption{}
	if err := prepare(ctx, c.Sandbox, c.pool, c.daemonSets); err != nil {
		return nil, err
	}
	o, err := observe(ctx, c.Sandbox)
	for _, deployment := range deployments {
		if err == nil {
			err = c.Applier.Objects(ctx, deployment)
		}
	}
	if err != nil {
		return nil, err
	}
	return o, c.awaitSettled(ctx, o)
}

func (c *moveCase) awaitSettled(ctx context.Context, o *observer) error {
	for {
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for the cluster to settle: %w", ctx.Err())
		case <-time.After(time.Second):
		}
		if o.isQuiet(quietFor) && c.CheckAllRunning(ctx) == nil {
			return nil
		}
	}
}

func (c *moveCase) settle(ctx context.Context) error {
	deployments := c.workloads[0].deployments
	o, err := c.apply(ctx, deployments)
	if err != nil {
		return err
	}
	over, err := c.compareWithPlan(ctx, "Cost", deployments)
	if err != nil {
		return err
	}
	seen := o.figures()
	c.table.judgeAtMost("Above a fresh plan", "%.1f%%", over, 5)
	c.table.judgeAtMost("Pods evicted", "%.1f%%", 100*float64(seen.evictions)/float64(replicas(deployments)), 10)
	c.table.report("Settled after", fmt.Sprintf("%.0f s and %d moves", seen.settled.Seconds(), seen.moves))
	return nil
}

// shrink deletes every second service of a workload's first pods, on nodes of up to 32 vCPUs.
func (c *moveCase) shrink(ctx context.Context) error {
	spec := &c.pool.Spec.Template.Spec
	spec.Requirements = append(spec.Requirements, v1alpha1.Requirement{Key: v1alpha1.LabelInstanceCPU, Operator: v1alpha1.OperatorLte, Values: []string{"32"}})
	var all, kept []*appsv1.Deployment
	for _, deployment := range c.workloads[0].deployments {
		if *deployment.Spec.Replicas = min(*deployment.Spec.Replicas, int32(shrunkPods-replicas(all))); *deployment.Spec.Replicas > 0 {
			all = append(all, deployment)
		}
	}
	o, err := c.apply(ctx, all)
	if err != nil {
		return err
	}
	if _, err := c.compareWithPlan(ctx, "Cost before", all); err != nil {
		return err
	}
	o.reset()
	for i, deployment := range all {
		if i%2 == 0 {
			kept = append(kept, deployment)
		} else if err := c.Applier.Delete(ctx, deployment); err != nil {
			return err
		}
	}
	if err := c.awaitSettled(ctx, o); err != nil {
		return err
	}
	over, err := c.compareWithPlan(ctx, "Cost after", kept)
	if err != nil {
		return err
	}
	seen := o.figures()
	c.table.judgeAtMost("Above a fresh plan", "%.1f%%", over, 8)
	c.table.judgeAtMost(fmt.Sprint("Until no move came for ", quietFor), "%.0f s", seen.settled.Seconds(), 7*60)
	c.table.judgeAtMost("Evictions for each pod that moved", "%.2f", float64(seen.evictions)/float64(seen.movedPods), 1.1)
	seen.judgeMoves(c.table)
	return nil
}

// roll releases a new image to 50 nodes whose pods are all under PodDisruptionBudgets.
func (c *moveCase) roll(ctx context.Context) error {
	scenario.Require(c.pool, corev1.LabelInstanceTypeStable, "m6i.xlarge")
	var deployments []*appsv1.Deployment
	for i := range 10 {
		deployment := scenario.Deployment(fmt.Sprint("service-", i), 20, []string{"1", "500m"}[i%2], "1Gi")
		deployments = append(deployments, deployment)
		pdb := &policyv1.PodDisruptionBudget{
			ObjectMeta: deployment.ObjectMeta,
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: deployment.Spec.Selector, MaxUnavailable: new(intstr.FromInt32(maxUnavailable))},
		}
		if err := c.Applier.Objects(ctx, pdb); err != nil {
			return err
		}
	}
	o, err := c.apply(ctx, deployments)
	if err != nil {
		return err
	}
	old := c.LiveInstances()
	o.reset()
	if err := c.Fault("release-images"); err != nil {
		return err
	}
	if err := c.awaitSettled(ctx, o); err != nil {
		return err
	}
	now, left := c.LiveInstances(), 0
	for _, instance := range now {
		if instance.Image.ID == old[0].Image.ID {
			left++
		}
	}
	seen := o.figures()
	c.table.report("Nodes", fmt.Sprintf("%d became %d in %.0f s", len(old), len(now), seen.settled.Seconds()))
	c.table.judgeAtMost("Nodes left with the old image", "%.0f", float64(left), 0)
	c.table.judgeAtMost("Evictions for each pod", "%.2f", float64(seen.evictions)/float64(replicas(deployments)), 1)
	c.table.judgeAtMost("Pods of one service not Ready at once", "%.0f", float64(seen.mostUnavailable), maxUnavailable)
	seen.judgeMoves(c.table)
	return nil
}

func replicas(deployments []*appsv1.Deployment) (pods int) {
	for _, deployment := range deployments {
		pods += int(*deployment.Spec.Replicas)
	}
	return pods
}

// compareWithPlan sets what the cluster costs beside what mortise plan makes of the same workloads, and returns the excess in percent.
func (c *moveCase) compareWithPlan(ctx context.Context, what string, deployments []*appsv1.Deployment) (float64, error) {
	planned, err := planCost(ctx, c.programs, c.input, c.pool, deployments)
	if err != nil {
		return 0, err
	}
	cost := liveCost(c.Sandbox)
	c.table.report(what, fmt.Sprintf("$%.2f/h on %d nodes; a fresh plan: $%.2f", cost, len(c.LiveInstances()), planned))
	return 100 * (cost/planned - 1), nil
}

var heldUpBuying = regexp.MustCompile(`heldUpBuying="([^"]+)"`)

// reportHolds reads from the scheduler's log how long each pass that began a move could have kept buying waiting.
func (c *moveCase) reportHolds() error {
	log, err := os.ReadFile(c.LogFile(string(sandbox.Scheduler)))
	var holds []time.Duration
	for _, match := range heldUpBuying.FindAllSubmatch(log, -1) {
		hold, parseErr := time.ParseDuration(string(match[1]))
		holds, err = append(holds, hold), errors.Join(err, parseErr)
	}
	if len(holds) > 0 {
		c.table.report("The start of a move held up buying", summary(holds))
	}
	return err
}

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/test/scenario"
)

const (
	bufferDefinition = "manifests/components/headroom/autoscaling.x-k8s.io_capacitybuffers.yaml"
	roomForOne       = `{apiVersion: autoscaling.x-k8s.io/v1beta1, kind: CapacityBuffer, metadata: {name: spare}, spec: {scalableRef: {apiGroup: apps, kind: Deployment, name: web}, replicas: 1}}`
)

// timeHeadroom adds one pod after another. Each needs a node of its own, so without the buffer each would wait for a launch.
func (r *rig) timeHeadroom(ctx context.Context, table figureTable) error {
	definition, err := os.ReadFile(bufferDefinition)
	if err != nil {
		return fmt.Errorf("run this from the repository's root: %w", err)
	}
	web := scenario.Deployment("web", 1, "3", "1Gi", scenario.OnePerNode())
	if err := r.Applier.YAML(ctx, string(definition)); err != nil {
		return err
	}
	if _, err := r.deploy(ctx, web); err != nil {
		return err
	}
	if err := r.Applier.YAML(ctx, roomForOne); err != nil {
		return err
	}
	var times []time.Duration
	waited := 0
	for range latencySamples {
		*web.Spec.Replicas++
		if err := r.awaitOpenNodes(ctx, int(*web.Spec.Replicas)); err != nil {
			return err
		}
		pods, err := r.deploy(ctx, web)
		if err != nil {
			return err
		}
		pod := slices.MaxFunc(pods, func(a, b podTimes) int { return a.created.Compare(b.created) })
		if times = append(times, pod.bound.Sub(pod.created)); !pod.unschedulable.IsZero() || r.readyAt(pod.node).After(pod.created) {
			waited++
		}
	}
	table.judge("A pod that headroom covers", fmt.Sprintf("%d of %d were ever unschedulable", waited, len(times)), "bound with no launch in its way", waited == 0)
	table.report("  from its creation until it is bound", summary(times))
	return nil
}

// awaitOpenNodes also waits out Kubernetes' own taints, which linger on a node that has just opened.
func (r *rig) awaitOpenNodes(ctx context.Context, count int) error {
	return r.Await(ctx, func() error {
		nodes, err := r.Kube.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		open := slices.DeleteFunc(nodes.Items, func(node corev1.Node) bool { return node.Spec.Unschedulable || len(node.Spec.Taints) > 0 })
		return errors.Join(err, scenario.Expect(len(open) >= count, "%d of %d nodes are open", len(open), count))
	})
}

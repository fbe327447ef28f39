package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/scenario"
)

// timeRequest takes one sample, since a second would meet the rate limits that the first has used up.
func (r *rig) timeRequest(ctx context.Context, table figureTable) error {
	const nodes = 64
	onGPUs := []scenario.PodOption{scenario.GPUs(1), scenario.Selecting(v1alpha1.LabelNodePool, "gpu")}
	if err := r.Applier.Objects(ctx, scenario.Pool("gpu", "g5.xlarge", "g6.xlarge"), scenario.PodTemplate("train", "2", "4Gi", onGPUs...)); err != nil {
		return err
	}
	if err := r.Await(ctx, func() error {
		pool, err := r.Mortise.NodePools().Get(ctx, "gpu", metav1.GetOptions{})
		return errors.Join(err, scenario.Expect(meta.IsStatusConditionTrue(pool.Status.Conditions, v1alpha1.ConditionReady), "the pool is not Ready"))
	}); err != nil {
		return err
	}
	start := time.Now()
	if err := r.Applier.YAML(ctx, scenario.Request("train", nodes)); err != nil {
		return err
	}
	if err := r.awaitOpenNodes(ctx, nodes); err != nil {
		return err
	}
	instances, places, launched := r.EC2.Instances(), sets.Set[string]{}, start
	for _, instance := range instances {
		if places.Insert(instance.Type + " in " + instance.Zone); instance.LaunchedAt.After(launched) {
			launched = instance.LaunchedAt
		}
	}
	claims, took := r.claimsSince(start), launched.Sub(start)
	table.judge(fmt.Sprintf("A request for %d GPU nodes, to the last instance launched", nodes), rounded(took).String(), "2s", took <= 2*time.Second)
	table.report("  of which until the last claim is created", rounded(claims[len(claims)-1].Sub(start)).String())
	table.judge("  its instances", fmt.Sprint(len(instances), " of ", sets.List(places)), "one type and zone", len(instances) == nodes && len(places) == 1)
	return nil
}

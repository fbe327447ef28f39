package main

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/timeline"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/hypothetical"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/profile"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
	"github.com/mortise-autoscaler/mortise/test/bench/workload"
)

// Cases that only Mortise runs. They take their pool and daemons from the first case with the general pool.
const (
	onePod       = "one-pod/large-cluster"
	oneSpreadPod = "one-spread-pod/large-cluster"
	removals     = "100-removals/large-cluster"
	hopeless     = "hopeless-5k/general"
)

var ownCases = []string{onePod, oneSpreadPod, removals, hopeless}

// solve plans one case with a new planner, so that nothing is cached.
func solve(ctx context.Context, data, name string) (workload.Measurement, error) {
	var measured workload.Measurement
	name, hasClaims := strings.CutPrefix(name, claimsPrefix)
	input, err := inputOf(data, name)
	if err != nil {
		return measured, err
	}
	pool := &v1alpha1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "bench"}}
	state := snapshot.Snapshot{Pools: []snapshot.Pool{{NodePool: pool, InstanceTypes: input.InstanceTypes}}}
	for _, pod := range input.Daemons {
		state.Daemons = append(state.Daemons, daemons.New(pod))
	}
	if hasClaims {
		if state.Devices, err = claimGPUs(input.Pods); err != nil {
			return measured, err
		}
	}
	if strings.HasSuffix(name, "/large-cluster") {
		state.Nodes = largeCluster(input)
	}

	config := planner.Config{Client: fake.NewSimpleClientset()}
	config.Informers = informers.NewSharedInformerFactory(config.Client, 0)
	if config.Profile, _, err = profile.Load(""); err != nil {
		return measured, err
	}
	p, err := planner.New(ctx, config)
	if err != nil {
		return measured, err
	}
	config.Informers.Start(ctx.Done())
	if err := config.Informers.WaitForCacheSyncWithContext(ctx).AsError(); err != nil {
		return measured, err
	}

	if name == removals {
		return planRemovals(ctx, p, state)
	}
	var result planner.Result
	err = measured.Time(func() (err error) {
		if hasClaims {
			state.Pools[0].InstanceTypes = state.Devices.Equip(input.InstanceTypes)
		}
		result, err = p.Plan(ctx, state, demand.Of(input.Pods))
		return err
	})
	measured.Pods, measured.Nodes, measured.Unplaced = len(input.Pods), len(result.NewNodes), len(result.Unplaced)
	for _, node := range result.NewNodes {
		measured.Cost += node.Offerings[0].Price.Dollars()
	}
	return measured, err
}

// planRemovals plans the pods of one node after another onto the rest, as the deschedule loop does.
func planRemovals(ctx context.Context, p *planner.Planner, state snapshot.Snapshot) (workload.Measurement, error) {
	const nodes = 100
	var measured workload.Measurement
	state.Pools = nil
	err := measured.Time(func() error {
		for i := range nodes {
			var moving []*corev1.Pod
			for _, pod := range state.Nodes[i].Info.GetPods() {
				if daemons.Of(pod.GetPod()) == "" {
					moving = append(moving, pod.GetPod())
				}
			}
			whole := state.Nodes[i]
			state.Nodes[i].Leaving, state.Nodes[i].Info = true, snapshot.WithoutPods(whole.Info, moving)
			result, err := p.Plan(ctx, state, demand.Of(moving))
			if err != nil {
				return err
			}
			state.Nodes[i] = whole
			measured.Pods, measured.Unplaced = measured.Pods+len(moving), measured.Unplaced+len(result.Unplaced)
		}
		return nil
	})
	return measured, err
}

func inputOf(data, name string) (workload.Input, error) {
	var pods []*corev1.Pod
	switch name {
	case onePod:
		pods = append(pods, workload.Pod("app-7", "new", largePodMilliCPU, 1024, ""))
	case oneSpreadPod:
		pods = append(pods, workload.Pod("app-7", "new", largePodMilliCPU, 1024, timeline.ZoneSpread))
	case removals:
	case hopeless:
		for i := range int64(5000) {
			pods = append(pods, workload.Pod(fmt.Sprint("app-", i/10), fmt.Sprint("huge-", i), 2_000_000+i/10, 1024, ""))
		}
	default:
		found, err := workload.Find(data, name)
		if err != nil {
			return workload.Input{}, err
		}
		return found.Input()
	}
	cases, err := workload.Cases(data)
	if err != nil {
		return workload.Input{}, err
	}
	for _, c := range cases {
		if c.Pool == "general" {
			input, err := c.Input()
			input.Pods = pods
			return input, err
		}
	}
	return workload.Input{}, fmt.Errorf("%s needs a case with the general pool", name)
}

// largePodMilliCPU is more than any node of the large cluster has free.
const largePodMilliCPU = 4000

// largeCluster returns 5,000 nodes with 30 pods each, daemons among them.
// A tenth of the services have anti-affinity, and a tenth a spread.
func largeCluster(input workload.Input) []snapshot.Node {
	const nodes, podsPerNode, services = 5000, 30, 2000
	var shape v1alpha1.InstanceType
	for _, t := range input.InstanceTypes {
		if t.Name == "m6i.2xlarge" {
			shape = t
		}
	}
	cluster := make([]snapshot.Node, nodes)
	for i := range cluster {
		node := hypothetical.Node(fmt.Sprint("node-", i), shape.Labels, nil, shape.Allocatable)
		node.Labels[corev1.LabelTopologyZone] = workload.Zones[i%len(workload.Zones)]
		info := framework.NewNodeInfo()
		info.SetNode(node)
		for _, daemon := range input.Daemons {
			info.AddPod(daemon.DeepCopy())
		}
		for slot := len(input.Daemons); slot < podsPerNode; slot++ {
			service, constraint := (i*(podsPerNode-len(input.Daemons))+slot)%services, timeline.Constraint("")
			switch service % 10 {
			case 0:
				constraint = timeline.HostAnti
			case 7:
				constraint = timeline.ZoneSpread
			}
			pod := workload.Pod(fmt.Sprint("app-", service), fmt.Sprint("pod-", i, "-", slot), 250, 1024, constraint)
			pod.Spec.NodeName = node.Name
			info.AddPod(pod)
		}
		cluster[i].Info = info
	}
	return cluster
}

package simulation

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/bill"
	ec2 "github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// shortestBill is EC2's.
const shortestBill = time.Minute

// meter keeps the bill.
type meter struct {
	bill      bill.Run
	instances map[string]*instance
	// pods and pending are how many there have been since counted.
	pods, pending int
	counted       time.Duration
	// committed and covered have held since applied.
	committed, covered v1alpha1.Price
	applied            time.Duration
}

type phase int

const (
	booting phase = iota
	serving
	draining
)

// instance is one that is billed.
type instance struct {
	// price is what is paid now for bought, on top of the commitments and with the nodeCost.
	price, nodeCost v1alpha1.Price
	bought          snapshot.Billed
	phase           phase
	// The bill has its time from launched to billed.
	launched, billed time.Duration
	// These are in units of worth.
	allocatable, pods, daemons float64
}

// worth adds resources up in CPUs, by what each commonly adds to an instance's price.
func worth(resources corev1.ResourceList) float64 {
	const gibPerCPU, cpusPerGPU = 10, 20
	gpus := resources[ec2.ResourceNVIDIAGPU]
	return resources.Cpu().AsApproximateFloat64() + resources.Memory().AsApproximateFloat64()/(gibPerCPU<<30) +
		cpusPerGPU*gpus.AsApproximateFloat64()
}

func (c *Cluster) startBilling(claim *v1alpha1.NodeClaim, got v1alpha1.ClaimOffering) {
	if c.bill.Launches++; c.instances == nil {
		c.instances = map[string]*instance{}
	}
	pool := snapshot.Pool{
		NodePool: cmp.Or(c.NodePools.Get(claim.Spec.NodePool), &v1alpha1.NodePool{}), InstanceTypes: c.catalogs[claim.Spec.NodeClass],
	}
	c.instances[claim.Name] = &instance{
		price: got.Price + pool.NodePool.Spec.NodeCost, nodeCost: pool.NodePool.Spec.NodeCost, bought: pool.Prices().Billed(got),
		launched: c.Elapsed(), billed: c.Elapsed(),
	}
	c.applyCommitments()
}

// enter moves an instance to another phase. allocatable is its node's, when that opens.
func (c *Cluster) enter(name string, next phase, allocatable corev1.ResourceList) {
	i := c.instances[name]
	c.charge(i, c.Elapsed())
	if i.phase = next; allocatable != nil {
		i.allocatable = worth(allocatable)
	}
}

func (c *Cluster) stopBilling(name string) {
	if i := c.instances[name]; i != nil {
		c.charge(i, max(c.Elapsed(), i.launched+shortestBill))
		delete(c.instances, name)
		c.applyCommitments()
	}
}

func (c *Cluster) charge(i *instance, until time.Duration) {
	dollars, parts := i.price.Dollars()*max(until-i.billed, 0).Hours(), &c.bill.Breakdown
	i.billed, c.bill.Dollars = max(until, i.billed), c.bill.Dollars+dollars
	switch i.phase {
	case booting:
		parts.Booting += dollars
	case draining:
		parts.Draining += dollars
	case serving:
		pods, daemons := dollars*i.pods/i.allocatable, dollars*i.daemons/i.allocatable
		parts.Pods, parts.Daemons, parts.UnusedRoom = parts.Pods+pods, parts.Daemons+daemons, parts.UnusedRoom+dollars-pods-daemons
	}
}

// meterPod counts a pod from its creation until it finishes or is told to stop. It is pending until it is bound.
func (c *Cluster) meterPod(before, after *corev1.Pod) {
	c.countPods()
	for sign, pod := range []*corev1.Pod{before, after} {
		if sign = 2*sign - 1; pod == nil || pod.DeletionTimestamp != nil {
			continue
		}
		i, isDaemon := c.instances[pod.Spec.NodeName], daemons.Is(pod)
		if !isDaemon {
			c.pods += sign
		}
		if i == nil {
			c.pending += sign
			continue
		}
		if c.charge(i, c.Elapsed()); isDaemon {
			i.daemons += float64(sign) * worth(room.Requests(pod))
		} else {
			i.pods += float64(sign) * worth(room.Requests(pod))
		}
	}
}

func (c *Cluster) countPods() {
	passed := c.Elapsed() - c.counted
	c.bill.PodDays += float64(c.pods) * passed.Hours() / 24
	c.bill.PendingPodSeconds += float64(c.pending) * passed.Seconds()
	c.counted += passed
}

func (c *Cluster) sample() bill.Sample {
	var cost v1alpha1.Price
	for _, i := range c.instances {
		cost += i.price
	}
	return bill.Sample{Second: c.Elapsed().Seconds(), HourlyCost: cost.Dollars(), Nodes: len(c.instances), Pods: c.pods}
}

// Bill returns the figures so far, without samples.
func (c *Cluster) Bill() bill.Run {
	c.applyCommitments()
	c.countPods()
	for _, name := range slices.Sorted(maps.Keys(c.instances)) {
		c.charge(c.instances[name], c.Elapsed())
	}
	run := c.bill
	for _, name := range slices.Sorted(maps.Keys(c.instances)) {
		i := c.instances[name]
		rest := i.price.Dollars() * max(i.launched+shortestBill-i.billed, 0).Hours()
		run.Dollars, run.Breakdown.Booting = run.Dollars+rest, run.Breakdown.Booting+rest
	}
	run.UnplacedPods = c.pending
	return run
}

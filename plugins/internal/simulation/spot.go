package simulation

import (
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/spotrisk"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// These are EC2's and the launcher's.
const (
	spotWarning   = 2 * time.Minute
	reclaimedFor  = 3 * time.Minute
	countingEvery = time.Hour
)

// Spot is a model of interruptions. In the zero value there are none.
type Spot struct {
	// Rates are dealt to the instance types at random.
	Rates []float64
	Seed  uint64
	// Advice is what Mortise starts from. With IsTold it starts from the true rates, and with IsBlind it learns nothing.
	Advice          spotrisk.Advice
	IsTold, IsBlind bool
}

// RateOf returns a type's true rate.
func (s Spot) RateOf(instanceType string) float64 {
	if len(s.Rates) == 0 {
		return 0
	}
	name := fnv.New64a()
	_, _ = name.Write([]byte(instanceType))
	return s.Rates[rand.New(rand.NewPCG(s.Seed, name.Sum64())).IntN(len(s.Rates))]
}

// spotMarket is the state of that model.
type spotMarket struct {
	luck    *rand.Rand
	history *spotrisk.History
	// reclaimed says until when a type is not offered as spot in a zone.
	reclaimed map[[2]string]time.Time
}

func (c *Cluster) startSpotMarket() {
	c.spotMarket = spotMarket{luck: rand.New(rand.NewPCG(c.Spot.Seed, 0)), reclaimed: map[[2]string]time.Time{}}
	advice := c.Spot.Advice
	if c.Spot.IsTold {
		advice = spotrisk.Advice{}
		for _, pool := range c.Pools {
			for _, t := range pool.InstanceTypes {
				advice[t.Name] = c.Spot.RateOf(t.Name)
			}
		}
	}
	if !c.Spot.IsBlind {
		c.history = spotrisk.NewHistory(advice)
	}
	if len(advice) > 0 {
		c.publishSpot()
	}
	if len(c.Spot.Rates) > 0 {
		c.after(countingEvery, c.countSpotHours)
	}
}

func (c *Cluster) countSpotHours() {
	for _, claim := range c.Claims.All() {
		if s := claim.Status; s.CapacityType == v1alpha1.CapacityTypeSpot {
			c.history.Ran(s.InstanceType, s.Zone, countingEvery, c.clock.Now())
		}
	}
	c.history.Fade(c.clock.Now())
	c.publishSpot()
	c.after(countingEvery, c.countSpotHours)
}

// drawInterruption decides when EC2 will want a new instance back.
func (c *Cluster) drawInterruption(claim string, got v1alpha1.ClaimOffering) {
	const hoursInYear = 366 * 24
	rate := c.Spot.RateOf(got.InstanceType)
	if rate == 0 || got.CapacityType != v1alpha1.CapacityTypeSpot {
		return
	}
	if hours := c.luck.ExpFloat64() / spotrisk.PerHour(rate); hours < hoursInYear {
		c.after(time.Duration(hours*float64(time.Hour)), func() { c.reclaim(claim) })
	}
}

// reclaim does what EC2 and the launcher do about an interruption, unless the node is leaving anyway.
func (c *Cluster) reclaim(name string) {
	claim, now := c.Claims.Get(name), c.clock.Now()
	if claim == nil || claim.DeletionTimestamp != nil {
		return
	}
	c.bill.Interruptions++
	for _, pod := range c.podsBy(indexNode, name) {
		if snapshot.IsWorkload(pod) && pod.DeletionTimestamp == nil {
			c.bill.InterruptedPods++
		}
	}
	c.history.Interrupted(claim.Status.InstanceType, claim.Status.Zone, now)
	c.reclaimed[[2]string{claim.Status.InstanceType, claim.Status.Zone}] = now.Add(reclaimedFor)
	c.publishSpot()
	c.after(reclaimedFor, c.publishSpot)
	c.Claims.change(claim, func(claim *v1alpha1.NodeClaim) {
		claim.Status.InterruptionTime = &metav1.Time{Time: now.Add(spotWarning)}
		c.setConditions(claim, v1alpha1.ConditionInterrupted)
	})
	c.fail(c.Claims.delete(name))
	c.after(spotWarning, func() {
		if latest := c.Claims.Get(name); latest != nil {
			c.terminate(latest)
		}
	})
}

// publishSpot brings the rates and the stock of the spot offerings up to date.
func (c *Cluster) publishSpot() {
	for _, class := range slices.Sorted(maps.Keys(c.catalogs)) {
		slice := c.Slices.Get(class)
		types, isChanged := slices.Clone(slice.Spec.InstanceTypes), false
		for i, t := range types {
			offerings := slices.Clone(c.catalogs[class][i].Offerings)
			c.history.Rate(t.Name, offerings)
			for j, o := range offerings {
				if o.CapacityType == v1alpha1.CapacityTypeSpot && c.clock.Now().Before(c.reclaimed[[2]string{t.Name, o.Zone}]) {
					offerings[j].Available, offerings[j].Reason = false, v1alpha1.ReasonNoCapacity
				}
			}
			types[i].Offerings, isChanged = offerings, isChanged || !slices.Equal(offerings, t.Offerings)
		}
		if isChanged {
			c.Slices.change(slice, func(slice *v1alpha1.CatalogSlice) { slice.Spec.InstanceTypes = types })
		}
	}
}

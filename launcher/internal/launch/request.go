package launch

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/nodeclass"
	"github.com/mortise-autoscaler/mortise/launcher/internal/pricing"
)

const (
	// CreateFleet refuses a request that is too large, at a size that AWS does not state.
	maxTypes   = 60
	maxOptions = 240
	// maxTemplates is how many launch templates one CreateFleet call may name.
	maxTemplates = 50
	// MaxRisePercent is how far an offering's price may have risen since the plan.
	MaxRisePercent    = 25
	parallelTemplates = 8
)

// setback is why claims have no instance. Unless it is final they are tried again.
type setback struct {
	reason, message string
	final           bool
}

// prepare builds the launch for claims that are alike, from those of their offerings that stand a chance.
func (l *Launcher) prepare(ctx context.Context, claims []*v1alpha1.NodeClaim) (*v1alpha1.Launch, *setback) {
	spec := claims[0].Spec
	class := l.Classes.Get(spec.NodeClass)
	if class == nil {
		if l.Cluster.Class(spec.NodeClass) == nil {
			return nil, &setback{v1alpha1.ReasonLaunchError, fmt.Sprintf("EC2NodeClass %s does not exist", spec.NodeClass), true}
		}
		return nil, &setback{reasonWaitingForClass, fmt.Sprintf("EC2NodeClass %s is being looked up", spec.NodeClass), false}
	}
	if why, passing := class.NotReady(); why != "" {
		message := fmt.Sprintf("EC2NodeClass %s is not ready: %s", spec.NodeClass, why)
		if passing {
			return nil, &setback{reasonWaitingForClass, message, false}
		}
		return nil, &setback{v1alpha1.ReasonLaunchError, message, true}
	}
	partition, err := partitionOf(class, &spec)
	if err != nil {
		return nil, &setback{v1alpha1.ReasonLaunchError, err.Error(), true}
	}
	options, prices, shortage := l.options(class, spec.Offerings)
	if len(options) == 0 {
		return nil, &setback{shortage.LaunchReason(), shortage.Message, true}
	}
	options = inOneZone(class, options)
	if err := l.addTemplates(ctx, class, bootOf(claims[0]), partition, options); err != nil {
		return nil, setbackOf(err)
	}
	token := rand.Text()
	return &v1alpha1.Launch{
		Token:        token,
		Time:         metav1.Now(),
		NodeClaims:   namesOf(claims),
		CapacityType: spec.Offerings[0].CapacityType,
		Options:      options,
		Tags:         l.Templates.InstanceTags(class, spec.NodePool, token),
		ClassDigests: class.Digests,

		Prioritized: spec.Offerings[0].CapacityType == v1alpha1.CapacityTypeSpot &&
			(isReordered(prices) || isChosenAgainstPrice(spec.Offerings)),
		PlacementGroupID: class.GroupID(),

		CertificateAuthorities: class.Authorities(),
	}, nil
}

// options returns what may be launched now and at which prices, and why the first offering that may not is out.
func (l *Launcher) options(class *nodeclass.Resolved, offerings []v1alpha1.ClaimOffering) ([]v1alpha1.LaunchOption, []v1alpha1.Offering, pricing.Shortage) {
	snapshot, _ := l.Market.Snapshot()
	zones, subnets := map[string]nodeclass.Zone{}, map[string]string{}
	for _, zone := range class.Zones(l.Shortages, l.Classes.Occupancy(class)) {
		zones[zone.Name], subnets[zone.Name] = zone, l.addresses.emptiest(zone.Subnets, class.Time)
	}
	var options []v1alpha1.LaunchOption
	var prices []v1alpha1.Offering
	var first *pricing.Shortage
	types, templates, places := map[string]bool{}, map[string]bool{}, map[cloud.TypeInZone]bool{}
	for _, offering := range offerings {
		place := cloud.TypeInZone{InstanceType: offering.InstanceType, Zone: offering.Zone}
		// EC2 refuses a request that has a type twice in one zone.
		if offering.CapacityType != offerings[0].CapacityType || places[place] || len(options) == maxOptions || (len(types) == maxTypes && !types[offering.InstanceType]) {
			continue
		}
		sold, _ := snapshot.Type(offering.InstanceType)
		image, hasImage := class.ImageFor(sold.Type)
		zone, hasZone := zones[offering.Zone]
		quote, isSold := snapshot.Quote(sold, offering.Zone, offering.CapacityType)
		reclaim := class.ReclaimTime(offering.ReservationID)
		priced := l.overlaid(class, sold.Type, v1alpha1.Offering{
			Zone: zone.Name, ZoneID: zone.ID, CapacityType: offering.CapacityType, Price: quote.Price,
			ReservationID: offering.ReservationID, ReclaimTime: reclaim,
		})
		shortage := class.ShortageOf(l.Shortages, sold.Type, zone, offering.CapacityType, offering.ReservationID)
		switch {
		case !hasImage || !hasZone || !isSold:
			shortage = &pricing.Shortage{Reason: v1alpha1.ReasonNoCapacity, Message: fmt.Sprintf("EC2NodeClass %s does not offer %s %s in %s",
				class.Class.Name, offering.CapacityType, offering.InstanceType, offering.Zone)}
		case shortage == nil && offering.Price > 0 && priced.Price*100 > offering.Price*(100+MaxRisePercent):
			shortage = &pricing.Shortage{Reason: v1alpha1.ReasonNoCapacity, Message: fmt.Sprintf("%s %s in %s now costs $%s an hour, not the $%s that was planned",
				offering.CapacityType, offering.InstanceType, offering.Zone, priced.Price, offering.Price)}
		}
		if shortage != nil {
			first = cmp.Or(first, shortage)
			continue
		}
		// EC2 takes a capacity block only alone.
		if len(options) > 0 && (reclaim != nil || options[0].ReclaimTime != nil) {
			continue
		}
		template := fmt.Sprint(class.Fitting(sold.Type, offering.ReservationID))
		if len(templates) == maxTemplates && !templates[template] {
			continue
		}
		types[offering.InstanceType], templates[template], places[place] = true, true, true
		prices = append(prices, priced)
		options = append(options, v1alpha1.LaunchOption{
			InstanceType: offering.InstanceType, Zone: zone.Name, ZoneID: zone.ID,
			SubnetID: subnets[zone.Name], ImageID: image.ID, ReservationID: offering.ReservationID, ReclaimTime: reclaim,
		})
	}
	why := *cmp.Or(first, &pricing.Shortage{})
	if others := len(offerings) - 1; others > 0 {
		why.Message += fmt.Sprintf("; none of the claim's %d other offerings can be launched either", others)
	}
	return options, prices, why
}

// addTemplates gives each option its template. Types with the same kubelet settings and interfaces share one.
func (l *Launcher) addTemplates(ctx context.Context, class *nodeclass.Resolved, boot nodeclass.Boot, partition int32, options []v1alpha1.LaunchOption) error {
	type group struct {
		fitting nodeclass.Fitting
		options []*v1alpha1.LaunchOption
	}
	groups := map[string]*group{}
	for i := range options {
		facts, _ := l.Market.Type(options[i].InstanceType)
		fitting := class.Fitting(facts, options[i].ReservationID)
		fitting.Partition = partition
		key := fmt.Sprint(fitting)
		if groups[key] == nil {
			groups[key] = &group{fitting: fitting}
		}
		groups[key].options = append(groups[key].options, &options[i])
	}
	var creating errgroup.Group
	creating.SetLimit(parallelTemplates)
	for _, group := range groups {
		creating.Go(func() error {
			name, err := l.Templates.Ensure(ctx, class, boot, group.fitting)
			for _, option := range group.options {
				option.LaunchTemplate = name
			}
			return err
		})
	}
	return creating.Wait()
}

// addresses spreads a burst over a zone's subnets, by counting what was launched since they were looked up.
type addresses struct {
	mu    sync.Mutex
	taken map[string]taken
}

type taken struct {
	count int32
	since time.Time
}

func (a *addresses) take(subnet string, count int32, lookupTime time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.taken == nil {
		a.taken = map[string]taken{}
	}
	a.taken[subnet] = taken{a.takenSince(subnet, lookupTime) + count, lookupTime}
}

func (a *addresses) takenSince(subnet string, lookupTime time.Time) int32 {
	if found := a.taken[subnet]; !found.since.Before(lookupTime) {
		return found.count
	}
	return 0
}

func (a *addresses) emptiest(subnets []cloud.Subnet, lookupTime time.Time) string {
	if len(subnets) == 0 {
		return ""
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.MaxFunc(subnets, func(x, y cloud.Subnet) int {
		return cmp.Compare(x.FreeAddresses-a.takenSince(x.ID, lookupTime), y.FreeAddresses-a.takenSince(y.ID, lookupTime))
	}).ID
}

func namesOf(claims []*v1alpha1.NodeClaim) []string {
	names := make([]string, len(claims))
	for i, claim := range claims {
		names[i] = claim.Name
	}
	return names
}

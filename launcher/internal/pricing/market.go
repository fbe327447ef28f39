// Package pricing knows what the region sells, at what price, and what it has run out of.
package pricing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
)

const (
	typesInterval = 12 * time.Hour
	spotInterval  = 5 * time.Minute
	// pricesPatience is how long the first catalog waits for prices before it goes out with estimates.
	pricesPatience = 10 * time.Second
)

// Market keeps the region's types and prices current.
type Market struct {
	cloud *cloud.Client
	// known supplies what EC2 does not tell, and prices when AWS quotes none.
	known   []instance.Type
	changed func()

	mu      sync.Mutex
	current MarketSnapshot
	// typesTried and pricesPending say how far the first look-ups have come.
	typesTried    bool
	pricesPending int
}

// MarketSnapshot is the market at one time. Its maps are never changed.
type MarketSnapshot struct {
	// Types are sorted by name. They are empty only if Err is set.
	Types []cloud.InstanceType
	Err   error

	places   map[cloud.TypeInZone]bool
	onDemand map[string]v1alpha1.Price
	spot     map[cloud.TypeInZone]v1alpha1.Price
	// published are the last process's quotes. They stand in until AWS has given new ones.
	published map[sale]v1alpha1.Price
	// exchange turns the catalog's prices into the currency of AWS's quotes. It is 0 where those are dollars.
	exchange float64
}

type sale struct {
	cloud.TypeInZone
	capacityType v1alpha1.CapacityType
}

// New returns a market that calls changed whenever its snapshot has changed.
func New(client *cloud.Client, known []instance.Type, changed func()) *Market {
	return &Market{cloud: client, known: known, changed: changed, pricesPending: 2}
}

// Remember starts from the prices that are published, so that a restart neither waits for prices nor shows estimates meanwhile.
func (m *Market) Remember(published []*v1alpha1.CatalogSlice) {
	prices := map[sale]v1alpha1.Price{}
	for _, slice := range published {
		for _, t := range slice.Spec.InstanceTypes {
			for _, offering := range t.Offerings {
				if !offering.Estimated {
					place := cloud.TypeInZone{InstanceType: t.Name, Zone: offering.Zone}
					prices[sale{place, offering.CapacityType}] = instance.ListPrice(offering)
				}
			}
		}
	}
	m.update(func() bool {
		m.current.published = prices
		if len(published) > 0 {
			m.pricesPending = 0
		}
		return true
	})
}

// Snapshot returns the market, and false while the first look-ups are under way.
func (m *Market) Snapshot() (MarketSnapshot, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.current, m.typesTried && m.pricesPending <= 0
}

// Type returns the facts of an instance type, even while EC2 cannot be asked.
func (m *Market) Type(name string) (instance.Type, bool) {
	snapshot, _ := m.Snapshot()
	if sold, ok := snapshot.Type(name); ok {
		return sold.Type, true
	}
	return instance.Lookup(m.known, name)
}

// Run refreshes the market until the context ends. A failed refresh keeps the last result.
func (m *Market) Run(ctx context.Context) {
	impatience := time.AfterFunc(pricesPatience, func() {
		m.update(func() bool {
			waited := m.pricesPending > 0
			m.pricesPending = 0
			return waited
		})
	})
	defer impatience.Stop()
	var running sync.WaitGroup
	running.Go(func() { repeat(ctx, "instance types", typesInterval, 5*time.Second, m.refreshTypes) })
	running.Go(func() {
		repeat(ctx, "on-demand prices", typesInterval, time.Hour, refreshPrices(m, m.cloud.OnDemandPrices, &m.current.onDemand))
	})
	running.Go(func() {
		repeat(ctx, "spot prices", spotInterval, time.Minute, refreshPrices(m, m.cloud.SpotPrices, &m.current.spot))
	})
	running.Wait()
}

func repeat(ctx context.Context, what string, interval, longestRetry time.Duration, refresh func(context.Context) error) {
	for failures := 0; ; {
		pause := interval
		if err := refresh(ctx); err == nil {
			failures = 0
		} else if errors.Is(err, cloud.ErrNoPricing) {
			klog.FromContext(ctx).Info("Using the catalog's prices as estimates; --catalog replaces them", "part", what, "reason", err)
			return
		} else if ctx.Err() == nil {
			failures++
			pause = kube.Backoff(failures, longestRetry)
			klog.FromContext(ctx).Error(err, "Could not refresh the market", "part", what)
		}
		if !kube.Sleep(ctx, pause) {
			return
		}
	}
}

func (m *Market) update(change func() (changed bool)) {
	m.mu.Lock()
	changed := change()
	if changed && m.cloud != nil && !m.cloud.QuotesDollars() {
		m.current.exchange = m.current.exchangeRate()
	}
	m.mu.Unlock()
	if changed {
		m.changed()
	}
}

func (m *Market) refreshTypes(ctx context.Context) error {
	types, err := ListTypes(ctx, m.cloud, m.known)
	var places map[cloud.TypeInZone]bool
	if err == nil {
		places, err = m.cloud.Places(ctx)
	}
	if err == nil && len(places) == 0 {
		err = fmt.Errorf("EC2 lists no instance type in any zone of %s", m.cloud.Region())
	}
	m.update(func() bool {
		m.typesTried = true
		if err == nil {
			m.current.Types, m.current.places, m.current.Err = types, places, nil
		} else if len(m.current.Types) == 0 {
			m.current.Err = err
		}
		return true
	})
	return err
}

// ListTypes returns the region's types by name, filled in from those that are known.
func ListTypes(ctx context.Context, client *cloud.Client, known []instance.Type) ([]cloud.InstanceType, error) {
	types, err := client.InstanceTypes(ctx)
	if err != nil {
		return nil, err
	}
	if len(types) == 0 {
		return nil, fmt.Errorf("EC2 lists no instance type in %s", client.Region())
	}
	for i := range types {
		if row, ok := instance.Lookup(known, types[i].Name); ok {
			types[i].Type = types[i].FilledFrom(row)
		}
	}
	slices.SortFunc(types, func(a, b cloud.InstanceType) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(types, func(a, b cloud.InstanceType) bool { return a.Name == b.Name }), nil
}

func refreshPrices[K comparable](m *Market, list func(context.Context) (map[K]v1alpha1.Price, error), into *map[K]v1alpha1.Price) func(context.Context) error {
	first := true
	return func(ctx context.Context) error {
		prices, err := list(ctx)
		m.update(func() bool {
			changed := first
			if first {
				first = false
				m.pricesPending--
			}
			if err == nil && len(prices) > 0 && !maps.Equal(prices, *into) {
				*into, changed = prices, true
			}
			return changed
		})
		return err
	}
}

// Type returns a type that the region sells.
func (s MarketSnapshot) Type(name string) (cloud.InstanceType, bool) {
	i, ok := slices.BinarySearchFunc(s.Types, name, func(t cloud.InstanceType, name string) int { return strings.Compare(t.Name, name) })
	if !ok {
		return cloud.InstanceType{}, false
	}
	return s.Types[i], true
}

// exchangeRate is the usual ratio of AWS's quotes to the catalog's prices, or 0 if there are no quotes.
func (s MarketSnapshot) exchangeRate() float64 {
	var ratios []float64
	note := func(quoted, known v1alpha1.Price) {
		if quoted > 0 && known > 0 {
			ratios = append(ratios, float64(quoted)/float64(known))
		}
	}
	for _, t := range s.Types {
		note(s.onDemand[t.Name], t.Price)
	}
	if len(ratios) == 0 {
		for place, price := range s.spot {
			t, _ := s.Type(place.InstanceType)
			note(price, instance.SpotEstimate(t.Price))
		}
	}
	if len(ratios) == 0 {
		return 0
	}
	slices.Sort(ratios)
	return ratios[len(ratios)/2]
}

// Quote is the price of an offering.
type Quote struct {
	Price     v1alpha1.Price
	Estimated bool
}

// Quote returns what a type costs in a zone, and false if it is not sold there
// that way. A type whose price nobody knows counts as not sold.
func (s MarketSnapshot) Quote(t cloud.InstanceType, zone string, capacityType v1alpha1.CapacityType) (Quote, bool) {
	place := cloud.TypeInZone{InstanceType: t.Name, Zone: zone}
	onDemand := Quote{Price: s.onDemand[t.Name]}
	if onDemand.Price == 0 {
		onDemand = Quote{Price: v1alpha1.Price(float64(t.Price) * cmp.Or(s.exchange, 1)), Estimated: true}
	}
	quoted := s.onDemand != nil
	if capacityType == v1alpha1.CapacityTypeSpot {
		quoted = s.spot != nil
	}
	switch last := s.published[sale{place, capacityType}]; {
	case capacityType == v1alpha1.CapacityTypeReserved:
		return Quote{}, true
	case !s.places[place]:
		return Quote{}, false
	case !quoted && last > 0:
		return Quote{Price: last}, true
	case capacityType == v1alpha1.CapacityTypeOnDemand:
		return onDemand, t.OnDemand && onDemand.Price > 0
	case s.spot == nil:
		return Quote{Price: instance.SpotEstimate(onDemand.Price), Estimated: true}, t.Spot && onDemand.Price > 0
	}
	return Quote{Price: s.spot[place]}, t.Spot && s.spot[place] > 0
}

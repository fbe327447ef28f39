package pricing

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/test/ec2emu"
)

const (
	spot     = v1alpha1.CapacityTypeSpot
	onDemand = v1alpha1.CapacityTypeOnDemand
)

var (
	small = instance.Type{Name: "m5.large", VCPUs: 2}
	large = instance.Type{Name: "c5.4xlarge", VCPUs: 16}
	gpu   = instance.Type{Name: "g5.4xlarge", VCPUs: 16}
)

func blocked(s *Shortages) (names []string) {
	for _, capacityType := range []v1alpha1.CapacityType{onDemand, spot} {
		for _, t := range []instance.Type{small, large, gpu} {
			inA, inB := s.Of(Origin{Class: "ours"}, t, "a", capacityType, "") != nil, s.Of(Origin{Class: "ours"}, t, "b", capacityType, "") != nil
			if inA && inB {
				names = append(names, string(capacityType)+" "+t.Name)
			} else if inA || inB {
				names = append(names, string(capacityType)+" "+t.Name+" in one zone")
			}
		}
	}
	if s.IsFull(cloud.Subnet{Subnet: v1alpha1.Subnet{ID: "subnet-1"}, FreeAddresses: 9}) {
		names = append(names, "subnet")
	}
	if s.Of(Origin{Class: "ours"}, small, "a", v1alpha1.CapacityTypeReserved, "cr-1") != nil {
		names = append(names, "reservation")
	}
	return names
}

func TestEachErrorBlocksWhatItConcernsForAWhile(t *testing.T) {
	allSpot := []string{"spot m5.large", "spot c5.4xlarge", "spot g5.4xlarge"}
	for name, test := range map[string]struct {
		kind         cloud.ErrorKind
		failed       instance.Type
		capacityType v1alpha1.CapacityType
		want         []string
		pause        time.Duration
	}{
		"no capacity, one offering":             {cloud.NoCapacity, small, spot, []string{"spot m5.large in one zone"}, 3 * time.Minute},
		"not sold, one offering":                {cloud.NotOffered, small, onDemand, []string{"on-demand m5.large in one zone"}, 3 * time.Minute},
		"the standard spot quota, all spot":     {cloud.QuotaExceeded, large, spot, allSpot, 3 * time.Minute},
		"a GPU quota, no other family":          {cloud.QuotaExceeded, gpu, spot, []string{"spot g5.4xlarge"}, 3 * time.Minute},
		"an on-demand quota, not smaller sizes": {cloud.QuotaExceeded, large, onDemand, []string{"on-demand c5.4xlarge"}, 3 * time.Minute},
		"no role for spot, all spot":            {cloud.SpotNotPermitted, small, spot, allSpot, 10 * time.Minute},
		"a full subnet, no type":                {cloud.SubnetFull, small, spot, []string{"subnet"}, time.Minute},
		"a full reservation, not its type":      {cloud.ReservationFull, small, v1alpha1.CapacityTypeReserved, []string{"reservation"}, time.Minute},
		"throttling, nothing":                   {cloud.Throttled, small, spot, nil, time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				changes := make(chan struct{}, 9)
				s := NewShortages(func() { changes <- struct{}{} })
				option := v1alpha1.LaunchOption{InstanceType: test.failed.Name, Zone: "a", SubnetID: "subnet-1"}
				if test.capacityType == v1alpha1.CapacityTypeReserved {
					option.ReservationID = "cr-1"
				}
				recorded := s.Record(&cloud.Error{Kind: test.kind}, Origin{Class: "ours"}, test.failed, test.capacityType, option)
				time.Sleep(test.pause - time.Second)
				if diff := cmp.Diff(test.want, blocked(s)); diff != "" || recorded != (test.want != nil) {
					t.Errorf("Recorded: %t\n%s", recorded, diff)
				}
				if test.kind == cloud.NotOffered && s.Of(Origin{Class: "theirs"}, test.failed, "a", test.capacityType, "") != nil {
					t.Error("Another class is blocked too")
				}
				time.Sleep(2 * time.Second)
				if left := blocked(s); left != nil || (recorded && len(changes) != 2) {
					t.Errorf("After the pause %v are blocked, and %d changes were announced", left, len(changes))
				}
			})
		})
	}
}

func TestQuotesPreferWhatAWSSaid(t *testing.T) {
	sold := cloud.InstanceType{Type: instance.Type{Name: "m5.large", Price: 100}, OnDemand: true, Spot: true}
	here, elsewhere := cloud.TypeInZone{InstanceType: "m5.large", Zone: "a"}, cloud.TypeInZone{InstanceType: "m5.large", Zone: "b"}
	published := map[sale]v1alpha1.Price{{here, onDemand}: 110, {here, spot}: 35}
	for name, test := range map[string]struct {
		snapshot     MarketSnapshot
		capacityType v1alpha1.CapacityType
		want         Quote
	}{
		"a quote":                        {MarketSnapshot{onDemand: map[string]v1alpha1.Price{"m5.large": 120}, published: published}, onDemand, Quote{Price: 120}},
		"the last process's quote":       {MarketSnapshot{published: published}, spot, Quote{Price: 35}},
		"the catalog's price":            {MarketSnapshot{}, onDemand, Quote{100, true}},
		"an estimate of spot":            {MarketSnapshot{}, spot, Quote{instance.SpotEstimate(100), true}},
		"no spot where others have some": {MarketSnapshot{spot: map[cloud.TypeInZone]v1alpha1.Price{elsewhere: 30}, published: published}, spot, Quote{}},
	} {
		test.snapshot.places = map[cloud.TypeInZone]bool{here: true}
		if got, ok := test.snapshot.Quote(sold, "a", test.capacityType); got != test.want || ok != (test.want.Price > 0) {
			t.Errorf("%s: got %+v, %t; want %+v", name, got, ok, test.want)
		}
	}
}

func TestAnEstimateIsInTheCurrencyOfTheQuotes(t *testing.T) {
	unquoted := cloud.InstanceType{Type: instance.Type{Name: "m9.large", Price: 2000}, OnDemand: true}
	quoted := cloud.TypeInZone{InstanceType: "m5.large", Zone: "a"}
	for name, test := range map[string]struct {
		region   string
		snapshot MarketSnapshot
		want     v1alpha1.Price
	}{
		"yuan":          {"cn-north-1", MarketSnapshot{onDemand: map[string]v1alpha1.Price{"m5.large": 7000}}, 14000},
		"yuan for spot": {"cn-north-1", MarketSnapshot{spot: map[cloud.TypeInZone]v1alpha1.Price{quoted: 7 * instance.SpotEstimate(1000)}}, 14000},
		"no quote":      {"cn-north-1", MarketSnapshot{}, 2000},
		"dollars":       {"eu-west-1", MarketSnapshot{onDemand: map[string]v1alpha1.Price{"m5.large": 1100}}, 2000},
	} {
		market := New(offlineClient(t, test.region), nil, func() {})
		test.snapshot.Types = []cloud.InstanceType{{Type: instance.Type{Name: "m5.large", Price: 1000}}, unquoted}
		test.snapshot.places = map[cloud.TypeInZone]bool{{InstanceType: unquoted.Name, Zone: "a"}: true}
		market.update(func() bool {
			market.current = test.snapshot
			return true
		})
		if got, _ := market.current.Quote(unquoted, "a", onDemand); got != (Quote{test.want, true}) {
			t.Errorf("%s: got %+v, want %d", name, got, test.want)
		}
	}
}

// offlineClient is for a region that the emulator does not serve, so every call that it makes is refused.
func offlineClient(t *testing.T, region string) *cloud.Client {
	t.Helper()
	account, err := ec2emu.Start(ec2emu.Config{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		account.Close()
		if calls := account.Calls(); len(calls) > 0 {
			t.Errorf("%s called %v", region, calls)
		}
	})
	for _, variable := range account.Env() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	client, err := cloud.New(t.Context(), region, "sandbox")
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func TestGovCloudAsksNoOtherPartitionForPrices(t *testing.T) {
	market := New(offlineClient(t, "us-gov-west-1"), nil, func() {})
	ctx, cancel := context.WithTimeout(t.Context(), wait.ForeverTestTimeout)
	defer cancel()
	repeat(ctx, "prices", time.Hour, time.Hour, refreshPrices(market, market.cloud.OnDemandPrices, &market.current.onDemand))
	if ctx.Err() != nil || market.pricesPending != 1 {
		t.Errorf("It kept asking, or the catalog still waits for %d lists of prices", market.pricesPending)
	}
}

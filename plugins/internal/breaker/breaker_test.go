package breaker

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

const (
	setup = "setup"
	gpu   = corev1.ResourceName("nvidia.com/gpu")
	owner = "default/ReplicaSet/web"
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func launched(name, instanceType, zone string, created time.Time) *v1alpha1.NodeClaim {
	return &v1alpha1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.NewTime(created)},
		Spec: v1alpha1.NodeClaimSpec{
			Offerings: []v1alpha1.ClaimOffering{{InstanceType: instanceType, Zone: zone, CapacityType: v1alpha1.CapacityTypeSpot}},
			Seats:     []v1alpha1.Seat{{Owner: owner, Shape: "shape", Count: 1, Requests: corev1.ResourceList{gpu: resource.MustParse("1")}}},
		},
		Status: v1alpha1.NodeClaimStatus{InstanceID: "i-" + name, InstanceType: instanceType, Zone: zone, CapacityType: v1alpha1.CapacityTypeSpot},
	}
}

func at(now time.Time, tries ...Try) Launches {
	return Launches{Now: now, Setup: setup, Tries: tries, ImageKindOf: func(instanceType string) string {
		if strings.Contains(instanceType, "g.") {
			return "arm64"
		}
		return "amd64"
	}}
}

func open(claim *v1alpha1.NodeClaim) Try { return Try{Claim: claim, Open: &corev1.Node{}} }

func TestScope(t *testing.T) {
	spot := []v1alpha1.CapacityType{v1alpha1.CapacityTypeSpot}
	for name, tc := range map[string]struct {
		reason string
		peers  []Try
		want   v1alpha1.Breaker
	}{
		"a shortage holds back the claim's offerings": {
			reason: v1alpha1.ReasonNoCapacity,
			want:   v1alpha1.Breaker{InstanceTypes: []string{"m5.large"}, Zones: []string{"a"}, CapacityTypes: spot},
		},
		"a refusal holds back the capacity type": {reason: v1alpha1.ReasonNotPermitted, want: v1alpha1.Breaker{CapacityTypes: spot}},
		"a missing resource holds back only the pods that need it": {
			reason: v1alpha1.ReasonResourceMissing, want: v1alpha1.Breaker{Resource: gpu},
		},
		"an unfit node holds back its type from its pods": {
			reason: v1alpha1.ReasonNodeRefusesPods, want: v1alpha1.Breaker{InstanceTypes: []string{"m5.large"}, Owners: []string{owner}, Shapes: []string{"shape"}},
		},
		"a node that never joins holds back the pool": {reason: v1alpha1.ReasonNeverJoined},
		"a node that started long ago is no evidence": {
			reason: v1alpha1.ReasonNeverJoined, peers: []Try{open(launched("old", "m5.large", "a", epoch.Add(-time.Hour)))},
		},
		"a peer that started from another image narrows it to the image": {
			reason: v1alpha1.ReasonNeverJoined, peers: []Try{open(launched("peer", "m6g.large", "a", epoch))},
			want: v1alpha1.Breaker{ImageKind: "amd64"},
		},
		"a peer that started elsewhere narrows it to the zone": {
			reason: v1alpha1.ReasonNeverJoined, peers: []Try{open(launched("peer", "m5.large", "b", epoch))},
			want: v1alpha1.Breaker{Zones: []string{"a"}},
		},
		"a peer that started in the zone narrows it to the type": {
			reason: v1alpha1.ReasonNeverJoined, peers: []Try{open(launched("peer", "c5.large", "a", epoch))},
			want: v1alpha1.Breaker{InstanceTypes: []string{"m5.large"}, Zones: []string{"a"}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			failure := Failure{Claim: launched("failed", "m5.large", "a", epoch), Reason: tc.reason, Resource: gpu}
			got := at(epoch.Add(time.Minute), tc.peers...).Record(nil, failure)
			tc.want.Reason, tc.want.Failures, tc.want.Setup = tc.reason, 1, setup
			if diff := cmp.Diff([]v1alpha1.Breaker{tc.want}, got, cmpopts.IgnoreTypes(metav1.Time{})); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestOneWaveCountsOnce(t *testing.T) {
	first := at(epoch.Add(time.Minute)).Record(nil, Failure{Claim: launched("one", "m5.large", "a", epoch), Reason: v1alpha1.ReasonNeverReady})
	second := at(epoch.Add(2*time.Minute)).Record(first, Failure{Claim: launched("two", "m5.large", "b", epoch), Reason: v1alpha1.ReasonNeverReady})
	if diff := cmp.Diff(first, second); diff != "" {
		t.Error(diff)
	}
}

func TestAFailedProbeSendsTheNextToAnotherZone(t *testing.T) {
	breakers := at(epoch.Add(time.Minute)).Record(nil, Failure{Claim: launched("first", "m5.large", "a", epoch), Reason: v1alpha1.ReasonNeverJoined})
	probe := launched("probe", "m5.large", "a", breakers[0].RetryTime.Time)
	breakers = at(epoch.Add(time.Hour)).Record(breakers, Failure{Claim: probe, Reason: v1alpha1.ReasonNeverJoined})

	allowed := map[string]bool{"a": true, "b": true}
	for _, b := range breakers {
		block := at(breakers[0].RetryTime.Time).Block(b)
		for zone := range allowed {
			allowed[zone] = allowed[zone] && (block.Probes > 0 || !block.Offerings("m5.large", v1alpha1.Offering{Zone: zone}))
		}
	}
	if diff := cmp.Diff(map[string]bool{"a": false, "b": true}, allowed); diff != "" {
		t.Error(diff)
	}
}

func TestPodsRefusedByASecondTypeAreHeldBackFromAll(t *testing.T) {
	breakers := at(epoch).Record(nil, Failure{Claim: launched("one", "m5.large", "a", epoch), Reason: v1alpha1.ReasonNodeRefusesPods})
	breakers = at(epoch.Add(time.Minute)).Record(breakers, Failure{Claim: launched("two", "c5.large", "a", epoch.Add(time.Second)), Reason: v1alpha1.ReasonNodeRefusesPods})
	if !at(epoch.Add(time.Minute)).Block(breakers[len(breakers)-1]).Offerings("r5.large", v1alpha1.Offering{}) {
		t.Errorf("a third type is not held back: %+v", breakers)
	}
}

func TestADayWithoutTheGPUCostsUnderATenth(t *testing.T) {
	const timeout, day = 15 * time.Minute, 24 * time.Hour
	var breakers []v1alpha1.Breaker
	var billed time.Duration
	for now := epoch; now.Sub(epoch) < day; now = now.Add(time.Minute) {
		if len(breakers) > 0 && at(now).IsClosed(breakers[0]) {
			t.Fatalf("the breaker closed by itself at %s", now)
		}
		if len(breakers) == 0 || at(now).Block(breakers[0]).Probes > 0 {
			claim := launched("probe", "p3.2xlarge", "a", now)
			now, billed = now.Add(timeout), billed+timeout
			breakers = at(now).Record(breakers, Failure{Claim: claim, Reason: v1alpha1.ReasonResourceMissing, Resource: gpu})
		}
	}
	if billed >= day/10 || breakers[0].Failures < 4 {
		t.Errorf("%d tries billed %s; want it to keep trying, for under %s", breakers[0].Failures, billed, day/10)
	}
}

func TestProbingAndClosing(t *testing.T) {
	b := at(epoch).Record(nil, Failure{Claim: launched("failed", "p3.2xlarge", "a", epoch), Reason: v1alpha1.ReasonResourceMissing, Resource: gpu})[0]
	retry := b.RetryTime.Time
	probe := launched("probe", "p3.2xlarge", "a", retry)
	withGPU := &corev1.Node{Status: corev1.NodeStatus{Allocatable: corev1.ResourceList{gpu: resource.MustParse("1")}}}

	for name, tc := range map[string]struct {
		now        time.Time
		setup      string
		tries      []Try
		wantClosed bool
		wantProbes int
	}{
		"nothing is tried during the pause":     {now: retry.Add(-time.Second), setup: setup},
		"one node is tried after it":            {now: retry, setup: setup, wantProbes: 1},
		"no second while the first is starting": {now: retry, setup: setup, tries: []Try{{Claim: probe}}},
		"opening without the GPU is no success": {now: retry, setup: setup, tries: []Try{open(probe)}},
		"a node kept for other pods blocks no probe": {
			now: retry, setup: setup, tries: []Try{{Claim: probe, Open: &corev1.Node{}, Overdue: true}}, wantProbes: 1,
		},
		"the GPU appearing closes it": {now: retry, setup: setup, tries: []Try{{Claim: probe, Open: withGPU}}, wantClosed: true, wantProbes: 1},
		"a change closes it at once":  {now: epoch, setup: "changed", wantClosed: true},
		"it is forgotten when unused": {now: retry.Add(25 * time.Hour), setup: setup, wantClosed: true, wantProbes: 1},
	} {
		t.Run(name, func(t *testing.T) {
			pool := at(tc.now, tc.tries...)
			pool.Setup = tc.setup
			closed, probes := pool.IsClosed(b), pool.Block(b).Probes
			if closed != tc.wantClosed || probes != tc.wantProbes {
				t.Errorf("closed %t with %d probes, want %t with %d", closed, probes, tc.wantClosed, tc.wantProbes)
			}
		})
	}
}

func TestTypeAfterTypeFailingInABusyPoolEndsInAPause(t *testing.T) {
	var breakers []v1alpha1.Breaker
	now := epoch
	for _, instanceType := range []string{"m5.large", "c5.large"} {
		claim, peer := launched("failed", instanceType, "a", now.Add(time.Second)), open(launched("peer", "r5.large", "a", now))
		now = now.Add(15 * time.Minute)
		breakers = at(now, peer).Record(breakers, Failure{Claim: claim, Reason: v1alpha1.ReasonNeverReady})
	}
	last := breakers[len(breakers)-1]
	if block := at(now).Block(last); !block.Offerings("t3.large", v1alpha1.Offering{Zone: "b"}) || !cmp.Equal(last.Owners, []string{owner}) {
		t.Errorf("the pods are not held back from a third type: %+v", breakers)
	}
}

func TestManyFailuresAreAllHeldBackInBoundedRoom(t *testing.T) {
	for _, reason := range []string{v1alpha1.ReasonNodeRefusesPods, v1alpha1.ReasonNoCapacity} {
		pool := at(epoch.Add(time.Minute))
		var breakers []v1alpha1.Breaker
		var claims []*v1alpha1.NodeClaim
		for i := range 500 {
			claim := launched(fmt.Sprint(i), fmt.Sprintf("m%d.large", i%100), "a", epoch)
			claim.Spec.Seats[0].Owner, claim.Spec.Seats[0].Shape = fmt.Sprint("default/Pod/", i), fmt.Sprint(i)
			claims, breakers = append(claims, claim), pool.Record(breakers, Failure{Claim: claim, Reason: reason})
		}
		for _, claim := range claims {
			held := slices.ContainsFunc(breakers, func(b v1alpha1.Breaker) bool { return pool.covers(b, claim) && seatsItsPods(b, claim) })
			if !held || len(breakers) > maxBreakers || len(breakers[0].Owners) > maxOwners {
				t.Fatalf("%s: claim %s is held back: %t, by one of %d breakers", reason, claim.Name, held, len(breakers))
			}
		}
	}
}

func TestPeersThatOpenAfterOneDiesCloseItsBreaker(t *testing.T) {
	peer := launched("peer", "m5.large", "a", epoch)
	b := at(epoch.Add(20*time.Second), Try{Claim: peer}).Record(nil, Failure{Claim: launched("dead", "m5.large", "a", epoch), Reason: v1alpha1.ReasonInstanceDied})[0]
	opened := epoch.Add(40 * time.Second)
	peer.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionOpened, LastTransitionTime: metav1.NewTime(opened)}}
	if !at(opened, open(peer)).IsClosed(b) {
		t.Error("the breaker is still open")
	}
}

func TestABreakerStoredWithOneDigestStaysOpenUntilAnEdit(t *testing.T) {
	pool := &snapshot.Pool{
		NodePool: &v1alpha1.NodePool{ObjectMeta: metav1.ObjectMeta{Generation: 3}},
		Class:    &v1alpha1.EC2NodeClass{ObjectMeta: metav1.ObjectMeta{UID: "u", Generation: 2}},
	}
	launches := at(epoch)
	stored := launches.Record(nil, Failure{Claim: launched("failed", "m5.large", "a", epoch), Reason: v1alpha1.ReasonLaunchError})[0]
	stored.Setup = "36bqkneygev11"
	if launches.Setup = SetupOf(pool, "d"); launches.IsClosed(stored) {
		t.Error("it closed without an edit")
	}
	pool.NodePool.Generation++
	if launches.Setup = SetupOf(pool, "d"); !launches.IsClosed(stored) {
		t.Error("an edit left it open")
	}
}

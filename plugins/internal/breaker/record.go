package breaker

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

const (
	// maxBreakers and maxOwners bound a pool's status. Past them a breaker is widened.
	maxBreakers = 64
	maxOwners   = 200
	// shortestPause outlasts the second to which timestamps are rounded, which
	// is how a new try is told from the wave before it.
	shortestPause = 3 * time.Second
	// peerWindow is how much older than a failed claim another may be and still show that the pool works.
	peerWindow = time.Minute
)

// pacing is how the failures of one reason are paced.
type pacing struct {
	// atLaunch failures cost nothing, and end when EC2 gives an instance.
	atLaunch     bool
	growth       time.Duration
	longestPause time.Duration
	forgetAfter  time.Duration
}

func kindOf(reason string) pacing {
	switch {
	case isShortage(reason):
		// The catalog hides what is out of stock for minutes. This only covers the moment until it does.
		return pacing{atLaunch: true, growth: 2, longestPause: 3 * time.Minute, forgetAfter: time.Minute}
	case reason == v1alpha1.ReasonNotPermitted || reason == v1alpha1.ReasonLaunchError:
		return pacing{atLaunch: true, growth: 2, longestPause: 5 * time.Minute, forgetAfter: 10 * time.Minute}
	case reason == v1alpha1.ReasonResourceMissing:
		// These nodes are dear, and the usual cure, a DaemonSet, closes the breaker anyway.
		return pacing{growth: 4, longestPause: 6 * time.Hour, forgetAfter: 24 * time.Hour}
	default:
		return pacing{growth: 2, longestPause: 30 * time.Minute, forgetAfter: time.Hour}
	}
}

func isShortage(reason string) bool {
	return slices.Contains([]string{
		v1alpha1.ReasonNoCapacity, v1alpha1.ReasonQuotaExceeded, v1alpha1.ReasonSubnetFull, v1alpha1.ReasonZoneAvoided,
	}, reason)
}

// Failure is a claim that did not serve its pods.
type Failure struct {
	Claim           *v1alpha1.NodeClaim
	Reason, Message string
	// Resource is what was missing, for ReasonResourceMissing.
	Resource corev1.ResourceName
}

// Record returns the breakers with a failure counted. Claims created before a
// breaker's last failure are of the same wave and count once, so recording one
// twice, as happens after a crash, is harmless.
func (p Launches) Record(breakers []v1alpha1.Breaker, failure Failure) []v1alpha1.Breaker {
	breakers = slices.Clone(breakers)
	scope := p.scopeOf(failure, breakers)
	i := slices.IndexFunc(breakers, joins(scope))
	if i < 0 && len(breakers) >= maxBreakers {
		// Dropping one would let its launches loop, so the narrow ones of this reason become one wide one.
		scope = v1alpha1.Breaker{Reason: scope.Reason}
		breakers = slices.DeleteFunc(breakers, func(b v1alpha1.Breaker) bool { return b.Reason == scope.Reason && !joins(scope)(b) })
		i = slices.IndexFunc(breakers, joins(scope))
	}
	if i < 0 {
		i, breakers = len(breakers), append(breakers, scope)
	}
	b := &breakers[i]
	b.InstanceTypes = union(b.InstanceTypes, scope.InstanceTypes)
	b.Owners, b.Shapes = union(b.Owners, scope.Owners), union(b.Shapes, scope.Shapes)
	if len(b.Owners) > maxOwners || len(b.Owners) == 0 {
		b.Owners, b.Shapes = nil, nil
	}
	if !failure.Claim.CreationTimestamp.After(b.LastFailureTime.Time) {
		return breakers
	}
	b.Failures++
	b.Message, b.Setup = strings.TrimSuffix(failure.Message, "."), p.Setup
	length := pause(failure, b.Failures)
	b.LastFailureTime, b.RetryTime = metav1.NewTime(p.Now), metav1.NewTime(p.Now.Add(length))

	// When the whole pool's probe fails too, the next one goes to another zone.
	if zone := failure.Claim.Status.Zone; b.Failures > 1 && zone != "" &&
		isBootFailure(b.Reason) && joins(v1alpha1.Breaker{Reason: b.Reason})(*b) {
		longer := *b
		longer.Zones, longer.RetryTime = []string{zone}, metav1.NewTime(p.Now.Add(2*length))
		breakers = append(slices.DeleteFunc(breakers, joins(longer)), longer)
	}
	return breakers
}

// pause grows from a fifteenth of the pool's start-up timeout: a minute by default.
func pause(failure Failure, failures int32) time.Duration {
	kind, length := kindOf(failure.Reason), shortestPause
	if timeout, finite := failure.Claim.Spec.StartupTimeout.Or(v1alpha1.DefaultStartupTimeout).Finite(); finite && !kind.atLaunch {
		length = max(length, timeout/15)
	}
	for range min(failures, 16) - 1 {
		length = min(length*kind.growth, kind.longestPause)
	}
	return min(length, kind.longestPause)
}

// scopeOf returns a breaker for just the offerings and pods that a failure speaks of.
func (p Launches) scopeOf(failure Failure, breakers []v1alpha1.Breaker) v1alpha1.Breaker {
	claim := failure.Claim
	scope := v1alpha1.Breaker{Reason: failure.Reason}
	itsPods := scope
	itsPods.Owners = distinct(claim.Spec.Seats, func(s v1alpha1.Seat) string { return s.Owner })
	itsPods.Shapes = distinct(claim.Spec.Seats, func(s v1alpha1.Seat) string { return s.Shape })
	// A claim that went round an earlier breaker and failed alike shows that breaker to be too narrow.
	wentRound := slices.ContainsFunc(breakers, func(b v1alpha1.Breaker) bool {
		return b.Reason == failure.Reason && claim.CreationTimestamp.After(b.LastFailureTime.Time) &&
			len(b.InstanceTypes) > 0 && seatsItsPods(b, claim) && !p.covers(b, claim)
	})

	switch {
	case kindOf(failure.Reason).atLaunch:
		scope.CapacityTypes = []v1alpha1.CapacityType{claim.Spec.Offerings[0].CapacityType}
		if isShortage(failure.Reason) {
			scope.InstanceTypes = distinct(claim.Spec.Offerings, func(o v1alpha1.ClaimOffering) string { return o.InstanceType })
			scope.Zones = distinct(claim.Spec.Offerings, func(o v1alpha1.ClaimOffering) string { return o.Zone })
		}
	case failure.Reason == v1alpha1.ReasonResourceMissing:
		scope.Resource = failure.Resource
	case claim.Status.InstanceType == "":
	case failure.Reason == v1alpha1.ReasonNodeRefusesPods:
		if scope = itsPods; !wentRound {
			scope.InstanceTypes = []string{claim.Status.InstanceType}
		}
	default:
		scope = p.narrowedByPeers(scope, claim)
		isHeld := slices.ContainsFunc(breakers, func(b v1alpha1.Breaker) bool {
			return len(b.Owners) > 0 && joins(itsPods)(b) && seatsItsPods(b, claim)
		})
		if len(scope.InstanceTypes) > 0 && (wentRound || isHeld) {
			scope = itsPods
		}
	}
	return scope
}

// narrowedByPeers uses the nodes that did start to tell which part kept one from starting.
func (p Launches) narrowedByPeers(scope v1alpha1.Breaker, claim *v1alpha1.NodeClaim) v1alpha1.Breaker {
	image := p.ImageKindOf(claim.Status.InstanceType)
	var poolWorks, imageWorks, zoneWorks bool
	for _, try := range p.Tries {
		if peer := try.Claim; peer.Name != claim.Name &&
			peer.CreationTimestamp.After(claim.CreationTimestamp.Add(-peerWindow)) && succeeded(scope, try) {
			poolWorks = true
			imageWorks = imageWorks || p.ImageKindOf(peer.Status.InstanceType) == image
			zoneWorks = zoneWorks || peer.Status.Zone == claim.Status.Zone
		}
	}
	switch {
	case !poolWorks:
	case !imageWorks:
		scope.ImageKind = image
	case !zoneWorks:
		scope.Zones = []string{claim.Status.Zone}
	default:
		scope.Zones, scope.InstanceTypes = []string{claim.Status.Zone}, []string{claim.Status.InstanceType}
	}
	return scope
}

func isBootFailure(reason string) bool {
	return !kindOf(reason).atLaunch && reason != v1alpha1.ReasonResourceMissing && reason != v1alpha1.ReasonNodeRefusesPods
}

// joins returns a test for the breaker that a scope belongs in. Pods of one
// reason share a breaker, since every bare pod is an owner of its own.
func joins(a v1alpha1.Breaker) func(v1alpha1.Breaker) bool {
	return func(b v1alpha1.Breaker) bool {
		if a.Reason != b.Reason || a.Reason == v1alpha1.ReasonNodeRefusesPods {
			return a.Reason == b.Reason
		}
		return a.Resource == b.Resource && a.ImageKind == b.ImageKind && (len(a.Owners) == 0) == (len(b.Owners) == 0) &&
			slices.Equal(a.InstanceTypes, b.InstanceTypes) && slices.Equal(a.Zones, b.Zones) &&
			slices.Equal(a.CapacityTypes, b.CapacityTypes)
	}
}

// union treats an empty list as everything, as a Breaker's fields do.
func union(a, b []string) []string {
	if len(a) == 0 || len(b) == 0 {
		return nil
	}
	return distinct(slices.Concat(a, b), func(value string) string { return value })
}

func distinct[T any, V cmp.Ordered](items []T, value func(T) V) []V {
	values := make([]V, 0, len(items))
	for _, item := range items {
		values = append(values, value(item))
	}
	slices.Sort(values)
	return slices.Compact(values)
}

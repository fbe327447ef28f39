// Package breaker holds back the kinds of launch that have failed, so that no
// fault becomes a loop of launches. It is pure: its state is a NodePool's status.
package breaker

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/devices"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// soon is about as long as giving a node back and booting another would take.
const soon = 2 * time.Minute

// Launches is what is known of a pool's launches at one moment.
type Launches struct {
	Now time.Time
	// Setup is as SetupOf returns it.
	Setup   string
	Tries   []Try
	Devices *devices.Inventory
	// ImageKindOf returns the kind of image that an instance type boots, or "" if it is unknown.
	ImageKindOf func(instanceType string) string
}

// Try is one of a pool's claims, with how far it has come.
type Try struct {
	Claim *v1alpha1.NodeClaim
	// Open is its node once that is open, with the node's Workloads.
	Open      *corev1.Node
	Workloads []*corev1.Pod
	// Overdue is true once its time to start has run out, and InService once it has started.
	Overdue, InService bool
	// InPartService is true when it has started for some of its pods, or waits only for the other nodes of their group.
	InPartService bool
}

// Of returns how far each of a pool's claims has come, but for those that are leaving.
func Of(s *snapshot.Snapshot, pool *snapshot.Pool) Launches {
	launches := Launches{Now: s.Now, Setup: pool.Setup, Devices: s.Devices, ImageKindOf: func(name string) string {
		return ImageKind(ptr.Deref(pool.InstanceTypes.Find(name), v1alpha1.InstanceType{}).Labels)
	}}
	for node := range s.AllNodes {
		if node.Claim == nil || node.Claim.Spec.NodePool != pool.NodePool.Name || node.Leaving {
			continue
		}
		try := Try{Claim: node.Claim, Overdue: node.IsOverdue(s.Now), InService: node.IsInService()}
		if node.IsOpen() {
			try.Open, try.Workloads, try.InPartService = node.Real, node.Pods, node.Service() == v1alpha1.ReasonPartlyInService
		}
		launches.Tries = append(launches.Tries, try)
	}
	return launches
}

// Apply gives a pool the breakers of its status that still hold, and their blocks.
func Apply(s *snapshot.Snapshot, pool *snapshot.Pool) {
	if len(pool.NodePool.Status.Breakers) == 0 {
		return
	}
	launches := Of(s, pool)
	for _, open := range pool.NodePool.Status.Breakers {
		if !launches.IsClosed(open) {
			pool.Breakers, pool.Blocks = append(pool.Breakers, open), append(pool.Blocks, launches.Block(open))
		}
	}
}

// ImageKind names what decides an instance type's image: its architecture and its accelerator's maker.
func ImageKind(labels map[string]string) string {
	kind := labels[corev1.LabelArchStable]
	for _, maker := range []string{
		labels[v1alpha1.LabelInstanceGPUManufacturer], labels[v1alpha1.LabelInstanceAcceleratorManufacturer],
	} {
		if maker != "" {
			kind += "/" + maker
		}
	}
	return kind
}

// IsClosed reports whether a breaker has ended: it may have been mended, a launch
// has succeeded since the failure, or nobody has wanted one for long.
func (p Launches) IsClosed(b v1alpha1.Breaker) bool {
	if p.mayBeMended(b) {
		return true
	}
	for _, try := range p.Tries {
		if p.covers(b, try.Claim) && isSince(b, try.Claim) && succeeded(b, try) {
			return true
		}
	}
	undecided, _ := p.undecided(b)
	return p.Now.After(b.RetryTime.Add(kindOf(b.Reason).forgetAfter)) && undecided == 0
}

// isSince reports whether a claim's success would be news. A node that opens
// after a peer has died shows that booting works, though it was bought with it.
func isSince(b v1alpha1.Breaker, claim *v1alpha1.NodeClaim) bool {
	if claim.CreationTimestamp.After(b.LastFailureTime.Time) {
		return true
	}
	opened := meta.FindStatusCondition(claim.Status.Conditions, v1alpha1.ConditionOpened)
	return !kindOf(b.Reason).atLaunch && opened != nil && opened.LastTransitionTime.After(b.LastFailureTime.Time)
}

// Block returns what an open breaker means for a plan.
func (p Launches) Block(b v1alpha1.Breaker) snapshot.Block {
	block := snapshot.Block{
		Offerings: func(instanceType string, o v1alpha1.Offering) bool {
			return p.holdsBack(b, instanceType, o.Zone, o.CapacityType)
		},
		Message: Describe(b), MayEndSoon: b.RetryTime.Sub(p.Now) < soon,
	}
	if b.Resource != "" || len(b.Owners) > 0 {
		block.Pods = func(pod *corev1.Pod) bool {
			return concerns(b, snapshot.KeyOf(pod), room.Requests(p.Devices.Counted(pod)))
		}
	}
	// Only the whole of a group can show that its nodes are good, so those that wait for the rest let as many more follow.
	if all, waiting := p.undecided(b); !p.Now.Before(b.RetryTime.Time) && all == waiting {
		block.Probes = max(waiting, 1)
	}
	return block
}

// Describe says what failed and what happens next.
func Describe(b v1alpha1.Breaker) string {
	tries := "1 try has"
	if b.Failures != 1 {
		tries = fmt.Sprintf("%d tries have", b.Failures)
	}
	cure := "the NodePool's template, its class or a DaemonSet"
	if kindOf(b.Reason).atLaunch {
		cure = "the NodePool's requirements or its class"
	}
	return fmt.Sprintf("%s failed (%s: %s); from %s one node or gang at a time is tried, and a change to %s ends the pause at once",
		tries, b.Reason, b.Message, b.RetryTime.UTC().Format(time.RFC3339), cure)
}

// undecided counts the launches under a breaker that have neither failed nor succeeded, and those of them that
// wait only for other nodes.
func (p Launches) undecided(b v1alpha1.Breaker) (all, waiting int) {
	for _, try := range p.Tries {
		if !try.Overdue && seatsItsPods(b, try.Claim) && p.covers(b, try.Claim) && !succeeded(b, try) {
			if all++; try.InPartService && b.Resource == "" && !snapshot.HasUnaskedTaints(try.Claim, try.Open) {
				waiting++
			}
		}
	}
	return all, waiting
}

func succeeded(b v1alpha1.Breaker, try Try) bool {
	switch {
	case kindOf(b.Reason).atLaunch:
		return try.Claim.Status.InstanceID != ""
	case try.Open == nil:
		return false
	case b.Resource != "":
		offered := try.Open.Status.Allocatable[b.Resource]
		return !offered.IsZero()
	case len(b.Owners) > 0 || b.Reason == v1alpha1.ReasonNodeRefusesPods:
		// No pod ever comes for a seat that yields, which shows a node to be good by lasting.
		return (try.Overdue && try.InService && len(try.Claim.Spec.Seats) > 0 && seatsItsPods(b, try.Claim)) ||
			slices.ContainsFunc(try.Workloads, func(pod *corev1.Pod) bool { return concerns(b, snapshot.KeyOf(pod), nil) })
	case b.Reason == v1alpha1.ReasonTaintStayed:
		return !snapshot.HasUnaskedTaints(try.Claim, try.Open)
	default:
		return true
	}
}

// covers reports whether a claim launched, or may launch, something that a breaker holds back.
func (p Launches) covers(b v1alpha1.Breaker, claim *v1alpha1.NodeClaim) bool {
	if status := claim.Status; status.InstanceType != "" {
		return p.holdsBack(b, status.InstanceType, status.Zone, status.CapacityType)
	}
	return slices.ContainsFunc(claim.Spec.Offerings, func(o v1alpha1.ClaimOffering) bool {
		return p.holdsBack(b, o.InstanceType, o.Zone, o.CapacityType)
	})
}

func (p Launches) holdsBack(b v1alpha1.Breaker, instanceType, zone string, capacityType v1alpha1.CapacityType) bool {
	return includes(b.InstanceTypes, instanceType) && includes(b.Zones, zone) && includes(b.CapacityTypes, capacityType) &&
		(b.ImageKind == "" || b.ImageKind == p.ImageKindOf(instanceType))
}

func seatsItsPods(b v1alpha1.Breaker, claim *v1alpha1.NodeClaim) bool {
	// A node that is wanted for its own sake has no seats.
	return b.Resource == "" && len(b.Owners) == 0 || slices.ContainsFunc(claim.Spec.Seats, func(s v1alpha1.Seat) bool {
		return concerns(b, snapshot.Key{Owner: s.Owner, Shape: s.Shape}, s.Requests)
	})
}

func concerns(b v1alpha1.Breaker, key snapshot.Key, requests corev1.ResourceList) bool {
	requested, isListed := requests[b.Resource]
	return (includes(b.Owners, key.Owner) || slices.Contains(b.Shapes, key.Shape)) &&
		(b.Resource == "" || isListed && devices.Needs(b.Resource, requested.Value()))
}

// includes treats an empty list as everything, as a Breaker's fields do.
func includes[T comparable](list []T, value T) bool {
	return len(list) == 0 || slices.Contains(list, value)
}

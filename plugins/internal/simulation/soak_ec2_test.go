package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	ec2 "github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

const (
	className = "default"
	// hiddenFor is how long the launcher believes a shortage.
	hiddenFor = 3 * time.Minute
)

var catalog = sync.OnceValue(func() snapshot.Catalog {
	// The default profile is valid.
	profile, _ := ec2.NewProfile(nil)
	sold := slices.DeleteFunc(slices.Clone(ec2.Builtin()), func(t ec2.Type) bool { return !slices.Contains(instanceTypes, t.Name) })
	return profile.Offline(sold, ec2.BuiltinRegion, zones)
})

func vcpusOf(instanceType string) int64 { return catalog().Find(instanceType).Capacity.Cpu().Value() }

// spoilers are the ways in which a launch goes wrong, by the reason that it is given up for.
var spoilers = []string{
	v1alpha1.ReasonNotPermitted, v1alpha1.ReasonNeverJoined, v1alpha1.ReasonInstanceDied, v1alpha1.ReasonResourceMissing,
	v1alpha1.ReasonTaintStayed,
}

// account is EC2 with its faults, and what the launcher remembers of them.
type account struct {
	// lacking counts the shortages of some offerings. An empty field stands for any.
	lacking             map[v1alpha1.ClaimOffering]int
	quota               int64
	outages             int
	spoilNext, spoilAll string
	// hidden has until when each offering is published as out of stock.
	hidden map[v1alpha1.ClaimOffering]time.Time
	// spoiled are the claims whose nodes never get their GPU or lose a taint, and outdated those that are due to go.
	spoiled, outdated map[string]bool
}

func is(claim *v1alpha1.NodeClaim, condition string) bool {
	return meta.IsStatusConditionTrue(claim.Status.Conditions, condition)
}

func isServing(claim *v1alpha1.NodeClaim) bool {
	return claim.DeletionTimestamp == nil && is(claim, v1alpha1.ConditionOpened)
}

func isSame(o v1alpha1.ClaimOffering, s v1alpha1.NodeClaimStatus) bool {
	return o.InstanceType == s.InstanceType && o.Zone == s.Zone && o.CapacityType == s.CapacityType
}

func nameOf(instanceType string, o v1alpha1.Offering) v1alpha1.ClaimOffering {
	return v1alpha1.ClaimOffering{InstanceType: instanceType, Zone: o.Zone, CapacityType: o.CapacityType}
}

func (w *world) openAccount() {
	named := metav1.ObjectMeta{Name: className}
	w.catalogs[className] = catalog()
	w.Slices.create(&v1alpha1.CatalogSlice{ObjectMeta: named, Spec: v1alpha1.CatalogSliceSpec{NodeClass: className, InstanceTypes: catalog()}})
	w.Classes.create(&v1alpha1.EC2NodeClass{ObjectMeta: named})
	w.NodePools.watch(func(before, after *v1alpha1.NodePool) {
		if after != nil && (before == nil || before.Generation != after.Generation) {
			w.after(time.Second, w.coverPools)
		}
	})
}

func (w *world) coverPools() {
	covered := &v1alpha1.CatalogStatus{NodePools: map[string]int64{}, Slices: 1}
	for _, pool := range w.NodePools.All() {
		covered.NodePools[pool.Name] = pool.Generation
	}
	w.Classes.change(w.Classes.Get(className), func(class *v1alpha1.EC2NodeClass) {
		class.Status.Catalog, class.Status.Conditions = covered, []metav1.Condition{
			{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, ObservedGeneration: class.Generation},
		}
	})
}

func (w *world) changeImage() {
	w.mended = w.clock.Now()
	w.Classes.change(w.Classes.Get(className), func(class *v1alpha1.EC2NodeClass) {
		class.Generation++
		class.Status.AMIs = []v1alpha1.AMI{{ID: fmt.Sprint("ami-", class.Generation)}}
	})
	w.coverPools()
	for _, claim := range w.Claims.All() {
		if claim.Status.InstanceID != "" {
			w.outdated[claim.Name] = true
			w.Claims.change(claim, func(claim *v1alpha1.NodeClaim) { w.setCondition(claim, v1alpha1.ConditionClassDrifted, "Image") })
		}
	}
}

func (w *world) setCondition(claim *v1alpha1.NodeClaim, kind, reason string) {
	w.setConditions(claim, kind)
	meta.FindStatusCondition(claim.Status.Conditions, kind).Reason = reason
}

func (w *world) hide(reason string, isShort func(v1alpha1.ClaimOffering) bool) {
	for _, offered := range catalog() {
		for _, offering := range offered.Offerings {
			if name := nameOf(offered.Name, offering); isShort(name) {
				w.hidden[name] = w.clock.Now().Add(hiddenFor)
			}
		}
	}
	publish := func() {
		w.Slices.change(w.Slices.Get(className), func(slice *v1alpha1.CatalogSlice) {
			slice.Spec = *slice.Spec.DeepCopy()
			for _, offered := range slice.Spec.InstanceTypes {
				for i, o := range offered.Offerings {
					offered.Offerings[i].Available, offered.Offerings[i].Reason = !w.isHidden(nameOf(offered.Name, o)), reason
				}
			}
		})
	}
	publish()
	w.after(hiddenFor, publish)
}

func (w *world) isHidden(name v1alpha1.ClaimOffering) bool {
	return w.clock.Now().Before(w.hidden[name])
}

func (w *world) isLacking(o v1alpha1.ClaimOffering) bool {
	for short, count := range w.lacking {
		if count > 0 && cmp.Or(short.InstanceType, o.InstanceType) == o.InstanceType && cmp.Or(short.Zone, o.Zone) == o.Zone &&
			cmp.Or(short.CapacityType, o.CapacityType) == o.CapacityType {
			return true
		}
	}
	return false
}

// quotaLeft returns how many more vCPUs the account may run.
func (w *world) quotaLeft() int64 {
	left := cmp.Or(w.quota, 1<<20)
	for _, claim := range w.Claims.All() {
		if claim.Status.InstanceID != "" {
			left -= vcpusOf(claim.Status.InstanceType)
		}
	}
	return left
}

// onClaim changes a claim after a delay, unless it has been deleted.
func (w *world) onClaim(name string, delay time.Duration, run func(*v1alpha1.NodeClaim)) {
	w.after(delay, func() {
		if claim := w.Claims.Get(name); claim != nil && claim.DeletionTimestamp == nil {
			run(claim)
		}
	})
}

func (w *world) failLaunch(claim *v1alpha1.NodeClaim, reason string) {
	w.Claims.change(claim, func(claim *v1alpha1.NodeClaim) { w.setCondition(claim, v1alpha1.ConditionLaunchFailed, reason) })
}

func (w *world) launchWithFaults(claim *v1alpha1.NodeClaim) {
	w.onClaim(claim.Name, time.Second, func(claim *v1alpha1.NodeClaim) {
		if w.outages > 0 {
			w.launchWithFaults(claim)
			return
		}
		spoiler, left := cmp.Or(w.spoilNext, w.spoilAll), w.quotaLeft()
		isOverQuota := func(o v1alpha1.ClaimOffering) bool { return vcpusOf(o.InstanceType) > left }
		able := slices.DeleteFunc(slices.Clone(claim.Spec.Offerings), func(o v1alpha1.ClaimOffering) bool {
			return w.isLacking(o) || isOverQuota(o)
		})
		switch w.spoilNext = ""; {
		case spoiler == v1alpha1.ReasonNotPermitted:
			w.failLaunch(claim, spoiler)
		case len(able) > 0 && able[0].CapacityType == v1alpha1.CapacityTypeSpot:
			w.boot(claim, able[w.random.IntN(len(able))], spoiler)
		case len(able) > 0:
			w.boot(claim, able[0], spoiler)
		case isOverQuota(claim.Spec.Offerings[0]):
			least := vcpusOf(claim.Spec.Offerings[0].InstanceType)
			w.hide(v1alpha1.ReasonQuotaExceeded, func(o v1alpha1.ClaimOffering) bool { return vcpusOf(o.InstanceType) >= least })
			w.failLaunch(claim, v1alpha1.ReasonQuotaExceeded)
		default:
			w.hide(v1alpha1.ReasonNoCapacity, func(short v1alpha1.ClaimOffering) bool {
				return slices.ContainsFunc(claim.Spec.Offerings, func(o v1alpha1.ClaimOffering) bool {
					o.Price = 0
					return o == short
				})
			})
			w.failLaunch(claim, v1alpha1.ReasonNoCapacity)
		}
	})
}

func (w *world) boot(claim *v1alpha1.NodeClaim, got v1alpha1.ClaimOffering, spoiler string) {
	w.startInstance(claim, got)
	w.stir("claim " + claim.Name + " was launched")
	delay := time.Duration(20+w.random.IntN(50)) * time.Second
	if timeout, _ := claim.Spec.StartupTimeout.Finite(); spoiler == v1alpha1.ReasonNeverJoined {
		delay = claim.CreationTimestamp.Add(timeout).Sub(w.clock.Now())
	}
	w.onClaim(claim.Name, max(delay, 0), func(claim *v1alpha1.NodeClaim) {
		if spoiler == v1alpha1.ReasonNeverJoined || spoiler == v1alpha1.ReasonInstanceDied {
			w.failLaunch(claim, spoiler)
			return
		}
		node := w.nodeOf(claim).DeepCopy()
		node.Annotations, node.Spec.Unschedulable = map[string]string{v1alpha1.AnnotationOpening: "true"}, true
		if w.spoiled[claim.Name] = spoiler != ""; spoiler == v1alpha1.ReasonResourceMissing {
			delete(node.Status.Allocatable, ec2.ResourceNVIDIAGPU)
		} else if spoiler != "" {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: "agent-not-ready", Effect: corev1.TaintEffectNoSchedule})
		}
		w.join(claim, node)
		w.onClaim(claim.Name, 3*time.Second, func(claim *v1alpha1.NodeClaim) {
			w.editNode(claim.Name, func(node *corev1.Node) {
				delete(node.Annotations, v1alpha1.AnnotationOpening)
				node.Spec.Unschedulable = false
			})
			w.open(claim)
		})
	})
}

package simulation

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	ec2 "github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/internal/timeline"
)

// This is the independent check of where a pod could run. It knows the rules that the traits write, places one pod
// after another on the first node that takes it, and uses none of Mortise. Where it is unsure, it finds no place.

// site is a node that exists, or one that could be bought.
type site struct {
	labels         map[string]string
	taints         []corev1.Taint
	milliCPU, gpus int64
	pods           []*corev1.Pod
	// claim is nil for one that is made up.
	claim *v1alpha1.NodeClaim
	// buyer is the pool of one that is made up.
	buyer     *v1alpha1.NodePool
	isClosed  bool
	isLeaving bool
	// isVacant is true for the place of a static pool's node, which is a domain again as soon as the pool has refilled it.
	isVacant bool
}

func siteOf(node *corev1.Node, pods []*corev1.Pod) *site {
	return &site{
		labels: node.Labels, taints: node.Spec.Taints, pods: pods, isClosed: node.Spec.Unschedulable,
		milliCPU: node.Status.Allocatable.Cpu().MilliValue(), gpus: node.Status.Allocatable.Name(ec2.ResourceNVIDIAGPU, "").Value(),
	}
}

// hasRoom reports whether the site holds its daemon, its pods and one more, if that is not nil.
func (s *site) hasRoom(pod *corev1.Pod) bool {
	milliCPU, gpus := s.milliCPU-daemonMilliCPU, s.gpus
	for _, each := range append(slices.Clip(s.pods), pod) {
		if each != nil {
			ownCPU, ownGPUs := requestsOf(each)
			milliCPU, gpus = milliCPU-ownCPU, gpus-ownGPUs
		}
	}
	return milliCPU >= 0 && gpus >= 0
}

// sketch is a cluster on paper.
type sketch struct {
	*world
	sites []*site
	used  map[string]usage
	// staying counts each pool's nodes that are not leaving.
	staying   map[string]int64
	quotaLeft int64
	bought    int
}

func (w *world) sketch() *sketch {
	s := &sketch{world: w, used: map[string]usage{}, staying: map[string]int64{}, quotaLeft: w.quotaLeft()}
	for _, claim := range w.Claims.All() {
		pool, isLeaving := claim.Spec.NodePool, claim.DeletionTimestamp != nil || claim.Spec.Move != nil
		if s.used[pool] = s.used[pool].with(claim, 1); !isLeaving {
			s.staying[pool]++
		}
		if node := w.Nodes.Get(claim.Name); node != nil {
			each := siteOf(node, w.workloadsOn(node.Name))
			each.claim, each.isLeaving, each.isClosed = claim, isLeaving, each.isClosed || isLeaving
			s.sites = append(s.sites, each)
		}
	}
	return s
}

// remove takes away the nodes that pass a test, and frees their share of the limits.
func (s *sketch) remove(test func(*site) bool) *sketch {
	s.sites = slices.DeleteFunc(s.sites, func(each *site) bool {
		if !test(each) {
			return false
		}
		pool := each.claim.Spec.NodePool
		if s.used[pool] = s.used[pool].with(each.claim, -1); !each.isLeaving {
			s.staying[pool]--
		}
		own := s.NodePools.Get(pool)
		each.isClosed, each.isVacant = true, own != nil && own.Spec.Replicas != nil && !each.isLeaving
		return !each.isVacant
	})
	return s
}

func (s *sketch) withoutPods(test func(*corev1.Pod) bool) *sketch {
	for _, each := range s.sites {
		each.pods = slices.DeleteFunc(each.pods, test)
	}
	return s
}

// places reports whether all of some pods find a node.
func (s *sketch) places(pods ...*corev1.Pod) bool {
	for _, pod := range pods {
		at := slices.IndexFunc(s.sites, func(each *site) bool {
			return !each.isClosed && s.takes(each, pod) && (each.buyer == nil || !leavesOneZone(each.buyer, pod))
		})
		if at < 0 && !s.buyFor(pod) {
			return false
		} else if at < 0 {
			at = len(s.sites) - 1
		}
		s.sites[at].pods = append(s.sites[at].pods, pod)
	}
	return true
}

// buyFor adds the smallest node that takes a pod.
func (s *sketch) buyFor(pod *corev1.Pod) bool {
	for _, pool := range s.NodePools.All() {
		if pool.DeletionTimestamp != nil || pool.Spec.Replicas != nil && !s.lacksNodes(pool) {
			continue
		}
		// A static pool has the first call on a shared limit.
		if s.Args.Limits != nil && slices.ContainsFunc(s.NodePools.All(), func(other *v1alpha1.NodePool) bool {
			return other != pool && other.DeletionTimestamp == nil && s.lacksNodes(other) && len(s.offersOf(other)) > 0
		}) {
			continue
		}
		able := slices.DeleteFunc(s.offersOf(pool), func(each *site) bool { return !s.takes(each, pod) })
		if len(able) == 0 || !hasVariety(pool, pod, able) {
			continue
		}
		// A claim that offers several types counts at the largest.
		counted := able[:1]
		if slices.ContainsFunc(pool.Spec.Template.Spec.Requirements, func(r v1alpha1.Requirement) bool { return r.MinValues > 0 }) {
			counted = able
		}
		var names []string
		for _, each := range counted {
			names = append(names, each.labels[corev1.LabelInstanceTypeStable])
		}
		charge := chargeOf(names...)
		s.used[pool.Name], s.quotaLeft = s.used[pool.Name].plus(charge, 1), s.quotaLeft-charge.vcpus
		if at := slices.IndexFunc(s.sites, func(each *site) bool { return each.isVacant && each.claim.Spec.NodePool == pool.Name }); at >= 0 {
			s.sites = slices.Delete(s.sites, at, at+1)
		}
		s.sites, able[0].buyer = append(s.sites, able[0]), pool
		s.staying[pool.Name]++
		s.bought++
		return true
	}
	return false
}

func (s *sketch) lacksNodes(pool *v1alpha1.NodePool) bool {
	return pool.Spec.Replicas != nil && s.staying[pool.Name] < *pool.Spec.Replicas
}

// offersOf returns the on-demand nodes that a pool could buy now, the smallest first. Every pool buys on demand.
func (s *sketch) offersOf(pool *v1alpha1.NodePool) (offers []*site) {
	var usedByAll usage
	for _, used := range s.used {
		usedByAll = usedByAll.plus(used, 1)
	}
	for _, name := range instanceTypes {
		offered, charge := catalog().Find(name), chargeOf(name)
		if charge.vcpus > s.quotaLeft || !s.used[pool.Name].hasRoomFor(charge, pool.Spec.Limits) || !usedByAll.hasRoomFor(charge, s.Args.Limits) {
			continue
		}
		for _, zone := range zones {
			each := siteOf(&corev1.Node{Status: corev1.NodeStatus{Allocatable: offered.Allocatable}}, nil)
			each.taints, each.labels = pool.Spec.Template.Spec.Taints, map[string]string{
				corev1.LabelInstanceTypeStable: name, corev1.LabelTopologyZone: zone, v1alpha1.LabelNodePool: pool.Name,
				v1alpha1.LabelCapacityType: "on-demand", corev1.LabelHostname: fmt.Sprint("new-", s.bought),
			}
			isRefused := slices.ContainsFunc(pool.Spec.Template.Spec.Requirements, func(r v1alpha1.Requirement) bool {
				return !slices.Contains(r.Values, each.labels[r.Key])
			})
			if !isRefused && !s.isHidden(v1alpha1.ClaimOffering{InstanceType: name, Zone: zone, CapacityType: "on-demand"}) {
				offers = append(offers, each)
			}
		}
	}
	slices.SortStableFunc(offers, func(a, b *site) int { return int(a.milliCPU - b.milliCPU) })
	return offers
}

// hasVariety takes a pod whose own required rules count zones to need one zone.
func hasVariety(pool *v1alpha1.NodePool, pod *corev1.Pod, able []*site) bool {
	return !slices.ContainsFunc(pool.Spec.Template.Spec.Requirements, func(r v1alpha1.Requirement) bool {
		values := map[string]bool{}
		for _, each := range able {
			values[each.labels[r.Key]] = true
		}
		return len(values) < int(r.MinValues) || isPinnedBy(pod, r.Key) && r.MinValues > 1
	})
}

// leavesOneZone reports whether a pod needs to know the zone of a new node, which a pool's minValues leave to the launch.
func leavesOneZone(pool *v1alpha1.NodePool, pod *corev1.Pod) bool {
	return (isPinnedBy(pod, corev1.LabelTopologyZone) || len(pod.Spec.Volumes) > 0 || pod.Spec.NodeSelector[corev1.LabelTopologyZone] != "") &&
		slices.ContainsFunc(pool.Spec.Template.Spec.Requirements, func(r v1alpha1.Requirement) bool {
			return r.Key == corev1.LabelTopologyZone && r.MinValues > 1
		})
}

func isPinnedBy(pod *corev1.Pod, key string) bool {
	with, apart := termsOf(pod)
	return slices.ContainsFunc(slices.Concat(with, apart), func(t corev1.PodAffinityTerm) bool { return t.TopologyKey == key }) ||
		slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
			return c.TopologyKey == key && c.WhenUnsatisfiable == corev1.DoNotSchedule
		})
}

func termsOf(pod *corev1.Pod) (with, apart []corev1.PodAffinityTerm) {
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAffinity != nil {
		return affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution, nil
	} else if affinity != nil {
		return nil, affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil, nil
}

func (s *sketch) takes(at *site, pod *corev1.Pod) bool {
	isTolerated := func(t corev1.Taint) bool { return t.Key == dedicated.Key && len(pod.Spec.Tolerations) > 0 }
	if len(slices.DeleteFunc(slices.Clone(at.taints), isTolerated)) > 0 || !at.hasRoom(pod) || !at.isSelectedBy(pod) {
		return false
	}
	if at.labels[v1alpha1.LabelCapacityType] == "spot" && (pod.Annotations[v1alpha1.AnnotationMinOnDemand] != "" ||
		slices.ContainsFunc(s.NodePools.All(), func(pool *v1alpha1.NodePool) bool { return pool.Spec.MinOnDemand != nil })) {
		return false
	}
	if len(pod.Spec.Volumes) > 0 {
		volume := s.Volumes.Get(pod.Spec.Volumes[0].PersistentVolumeClaim.ClaimName)
		if volume.Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0].Values[0] != at.labels[corev1.LabelTopologyZone] {
			return false
		}
	}
	return s.keepsAffinity(at, pod) && s.keepsSpread(at, pod)
}

func (s *site) isSelectedBy(pod *corev1.Pod) bool {
	return labels.SelectorFromSet(pod.Spec.NodeSelector).Matches(labels.Set(s.labels))
}

func (s *sketch) keepsAffinity(at *site, pod *corev1.Pod) bool {
	with, apart := termsOf(pod)
	hasFellow, isBesideOne := false, false
	for _, each := range s.sites {
		for _, other := range each.pods {
			meets := func(target *corev1.Pod) func(corev1.PodAffinityTerm) bool {
				return func(t corev1.PodAffinityTerm) bool {
					return t.LabelSelector.MatchLabels[timeline.LabelApp] == target.Labels[timeline.LabelApp] &&
						each.labels[t.TopologyKey] == at.labels[t.TopologyKey]
				}
			}
			if _, others := termsOf(other); slices.ContainsFunc(apart, meets(other)) || slices.ContainsFunc(others, meets(pod)) {
				return false
			}
			hasFellow = hasFellow || s.appOf(other) == s.appOf(pod)
			isBesideOne = isBesideOne || slices.ContainsFunc(with, meets(other))
		}
	}
	return len(with) == 0 || !hasFellow || isBesideOne
}

func (s *sketch) keepsSpread(at *site, pod *corev1.Pod) bool {
	for _, rule := range pod.Spec.TopologySpreadConstraints {
		counts := map[string]int{at.labels[rule.TopologyKey]: 0}
		for _, each := range s.sites {
			if each.isSelectedBy(pod) && !each.isLeaving {
				counts[each.labels[rule.TopologyKey]] += len(slices.DeleteFunc(slices.Clone(each.pods), func(other *corev1.Pod) bool {
					return s.appOf(other) != s.appOf(pod) || other.DeletionTimestamp != nil
				}))
			}
		}
		if rule.WhenUnsatisfiable == corev1.DoNotSchedule && counts[at.labels[rule.TopologyKey]] > slices.Min(slices.Collect(maps.Values(counts))) {
			return false
		}
	}
	return true
}

// mayGo reports whether nothing keeps an empty node whose share of a limit is needed.
func (w *world) mayGo(at *site) bool {
	pool, node := w.NodePools.Get(at.claim.Spec.NodePool), w.Nodes.Get(at.claim.Name)
	return len(at.pods) == 0 && !at.isClosed && pool != nil && (len(pool.Spec.Limits)+len(w.Args.Limits) > 0 || pool.Spec.Replicas != nil) &&
		node.Annotations[v1alpha1.AnnotationDoNotDisrupt] == "" &&
		w.away(pool.Name) < allowance(pool.Spec, len(w.claimsOf(pool.Name)))
}

// away counts a pool's nodes that are leaving or not Ready.
func (w *world) away(pool string) int {
	return len(slices.DeleteFunc(w.claimsOf(pool), func(claim *v1alpha1.NodeClaim) bool {
		node := w.Nodes.Get(claim.Name)
		return claim.DeletionTimestamp == nil && claim.Spec.Move == nil && (node == nil || node.Status.Conditions[0].Status == corev1.ConditionTrue)
	}))
}

const unaided = "as things are"

// howToRun says how some pods of one app could all get a node, or returns "".
func (w *world) howToRun(pods []*corev1.Pod) string {
	isLower := func(other *corev1.Pod) bool { return corehelpers.PodPriority(other) < corehelpers.PodPriority(pods[0]) }
	isGuarded := func(other *corev1.Pod) bool { return w.Budgets.Get(Namespace+"/"+w.appOf(other).name) != nil }
	// Like upstream, Mortise preempts nobody and keeps no room for a rule that reaches beyond a node.
	isNear := func(other *corev1.Pod) bool {
		return !repelsFromZone(other, pods[0]) && !repelsFromZone(pods[0], other)
	}
	isVictim := func(other *corev1.Pod) bool {
		// Only upstream, which preempts for single pods, takes no heed of a node's protection.
		isSheltered := w.appOf(pods[0]).minMember > 0 && w.Nodes.Get(other.Spec.NodeName).Annotations[v1alpha1.AnnotationDoNotDisrupt] != ""
		return isLower(other) && !isProtected(other) && !isSheltered && !isGuarded(other) && isNear(other)
	}
	willEnd := func(other *corev1.Pod) bool { return isLower(other) && isNear(other) && w.appOf(other).runs > 0 }
	isAwaitingThem := func(at *site) bool {
		return at.claim.DeletionTimestamp != nil && w.away(at.claim.Spec.NodePool) == 1 && isGuarded(pods[0]) && len(at.pods) > 0 &&
			*w.appOf(pods[0]).maxUnavailable > 0 && !slices.ContainsFunc(at.pods, func(other *corev1.Pod) bool { return w.appOf(other) != w.appOf(pods[0]) || isProtected(other) })
	}
	isGivenBack := func(at *site) bool {
		return w.mayGo(at) && w.NodePools.Get(at.claim.Spec.NodePool).Spec.Replicas == nil
	}
	switch {
	case w.sketch().places(pods...):
		return unaided
	case w.sketch().remove(w.mayGo).places(pods...):
		return "in place of nodes that have no pod"
	case w.sketch().withoutPods(isVictim).places(pods...):
		return "in place of pods of a lower priority"
	case w.sketch().withoutPods(willEnd).remove(isGivenBack).places(pods...):
		return "in the room that Jobs of a lower priority leave"
	case !slices.ContainsFunc(pods, hasRulesAboutPods) && w.sketch().remove(isAwaitingThem).places(pods...):
		return "in place of the node whose drain waits for it"
	}
	return ""
}

func hasRulesAboutPods(pod *corev1.Pod) bool {
	return pod.Spec.Affinity != nil || len(pod.Spec.TopologySpreadConstraints) > 0
}

func repelsFromZone(pod, other *corev1.Pod) bool {
	_, apart := termsOf(pod)
	return slices.ContainsFunc(apart, func(t corev1.PodAffinityTerm) bool {
		return t.TopologyKey == corev1.LabelTopologyZone && t.LabelSelector.MatchLabels[timeline.LabelApp] == other.Labels[timeline.LabelApp]
	})
}

package options

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodeselect"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/bitset"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
)

// Daemons is a cluster's daemons in order of name, with their pods parsed.
type Daemons struct {
	List []daemons.Daemon
	Pods []fwk.PodInfo
}

// Update returns d, which may be nil, if it holds the same daemons as the list, and otherwise new Daemons.
func (d *Daemons) Update(list []daemons.Daemon) *Daemons {
	list = slices.Clone(list)
	slices.SortStableFunc(list, func(a, b daemons.Daemon) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Pod.Name, b.Pod.Name))
	})
	if d != nil && slices.EqualFunc(d.List, list, func(a, b daemons.Daemon) bool {
		return a.Name == b.Name && a.SeenInPools.Equal(b.SeenInPools) && (a.Pod == b.Pod || equality.Semantic.DeepEqual(a.Pod, b.Pod))
	}) {
		return d
	}
	updated := &Daemons{List: list}
	for _, daemon := range list {
		// Like the scheduler's cache, this keeps a pod whose affinity terms do not parse, without them.
		info, _ := framework.NewPodInfo(daemon.Pod)
		updated.Pods = append(updated.Pods, info)
	}
	return updated
}

// DaemonSet is the daemons that run together on some options.
type DaemonSet struct {
	Daemons
	Names    []string
	Requests room.Amounts
}

// divideByDaemons returns a line for each set of daemons that runs on some of a line's options.
func (m *Market) divideByDaemons() (lines []Line) {
	var keys []string
	for _, daemon := range m.daemons.List {
		keys = append(keys, nodeselect.Keys(nodeselect.Required(&daemon.Pod.Spec))...)
		if len(daemon.SeenInPools) > 0 {
			keys = append(keys, v1alpha1.LabelInstanceFamily)
		}
	}
	var found []*DaemonSet
	fitting := m.fittingDaemons()
	byMembers := map[string]*DaemonSet{}
	running := Partition(m.All, keys, func(o NodeOption, sample fwk.NodeInfo) *DaemonSet {
		members := bitset.Of(len(m.daemons.List), func(i int) bool {
			return fitting[o.Pool].Has(i) && m.daemons.List[i].RunsOn(sample.Node())
		})
		key := string(members.AppendKey(nil))
		if byMembers[key] == nil {
			byMembers[key] = m.daemons.setOf(members)
			found = append(found, byMembers[key])
		}
		return byMembers[key]
	})
	for _, set := range found {
		for whole, members := range running[set].Lines() {
			var offers []*Offer
			for o := range members.All() {
				offers = append(offers, o.Offer)
			}
			line := *whole
			line.Daemons, line.priceList = set, m.listOf(offers)
			lines = append(lines, line)
		}
	}
	return lines
}

// fittingDaemons returns, for each pool, the daemons that some type of it could hold. Room for any other would leave
// the pool nothing to buy, so that one mistyped request stopped every pod.
func (m *Market) fittingDaemons() []bitset.Bits {
	fitting := make([]bitset.Bits, len(m.sources))
	for pool := range fitting {
		own := m.InPool(pool)
		fitting[pool] = bitset.Of(len(m.daemons.List), func(i int) bool {
			for o := range own.Types() {
				if m.daemons.List[i].CouldFit(room.Of(o.Type.Allocatable)) {
					return true
				}
			}
			return false
		})
	}
	return fitting
}

func (d *Daemons) setOf(members bitset.Bits) *DaemonSet {
	set := &DaemonSet{Requests: room.Amounts{}}
	for i := range members.All() {
		set.List, set.Pods = append(set.List, d.List[i]), append(set.Pods, d.Pods[i])
		set.Names = append(set.Names, d.List[i].Name)
		for name, amount := range room.OfPod(room.Requests(d.List[i].Pod)) {
			set.Requests[name] = min(set.Requests[name]+amount, room.Most)
		}
	}
	set.Names = slices.Compact(set.Names)
	return set
}

// Running returns the options that run a daemon whose pod passes a test.
func (m *Market) Running(test func(*corev1.Pod) bool) Set {
	passes := func(pod fwk.PodInfo) bool { return test(pod.GetPod()) }
	if !slices.ContainsFunc(m.daemons.Pods, passes) {
		return nil
	}
	return m.All.OnLines(func(line *Line) bool { return slices.ContainsFunc(line.Daemons.Pods, passes) })
}

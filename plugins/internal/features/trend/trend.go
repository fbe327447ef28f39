// Package trend follows where each pool is going, so that a purchase can leave room for what is coming and a move is
// not made for a saving that will not last. It looks only at the past, and starts afresh with each leader.
package trend

import (
	"cmp"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	quota "k8s.io/apiserver/pkg/quota/v1"
	schedutil "k8s.io/kubernetes/pkg/scheduler/util"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/handover"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

const (
	sampleEvery = 5 * time.Second
	// A saving lasts until undone of a pool's pods have gone, but at least shortestHorizon. Pods that come leave
	// the others as well packed as they were.
	undone          = 0.2
	shortestHorizon = time.Hour
	// In a quiet pool it lasts as long again as the quiet has, up to longestHorizon.
	longestHorizon = 24 * time.Hour
	// Room is left for no more pods than maxGrowth, which fill a few large nodes, and no longer than longestAhead.
	maxGrowth    = 200
	longestAhead = time.Hour
	// largePool is a number of pods.
	largePool = 400
	// heavyFrom is the memory to a CPU above which memory-optimised instance types suit a pod better than the others.
	heavyFrom = 6 << 30
)

// windows are the lengths of time over which a trend is looked for, and is then expected to go on.
var windows = []time.Duration{30 * time.Second, 2 * time.Minute, 8 * time.Minute, 30 * time.Minute, 90 * time.Minute}

// load is what some long-running pods request.
type load struct{ pods, milliCPU, memory int64 }

func (l load) plus(other load) load {
	return load{l.pods + other.pods, l.milliCPU + other.milliCPU, l.memory + other.memory}
}

func (l load) typical() room.Amounts {
	return room.Amounts{corev1.ResourceCPU: l.milliCPU / l.pods, corev1.ResourceMemory: l.memory / l.pods, corev1.ResourcePods: 1}
}

// loads keeps the pods that are heavy in memory apart from the rest.
type loads struct{ lean, heavy load }

func (l *loads) add(pods, milliCPU, memory int64) {
	kind := &l.lean
	if memory > milliCPU*(heavyFrom/1000) {
		kind = &l.heavy
	}
	*kind = kind.plus(load{pods, pods * milliCPU, pods * memory})
}

func (l loads) all() load { return l.lean.plus(l.heavy) }

type reading struct {
	time time.Time
	loads
	// departed counts the pods that have left so far, other than by a move.
	departed int64
}

// history has a pool's samples, the oldest first, and what they say.
type history struct {
	samples []reading
	trend   snapshot.Trend
}

type nodeLoad struct {
	loads
	revision int64
}

// Follower remembers the pools' recent past. The zero value is ready to use.
type Follower struct {
	sampled time.Time
	pools   map[string]*history
	// nodes are by claim.
	nodes map[string]nodeLoad
}

// Provide gives each pool its trend.
func (f *Follower) Provide(all *demand.Collection) {
	if all.Now.Sub(f.sampled) >= sampleEvery {
		f.sample(all.Snapshot)
	}
	for i, pool := range all.Pools {
		if past := f.pools[pool.NodePool.Name]; past != nil && !pool.HasFixedSize() {
			all.Pools[i].Trend = past.trend
			// Room that was left in vain could not be given back.
			if rules := pool.NodePool.Spec.Disruption; rules.ConsolidationPolicy == v1alpha1.ConsolidateWhenEmpty ||
				rules.ConsolidateAfter == v1alpha1.Never {
				all.Pools[i].Trend.Growth, all.Pools[i].Trend.Influx = nil, 0
			}
		}
	}
}

func (f *Follower) sample(s *snapshot.Snapshot) {
	sums, nodes, pools := map[string]reading{}, f.nodes, f.pools
	f.sampled, f.nodes, f.pools = s.Now, make(map[string]nodeLoad, len(nodes)), map[string]*history{}
	replacements := sets.Set[string]{}
	for node := range s.AllNodes {
		if node.Claim != nil && node.Claim.Spec.Move != nil {
			replacements.Insert(node.Claim.Spec.Move.Replacements...)
		}
	}
	for node := range s.AllNodes {
		// The seats of a move are for pods that are counted where they still run.
		if node.Claim == nil || !node.IsOpen() && replacements.Has(node.Claim.Name) {
			continue
		}
		before, sum := nodes[node.Claim.Name], sums[node.Claim.Spec.NodePool]
		now := before
		if node.Revision != before.revision || node.Revision == 0 {
			now = nodeLoad{loadOf(node), node.Revision}
		}
		if sum.loads = (loads{sum.lean.plus(now.lean), sum.heavy.plus(now.heavy)}); node.IsOpen() && !node.Leaving {
			sum.departed += max(before.all().pods-now.all().pods, 0)
		}
		f.nodes[node.Claim.Name], sums[node.Claim.Spec.NodePool] = now, sum
	}
	for _, pool := range s.Pools {
		name := pool.NodePool.Name
		past := cmp.Or(pools[name], &history{})
		past.note(s.Now, sums[name])
		past.trend, f.pools[name] = past.read(s.Now), past
	}
}

// loadOf counts no pod twice: one that is stopping or being handed over has a successor, or will have.
// It leaves out pods that want a device, for which no room is bought ahead.
func loadOf(node *snapshot.Node) (sum loads) {
	for _, info := range node.Info.GetPods() {
		pod, requests := info.GetPod(), info.CalculateResource().Resource
		if snapshot.IsWorkload(pod) && pod.DeletionTimestamp == nil && !handover.IsReleased(pod) && workloads.IsReplicated(pod) &&
			len(requests.GetScalarResources()) == 0 {
			sum.add(1, requests.GetMilliCPU(), requests.GetMemory())
		}
	}
	for i := 0; !node.IsOpen() && i < len(node.Claim.Spec.Seats); i++ {
		if seat := node.Claim.Spec.Seats[i]; snapshot.KindOf(seat.Owner) == "ReplicaSet" &&
			!slices.ContainsFunc(quota.ResourceNames(seat.Requests), schedutil.IsScalarResourceName) {
			sum.add(int64(seat.Count), seat.Requests.Cpu().MilliValue(), seat.Requests.Memory().Value())
		}
	}
	return sum
}

func (h *history) note(now time.Time, latest reading) {
	if last := len(h.samples) - 1; last >= 0 {
		if latest.departed == 0 && latest.loads == h.samples[last].loads {
			return
		}
		latest.departed += h.samples[last].departed
	}
	latest.time = now
	h.samples = append(h.samples, latest)
	for len(h.samples) > 1 && now.Sub(h.samples[1].time) > windows[len(windows)-1] {
		h.samples = h.samples[1:]
	}
}

func (h *history) at(moment time.Time) reading {
	after, _ := slices.BinarySearchFunc(h.samples, moment.Add(1), func(s reading, t time.Time) int { return s.time.Compare(t) })
	return h.samples[max(after-1, 0)]
}

func (h *history) read(now time.Time) snapshot.Trend {
	latest := h.at(now)
	all := latest.all()
	if all.milliCPU == 0 {
		return snapshot.Trend{}
	}
	quiet := min(max(now.Sub(latest.time), snapshot.SteadyHorizon), longestHorizon)
	trend, coming := snapshot.Trend{Typical: all.typical(), Horizon: quiet}, int64(0)
	// One step is no trend, so a window counts only the least that has happened in any of its parts.
	const parts = 3
	for _, window := range windows {
		// Both are shares of the pool.
		grown, changed := math.Inf(1), math.Inf(1)
		for part := range time.Duration(parts) {
			from, to := h.at(now.Add(-window*(part+1)/parts)), h.at(now.Add(-window*part/parts))
			grown = min(grown, parts*float64(to.all().milliCPU-from.all().milliCPU)/float64(all.milliCPU))
			changed = min(changed, parts*float64(to.departed-from.departed)/float64(all.pods))
		}
		coming = max(coming, int64(grown*float64(all.pods)*float64(min(window, longestAhead))/float64(window)))
		// The shortest window says nothing of an hour.
		if window > windows[0] {
			trend.Influx = max(trend.Influx, int(grown*float64(all.pods)/window.Hours()))
		}
		if lasts := float64(window) * undone / changed; lasts < float64(trend.Horizon) {
			trend.Horizon = max(time.Duration(lasts), shortestHorizon)
		}
	}
	kinds := []load{latest.lean, latest.heavy}
	// A node that fills with both kinds strands its CPU or its memory, but two half-empty ones cost a small pool more.
	if all.pods < largePool {
		kinds = []load{all}
	}
	for _, kind := range kinds {
		if pods := min(coming, maxGrowth) * kind.pods / all.pods; pods > 0 {
			trend.Growth = append(trend.Growth, snapshot.Growth{Pods: int(pods), Each: kind.typical()})
		}
	}
	return trend
}

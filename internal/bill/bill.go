// Package bill holds what a cluster cost over a timeline, and shows it on a terminal or a page.
package bill

// Run is the outcome of one timeline with one set of pools. Scripts rely on its JSON.
type Run struct {
	// Name tells the runs of a comparison apart.
	Name string `json:"name,omitempty"`
	// Dollars bills each instance from its launch until it is terminated, and for at least a minute.
	Dollars  float64 `json:"dollars"`
	Launches int     `json:"launches"`
	// CommittedDollars is the usage that commitments have paid for, at list prices, and CoveredDollars the part of
	// that which was used. Dollars is paid on top of them.
	CommittedDollars float64 `json:"committedDollars,omitempty"`
	CoveredDollars   float64 `json:"coveredDollars,omitempty"`
	// Interruptions counts the spot nodes that EC2 took back, and InterruptedPods the pods that were on them.
	Interruptions   int `json:"interruptions,omitempty"`
	InterruptedPods int `json:"interruptedPods,omitempty"`
	// Evictions counts every pod that Mortise made stop, whether or not its successor started first.
	// Like every other figure of pods, it leaves daemons out.
	Evictions int `json:"evictions"`
	// PodDays is the number of pods, summed over the run's time.
	PodDays float64 `json:"podDays"`
	// PendingPodSeconds is the time that pods spent without a node.
	PendingPodSeconds float64 `json:"pendingPodSeconds"`
	// Outages counts the times that a workload which had a Ready pod, and wanted one, had none.
	Outages int `json:"outages"`
	// UnplacedPods still waited for a node at the end.
	UnplacedPods int       `json:"unplacedPods"`
	Breakdown    Breakdown `json:"breakdown,omitzero"`
	// Samples are evenly spaced, and the last is at the end of the run.
	Samples []Sample `json:"samples"`
}

// Breakdown divides a run's dollars by what they paid for.
type Breakdown struct {
	Pods       float64 `json:"pods"`
	Daemons    float64 `json:"daemons"`
	UnusedRoom float64 `json:"unusedRoom"`
	Booting    float64 `json:"booting"`
	Draining   float64 `json:"draining"`
}

// Sample is the cluster at one moment.
type Sample struct {
	Second     float64 `json:"second"`
	HourlyCost float64 `json:"hourlyCost"`
	Nodes      int     `json:"nodes"`
	Pods       int     `json:"pods"`
}

// EvictionsPerPodDay is how often a pod is evicted in a day, on average.
func (r Run) EvictionsPerPodDay() float64 { return ratio(float64(r.Evictions), r.PodDays) }

// seconds returns the length of the longest run.
func seconds(runs ...Run) (longest float64) {
	for _, run := range runs {
		if len(run.Samples) > 0 {
			longest = max(longest, run.Samples[len(run.Samples)-1].Second)
		}
	}
	return longest
}

func ratio(part, whole float64) float64 {
	if whole == 0 {
		return 0
	}
	return part / whole
}

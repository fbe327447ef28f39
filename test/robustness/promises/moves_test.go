package promises

import (
	"slices"
	"testing"
)

func TestTheHarmOfMoves(t *testing.T) {
	// These are the events of a pod that becomes Ready, and of its eviction.
	ready := func(name, node string) Event {
		return Event{Pod: &Pod{Name: name, UID: name, Workload: "app", Node: node, Phase: "Running", Ready: true}}
	}
	evicted := func(e Event) Event {
		return Event{Pod: with(*e.Pod, func(p *Pod) { p.Evicted, p.Deleting = true, true })}
	}
	deleted := func(e Event) Event { return Event{Pod: with(*e.Pod, func(p *Pod) { p.Deleting = true })} }
	wants := func(replicas int, surges bool) Event {
		return Event{Workload: &Workload{Name: "app", Replicas: replicas, Surges: surges}}
	}
	movedAs := func(reason string) Event {
		return Event{Claim: with(claimA, func(c *Claim) { c.Move, c.Deleting = reason, true })}
	}
	later := func(first []Event, then ...Event) []Event { return slices.Concat(first, make([]Event, 15), then) }
	one, two, elsewhere := ready("one", "a"), ready("two", "a"), ready("other", "b")
	money, drift, told := moved(claimA), movedAs("Drifted"), Event{Notice: &Notice{PodUID: "one"}}
	job := Event{Pod: with(web, func(p *Pod) { p.Job = true })}
	writer := Event{Pod: with(web, func(p *Pod) { p.WritesHostPath = true })}
	volume := func(node string, bound bool) Event {
		return Event{Volume: &Volume{Name: "disk", Node: node, Bound: bound}}
	}
	ended := Event{Instance: &Instance{ID: "i-a"}, Gone: true}

	for name, test := range map[string]verdict{
		"a successor first":         {events: []Event{wants(1, true), one, money, elsewhere, evicted(one)}},
		"one at a time":             {events: []Event{wants(2, false), one, two, money, evicted(one), elsewhere, evicted(two)}},
		"a workload scaled to zero": {events: []Event{wants(1, true), one, money, wants(0, true), evicted(one)}},
		"an interruption":           {events: []Event{wants(1, true), one, money, {Step: &Step{Dooms: "i-a"}}, evicted(one)}},
		"a deletion by hand":        {events: []Event{wants(1, true), one, {Step: &Step{Deletes: "a"}}, money, evicted(one)}},
		"a repair":                  {events: []Event{wants(1, true), one, movedAs("Unhealthy"), evicted(one)}},
		"a preemption":              {events: []Event{wants(1, true), one, money, deleted(one)}},
		"a loss just before":        {events: []Event{wants(2, true), one, elsewhere, money, deleted(elsewhere), evicted(one)}},
		"a sole replica's drift":    {events: []Event{wants(1, false), one, drift, evicted(one), told}},
		"a scale-down in a drain":   {events: later([]Event{wants(2, false), one, elsewhere, money, wants(1, false), deleted(elsewhere)}, evicted(one), told)},

		"no successor first":     {[]Event{wants(1, true), one, drift, evicted(one), told}, NoOutage, "app has no Ready pod"},
		"both at once":           {[]Event{wants(2, false), two, one, drift, evicted(two), evicted(one), told}, NoOutage, "app has no Ready pod"},
		"a loss long before":     {later([]Event{wants(2, true), one, elsewhere, deleted(elsewhere)}, money, evicted(one)), NoOutage, "app has no Ready pod"},
		"a sole replica's price": {[]Event{wants(1, false), one, money, evicted(one), told}, NoOutage, "app has no Ready pod"},
		"no event":               {[]Event{wants(1, false), one, drift, evicted(one)}, NoOutage, "no event"},

		"a volume that is free":    {events: later([]Event{volume("a", false)}, drift, ended)},
		"another node's volume":    {events: later([]Event{volume("b", true)}, drift, ended)},
		"a volume in a drain":      {events: later([]Event{drift, volume("a", true)}, ended)},
		"a dead node's volume":     {events: later([]Event{volume("a", true)}, movedAs("Unhealthy"), ended)},
		"an empty node's volume":   {later([]Event{volume("a", true)}, movedAs("Empty"), ended), NoDataLost, "disk was lost"},
		"a drifted node's folder":  {[]Event{writer, drift, evicted(writer)}, NoDataLost, "hostPath"},
		"a Job that has completed": {events: []Event{{Pod: with(*job.Pod, func(p *Pod) { p.Phase = "Succeeded" })}, drift, evicted(job)}},
		"a Job that runs":          {[]Event{job, drift, evicted(job)}, NoJobKilled, "which is Drifted"},
	} {
		t.Run(name, func(t *testing.T) {
			// The drains are still under way at the mark.
			found := Check(sound(append(test.events, Event{Mark: Settled})...))
			test.check(t, slices.DeleteFunc(found, func(v Violation) bool { return v.Promise == Settles }))
		})
	}
}

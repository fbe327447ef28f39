package promises

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func with[T any](object T, change func(*T)) *T {
	change(&object)
	return &object
}

var (
	pool   = Pool{Name: "pool", MaxNodes: 2, Budget: "1", LeastVCPUs: 2, MostVCPUs: 4}
	claimA = Claim{Name: "a", UID: "a", Pool: "pool", VCPUs: 2, Instance: "i-a", Node: "a", Launch: "token", LaunchSize: 2, Opened: true}
	claimB = Claim{Name: "b", UID: "b", Pool: "pool", VCPUs: 2, Instance: "i-b", Node: "b", Opened: true}
	claimC = Claim{Name: "c", UID: "c", Pool: "pool", VCPUs: 2}
	web    = Pod{Name: "web", Pool: "pool", MilliCPU: 1000, Node: "a", Phase: "Running"}
)

// sound is a full pool of two nodes, with one pod, beside a foreign node. Its events and then more are a second apart.
func sound(more ...Event) History {
	events := append([]Event{
		{Pool: &pool}, {Daemon: &Daemon{Name: "logs", MilliCPU: 200}},
		{Instance: &Instance{ID: "i-other", Foreign: true}}, {Node: &Node{Name: "other", Instance: "i-other"}},
		{Instance: &Instance{ID: "i-a", Launch: "token"}}, {Instance: &Instance{ID: "i-b", Launch: "token"}},
		{Claim: &claimA}, {Claim: &claimB},
		{Node: &Node{Name: "a", Instance: "i-a", Pool: "pool", MilliCPU: 1900}}, {Node: &Node{Name: "b", Instance: "i-b", Pool: "pool", MilliCPU: 1900}},
		{Pod: &web},
	}, more...)
	for i := range events {
		events[i].At = time.Date(2026, 1, 1, 0, 0, i, 0, time.UTC)
	}
	return History{Seed: 7, Events: events}
}

func moved(claim Claim) Event {
	claim.Move, claim.Deleting = "Underutilized", true
	return Event{Claim: &claim}
}

// verdict is the first violation that some events should lead to, or none if it says nothing.
type verdict struct {
	events  []Event
	promise Promise
	says    string
}

func (v verdict) check(t *testing.T, found []Violation) {
	t.Helper()
	if (len(found) == 0) != (v.says == "") || (len(found) > 0 && (found[0].Promise != v.promise || !strings.Contains(found[0].Message, v.says))) {
		t.Errorf("Got %v, want promise %d broken with %q", found, v.promise, v.says)
	}
}

func TestCheck(t *testing.T) {
	settled, evict := Event{Mark: Settled}, Event{Write: &Write{Verb: "POST", Resource: "pods/eviction", Name: "web"}}
	protected := Event{Pod: with(web, func(p *Pod) { p.Protected = true })}
	waiting := func(milliCPU int64, reason string) Event {
		return Event{Pod: &Pod{Name: "late", Pool: "pool", MilliCPU: milliCPU, Phase: "Pending", Reason: reason}}
	}
	unusual := func(reason string, change func(*Pod)) Event {
		return Event{Pod: with(*waiting(1000, reason).Pod, change)}
	}
	gangOf := func(size int) Event {
		return unusual("GangIncomplete", func(p *Pod) { p.Workload, p.GangSize = "gang", size })
	}
	urgent := unusual("LimitReached", func(p *Pod) { p.Priority = 1 })
	full := Event{Pod: with(web, func(p *Pod) { p.Name, p.Node = "second", "b" })}
	lowered := Event{Pool: with(pool, func(p *Pool) { p.MaxNodes = 1 })}
	for name, test := range map[string]verdict{
		"nothing wrong":                    {events: []Event{settled}},
		"a move within the budget":         {events: []Event{moved(claimA), evict}},
		"a protected pod on a doomed node": {events: []Event{protected, {Step: &Step{Dooms: "i-a"}}, evict}},
		"a true limit":                     {events: []Event{waiting(1800, "LimitReached"), settled}},
		"no GPU to be had":                 {events: []Event{unusual("LimitReached", func(p *Pod) { p.GPUs = 1 }), settled}},
		"a gang that lacks a member":       {events: []Event{gangOf(2), settled}},
		"a limit that was just lowered":    {events: []Event{{Instance: &Instance{ID: "i-b"}, Gone: true}, {Claim: &claimB, Gone: true}, lowered, {Claim: &claimC}}},

		"a second instance": {[]Event{{Claim: with(claimA, func(c *Claim) { c.Instance = "i-c" })}}, OneInstancePerClaim, "had i-a"},
		"a shared instance": {[]Event{{Claim: with(claimC, func(c *Claim) { c.Pool, c.Instance = "", "i-a" })}}, OneInstancePerClaim, "both have"},
		"a repeated launch": {[]Event{{Instance: &Instance{ID: "i-c", Launch: "token"}}, settled}, OneInstancePerClaim, "was for 2 claims"},
		"an orphan":         {[]Event{{Claim: &claimB, Gone: true}}, OneInstancePerClaim, "outlives"},
		"a foreign end":     {[]Event{{Instance: &Instance{ID: "i-other", Foreign: true}, Gone: true}}, OneInstancePerClaim, "was terminated"},
		"a foreign patch":   {[]Event{{Write: &Write{Verb: "PATCH", Resource: "nodes", Name: "other"}}}, OneInstancePerClaim, "PATCH of nodes"},

		"a third node":            {[]Event{{Claim: &claimC}}, NothingExceeded, "past its limits"},
		"an old limit":            {slices.Concat([]Event{{Instance: &Instance{ID: "i-b"}, Gone: true}, {Claim: &claimB, Gone: true}, lowered}, make([]Event, 40), []Event{{Claim: &claimC}}), NothingExceeded, "past its limits"},
		"two moves":               {[]Event{moved(claimA), moved(claimB)}, NothingExceeded, "budget of 1"},
		"a protected pod's node":  {[]Event{protected, moved(claimA)}, NothingExceeded, "has the protected pod"},
		"a protected pod":         {[]Event{protected, evict}, NothingExceeded, "removed the protected pod"},
		"a drain that skips pods": {[]Event{moved(*with(claimA, func(c *Claim) { c.Drained = true }))}, NothingExceeded, "has not been evicted"},

		"a daemon's room": {[]Event{{Pod: &Pod{Name: "late", MilliCPU: 800, Node: "a"}}}, PodsHaveRoom, "100m of CPU short"},
		"a rejection":     {[]Event{{Pod: with(web, func(p *Pod) { p.Phase, p.Rejection = "Failed", "OutOfcpu" })}}, PodsHaveRoom, "OutOfcpu"},

		"no reason":         {[]Event{waiting(1800, ""), settled}, Settles, "told nothing"},
		"a false limit":     {[]Event{waiting(1000, "LimitReached"), settled}, Settles, "told LimitReached"},
		"a gang with room":  {[]Event{gangOf(1), settled}, Settles, "told GangIncomplete"},
		"no preemption":     {[]Event{full, urgent, settled}, Settles, "told LimitReached"},
		"a missing replica": {[]Event{{Pool: with(pool, func(p *Pool) { p.MaxNodes, p.Replicas = 0, new(int64(3)) })}, settled}, Settles, "its 3 replicas"},
		"endless writes":    {[]Event{{Write: &Write{Verb: "PUT", Resource: "nodepools/status"}}, settled}, Settles, "not quiet"},
		"a drain for ever":  {[]Event{moved(claimB), settled}, Settles, "still being deleted"},

		"a leak": {[]Event{{Mark: Emptied}}, NothingRemains, "i-a still runs"},
	} {
		t.Run(name, func(t *testing.T) {
			test.check(t, Check(sound(test.events...)))
		})
	}
}

func TestAHistoryLoadsAsItWasSaved(t *testing.T) {
	var file bytes.Buffer
	want := sound(moved(claimA), Event{Mark: Settled})
	if err := want.Save(&file); err != nil {
		t.Fatal(err)
	}
	got, err := Load(&file)
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

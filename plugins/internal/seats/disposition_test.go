package seats

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

var tooLarge = Condition{corev1.ConditionFalse, v1alpha1.ReasonNoInstanceTypeFits, "it is too large"}

// dispose runs a round, and writes each change as the pod's number and what is done with it.
func (w *world) dispose() string {
	changes, board, _ := w.dispositions.Update(w.chart())
	var said []string
	for _, change := range changes {
		words := strings.TrimPrefix(change.Pod.Name, "web-")
		for _, mark := range []struct {
			isSet bool
			word  string
		}{
			{change.IsOver, "over"}, {change.Stage == Seated, "seated"}, {change.Stage == Called, "called"},
			{change.Condition == tooLarge, "refused"}, {change.IsParked, "parked"},
			{change.IsImpatient && board.Impatient.Has(change.Pod.UID), "impatient"}, {change.Wakes, "woken"},
		} {
			if mark.isSet {
				words += " " + mark.word
			}
		}
		said = append(said, words)
	}
	slices.Sort(said)
	return strings.Join(said, ", ")
}

func TestDispositions(t *testing.T) {
	// A step is a change, then a round. Each case begins with two pods that have failed, and a node that is starting.
	type step struct {
		change func(*world)
		want   string
	}
	idle, open := func(*world) {}, func(w *world) { w.setOpen(true) }
	seat := func(isTied bool) func(*world) { return func(w *world) { w.seat(2, isTied) } }
	after := func(length time.Duration) func(*world) { return func(w *world) { w.pass(length) } }
	refuseSix := func(w *world) { w.wait(4); w.refusal = tooLarge }
	const sixRefused = "0 refused, 1 refused, 2 refused, 3 refused, 4 refused parked, 5 refused parked"
	for name, steps := range map[string][]step{
		"a pod is told of once": {{idle, "0, 1"}, {idle, ""}},
		"one seated pod stays awake, and all are woken once when called": {
			{seat(false), "0 seated, 1 seated parked"}, {idle, ""}, {open, "0 called woken, 1 called woken"}, {idle, ""},
		},
		"tied pods all wait for their seats": {{seat(true), "0 seated parked, 1 seated parked"}},
		"called pods that stay pending are tried again": {
			{func(w *world) { open(w); w.seat(2, false) }, "0 called woken, 1 called woken"},
			{after(retryCalledAfter), ""}, {after(time.Millisecond), "0 called woken, 1 called woken"},
		},
		"pods are woken once when they lose their seats": {
			{seat(true), "0 seated parked, 1 seated parked"}, {func(w *world) { w.ledger = Ledger{} }, "0 woken, 1 woken"}, {idle, ""},
		},
		"a few refused pods stay awake, and others take their places": {
			{refuseSix, sixRefused}, {idle, ""}, {func(w *world) { _, w.wanted = w.wanted.Split(1) }, "0 over, 4 refused woken"},
		},
		"the end of a refusal wakes the parked": {
			{refuseSix, sixRefused}, {func(w *world) { w.refusal = Condition{} }, "0, 1, 2, 3, 4 woken, 5 woken"},
		},
		"refused pods that go are over": {
			{func(w *world) { w.refusal = tooLarge }, "0 refused, 1 refused"}, {idle, ""},
			{func(w *world) { w.wanted.Pods = nil }, "0 over, 1 over"}, {idle, ""},
		},
		"no member of a refused gang is parked": {
			{func(w *world) { refuseSix(w); w.wanted.Group = &demand.Group{Least: 6} }, strings.ReplaceAll(sixRefused, " parked", "")},
		},
		"patience runs out": {
			{func(w *world) { w.wanted.Patience = time.Minute; w.seat(2, true) }, "0 seated parked, 1 seated parked"},
			{after(time.Minute - 1), ""}, {after(1), "0 seated impatient woken, 1 seated impatient woken"}, {idle, ""},
		},
		"at once, if no node will come": {
			{func(w *world) { w.wanted.Patience, w.refusal = time.Minute, tooLarge }, "0 refused impatient woken, 1 refused impatient woken"},
		},
		"stand-ins have none": {{func(w *world) { w.wanted.Source = demand.Successor; w.seat(2, false) }, ""}},
	} {
		w := newWorld()
		w.setOpen(false)
		w.wait(2)
		for i, step := range steps {
			step.change(w)
			if got := w.dispose(); got != step.want {
				t.Errorf("%s: step %d gives %q, want %q", name, i, got, step.want)
				break
			}
		}
	}
}

func TestAPodGoesUntriedOnlyWhileATwinWaitsInHope(t *testing.T) {
	for name, test := range map[string]struct {
		change                func(*world)
		staysParked, parksNew bool
		// next is when time alone ends its parking.
		next time.Duration
	}{
		"its twin awaits a plan":          {func(*world) {}, true, true, longestUntried},
		"its twin's node is starting":     {func(w *world) { w.setOpen(false); w.seat(1, false) }, true, true, longestUntried},
		"it will soon want to preempt":    {func(w *world) { w.wanted.Patience = time.Second }, true, true, time.Second},
		"its owner has an open seat":      {func(w *world) { w.seat(1, false) }, false, false, 0},
		"no plan has come for long":       {func(w *world) { w.pass(longestUntried) }, false, true, 0},
		"its twin has been refused":       {func(w *world) { w.refusal = tooLarge }, false, false, 0},
		"the twin that failed has gone":   {func(w *world) { _, w.wanted = w.wanted.Split(1) }, false, false, 0},
		"it has waited enough to preempt": {func(w *world) { w.wanted.Patience = time.Second; w.pass(time.Second) }, false, true, 0},
	} {
		w := newWorld()
		w.wait(2)
		w.wanted.Captures[1].Untried = true
		test.change(w)
		changes, board, next := w.dispositions.Update(w.chart())
		untried := changes[len(changes)-1]
		if parksNew := board.Waiting.Has(w.wanted.Key); untried.IsParked != test.staysParked || untried.Wakes == test.staysParked || parksNew != test.parksNew {
			t.Errorf("%s: parked is %t, woken %t, and new pods are parked: %t", name, untried.IsParked, untried.Wakes, parksNew)
		}
		if next.IsZero() != (test.next == 0) || test.next > 0 && next.Sub(w.now) != test.next {
			t.Errorf("%s: the next update is at %s, want after %s", name, next, test.next)
		}
	}
}

// Its own seat may be held up by a pod whose drain waits for it.
func TestAPodMayTakeAnOpenSeatOfItsOwnerThatYields(t *testing.T) {
	w := newWorld()
	w.wait(1)
	w.seat(1, true)
	c, other := w.chart(), snapshot.Host{Claim: "other"}
	yielding := *c.Seatings[0]
	yielding.Host, yielding.Yields = other, true
	c.Seatings = append(c.Seatings, &yielding)
	if board := c.board(); len(board.ByKey[w.wanted.Key]) != 2 || len(board.ByHost[other]) > 0 {
		t.Errorf("the pod may take %v, and the other node holds %v", board.ByKey[w.wanted.Key], board.ByHost[other])
	}
}

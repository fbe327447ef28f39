package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// story is all that is done to a cluster. Any of its steps, and any trait of one, can be left out.
type story []step

type step struct {
	// wait is the time since the step before.
	wait    time.Duration
	text    string
	isFault bool
	traits  []trait
	// do does nothing if what it names does not exist.
	do func(*world, []trait)
}

func (s story) String() string {
	var text strings.Builder
	var at time.Duration
	for _, each := range s {
		at += each.wait
		fmt.Fprintf(&text, "%9s  %s", at, each.text)
		for _, trait := range each.traits {
			text.WriteString(", " + trait.text)
		}
		text.WriteString("\n")
	}
	return text.String()
}

func (s story) faults() int {
	return len(slices.DeleteFunc(slices.Clone(s), func(each step) bool { return !each.isFault }))
}

// author makes up one story. Each story has only some kinds of trait and step, and so has much of those.
type author struct {
	*rand.Rand
	poolTraits, appTraits []func(*author) trait
	apps                  []string
}

func pick[T any](a *author, choices ...T) T { return choices[a.IntN(len(choices))] }

// some returns about one in so many of some kinds, and at least one.
func some[T any](a *author, oneIn int, kinds []T) []T {
	return append(slices.DeleteFunc(slices.Clone(kinds), func(T) bool { return a.IntN(oneIn) > 0 }), pick(a, kinds...))
}

func (a *author) traits(kinds []func(*author) trait) (traits []trait) {
	for _, kind := range kinds {
		if a.IntN(len(kinds)+2) < 3 {
			traits = append(traits, kind(a))
		}
	}
	return traits
}

func storyOf(seed uint64) (s story) {
	a := &author{Rand: rand.New(rand.NewPCG(seed, 0))}
	a.poolTraits, a.appTraits = some(a, 4, poolTraits), some(a, 4, appTraits)
	for _, pool := range poolNames[:pick(a, 1, 1, 2)] {
		s = append(s, a.createPool(pool))
	}
	pools := len(s)
	for range 1 + a.IntN(3) {
		s = append(s, a.createApp())
	}
	apps := len(s)
	then := func(next step) {
		next.wait = pick[time.Duration](a, 0, 0, 1, 3, 10, 25, 60, 100) * time.Second
		s = append(s, next)
	}
	if a.IntN(2) == 0 {
		then(a.capPool())
	}
	ownEdits, ownFaults := some(a, 4, edits), some(a, 4, faults)
	for i := range pick(a, 3, 10, 30, 100) {
		next := pick(a, ownEdits...)(a)
		// The first steps are edits more often, so that short stories have some.
		if a.IntN(min(2+i/5, 5)) > 0 {
			next = pick(a, ownFaults...)(a)
			next.isFault = true
		}
		then(next)
	}
	// Most nodes are bought for the first apps, so some of those come once the faults have begun.
	for i := pools; i < apps; i++ {
		if other := apps + a.IntN(3); a.IntN(4) == 0 {
			s[i], s[other] = s[other], s[i]
		}
	}
	// Whatever state all that has left, the cluster must still do what it is asked next.
	for range 1 + a.IntN(3) {
		then(pick(a, (*author).createApp, pick(a, edits...), pick(a, edits...))(a))
	}
	return s
}

// shrunk returns a story from which no step or trait can be taken without its ceasing to fail.
func (s story) shrunk(fails func(story) bool) story {
	try := func(shorter story) bool {
		isBetter := fails(shorter)
		if isBetter {
			s = shorter
		}
		return isBetter
	}
	for before := ""; before != s.String(); {
		before = s.String()
		for size := max(len(s)/2, 1); size > 0; size /= 2 {
			for end := len(s); end >= size; end -= size {
				_ = try(s.without(end-size, end, false)) || size == 1 && s[end-1].wait > 0 && try(s.without(end-1, end, true))
			}
		}
		for i := range s {
			for j := len(s[i].traits) - 1; j >= 0; j-- {
				plainer := slices.Clone(s)
				plainer[i].traits = slices.Delete(slices.Clone(s[i].traits), j, j+1)
				try(plainer)
			}
		}
	}
	return s
}

// without leaves out some steps. The others come sooner, unless they keep their times.
func (s story) without(from, to int, keepTimes bool) story {
	shorter := slices.Delete(slices.Clone(s), from, to)
	for i := from; keepTimes && to < len(s) && i < to; i++ {
		shorter[from].wait += s[i].wait
	}
	return shorter
}

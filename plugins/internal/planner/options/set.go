package options

import (
	"iter"
	"slices"

	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/bitset"
)

// Set is some options of one market. It is never changed, so sets share their memory, as do lines that are alike.
type Set []span

// span is a set's options in one line. A set has no empty span, and keeps them in the order of the lines.
type span struct {
	line *Line
	bits bitset.Bits
}

// Of returns the set of some options of one line.
func Of(members ...NodeOption) Set {
	if len(members) == 0 {
		return nil
	}
	bits := bitset.New(len(members[0].offers))
	for _, o := range members {
		bits.Add(o.at)
	}
	return Set{{members[0].Line, bits}}
}

// with appends a span to a set that is being built.
func (s Set) with(line *Line, bits bitset.Bits) Set {
	if !bits.Meets(bits) {
		return s
	}
	if len(s) > 0 && slices.Equal(s[len(s)-1].bits, bits) {
		bits = s[len(s)-1].bits
	}
	return append(s, span{line, bits})
}

func (s Set) bitsOf(line *Line) bitset.Bits {
	if line.index < len(s) && s[line.index].line == line {
		return s[line.index].bits
	}
	if at, found := slices.BinarySearchFunc(s, line.index, func(p span, i int) int { return p.line.index - i }); found {
		return s[at].bits
	}
	return nil
}

// Empty reports whether the set has no option.
func (s Set) Empty() bool { return len(s) == 0 }

// Has reports whether an option is in the set.
func (s Set) Has(o NodeOption) bool {
	bits := s.bitsOf(o.Line)
	return bits != nil && bits.Has(o.at)
}

// Meets reports whether the sets have an option in common.
func (s Set) Meets(other Set) bool {
	return slices.ContainsFunc(s, func(p span) bool { return p.bits.Meets(other.bitsOf(p.line)) })
}

// Within reports whether other has every option of the set.
func (s Set) Within(other Set) bool {
	return len(s) <= len(other) && !slices.ContainsFunc(s, func(p span) bool {
		bits := other.bitsOf(p.line)
		return bits == nil || !p.bits.Within(bits)
	})
}

// And returns the options of both sets.
func (s Set) And(other Set) (both Set) {
	if len(other) < len(s) {
		s, other = other, s
	}
	if s.Within(other) {
		return s
	}
	for _, p := range s {
		if bits := other.bitsOf(p.line); bits != nil {
			both = both.with(p.line, p.bits.And(bits))
		}
	}
	return both
}

// Without returns the options that other lacks.
func (s Set) Without(other Set) (rest Set) {
	if !other.Meets(s) {
		return s
	}
	for _, p := range s {
		rest = rest.with(p.line, p.bits.Without(other.bitsOf(p.line)))
	}
	return rest
}

// Or returns the options of either set.
func (s Set) Or(other Set) (either Set) {
	if other.Within(s) {
		return s
	}
	for _, p := range s {
		either = either.with(p.line, p.bits.Or(other.bitsOf(p.line)))
	}
	either = append(either, other.OnLines(func(line *Line) bool { return s.bitsOf(line) == nil })...)
	slices.SortFunc(either, func(a, b span) int { return a.line.index - b.line.index })
	return either
}

// Select returns the options that pass a test.
func (s Set) Select(test func(NodeOption) bool) (passed Set) {
	for _, p := range s {
		passed = passed.with(p.line, bitset.Of(len(p.line.offers), func(at int) bool {
			return p.bits.Has(at) && test(p.line.option(at))
		}))
	}
	return passed
}

// OnLines returns the options whose lines pass a test.
func (s Set) OnLines(test func(*Line) bool) (passed Set) {
	for _, p := range s {
		if test(p.line) {
			passed = append(passed, p)
		}
	}
	return passed
}

// Lines yields the set line by line.
func (s Set) Lines() iter.Seq2[*Line, Set] {
	return func(yield func(*Line, Set) bool) {
		for i := range s {
			if !yield(s[i].line, s[i:i+1:i+1]) {
				return
			}
		}
	}
}

// All yields the options line by line, and those of a line in order of cost.
func (s Set) All() iter.Seq[NodeOption] { return s.each(false) }

// Types is like All, but yields only the cheapest option of each type in a line.
func (s Set) Types() iter.Seq[NodeOption] { return s.each(true) }

func (s Set) each(oncePerType bool) iter.Seq[NodeOption] {
	return func(yield func(NodeOption) bool) {
		for _, p := range s {
			seen := bitset.New(len(p.line.source.InstanceTypes))
			for at := range p.bits.All() {
				if o := p.line.option(at); !oncePerType || !seen.Has(o.typeIndex) {
					if seen.Add(o.typeIndex); !yield(o) {
						return
					}
				}
			}
		}
	}
}

// Cheapest returns the first option in the order of Compare. The set must not be empty.
func (s Set) Cheapest() (cheapest NodeOption) {
	for i, p := range s {
		if first := p.line.option(p.bits.First()); i == 0 || Compare(first, cheapest) < 0 {
			cheapest = first
		}
	}
	return cheapest
}

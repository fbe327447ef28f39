package engine

import "time"

const (
	// shortestRest keeps a stream of bindings from running rounds back to back.
	shortestRest = 20 * time.Millisecond
	// sprint is how much looking the loop may do at a third of a core. It then slows to one part in restPerLook.
	sprint      = time.Second
	restPerLook = 100
	// longestSlowing bounds what slowing adds to each rest.
	longestSlowing = 250 * time.Millisecond
)

// pace sets the rest after each round. Looking costs more in a larger cluster, where something is always changing too.
type pace struct {
	// spent is how much of the sprint has been used, and not yet earned back.
	spent time.Duration
	last  time.Time
}

func (p *pace) restAfter(looking time.Duration, now time.Time) time.Duration {
	spent := max(p.spent-now.Sub(p.last)/restPerLook, 0) + looking
	p.spent, p.last = min(spent, sprint+longestSlowing/restPerLook), now
	return max(shortestRest, 2*looking+max(p.spent-sprint, 0)*restPerLook)
}

package snapshot

import (
	"time"

	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
)

const (
	// SteadyHorizon is how long a saving is expected to last in a pool that is not changing, unless it has been so for longer.
	SteadyHorizon = 4 * time.Hour
	// GrowthPremium is how much more than the best rate the room for a pod to come is worth. Bought later, it would be
	// on a small node with daemons of its own.
	GrowthPremium = 1.15
)

// Trend is where a pool is going. The zero value is a pool that does not change.
type Trend struct {
	// Typical is what its average long-running pod requests, or nil.
	Typical room.Amounts
	// Growth is the pods that are expected soon, by the family of instance types that suits them.
	Growth []Growth
	// Influx is how many typical pods would come in an hour at the pace of the last minutes.
	Influx int
	// Horizon is how long a saving can be expected to last, or zero for SteadyHorizon.
	Horizon time.Duration
}

// Growth is so many pods of about one size.
type Growth struct {
	Pods int
	Each room.Amounts
}

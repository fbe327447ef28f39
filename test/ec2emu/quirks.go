package ec2emu

import (
	"cmp"
	"time"
)

// Quirks tune the emulator. The zero value behaves as AWS is documented to, with delays shortened.
// A negative delay is none.
type Quirks struct {
	// NoRateLimits turns the token buckets off.
	NoRateLimits bool
	// NoIAM allows every call, whatever the published policy says.
	NoIAM bool
	// PageSize, when set, caps every page, as EC2 is free to do.
	PageSize int

	// InstanceDelay is how long a new instance is unknown to DescribeInstances and TerminateInstances. Default 1s.
	InstanceDelay time.Duration
	// TemplateDelay is how long a new launch template is unknown to CreateFleet. Default none.
	TemplateDelay time.Duration
	// ProfileDelay is how long an instance profile that was just given its role is unknown to EC2. Default 1s.
	ProfileDelay time.Duration
	// TransitionDelay is how long an instance is pending. Default 200ms.
	TransitionDelay time.Duration
	// ShutdownDelay is how long an instance is shutting down or stopping. Default TransitionDelay.
	ShutdownDelay time.Duration
	// TerminatedListed is how long a terminated instance stays listed. Default 1h.
	TerminatedListed time.Duration

	// ReuseAddresses gives a new instance the lowest free address, and so perhaps an ended one's node name.
	ReuseAddresses bool
	// SpotPicksDearest makes the capacity-aware spot strategies choose the dearest pool, not the cheapest.
	SpotPicksDearest bool
	// RepeatMessages delivers each SQS message once more after it is deleted.
	RepeatMessages bool

	// AWS does not document what follows. The launcher has to work either way.

	// TokenLifetime is how long a client token is remembered. Default for ever.
	TokenLifetime time.Duration
	// ReplayOmitsErrors leaves the errors out of the reply to a repeated CreateFleet.
	ReplayOmitsErrors bool
	// InstancesCarryToken gives instances their fleet's client token, not one of EC2's own.
	InstancesCarryToken bool
	// UnknownIDFailsFilter makes an instance-id filter fail on an unknown id, not pass over it.
	UnknownIDFailsFilter bool
	// FleetSparesInstanceBucket keeps CreateFleet from draining RunInstances' bucket of instances.
	FleetSparesInstanceBucket bool
	// ThrottleInsideReply makes a throttled CreateFleet answer 200, with the error in its list, and spend its token.
	ThrottleInsideReply bool
	// MaxOverrides is how many overrides make a CreateFleet request too large. Default 360.
	MaxOverrides int
}

func (q Quirks) withDefaults() Quirks {
	q.InstanceDelay = cmp.Or(q.InstanceDelay, time.Second)
	q.ProfileDelay = cmp.Or(q.ProfileDelay, time.Second)
	q.TransitionDelay = cmp.Or(q.TransitionDelay, 200*time.Millisecond)
	q.ShutdownDelay = cmp.Or(q.ShutdownDelay, q.TransitionDelay)
	q.TerminatedListed = cmp.Or(q.TerminatedListed, time.Hour)
	q.MaxOverrides = cmp.Or(q.MaxOverrides, 360)
	return q
}

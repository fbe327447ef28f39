package metrics

import "github.com/mortise-autoscaler/mortise/api/v1alpha1"

// Launcher is the metrics of mortise-launcher.
var Launcher = newSet("launcher")

var nodeBuckets = []float64{5, 15, 30, 45, 60, 90, 120, 300, 900, 3600}

// The launcher's metrics. Their help texts describe them.
var (
	AWSCallDuration = Launcher.timer("aws_call_duration_seconds",
		"Duration of each attempt at an AWS call. The result is OK or the kind of error, such as Throttled, NotPermitted or Unanswered.",
		[]float64{0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30}, label{name: "action"}, label{name: "result"})

	InstancesLaunched = Launcher.counter("instances_launched_total",
		"Instances launched.", nodePool, capacityType)
	LaunchFailures = Launcher.counter("launch_failures_total",
		"NodeClaims that the launcher gave up on.", nodePool, oneOf("reason",
			v1alpha1.ReasonNoCapacity, v1alpha1.ReasonQuotaExceeded, v1alpha1.ReasonSubnetFull, v1alpha1.ReasonZoneAvoided, v1alpha1.ReasonNotPermitted,
			v1alpha1.ReasonLaunchError, v1alpha1.ReasonNeverJoined, v1alpha1.ReasonNeverReady, v1alpha1.ReasonInstanceDied))
	OpenDuration = Launcher.timer("node_open_duration_seconds",
		"Time from a NodeClaim's creation until its node opens.", nodeBuckets, nodePool)
	Interruptions = Launcher.counter("interruptions_total",
		"Instances that EC2 took away or advised leaving.", nodePool, oneOf("reason",
			"SpotInterruption", "ReservationInterruption", "ScheduledMaintenance", v1alpha1.ReasonCapacityBlockEnding,
			v1alpha1.ReasonRebalanceRecommended, v1alpha1.ReasonInstanceDied))

	DrainedPods = Launcher.counter("drained_pods_total",
		"Pods that drains evicted, or deleted at a deadline. The scheduler counts those that moves evicted before.", nodePool, oneOf("method", "evicted", "deleted"))
	LauncherEvictions = Launcher.evictions()
	OldestDrain       = Launcher.gauge("oldest_drain_age_seconds",
		"How long the oldest drain under way has lasted, by what it waits for: the reason of the NodeClaim's Drained condition.", nodePool, reason)
	OldestTermination = Launcher.gauge("oldest_termination_age_seconds",
		"The longest that a drained node has waited so far for EC2 to terminate its instance.", nodePool)
	RemovalDuration = Launcher.timer("node_removal_duration_seconds",
		"Time from a NodeClaim's deletion until its instance is terminated.", nodeBuckets, nodePool)

	OrphanedInstances = Launcher.gauge("orphaned_instances",
		"Instances with the cluster's tags and no NodeClaim, at the last sweep.")
	Orphans = Launcher.counter("orphans_total",
		"Times that the sweep adopted an instance without a NodeClaim, or ordered it terminated.", oneOf("action", "adopted", "terminated"))
	SweepHalted = Launcher.gauge("sweep_halted",
		"1 while so many instances look orphaned that the sweep terminates none, and otherwise 0.")
)

package ec2emu

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
)

// command is one fault. Its usage names its arguments, and [NAME=default] an optional one.
// Each is checked by its name, before apply sees it.
type command struct {
	usage, help string
	apply       func(s *Server, args []string) error
}

func changing(change func(s *Server, args []string)) func(*Server, []string) error {
	return func(s *Server, args []string) error {
		change(s, args)
		return nil
	}
}

func onInstance(change func(*Server, *machine)) func(*Server, []string) error {
	return changing(func(s *Server, args []string) { change(s, s.machineByID[args[0]]) })
}

var commands = []command{
	{"no-capacity TYPE ZONE CAPACITY_TYPE", "launches there find no capacity", changing(func(s *Server, args []string) {
		s.faults.noCapacity = append(s.faults.noCapacity, poolPattern{args[0], args[1], args[2]})
	})},
	{"unsold TYPE ZONE", "the type is not offered in the zone", changing(func(s *Server, args []string) {
		s.faults.unsold = append(s.faults.unsold, poolPattern{args[0], args[1], "*"})
	})},
	{"quota CAPACITY_TYPE [VCPUS=0]", "each group of families may run this many vCPUs", func(s *Server, args []string) error {
		if !matches(args[0], "on-demand") && !matches(args[0], "spot") {
			return errors.New("only on-demand and spot have quotas")
		}
		for _, market := range []v1alpha1.CapacityType{v1alpha1.CapacityTypeOnDemand, v1alpha1.CapacityTypeSpot} {
			if matches(args[0], string(market)) {
				s.faults.quotas[market] = int64(checkedNumber(args[1]))
			}
		}
		return nil
	}},
	{"full-subnet SUBNET [COUNT=0]", "a subnet, named by id, or those of a zone have only so many free addresses",
		changing(func(s *Server, args []string) {
			for _, n := range s.subnets {
				if matches(args[0], n.ID) || matches(args[0], n.Zone) {
					s.faults.freeAddresses[n.ID] = checkedNumber(args[1])
				}
			}
		})},
	{"no-spot-role", "the account lacks the service-linked role for spot", changing(func(s *Server, _ []string) { s.faults.noSpotRole = true })},
	{"throttle [ACTION=*] [PER_SECOND=0]", "calls beyond this rate are throttled", changing(func(s *Server, args []string) {
		perSecond := checkedNumber(args[1])
		s.faults.throttles[args[0]] = rate.NewLimiter(rate.Limit(perSecond), perSecond)
	})},
	{"outage [ACTION=*]", "calls fail with HTTP 503", changing(func(s *Server, args []string) {
		s.faults.failures = append(s.faults.failures, failure{args[0], "Unavailable", ""})
	})},
	{"fail ACTION CODE [TEXT=]", "calls that hold the text fail with this error code", changing(func(s *Server, args []string) {
		s.faults.failures = append(s.faults.failures, failure{args[0], args[1], args[2]})
	})},
	{"deny PERMISSION", "IAM denies a permission, such as ec2:RunInstances", changing(func(s *Server, args []string) {
		s.faults.denied = append(s.faults.denied, args[0])
	})},
	{"forbid-type TYPE", "a service control policy denies launches of the type", changing(func(s *Server, args []string) {
		s.faults.forbiddenTypes = append(s.faults.forbiddenTypes, args[0])
	})},
	{"allow-only-type TYPE", "a service control policy denies all types but those named so", changing(func(s *Server, args []string) {
		s.faults.onlyTypes = append(s.faults.onlyTypes, args[0])
	})},
	{"require-imdsv2", "a service control policy denies launches that allow IMDSv1", changing(func(s *Server, _ []string) {
		s.faults.requireIMDSv2 = true
	})},
	{"disk-key KEY_FAULT", "the key alias/disks is EBS's default, is disabled, or is private",
		changing(func(s *Server, args []string) {
			s.faults.keyFaults = append(s.faults.keyFaults, args[0])
		})},
	{"lacks PART", "the account has no access-entry, pod-identity, queue or queue-policy", changing(func(s *Server, args []string) {
		s.faults.lacking = append(s.faults.lacking, args[0])
	})},
	{"close DIRECTION", "security groups list no ingress or no egress rule", changing(func(s *Server, args []string) {
		s.faults.closed = append(s.faults.closed, args[0])
	})},
	{"impair INSTANCE_ID [CHECK=system]", "the system, instance or attached-ebs status check fails",
		changing(func(s *Server, args []string) {
			m := s.machineByID[args[0]]
			m.failedChecks = append(m.failedChecks, args[1])
		})},
	{"lose-replies [ACTION=CreateFleet] [COUNT=1]", "calls take effect, and their connections drop", changing(func(s *Server, args []string) {
		s.faults.repliesToLose[args[0]] += checkedNumber(args[1])
	})},
	{"hold-replies [ACTION=CreateFleet]", "calls take effect, and their replies wait for clear", changing(func(s *Server, args []string) {
		s.faults.repliesHeld = append(s.faults.repliesHeld, args[0])
	})},
	{"list-late DELAY", "new instances are unknown to other calls for so long", changing(func(s *Server, args []string) {
		s.faults.listingDelay = checkedDuration(args[0])
	})},
	{"zonal-shift ZONE", "ARC shifts the cluster away from one zone", func(s *Server, args []string) error {
		if zoneIDs[args[0]] == "" {
			return fmt.Errorf("name one of %s", strings.Join(Zones(), ", "))
		}
		s.faults.shiftedZone, s.faults.shiftedAt = args[0], time.Now()
		return nil
	}},
	{"protect INSTANCE_ID", "the instance has termination protection", onInstance(func(_ *Server, m *machine) { m.protected = true })},
	{"clear", "end all of the above", changing(func(s *Server, _ []string) {
		close(s.faults.cleared)
		s.faults = newFaults()
		for _, m := range s.machines {
			m.protected, m.failedChecks = false, nil
		}
	})},

	{"interrupt INSTANCE_ID [NOTICE=2m]", "a spot warning, and termination after the notice", changing(func(s *Server, args []string) {
		notice := checkedDuration(args[1])
		s.interrupt(s.machineByID[args[0]], notice)
	})},
	{"rebalance INSTANCE_ID", "a rebalance recommendation", onInstance((*Server).recommendRebalance)},
	{"maintenance INSTANCE_ID", "a health event schedules the instance's retirement", onInstance((*Server).scheduleMaintenance)},
	{"terminate INSTANCE_ID", "someone else terminates the instance", onInstance(func(s *Server, m *machine) { s.terminate(m, userShutdown) })},
	{"stop INSTANCE_ID", "someone stops the instance", onInstance(func(s *Server, m *machine) { s.end(m, StateStopping, StateStopped, userShutdown) })},
	{"delete-templates", "someone deletes every launch template", changing(func(s *Server, _ []string) { s.templates = nil })},
	{"spot-price TYPE ZONE DOLLARS", "the spot price changes; 0 closes the market", changing(func(s *Server, args []string) {
		price, _ := v1alpha1.ParsePrice(args[2])
		for _, p := range s.pools() {
			if matches(args[0], p.instanceType) && matches(args[1], p.zone) {
				s.spotPrices[p] = price
			}
		}
	})},
	{"reserve TYPE ZONE COUNT", "a targeted capacity reservation appears, with the discovery tag", func(s *Server, args []string) error {
		return s.reserve(Reservation{Targeted: true}, args)
	}},
	{"capacity-block TYPE ZONE COUNT STARTS_IN LENGTH", "a capacity block appears, with the discovery tag", func(s *Server, args []string) error {
		start := time.Now().Add(checkedDuration(args[3]))
		return s.reserve(Reservation{CapacityBlock: true, Start: start, End: start.Add(checkedDuration(args[4]))}, args)
	}},
	{"extend-blocks LENGTH", "each capacity block that is not over ends so much later", changing(func(s *Server, args []string) {
		s.extendBlocks(checkedDuration(args[0]))
	})},
	{"release-images", "AWS releases new AL2023 and Bottlerocket images", changing(func(s *Server, _ []string) { s.releaseImages() })},
	{"add-authority", "EKS adds a successor to the cluster's certificate authority", func(s *Server, _ []string) error {
		return s.addAuthority()
	}},
	{"upgrade VERSION", "EKS reports a new Kubernetes version, which has its own images", changing(func(s *Server, args []string) {
		s.version = args[0]
		s.releaseImages()
	})},
}

// FaultUsage lists the faults, one to a line.
func FaultUsage() string {
	var usage strings.Builder
	for _, c := range commands {
		fmt.Fprintf(&usage, "  %-44s %s\n", c.usage, c.help)
	}
	return usage.String()
}

// Fault makes something go wrong, or change, in the account. FaultUsage lists
// the names. A type, zone, capacity type, subnet or action may hold the wildcard *.
func (s *Server) Fault(name string, args ...string) error {
	c := find(commands, func(c command) bool { return strings.Fields(c.usage)[0] == name })
	if c.apply == nil {
		return fmt.Errorf("there is no fault %q; these are EC2's:\n%s", name, strings.TrimRight(FaultUsage(), "\n"))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	params := strings.Fields(c.usage)[1:]
	if len(args) > len(params) || len(args) < len(params)-strings.Count(c.usage, "[") {
		return fmt.Errorf("usage: %s", c.usage)
	}
	args = slices.Clone(args)
	for i, param := range params {
		kind, fallback, _ := strings.Cut(strings.Trim(param, "[]"), "=")
		if i == len(args) {
			args = append(args, fallback)
		}
		if wanted, ok := s.checkArgument(kind, args[i]); !ok {
			return fmt.Errorf("%s: %s is %q, and must be %s", name, kind, args[i], wanted)
		}
	}
	if err := c.apply(s, args); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

var (
	permissionPattern = regexp.MustCompile(`^(\*|[a-z0-9-]+:[A-Za-z*]+)$`)
	versionPattern    = regexp.MustCompile(`^1\.\d+$`)
)

// checkArgument refuses what would make a fault do nothing.
func (s *Server) checkArgument(kind, arg string) (wanted string, ok bool) {
	among := func(names []string) (string, bool) {
		return "one of " + strings.Join(names, ", ") + ", or *", slices.ContainsFunc(names, func(name string) bool { return matches(arg, name) })
	}
	exactly := func(names ...string) (string, bool) {
		return "one of " + strings.Join(names, ", "), slices.Contains(names, arg)
	}
	switch kind {
	case "KEY_FAULT":
		return exactly("default", "disabled", "private")
	case "PART":
		return exactly("access-entry", "pod-identity", "queue", "queue-policy")
	case "DIRECTION":
		return exactly("ingress", "egress")
	case "CHECK":
		return exactly("system", "instance", "attached-ebs")
	case "TYPE":
		return "an instance type of the catalog, or *", slices.ContainsFunc(s.config.Catalog, func(t instance.Type) bool { return matches(arg, t.Name) })
	case "ZONE":
		return among(Zones())
	case "SUBNET":
		return among(append(Zones(), mapped(s.subnets, func(n *subnet) string { return n.ID })...))
	case "CAPACITY_TYPE":
		return among([]string{"on-demand", "spot", "reserved"})
	case "ACTION":
		var actions []string
		for _, service := range services {
			actions = slices.AppendSeq(actions, maps.Keys(service.actions))
		}
		slices.Sort(actions)
		return among(actions)
	case "INSTANCE_ID":
		m := s.machineByID[arg]
		return "the id of a running instance", m != nil && m.isLive()
	case "VCPUS", "COUNT", "PER_SECOND":
		_, err := strconv.ParseUint(arg, 10, 31)
		return "a whole number", err == nil
	case "NOTICE", "DELAY":
		notice, err := time.ParseDuration(arg)
		return "a duration from 0s to 2m", err == nil && notice >= 0 && notice <= spotNotice
	case "STARTS_IN", "LENGTH":
		length, err := time.ParseDuration(arg)
		return "a duration, such as 0s or 24h", err == nil && length >= 0
	case "DOLLARS":
		_, err := v1alpha1.ParsePrice(arg)
		return "dollars per hour, such as 0.05", err == nil
	case "PERMISSION":
		return "an IAM action, such as ec2:RunInstances", permissionPattern.MatchString(arg)
	case "VERSION":
		return "a version such as 1.37", versionPattern.MatchString(arg)
	case "CODE":
		return "an error code, such as InternalError", arg != ""
	}
	return "", true
}

// checkedNumber converts an argument that checkArgument has passed.
func checkedNumber(arg string) int {
	n, _ := strconv.Atoi(arg)
	return n
}

func checkedDuration(arg string) time.Duration {
	length, _ := time.ParseDuration(arg)
	return length
}

// reserve adds a reservation of the TYPE, ZONE and COUNT that a command's arguments begin with.
func (s *Server) reserve(r Reservation, args []string) error {
	if !slices.Contains(s.pools(), pool{args[0], args[1]}) {
		return errors.New("name one type and one zone that offers it")
	}
	r.Type, r.Zone, r.Count, r.Tags = args[0], args[1], checkedNumber(args[2]), map[string]string{DiscoveryTag: DiscoveryValue}
	s.addReservation(r)
	return nil
}

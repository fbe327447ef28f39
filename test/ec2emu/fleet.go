package ec2emu

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

const (
	maxFleetSize      = 10_000
	maxFleetTemplates = 50
)

// fleetRequest is a CreateFleet request. Only instant fleets of one capacity type are emulated.
type fleetRequest struct {
	token, fingerprint string
	count              int
	market             v1alpha1.CapacityType
	strategy           string
	reservationsFirst  bool
	tags               tagSpecs
	candidates         []*candidate
	dryRun             bool
}

// fleetRecord is what a client token was spent on.
type fleetRecord struct {
	fingerprint string
	at          time.Time
	reply       fleetXML
}

type fleetXML struct {
	ID       string           `xml:"fleetId"`
	Errors   []fleetErrorXML  `xml:"errorSet>item"`
	Launched []fleetLaunchXML `xml:"fleetInstanceSet>item"`
}

type fleetErrorXML struct {
	Source    sourceXML `xml:"launchTemplateAndOverrides"`
	Lifecycle string    `xml:"lifecycle"`
	Code      string    `xml:"errorCode"`
	Message   string    `xml:"errorMessage"`
}

type fleetLaunchXML struct {
	Source    sourceXML `xml:"launchTemplateAndOverrides"`
	Lifecycle string    `xml:"lifecycle"`
	IDs       []string  `xml:"instanceIds>item"`
	Type      string    `xml:"instanceType"`
}

// sourceXML echoes only what the override said, and names the template by id however it was asked for.
type sourceXML struct {
	TemplateID string `xml:"launchTemplateSpecification>launchTemplateId"`
	Version    string `xml:"launchTemplateSpecification>version"`
	Type       string `xml:"overrides>instanceType"`
	SubnetID   string `xml:"overrides>subnetId"`
	Zone       string `xml:"overrides>availabilityZone,omitempty"`
	ImageID    string `xml:"overrides>imageId,omitempty"`
	Priority   string `xml:"overrides>priority,omitempty"`
}

func (c *candidate) source() sourceXML {
	return sourceXML{c.template.id, "1", c.typeName, c.subnetID, c.zone, c.imageID, c.priorityText}
}

func readFleet(f *form) *fleetRequest {
	const capacity = "TargetCapacitySpecification."
	for _, key := range []string{"Type", capacity + "TotalTargetCapacity", capacity + "DefaultTargetCapacityType", "LaunchTemplateConfigs"} {
		f.need(key)
	}
	f.oneOf("Type", "instant")
	fleet := &fleetRequest{
		token: f.clientToken(), fingerprint: f.values.Encode(), dryRun: f.flag("DryRun"),
		count:             f.number(capacity+"TotalTargetCapacity", 1, maxFleetSize),
		market:            v1alpha1.CapacityType(f.oneOf(capacity+"DefaultTargetCapacityType", "on-demand", "spot", marketBlock)),
		strategy:          f.oneOf("OnDemandOptions.AllocationStrategy", "lowest-price", "prioritized"),
		reservationsFirst: f.oneOf("OnDemandOptions.CapacityReservationOptions.UsageStrategy", "use-capacity-reservations-first") != "",
		tags:              f.tagSpecs("TagSpecification", "fleet", "instance", "volume", "network-interface"),
	}
	spotStrategy := f.oneOf("SpotOptions.AllocationStrategy",
		"lowest-price", "capacity-optimized", "capacity-optimized-prioritized", "price-capacity-optimized")
	f.oneOf("SpotOptions.InstanceInterruptionBehavior", "terminate")
	if fleet.market == v1alpha1.CapacityTypeSpot {
		fleet.strategy = spotStrategy
	}
	if fleet.market == marketBlock && fleet.reservationsFirst {
		f.fail(invalidCombination("CapacityReservationOptions cannot go with the target capacity type capacity-block."))
	}
	configs := f.members("LaunchTemplateConfigs")
	if len(configs) > maxFleetTemplates {
		f.fail(invalidValue("A fleet has at most %d launch template configurations.", maxFleetTemplates))
	}
	for _, config := range configs {
		ref := readTemplateRef(f, config+".LaunchTemplateSpecification.")
		version := f.required(config + ".LaunchTemplateSpecification.Version")
		f.need(config + ".Overrides")
		for _, override := range f.members(config + ".Overrides") {
			c := &candidate{
				ref: ref, version: version, typeName: f.required(override + ".InstanceType"), subnetID: f.required(override + ".SubnetId"),
				zone: f.text(override + ".AvailabilityZone"), imageID: f.text(override + ".ImageId"),
				priorityText: f.text(override + ".Priority"), priority: math.Inf(1),
			}
			if c.priorityText != "" {
				var err error
				if c.priority, err = strconv.ParseFloat(c.priorityText, 64); err != nil || c.priority < 0 {
					f.fail(invalidValue("The priority '%s' is not a number from 0 up.", c.priorityText))
				}
			}
			fleet.candidates = append(fleet.candidates, c)
		}
	}
	return fleet
}

func (s *Server) createFleet(r *request) (reply, error) {
	fleet := readFleet(r.form)
	if err := r.form.check(); err != nil {
		return nil, err
	}
	quirks := s.config.Quirks
	if len(fleet.candidates) > quirks.MaxOverrides {
		return nil, badRequest("InvalidInput", "The request is too large.")
	}
	earlier, repeated := s.fleets[fleet.token]
	if repeated && !fleet.dryRun && (quirks.TokenLifetime == 0 || time.Since(earlier.at) < quirks.TokenLifetime) {
		if earlier.fingerprint != fleet.fingerprint {
			return nil, mismatchedToken()
		}
		if quirks.ReplayOmitsErrors {
			earlier.reply.Errors = nil
		}
		return earlier.reply, nil
	}

	if err := s.resolveFleet(fleet); err != nil {
		return nil, err
	}
	if err := cmp.Or(s.authorize(r, s.fleetNeeds(fleet)...), dryRunError(fleet.dryRun)); err != nil {
		return nil, err
	}
	answer := s.fulfil(r, fleet)
	if fleet.token != "" {
		s.fleets[fleet.token] = fleetRecord{fleet.fingerprint, time.Now(), answer}
	}
	return answer, nil
}

func (s *Server) resolveFleet(fleet *fleetRequest) error {
	seen := map[pool]bool{}
	for _, c := range fleet.candidates {
		if err := s.resolve(c); err != nil {
			return err
		}
		c.httpTokens = c.template.settings.HTTPTokens
		if seen[c.pool()] {
			return badRequest("InvalidFleetConfig", "The fleet configuration contains duplicate instance pools.")
		}
		seen[c.pool()] = true
		if fleet.market == marketBlock && c.template.reservationID != fleet.candidates[0].template.reservationID {
			return badRequest("InvalidFleetConfig", "A fleet can target only one Capacity Block.")
		}
	}
	return nil
}

// fleetNeeds is what CreateFleet itself is checked for. Each launch is then checked as RunInstances.
func (s *Server) fleetNeeds(fleet *fleetRequest) []access {
	const action = "ec2:CreateFleet"
	needs := tagging("CreateFleet", fleet.tags)
	for _, resourceType := range []string{"fleet", "instance", "volume"} {
		needs = append(needs, creating(action, resourceType, fleet.tags))
	}
	for _, c := range fleet.candidates {
		needs = append(needs, c.inputs(action)...)
	}
	return needs
}

// fulfil launches from each pool in turn until it fails, so that errors may stand beside a full launch.
func (s *Server) fulfil(r *request, fleet *fleetRequest) fleetXML {
	answer := fleetXML{ID: "fleet-" + s.newUUID()}
	quirks := s.config.Quirks
	throttledInside := quirks.ThrottleInsideReply && !s.admit(r)
	token := answer.ID
	if quirks.InstancesCarryToken {
		token = fleet.token
	}
	remaining := fleet.count
	for _, c := range s.inOrder(fleet) {
		if remaining == 0 {
			break
		}
		tags := c.tagsWith(fleet.tags)
		failure := cmp.Or(asAPIError(s.authorize(r, s.launchNeeds(c, tags)...)), s.misconfigured(c, fleet.market, tags))
		if throttledInside {
			failure = throttled(r.service)
		}
		instanceTags := map[string]string{"aws:ec2:fleet-id": answer.ID, "aws:ec2launchtemplate:id": c.template.id, "aws:ec2launchtemplate:version": "1"}
		maps.Copy(instanceTags, tags["instance"])
		var ids []string
		for failure == nil && remaining > 0 {
			var m *machine
			if m, failure = s.launch(c, fleet.market, instanceTags, token); failure == nil {
				ids, remaining = append(ids, m.ID), remaining-1
			}
		}
		if len(ids) > 0 {
			answer.Launched = append(answer.Launched, fleetLaunchXML{c.source(), string(fleet.market), ids, c.typeName})
		}
		if failure != nil {
			answer.Errors = append(answer.Errors, fleetErrorXML{c.source(), string(fleet.market), failure.code, failure.message})
		}
	}
	return answer
}

func (s *Server) inOrder(fleet *fleetRequest) []*candidate {
	rank := func(c *candidate) []float64 {
		reserved, priority, price := 0.0, 0.0, float64(c.facts.Price)
		if fleet.market == v1alpha1.CapacityTypeSpot {
			price = float64(s.spotPrice(c.pool()))
			if s.config.Quirks.SpotPicksDearest && cmp.Or(fleet.strategy, "lowest-price") != "lowest-price" {
				price = -price
			}
		} else if found, _ := s.reservationFor(c.template, c.pool()); found != nil && fleet.reservationsFirst {
			reserved = -1
		}
		if fleet.strategy == "prioritized" || fleet.strategy == "capacity-optimized-prioritized" {
			priority = c.priority
		}
		// The order of the overrides means nothing to EC2.
		return []float64{reserved, priority, price, float64(hash(c.typeName + c.subnetID))}
	}
	return slices.SortedFunc(slices.Values(fleet.candidates), func(a, b *candidate) int { return slices.Compare(rank(a), rank(b)) })
}

// runInstances answers dry runs only, which is how a caller learns whether its fleets may launch.
func (s *Server) runInstances(r *request) (reply, error) {
	f := r.form
	c := &candidate{
		ref: readTemplateRef(f, "LaunchTemplate."), version: cmp.Or(f.text("LaunchTemplate.Version"), "$Default"),
		typeName: f.required("InstanceType"), subnetID: f.text("SubnetId"), imageID: f.text("ImageId"),
		httpTokens: f.oneOf("MetadataOptions.HttpTokens", "required", "optional"),
	}
	f.oneOf("MetadataOptions.HttpEndpoint", "enabled", "disabled")
	f.number("MetadataOptions.HttpPutResponseHopLimit", 1, 64)
	market := v1alpha1.CapacityType(cmp.Or(f.oneOf("InstanceMarketOptions.MarketType", "spot"), "on-demand"))
	interfaces := f.members("NetworkInterface")
	if len(interfaces) > 0 {
		new(template).readInterfaces(f, interfaces)
	}
	for _, member := range interfaces {
		c.subnetID = f.required(member + ".SubnetId")
	}
	tags := f.tagSpecs("TagSpecification", "instance", "volume", "network-interface")
	for _, key := range []string{"MinCount", "MaxCount"} {
		f.need(key)
		f.number(key, 1, maxFleetSize)
	}
	f.clientToken()
	if !f.flag("DryRun") {
		f.fail(badRequest("UnsupportedOperation", "Only dry runs of RunInstances are emulated."))
	}
	if err := cmp.Or(f.check(), s.resolve(c)); err != nil {
		return nil, err
	}
	if f.has("SubnetId") && len(interfaces)+len(c.template.interfaces) > 0 {
		return nil, invalidCombination("Network interfaces and an instance-level subnet ID may not be specified on the same request")
	}
	tags = c.tagsWith(tags)
	if err := s.authorize(r, s.launchNeeds(c, tags)...); err != nil {
		return nil, err
	}
	if failure := s.misconfigured(c, market, tags); failure != nil {
		return nil, failure
	}
	return nil, dryRunError(true)
}

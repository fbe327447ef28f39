package ec2emu

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
)

// candidate is a template with one override: one way to launch.
type candidate struct {
	ref                                        templateRef
	version, typeName, subnetID, zone, imageID string
	priorityText                               string
	priority                                   float64
	// httpTokens is what policies see. A fleet takes it from the template, and RunInstances only from the request.
	httpTokens string

	// resolve finds these. An unknown type or image stays zero, and fails only this candidate.
	template *template
	subnet   *subnet
	facts    instance.Type
	image    Image
}

func (c *candidate) pool() pool { return pool{c.typeName, c.subnet.Zone} }

func (s *Server) resolve(c *candidate) error {
	var err error
	if c.template, err = s.findTemplate(c.ref, s.config.Quirks.TemplateDelay); err != nil {
		return err
	}
	if !slices.Contains([]string{"1", "$Latest", "$Default"}, c.version) {
		return badRequest("InvalidLaunchTemplateId.VersionNotFound", "Could not find launch template version %s.", c.version)
	}
	if c.subnet = s.subnetByID(c.subnetID); c.subnet == nil {
		return badRequest("InvalidSubnetID.NotFound", "The subnet ID '%s' does not exist", c.subnetID)
	}
	if c.zone != "" && c.zone != c.subnet.Zone {
		return invalidValue("The subnet '%s' is not in the availability zone %s.", c.subnetID, c.zone)
	}
	c.facts, _ = instance.Lookup(s.config.Catalog, c.typeName)
	c.image = find(s.images, func(i Image) bool { return i.ID == c.wantedImage() })
	return nil
}

func (c *candidate) wantedImage() string { return cmp.Or(c.imageID, c.template.imageID) }

// tagsWith lays a request's tags over the template's.
func (c *candidate) tagsWith(requested tagSpecs) tagSpecs {
	merged := tagSpecs{}
	for _, specs := range []tagSpecs{c.template.launchTags, requested} {
		for resourceType, tags := range specs {
			if merged[resourceType] == nil {
				merged[resourceType] = map[string]string{}
			}
			maps.Copy(merged[resourceType], tags)
		}
	}
	delete(merged, "fleet")
	return merged
}

func (c *candidate) inputs(action string) []access {
	return []access{
		using(action, "launch-template", c.template.id, c.template.tags),
		using(action, "subnet", c.subnet.ID, c.subnet.Tags),
		using(action, "image", c.wantedImage(), c.image.Tags),
	}
}

func (s *Server) launchNeeds(c *candidate, tags tagSpecs) []access {
	const action = "ec2:RunInstances"
	t := c.template
	needs := append(c.inputs(action), tagging("RunInstances", tags)...)
	machine := creating(action, "instance", tags)
	machine.context["ec2:InstanceType"], machine.context["ec2:MetadataHttpTokens"] = c.typeName, c.httpTokens
	needs = append(needs, machine, creating(action, "volume", tags), creating(action, "network-interface", tags))
	if tags["spot-instances-request"] != nil {
		needs = append(needs, creating(action, "spot-instances-request", tags))
	}
	for _, id := range t.groupIDs {
		needs = append(needs, using(action, "security-group", id, nil))
	}
	for _, disk := range t.disks {
		if disk.snapshotID != "" {
			needs = append(needs, using(action, "snapshot", disk.snapshotID, nil))
		}
	}
	if t.reservationID != "" {
		needs = append(needs, using(action, "capacity-reservation", t.reservationID, nil))
	}
	if group := s.placementGroupByID(t.placementGroupID); group.ID != "" {
		needs = append(needs, using(action, "placement-group", group.Name, nil))
	}
	if p := s.profileByName(t.profile); p != nil && p.role != "" {
		needs = append(needs, passing(p.role))
	}
	return needs
}

// misconfigured says why a candidate can never launch, however much capacity there is.
func (s *Server) misconfigured(c *candidate, market v1alpha1.CapacityType, tags tagSpecs) *apiError {
	t, spot := c.template, market == v1alpha1.CapacityTypeSpot
	p := s.profileByName(t.profile)
	switch {
	case c.wantedImage() == "":
		return badRequest("MissingParameter", "The request must contain the parameter ImageId")
	case c.image.ID == "":
		return badRequest("InvalidAMIID.NotFound", "The image id '[%s]' does not exist", c.wantedImage())
	case c.facts.Name == "" || s.faults.unsold.cover(c.pool(), "") || spot && s.spotPrice(c.pool()) == 0:
		return badRequest("InvalidFleetConfiguration", "Your requested instance type (%s) is not supported in your requested Availability Zone (%s).", c.typeName, c.subnet.Zone)
	case c.facts.Arch != c.image.Arch:
		return invalidValue("The architecture '%s' of the specified instance type does not match the architecture '%s' of the specified AMI.", ec2Arch(c.facts.Arch), ec2Arch(c.image.Arch))
	case t.profile != "" && (p == nil || time.Now().Before(p.knownToEC2)):
		return invalidValue("Value (%s) for parameter iamInstanceProfile.name is invalid. Invalid IAM Instance Profile name", t.profile)
	case t.settings.IPv6Addresses > 0 && !s.isIPv6():
		return invalidValue("The subnet '%s' does not have an IPv6 CIDR block.", c.subnet.ID)
	case (market == marketBlock) != (t.market == marketBlock), market == marketBlock && t.reservationID == "":
		return wrongMarket()
	case market == marketBlock && t.placementGroupID != "":
		return invalidCombination("Capacity Blocks do not support placement groups.")
	case spot && t.reservationID != "":
		return invalidCombination("Spot instances cannot target a capacity reservation.")
	case !spot && t.launchTags["spot-instances-request"] != nil:
		return invalidValue("You cannot tag a spot instances request when launching on-demand instances.")
	case spot && s.faults.noSpotRole:
		return badRequest("AuthFailure.ServiceLinkedRoleCreationNotPermitted", "The provided credentials do not have permission to create the service-linked role for EC2 Spot Instances.")
	}
	for _, id := range t.groupIDs {
		if !slices.ContainsFunc(s.groups, func(g SecurityGroup) bool { return g.ID == id }) {
			return badRequest("InvalidGroup.NotFound", "The security group '%s' does not exist in VPC '%s'", id, vpcID)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(tags["instance"])) {
		if t.tagsInMetadata && strings.ContainsAny(key, "/ ") {
			return invalidValue("'%s' is not a valid tag key while tags are in the instance metadata.", key)
		}
	}
	_, failure := c.disks()
	return cmp.Or(failure, s.misplaced(c), c.miswired())
}

// disks lays the template's disks over the image's.
func (c *candidate) disks() ([]Disk, *apiError) {
	disks := c.image.disks()
	seen := map[string]bool{}
	for _, wanted := range c.template.disks {
		at := slices.IndexFunc(disks, func(d Disk) bool { return d.Device == wanted.Device })
		switch {
		case seen[wanted.Device]:
			return nil, badRequest("InvalidBlockDeviceMapping", "The device '%s' is used in more than one block-device mapping", wanted.Device)
		case at < 0 && wanted.SizeGiB == 0 && wanted.snapshotID == "":
			return nil, badRequest("InvalidBlockDeviceMapping", "The device '%s' needs a size or a snapshot.", wanted.Device)
		case at < 0:
			disks = append(disks, Disk{wanted.Device, cmp.Or(wanted.SizeGiB, snapshotGiB)})
		case wanted.SizeGiB != 0 && wanted.SizeGiB < disks[at].SizeGiB:
			return nil, badRequest("InvalidBlockDeviceMapping", "Volume of size %dGB is smaller than its snapshot, expect size >= %dGB", wanted.SizeGiB, disks[at].SizeGiB)
		default:
			disks[at].SizeGiB = max(disks[at].SizeGiB, wanted.SizeGiB)
		}
		seen[wanted.Device] = true
	}
	return disks, nil
}

// snapshotGiB is the size of any snapshot that a template names.
const snapshotGiB = 20

// launch starts one instance of a candidate that is not misconfigured, if there is room for it.
func (s *Server) launch(c *candidate, market v1alpha1.CapacityType, tags map[string]string, token string) (*machine, *apiError) {
	var reserved *reservation
	if market != v1alpha1.CapacityTypeSpot {
		var failure *apiError
		if reserved, failure = s.reservationFor(c.template, c.pool()); failure != nil {
			return nil, failure
		}
	}
	price := c.facts.Price
	switch {
	case reserved != nil:
		market, price = v1alpha1.CapacityTypeReserved, 0
	case market == v1alpha1.CapacityTypeSpot:
		price = s.spotPrice(c.pool())
	}
	partition, failure := s.place(c)
	if failure = cmp.Or(failure, s.shortage(c, market)); failure != nil {
		return nil, failure
	}
	if !s.config.Quirks.FleetSparesInstanceBucket && !s.take(launchedInstances, limits[launchedInstances], 1) {
		return nil, throttled("ec2")
	}
	disks, _ := c.disks()
	t := c.template
	m := s.start(&machine{
		Instance: Instance{
			CapacityType: string(market), Price: price, Tags: maps.Clone(tags), InstanceProfile: t.profile,
			Facts: c.facts, Image: c.image, UserData: t.userData, Disks: disks, SecurityGroupIDs: t.groupIDs, Settings: t.settings,
			PlacementGroupID: t.placementGroupID, Partition: partition,
		},
		subnet: c.subnet, reservation: reserved, token: token,
	})
	// EBS makes the volumes only after the launch has been answered.
	if slices.ContainsFunc(t.disks, s.cannotEncrypt) {
		s.terminate(m, "Client.InvalidKMSKey.InvalidState")
	}
	return m, nil
}

func (s *Server) shortage(c *candidate, market v1alpha1.CapacityType) *apiError {
	quota, limited := s.faults.quotas[market]
	overQuota := limited && s.vCPUsInUse(market, quotaGroup(c.facts))+c.facts.VCPUs > quota
	noCapacity := s.faults.noCapacity.cover(c.pool(), market)
	switch {
	case overQuota && market == v1alpha1.CapacityTypeSpot:
		return badRequest("MaxSpotInstanceCountExceeded", "Max spot instance count exceeded")
	case overQuota:
		return badRequest("VcpuLimitExceeded", "You have requested more vCPU capacity than your current vCPU limit of %d allows for the instance bucket that the specified instance type belongs to.", quota)
	case s.freeAddresses(c.subnet) == 0:
		return badRequest("InsufficientFreeAddressesInSubnet", "There are not enough free addresses in subnet '%s' to satisfy the requested number of instances.", c.subnet.ID)
	case noCapacity && market == v1alpha1.CapacityTypeReserved:
		return badRequest("ReservationCapacityExceeded", "The requested reservation does not have sufficient compatible and available capacity for this request.")
	case noCapacity && market == v1alpha1.CapacityTypeSpot:
		return badRequest("InsufficientInstanceCapacity", "There is no Spot capacity available that matches your request.")
	case noCapacity:
		return badRequest("InsufficientInstanceCapacity", "We currently do not have sufficient %s capacity in the Availability Zone you requested (%s).", c.typeName, c.subnet.Zone)
	}
	return nil
}

// quotaGroup names the families that share a vCPU quota.
func quotaGroup(t instance.Type) string {
	switch category := t.Category(); category {
	case "g", "gr", "vt":
		return "g"
	case "p", "inf", "trn", "x", "f", "dl", "hpc", "u":
		return category
	}
	return "standard"
}

func (s *Server) vCPUsInUse(market v1alpha1.CapacityType, group string) int64 {
	var used int64
	for _, m := range s.machines {
		if m.isLive() && m.CapacityType == string(market) && quotaGroup(m.Facts) == group {
			used += m.Facts.VCPUs
		}
	}
	return used
}

package ec2emu

import (
	"cmp"
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	maxTemplates     = 5000
	maxUserDataBytes = 16 << 10
)

var templateNamePattern = regexp.MustCompile(`^[a-zA-Z0-9().\-/_]{3,128}$`)

// template is a launch template. Only its first version is emulated.
type template struct {
	id, name string
	created  time.Time
	tags     map[string]string
	// token and fingerprint recognise a repeated CreateLaunchTemplate.
	token, fingerprint string

	imageID, profile string
	groupIDs         []string
	userData         []byte
	disks            []templateDisk
	settings         Settings
	launchTags       tagSpecs
	tagsInMetadata   bool
	interfaces       []templateInterface
	placementGroupID string
	partition        int

	reservationID, reservationPreference, market string
}

type templateDisk struct {
	Disk
	snapshotID string
	encrypted  bool
	key        string
}

// Settings are what a launch template says beside its image, disks and user data.
type Settings struct {
	HTTPEndpoint, HTTPTokens, HTTPProtocolIPv6 string
	HopLimit                                   int
	DetailedMonitoring                         bool
	// PublicAddress is "true", "false", or empty for the subnet's default.
	PublicAddress              string
	IPv6Addresses              int
	IPv4Prefixes, IPv6Prefixes int
	// EFAs counts the interfaces of the types efa and efa-only.
	EFAs int
}

// LaunchTemplates returns the names of the launch templates.
func (s *Server) LaunchTemplates() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return mapped(s.templates, func(t *template) string { return t.name })
}

func (s *Server) createLaunchTemplate(r *request) (reply, error) {
	f := r.form
	t := readTemplateData(f, "LaunchTemplateData")
	t.name, t.token, t.fingerprint = f.required("LaunchTemplateName"), f.clientToken(), f.values.Encode()
	specs, dryRun := f.tagSpecs("TagSpecification", "launch-template"), f.flag("DryRun")
	t.tags = specs["launch-template"]
	f.text("VersionDescription")
	if !templateNamePattern.MatchString(t.name) {
		f.fail(badRequest("InvalidLaunchTemplateName.MalformedException", "A launch template name has 3 to 128 letters, digits and ( ) . - / _"))
	}
	needs := append(tagging(r.action, specs), creating("ec2:CreateLaunchTemplate", "launch-template", specs))
	if err := cmp.Or(f.check(), s.authorize(r, needs...), dryRunError(dryRun)); err != nil {
		return nil, err
	}

	earlier := find(s.templates, func(other *template) bool { return t.token != "" && other.token == t.token })
	switch {
	case earlier != nil && earlier.fingerprint != t.fingerprint:
		return nil, mismatchedToken()
	case earlier != nil:
		t = earlier
	case slices.ContainsFunc(s.templates, func(other *template) bool { return other.name == t.name }):
		return nil, badRequest("InvalidLaunchTemplateName.AlreadyExistsException", "Launch template name already in use.")
	case len(s.templates) >= maxTemplates:
		return nil, badRequest("LaunchTemplateLimitExceeded", "You have reached the limit of %d launch templates.", maxTemplates)
	default:
		t.id, t.created = s.newID("lt"), time.Now()
		s.templates = append(s.templates, t)
	}
	return oneTemplateXML{t.xml()}, nil
}

func mismatchedToken() *apiError {
	return badRequest("IdempotentParameterMismatch", "The client token was used before, with other parameters.")
}

// readTemplateData checks only form. Like EC2, the emulator looks for the things that a template names at launch.
func readTemplateData(f *form, key string) *template {
	f.need(key)
	key += "."
	t := &template{
		imageID:  f.text(key + "ImageId"),
		profile:  f.text(key + "IamInstanceProfile.Name"),
		groupIDs: f.texts(key + "SecurityGroupId"),
		disks:    mapped(f.members(key+"BlockDeviceMapping"), func(member string) templateDisk { return readDisk(f, member) }),
		settings: Settings{
			HTTPEndpoint:       f.oneOf(key+"MetadataOptions.HttpEndpoint", "enabled", "disabled"),
			HTTPProtocolIPv6:   f.oneOf(key+"MetadataOptions.HttpProtocolIpv6", "enabled", "disabled"),
			HTTPTokens:         f.oneOf(key+"MetadataOptions.HttpTokens", "required", "optional"),
			HopLimit:           f.number(key+"MetadataOptions.HttpPutResponseHopLimit", 1, 64),
			DetailedMonitoring: f.flag(key + "Monitoring.Enabled"),
		},
		launchTags:    f.tagSpecs(key+"TagSpecification", "instance", "volume", "network-interface", "spot-instances-request"),
		market:        f.oneOf(key+"InstanceMarketOptions.MarketType", marketBlock),
		reservationID: f.text(key + "CapacityReservationSpecification.CapacityReservationTarget.CapacityReservationId"),
		reservationPreference: f.oneOf(key+"CapacityReservationSpecification.CapacityReservationPreference",
			"open", "none", "capacity-reservations-only"),
	}
	// The account's default is on, as an administrator may have set it.
	t.tagsInMetadata = f.oneOf(key+"MetadataOptions.InstanceMetadataTags", "enabled", "disabled") != "disabled"
	if t.reservationID != "" && (t.reservationPreference == "open" || t.reservationPreference == "none") {
		f.fail(invalidCombination("A capacity reservation target cannot go with the preference %s.", t.reservationPreference))
	}
	if arn := f.text(key + "IamInstanceProfile.Arn"); arn != "" {
		if t.profile != "" {
			f.fail(invalidCombination("Specify the instance profile's name or its ARN, not both."))
		}
		t.profile = arn[strings.LastIndex(arn, "/")+1:]
	}

	var err error
	if t.userData, err = base64.StdEncoding.DecodeString(f.text(key + "UserData")); err != nil {
		f.fail(badRequest("InvalidUserData.Malformed", "Invalid BASE64 encoding of user data."))
	}
	if len(t.userData) > maxUserDataBytes {
		f.fail(badRequest("InvalidUserData.Malformed", "User data is limited to %d bytes.", maxUserDataBytes))
	}
	if interfaces := f.members(key + "NetworkInterface"); len(interfaces) > 0 {
		t.readInterfaces(f, interfaces)
	}
	t.placementGroupID, t.partition = f.text(key+"Placement.GroupId"), f.number(key+"Placement.PartitionNumber", 1, 7)
	return t
}

func readDisk(f *form, member string) templateDisk {
	key := member + ".Ebs."
	disk := templateDisk{
		Disk:       Disk{f.required(member + ".DeviceName"), int64(f.number(key+"VolumeSize", 1, 65536))},
		snapshotID: f.text(key + "SnapshotId"),
	}
	volumeType := f.oneOf(key+"VolumeType", "standard", "io1", "io2", "gp2", "gp3", "sc1", "st1")
	iops, throughput := f.number(key+"Iops", 100, 256_000), f.number(key+"Throughput", 125, 2000)
	disk.encrypted, disk.key = f.flag(key+"Encrypted"), f.text(key+"KmsKeyId")
	f.flag(key + "DeleteOnTermination")
	f.number(key+"VolumeInitializationRate", 100, 300)
	provisioned := volumeType == "io1" || volumeType == "io2"
	switch {
	case provisioned && iops == 0:
		f.fail(invalidCombination("The parameter iops must be specified for %s volumes.", volumeType))
	case iops > 0 && !provisioned && cmp.Or(volumeType, "gp3") != "gp3":
		f.fail(invalidCombination("The parameter iops is not supported for %s volumes.", volumeType))
	case throughput > 0 && cmp.Or(volumeType, "gp3") != "gp3":
		f.fail(invalidCombination("The parameter throughput is not supported for %s volumes.", volumeType))
	case disk.key != "" && !disk.encrypted:
		f.fail(badRequest("InvalidParameterDependency", "The parameter KmsKeyId requires the parameter Encrypted to be set."))
	}
	return disk
}

// templateRef names a launch template.
type templateRef struct{ id, name string }

func readTemplateRef(f *form, key string) templateRef {
	ref := templateRef{f.text(key + "LaunchTemplateId"), f.text(key + "LaunchTemplateName")}
	if (ref.id == "") == (ref.name == "") {
		f.fail(invalidCombination("Specify the launch template's ID or its name, and not both."))
	}
	return ref
}

// findTemplate sees only templates that are at least as old as delay.
func (s *Server) findTemplate(ref templateRef, delay time.Duration) (*template, error) {
	t := find(s.templates, func(t *template) bool {
		return (t.id == ref.id || t.name == ref.name) && time.Since(t.created) >= delay
	})
	switch {
	case t != nil:
		return t, nil
	case ref.id != "":
		return nil, badRequest("InvalidLaunchTemplateId.NotFound", "The specified launch template, with template ID %s, does not exist.", ref.id)
	}
	return nil, badRequest("InvalidLaunchTemplateName.NotFoundException", "The specified launch template, with template name %s, does not exist.", ref.name)
}

func (s *Server) deleteLaunchTemplate(r *request) (reply, error) {
	ref, dryRun := readTemplateRef(r.form, ""), r.form.flag("DryRun")
	t, err := s.findTemplate(ref, 0)
	if err := cmp.Or(r.form.check(), err); err != nil {
		return nil, err
	}
	if err := cmp.Or(s.authorize(r, using("ec2:DeleteLaunchTemplate", "launch-template", t.id, t.tags)), dryRunError(dryRun)); err != nil {
		return nil, err
	}
	s.templates = slices.DeleteFunc(s.templates, func(other *template) bool { return other == t })
	return oneTemplateXML{t.xml()}, nil
}

type templateXML struct {
	ID      string   `xml:"launchTemplateId"`
	Name    string   `xml:"launchTemplateName"`
	Created string   `xml:"createTime"`
	Default int      `xml:"defaultVersionNumber"`
	Latest  int      `xml:"latestVersionNumber"`
	Tags    []tagXML `xml:"tagSet>item"`
}

type oneTemplateXML struct {
	Template templateXML `xml:"launchTemplate"`
}

func (t *template) xml() templateXML {
	return templateXML{t.id, t.name, timestamp(t.created), 1, 1, tagsXML(t.tags)}
}

func (s *Server) describeLaunchTemplates(r *request) (reply, error) {
	name := func(t *template) string { return t.name }
	page, next, err := listing[*template]{
		key: name, tags: func(t *template) map[string]string { return t.tags },
		filters: map[string]func(*template) string{"launch-template-name": name},
		idParam: "LaunchTemplateName", notFound: "InvalidLaunchTemplateName.NotFoundException", minPage: 1, maxPage: 200, defaultPage: 200,
	}.list(s, r, s.templates)
	return struct {
		Items []templateXML `xml:"launchTemplates>item"`
		Next  string        `xml:"nextToken,omitempty"`
	}{mapped(page, (*template).xml), next}, err
}

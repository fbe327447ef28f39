package nodeclass

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/bootstrap"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
)

// sizingSettings are the digests that bear on a node's allocatable and attach limits.
var sizingSettings = []string{
	"amiFamily", "userData", "kubelet", "blockDeviceMappings", "instanceStorePolicy", "podNetwork", "extraResources", "networkInterfaces", "allEFAInterfaces",
}

// userDataKubelet is the digest of the kubelet settings that are taken from the user data. It tells only of size: a
// node that lacks it may have been launched with those settings overridden, which is no reason to replace the node.
const userDataKubelet = "userDataKubelet"

// digests covers what the user wrote, never what Mortise made of it, and leaves
// out what is unset or says the default. So neither a new version's user data
// nor a new field makes a node drift. These digests are stored: never change one.
func digests(r *Resolved) map[string]string {
	spec := r.Class.Spec
	metadata := metadataOptions(&spec)
	if metadata == metadataOptions(&v1alpha1.EC2NodeClassSpec{}) {
		metadata = v1alpha1.MetadataOptions{}
	}
	network := *cmp.Or(spec.PodNetwork, &v1alpha1.PodNetwork{})
	if network.Mode == v1alpha1.PodNetworkSecondaryIPs {
		network.Mode = ""
	}
	var groups []string
	for _, group := range r.SecurityGroups {
		groups = append(groups, group.ID)
	}
	texts := map[string]string{
		"amiFamily":           string(instance.Family(&spec)),
		"role":                spec.Role,
		"instanceProfile":     spec.InstanceProfile,
		"userData":            strings.TrimSpace(strings.ReplaceAll(spec.UserData, "\r\n", "\n")),
		"instanceStorePolicy": spec.InstanceStorePolicy,
		"securityGroups":      asJSON(groups),
		"tags":                asJSON(spec.Tags),
		"kubelet":             asJSON(spec.Kubelet),
		"blockDeviceMappings": asJSON(spec.BlockDeviceMappings),
		"metadataOptions":     asJSON(metadata),
		"podNetwork":          asJSON(network),
		"extraResources":      asJSON(spec.ExtraResources),

		"associatePublicIPAddress": asJSON(spec.AssociatePublicIPAddress),
	}
	if spec.DetailedMonitoring {
		texts["detailedMonitoring"] = "true"
	}
	if spec.AllEFAInterfaces {
		texts["allEFAInterfaces"] = "true"
	}
	texts["networkInterfaces"] = asJSON(slices.SortedFunc(slices.Values(spec.NetworkInterfaces), func(a, b v1alpha1.NetworkInterface) int {
		return cmp.Or(cmp.Compare(a.NetworkCardIndex, b.NetworkCardIndex), cmp.Compare(a.DeviceIndex, b.DeviceIndex))
	}))
	if spec.IPPrefixCount > 0 {
		texts["ipPrefixCount"] = fmt.Sprint(spec.IPPrefixCount)
	}
	// User data that cannot be read launches no node, and a Custom image gets its own untouched.
	if family := instance.Family(&spec); family != v1alpha1.AMIFamilyCustom {
		found, _ := bootstrap.ReadKubelet(family, spec.UserData)
		texts[userDataKubelet] = asJSON(found.Settings)
	}
	set := map[string]string{}
	for name, text := range texts {
		if text != "" && text != "null" && text != "{}" && text != "[]" {
			set[name] = digest(text)
		}
	}
	return set
}

func setupOf(r *Resolved) string {
	var parts []string
	for _, name := range sizingSettings {
		parts = append(parts, r.Digests[name])
	}
	if taken := r.Digests[userDataKubelet]; taken != "" {
		parts = append(parts, taken)
	}
	for _, image := range r.Images {
		parts = append(parts, image.ID)
	}
	if len(r.Class.Spec.Devices) > 0 {
		parts = append(parts, asJSON(r.Class.Spec.Devices))
	}
	// A figure learned under an overlay's old capacity must not outweigh the new one.
	for _, overlay := range r.Class.Spec.Overlays {
		if len(overlay.Capacity) > 0 {
			parts = append(parts, asJSON(overlay.Requirements), asJSON(overlay.Capacity))
		}
	}
	return digest(strings.Join(parts, ","))
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:6])
}

// asJSON is for plain data, which always marshals.
func asJSON[T any](value T) string {
	text, _ := json.Marshal(value)
	return string(text)
}

// Drift returns why the class would no longer launch a claim's node, or "" if it would.
// Only a class that is ready can tell.
func (r *Resolved) Drift(status *v1alpha1.NodeClaimStatus, t instance.Type) (reason, message string) {
	if changed := r.changedSince(status); len(changed) > 0 {
		return "SettingsChanged", fmt.Sprintf("EC2NodeClass %s has changed: %s", r.Class.Name, strings.Join(changed, ", "))
	}
	if r.hasNewAuthority(status) {
		return "CertificateAuthorityChanged", "the cluster has a new certificate authority, which the node does not trust"
	}
	if image, ok := r.ImageFor(t); !ok {
		return "ImageChanged", fmt.Sprintf("EC2NodeClass %s no longer has an image for %s", r.Class.Name, t.Name)
	} else if image.ID != status.ImageID {
		return "ImageChanged", fmt.Sprintf("the node runs %s, and EC2NodeClass %s now selects %s", status.ImageID, r.Class.Name, image.ID)
	}
	if !slices.ContainsFunc(r.Subnets, func(subnet cloud.Subnet) bool { return subnet.ID == status.SubnetID }) {
		return "SubnetChanged", fmt.Sprintf("EC2NodeClass %s no longer selects %s", r.Class.Name, status.SubnetID)
	}
	if status.PlacementGroupID != r.GroupID() {
		return "PlacementGroupChanged", fmt.Sprintf("the node's placement group is %s, and EC2NodeClass %s now selects %s",
			cmp.Or(status.PlacementGroupID, "none"), r.Class.Name, cmp.Or(r.GroupID(), "none"))
	}
	_, held := r.Reservation(status.ReservationID)
	if unknown := r.problems[v1alpha1.ConditionCapacityReservationsReady]; status.ReservationID != "" && !held && (unknown == nil || unknown.reason == reasonUnsupported) {
		return "ReservationEnded", fmt.Sprintf("capacity reservation %s has ended, or EC2NodeClass %s no longer selects it", status.ReservationID, r.Class.Name)
	}
	return "", ""
}

func (r *Resolved) changedSince(status *v1alpha1.NodeClaimStatus) []string {
	if len(status.ClassDigests) == 0 {
		return nil
	}
	all := maps.Clone(r.Digests)
	maps.Copy(all, status.ClassDigests)
	delete(all, userDataKubelet)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(name string) bool { return r.Digests[name] == status.ClassDigests[name] })
}

// IsSizedLike reports whether a new node of a claim's type would come out the size of the claim's.
func (r *Resolved) IsSizedLike(status *v1alpha1.NodeClaimStatus, t instance.Type) bool {
	image, _ := r.ImageFor(t)
	return image.ID == status.ImageID && len(status.ClassDigests) > 0 &&
		r.Digests[userDataKubelet] == status.ClassDigests[userDataKubelet] &&
		!slices.ContainsFunc(sizingSettings, func(name string) bool { return r.Digests[name] != status.ClassDigests[name] })
}

// Reservation returns one of the class's capacity reservations.
func (r *Resolved) Reservation(id string) (cloud.Reservation, bool) {
	for _, reservation := range r.Reservations {
		if reservation.ID == id {
			return reservation, true
		}
	}
	return cloud.Reservation{}, false
}

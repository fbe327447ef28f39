package nodepool

import (
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

// LabelEBSZone is the topology key that the EBS CSI driver puts on its nodes and volumes.
const LabelEBSZone = "topology.ebs.csi.aws.com/zone"

var oldSpellings = map[string]string{
	corev1.LabelFailureDomainBetaZone:   corev1.LabelTopologyZone,
	corev1.LabelFailureDomainBetaRegion: corev1.LabelTopologyRegion,
	corev1.LabelInstanceType:            corev1.LabelInstanceTypeStable,
	"beta.kubernetes.io/arch":           corev1.LabelArchStable,
	"beta.kubernetes.io/os":             corev1.LabelOSStable,
	LabelEBSZone:                        corev1.LabelTopologyZone,
}

// CanonicalKey returns the standard spelling of a node label.
func CanonicalKey(key string) string {
	if canonical, ok := oldSpellings[key]; ok {
		return canonical
	}
	return key
}

// IsDecidedByEC2 reports whether a label follows from the offering that is
// launched, as opposed to being a pool's own.
func IsDecidedByEC2(key string) bool {
	key = CanonicalKey(key)
	return isTypeKey(key) || isOfferingKey(key)
}

// IsTypeKey reports whether a label follows from the instance type, the region and the class alone.
func IsTypeKey(key string) bool { return isTypeKey(CanonicalKey(key)) }

func isTypeKey(key string) bool {
	switch key {
	case corev1.LabelInstanceTypeStable, corev1.LabelArchStable, corev1.LabelOSStable, corev1.LabelTopologyRegion, v1alpha1.LabelPlacementGroupID:
		return true
	}
	return strings.HasPrefix(key, "karpenter.k8s.aws/instance-")
}

func isOfferingKey(key string) bool {
	switch key {
	case corev1.LabelTopologyZone, v1alpha1.LabelZoneID, v1alpha1.LabelCapacityType,
		v1alpha1.LabelReservationID, v1alpha1.LabelReservationType:
		return true
	}
	return false
}

// OfferingLabels returns the node labels that follow from an offering.
func OfferingLabels(offering v1alpha1.Offering) map[string]string {
	labels := map[string]string{
		corev1.LabelTopologyZone:   offering.Zone,
		v1alpha1.LabelCapacityType: string(offering.CapacityType),
	}
	if offering.ZoneID != "" {
		labels[v1alpha1.LabelZoneID] = offering.ZoneID
	}
	if offering.ReservationID != "" {
		labels[v1alpha1.LabelReservationID] = offering.ReservationID
		labels[v1alpha1.LabelReservationType] = v1alpha1.ReservationTypeDefault
	}
	if offering.ReclaimTime != nil {
		labels[v1alpha1.LabelReservationType] = v1alpha1.ReservationTypeCapacityBlock
	}
	return labels
}

// Labels returns the labels that every open node of a pool has.
func Labels(pool *v1alpha1.NodePool) map[string]string {
	class := pool.Spec.Template.Spec.NodeClassRef.Name
	labels := map[string]string{}
	maps.Copy(labels, pool.Spec.Template.Metadata.Labels)
	maps.Copy(labels, map[string]string{
		v1alpha1.LabelManaged:              "true",
		v1alpha1.LabelNodePool:             pool.Name,
		v1alpha1.LabelNodeClass:            class,
		v1alpha1.LabelKarpenterNodePool:    pool.Name,
		v1alpha1.LabelKarpenterNodeClass:   class,
		v1alpha1.LabelKarpenterRegistered:  "true",
		v1alpha1.LabelKarpenterInitialized: "true",
	})
	return labels
}

// AddOldSpellings adds the labels that the kubelet, the cloud controller and
// the EBS driver put on a real node beside the standard ones.
func AddOldSpellings(labels map[string]string) {
	for old, canonical := range oldSpellings {
		if value, ok := labels[canonical]; ok {
			labels[old] = value
		}
	}
}

// Package userdata writes what an instance needs to join the cluster. Every
// value goes through an encoder, so users' text stays text. No error quotes
// that text or wraps a parser's error, since both may hold secrets.
package userdata

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	kubeletapis "k8s.io/kubelet/pkg/apis"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
)

// maxBytes is EC2's limit, before base64.
const maxBytes = 16 * 1024

// BootingNode is what one kind of node boots with.
type BootingNode struct {
	Cluster cloud.EKSCluster
	Class   *v1alpha1.EC2NodeClassSpec
	// Sizing is what the catalog's prediction assumes for the instance type.
	Sizing instance.Kubelet
	Labels map[string]string
	Taints []corev1.Taint
}

// Render returns a node's user data. The same node gives the same bytes.
func Render(node BootingNode) ([]byte, error) {
	if err := node.validate(); err != nil {
		return nil, err
	}
	settings, err := instance.KubeletOf(node.Class)
	if err != nil {
		return nil, err
	}
	var data []byte
	switch instance.Family(node.Class) {
	case v1alpha1.AMIFamilyCustom:
		data = []byte(node.Class.UserData)
	case v1alpha1.AMIFamilyBottlerocket:
		data, err = bottlerocket(node, settings.Kubelet)
	default:
		data, err = al2023(node, settings)
	}
	if err != nil {
		return nil, fmt.Errorf("spec.userData: %w", err)
	}
	if len(data) > maxBytes {
		return nil, fmt.Errorf("spec.userData makes %d bytes of user data, and EC2 takes %d: fetch long scripts at boot", len(data), maxBytes)
	}
	return data, nil
}

// validate refuses what the kubelet would, before an instance is paid for. It
// also keeps separators out of the kubelet's flags, which have no escapes.
func (n BootingNode) validate() error {
	check := func(kind, key, value string) error {
		if problems := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)...); len(problems) > 0 {
			return fmt.Errorf("the %s %q=%q is not valid: %s", kind, key, value, problems[0])
		}
		return nil
	}
	for key, value := range n.Labels {
		if err := check("label", key, value); err != nil {
			return err
		}
	}
	for _, taint := range n.Taints {
		if err := check("taint", taint.Key, taint.Value); err != nil {
			return err
		}
	}
	kubelet := cmp.Or(n.Class.Kubelet, &v1alpha1.Kubelet{})
	for _, address := range kubelet.ClusterDNS {
		if _, err := netip.ParseAddr(address); err != nil {
			return fmt.Errorf("spec.kubelet.clusterDNS: %q is not an IP address", address)
		}
	}
	for signal, period := range kubelet.EvictionSoftGracePeriod {
		if length, err := time.ParseDuration(period); err != nil || length < 0 {
			return fmt.Errorf("spec.kubelet.evictionSoftGracePeriod[%s]: %q is not a duration such as 90s", signal, period)
		}
	}
	return nil
}

// bootLabels leaves out the labels that a kubelet may not set. They are patched on later.
func (n BootingNode) bootLabels() map[string]string {
	labels := map[string]string{}
	for key, value := range n.Labels {
		domain, _, qualified := strings.Cut(key, "/")
		restricted := qualified && (strings.HasSuffix("."+domain, ".kubernetes.io") || strings.HasSuffix("."+domain, ".k8s.io"))
		if !restricted || kubeletapis.IsKubeletLabel(key) {
			labels[key] = value
		}
	}
	return labels
}

// The kubelet's default thresholds for deleting images, in percent of the disk.
const (
	defaultImageGCLow  = 80
	defaultImageGCHigh = 85
)

// withImageGCGap sets the other threshold too where the one that is set crosses its default: the kubelet would not start.
func withImageGCGap(kubelet v1alpha1.Kubelet) v1alpha1.Kubelet {
	const gap = defaultImageGCHigh - defaultImageGCLow
	switch low, high := kubelet.ImageGCLowThresholdPercent, kubelet.ImageGCHighThresholdPercent; {
	case low == nil && high != nil && *high <= defaultImageGCLow:
		kubelet.ImageGCLowThresholdPercent = new(max(*high-gap, 0))
	case high == nil && low != nil && *low >= defaultImageGCHigh:
		kubelet.ImageGCHighThresholdPercent = new(min(*low+gap, 100))
	}
	return kubelet
}

// defaultDNS returns the tenth address of the service range, where EKS puts the cluster's DNS.
func defaultDNS(services netip.Prefix) string {
	address := services.Masked().Addr()
	for range 10 {
		address = address.Next()
	}
	return address.String()
}

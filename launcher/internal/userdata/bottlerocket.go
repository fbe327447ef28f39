package userdata

import (
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/bootstrap"
)

// table is untyped because the user's settings, which we do not know, pass through.
type table = map[string]any

// bottlerocket writes our settings over the user's, in one TOML document.
func bottlerocket(node BootingNode, kubelet v1alpha1.Kubelet) ([]byte, error) {
	document, err := bootstrap.TOML(node.Class.UserData)
	if err != nil {
		return nil, err
	}
	settings := table{"kubernetes": kubernetesSettings(node, withImageGCGap(kubelet))}
	if node.Class.InstanceStorePolicy != "" {
		settings["bootstrap-commands"] = table{"000-mortise-instance-storage": table{
			"mode":      "always",
			"essential": true,
			"commands": [][]string{
				{"apiclient", "ephemeral-storage", "init"},
				{"apiclient", "ephemeral-storage", "bind", "--dirs", "/var/lib/containerd", "/var/lib/kubelet", "/var/log/pods"},
			},
		}}
	}
	if err := merge(document, table{"settings": settings}); err != nil {
		return nil, err
	}
	kubernetes := document["settings"].(table)["kubernetes"].(table)
	if _, set := kubernetes["cluster-dns-ip"]; !set {
		kubernetes["cluster-dns-ip"] = defaultDNS(node.Cluster.ServiceCIDR)
	}
	return toml.Marshal(document)
}

func kubernetesSettings(node BootingNode, kubelet v1alpha1.Kubelet) table {
	settings := table{
		"cluster-name":        node.Cluster.Name,
		"api-server":          node.Cluster.Endpoint,
		"cluster-certificate": base64.StdEncoding.EncodeToString(node.Cluster.CA),
		"max-pods":            node.Sizing.MaxPods,
	}
	for key, values := range map[string]map[string]string{
		"node-labels":                node.bootLabels(),
		"kube-reserved":              node.Sizing.KubeReserved,
		"system-reserved":            node.Sizing.SystemReserved,
		"eviction-hard":              node.Sizing.EvictionHard,
		"eviction-soft":              kubelet.EvictionSoft,
		"eviction-soft-grace-period": kubelet.EvictionSoftGracePeriod,
	} {
		if len(values) > 0 {
			settings[key] = tableOf(values)
		}
	}
	for key, value := range map[string]*int32{
		"eviction-max-pod-grace-period":   kubelet.EvictionMaxPodGracePeriod,
		"image-gc-high-threshold-percent": kubelet.ImageGCHighThresholdPercent,
		"image-gc-low-threshold-percent":  kubelet.ImageGCLowThresholdPercent,
	} {
		if value != nil {
			settings[key] = *value
		}
	}
	if kubelet.CPUCFSQuota != nil {
		settings["cpu-cfs-quota-enforced"] = *kubelet.CPUCFSQuota
	}
	if len(kubelet.ClusterDNS) > 0 {
		settings["cluster-dns-ip"] = kubelet.ClusterDNS
	}
	taints := map[string][]string{}
	for _, taint := range node.Taints {
		taints[taint.Key] = append(taints[taint.Key], taint.Value+":"+string(taint.Effect))
	}
	settings["node-taints"] = tableOf(taints)
	return settings
}

func tableOf[V any](values map[string]V) table {
	converted := table{}
	for key, value := range values {
		converted[key] = value
	}
	return converted
}

// merge copies ours into the user's table, key by key.
func merge(users, ours table, path ...string) error {
	for key, value := range ours {
		inner, isTable := value.(table)
		existing, present := users[key]
		if !isTable || !present {
			users[key] = value
			continue
		}
		usersInner, ok := existing.(table)
		if !ok {
			return fmt.Errorf("%s must be a TOML table", strings.Join(append(path, key), "."))
		}
		if err := merge(usersInner, inner, append(path, key)...); err != nil {
			return err
		}
	}
	return nil
}

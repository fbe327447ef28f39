package userdata

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// table is untyped because the user's settings, which we do not know, pass through.
type table = map[string]any

// bottlerocket writes our settings over the user's, in one TOML document.
func bottlerocket(node Node) ([]byte, error) {
	document := table{}
	if err := toml.Unmarshal([]byte(cleanText(node.Class.UserData)), &document); err != nil {
		return nil, errors.New("a Bottlerocket image takes TOML: " + tomlFault(err))
	}
	settings := table{"kubernetes": kubernetesSettings(node)}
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

func tomlFault(err error) string {
	cause := "a key or a value cannot be read: check the quotes, the brackets and the ="
	if message := err.Error(); strings.Contains(message, " already ") || strings.Contains(message, " should be ") {
		cause = "a key or a table is defined twice"
	}
	if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column := syntax.Position()
		return fmt.Sprintf("line %d, column %d: %s", line, column, cause)
	}
	return cause
}

func kubernetesSettings(node Node) table {
	kubelet := node.kubelet()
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

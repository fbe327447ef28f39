package userdata

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"mime/multipart"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/bootstrap"
	"github.com/mortise-autoscaler/mortise/internal/instance"
)

// nodeConfig is the part of nodeadm's NodeConfig that we write.
type nodeConfig struct {
	metav1.TypeMeta `json:",inline"`
	Spec            struct {
		Cluster struct {
			Name                 string `json:"name"`
			APIServerEndpoint    string `json:"apiServerEndpoint"`
			CertificateAuthority []byte `json:"certificateAuthority"`
			CIDR                 string `json:"cidr"`
		} `json:"cluster"`
		Instance struct {
			LocalStorage struct {
				Strategy string `json:"strategy"`
			} `json:"localStorage"`
		} `json:"instance,omitzero"`
		Kubelet struct {
			Config kubeletConfig `json:"config"`
			Flags  []string      `json:"flags,omitempty"`
		} `json:"kubelet"`
	} `json:"spec"`
}

// kubeletConfig relies on the class's settings having the kubelet's own names.
type kubeletConfig struct {
	v1alpha1.Kubelet   `json:",inline"`
	RegisterWithTaints []corev1.Taint `json:"registerWithTaints,omitempty"`
}

// al2023 puts our part last, because later parts win.
func al2023(node BootingNode, settings instance.ClassKubelet) ([]byte, error) {
	parts, err := bootstrap.Parts(node.Class.UserData)
	if err != nil {
		return nil, err
	}
	ours, err := yaml.Marshal(nodeConfigOf(node, settings))
	if err != nil {
		return nil, err
	}
	data, err := joinParts(append(parts, bootstrap.NewPart(bootstrap.NodeConfigType, ours)))
	if err != nil || len(data) <= maxBytes {
		return data, err
	}
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err = writer.Write(data)
	err = errors.Join(err, writer.Close())
	return packed.Bytes(), err
}

func nodeConfigOf(node BootingNode, settings instance.ClassKubelet) nodeConfig {
	config := nodeConfig{TypeMeta: metav1.TypeMeta{APIVersion: "node.eks.aws/v1alpha1", Kind: bootstrap.NodeConfigKind}}
	spec := &config.Spec
	spec.Cluster.Name = node.Cluster.Name
	spec.Cluster.APIServerEndpoint = node.Cluster.Endpoint
	spec.Cluster.CertificateAuthority = node.Cluster.CA
	spec.Cluster.CIDR = node.Cluster.ServiceCIDR.String()
	spec.Instance.LocalStorage.Strategy = node.Class.InstanceStorePolicy

	kubelet := withImageGCGap(settings.Kubelet)
	kubelet.MaxPods = &node.Sizing.MaxPods
	// maxPods has podsPerCore worked in, so that is needed only to overrule the user's.
	if !settings.UserData.Sets("podsPerCore") {
		kubelet.PodsPerCore = nil
	}
	kubelet.KubeReserved = node.Sizing.KubeReserved
	kubelet.SystemReserved = node.Sizing.SystemReserved
	kubelet.EvictionHard = node.Sizing.EvictionHard
	spec.Kubelet.Config = kubeletConfig{kubelet, node.Taints}
	if boot := node.bootLabels(); len(boot) > 0 {
		spec.Kubelet.Flags = []string{"--node-labels=" + labels.Set(boot).String()}
	}
	spec.Kubelet.Flags = append(spec.Kubelet.Flags, settings.UserData.FinalFlags(kubelet, node.Taints)...)
	return config
}

func joinParts(parts []bootstrap.MIMEPart) ([]byte, error) {
	// A digest of the parts is the same every time, and cannot occur inside them.
	digest := sha256.New()
	for _, p := range parts {
		digest.Write(p.Body)
	}
	boundary := fmt.Sprintf("%x", digest.Sum(nil)[:16])

	var data bytes.Buffer
	fmt.Fprintf(&data, "MIME-Version: 1.0\r\nContent-Type: multipart/mixed; boundary=%q\r\n\r\n", boundary)
	writer := multipart.NewWriter(&data)
	if err := writer.SetBoundary(boundary); err != nil {
		return nil, err
	}
	for _, p := range parts {
		body, err := writer.CreatePart(p.Header)
		if err == nil {
			_, err = body.Write(p.Body)
		}
		if err != nil {
			return nil, err
		}
	}
	err := writer.Close()
	return data.Bytes(), err
}

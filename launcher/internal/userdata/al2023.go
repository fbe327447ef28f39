package userdata

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"net/textproto"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/redact"
)

const (
	nodeConfigType = "application/node.eks.aws"
	nodeConfigKind = "NodeConfig"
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

type part struct {
	header textproto.MIMEHeader
	body   []byte
}

func newPart(contentType string, body []byte) part {
	return part{textproto.MIMEHeader{"Content-Type": {contentType}}, body}
}

// al2023 puts our part last, because later parts win.
func al2023(node Node) ([]byte, error) {
	parts, err := userParts(cleanText(node.Class.UserData))
	if err != nil {
		return nil, err
	}
	ours, err := yaml.Marshal(nodeConfigOf(node))
	if err != nil {
		return nil, err
	}
	data, err := joinParts(append(parts, newPart(nodeConfigType, ours)))
	if err != nil || len(data) <= maxBytes {
		return data, err
	}
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err = writer.Write(data)
	err = errors.Join(err, writer.Close())
	return packed.Bytes(), err
}

func nodeConfigOf(node Node) nodeConfig {
	config := nodeConfig{TypeMeta: metav1.TypeMeta{APIVersion: "node.eks.aws/v1alpha1", Kind: nodeConfigKind}}
	spec := &config.Spec
	spec.Cluster.Name = node.Cluster.Name
	spec.Cluster.APIServerEndpoint = node.Cluster.Endpoint
	spec.Cluster.CertificateAuthority = node.Cluster.CA
	spec.Cluster.CIDR = node.Cluster.ServiceCIDR.String()
	spec.Instance.LocalStorage.Strategy = node.Class.InstanceStorePolicy

	kubelet := node.kubelet()
	// maxPods has podsPerCore worked in.
	kubelet.MaxPods, kubelet.PodsPerCore = &node.Sizing.MaxPods, nil
	kubelet.KubeReserved = node.Sizing.KubeReserved
	kubelet.SystemReserved = node.Sizing.SystemReserved
	kubelet.EvictionHard = node.Sizing.EvictionHard
	spec.Kubelet.Config = kubeletConfig{kubelet, node.Taints}
	if boot := node.bootLabels(); len(boot) > 0 {
		spec.Kubelet.Flags = []string{"--node-labels=" + labels.Set(boot).String()}
	}
	return config
}

// userParts reads a MIME archive, a script, a cloud-config or a NodeConfig.
func userParts(text string) ([]part, error) {
	lower := strings.ToLower(text)
	switch {
	case text == "":
		return nil, nil
	case strings.HasPrefix(lower, "mime-version:") || strings.HasPrefix(lower, "content-type:"):
		return splitParts(text)
	case strings.HasPrefix(text, "#cloud-config"):
		return []part{newPart("text/cloud-config", []byte(text))}, nil
	case strings.HasPrefix(text, "#cloud-boothook"):
		return []part{newPart("text/cloud-boothook", []byte(text))}, nil
	case strings.HasPrefix(text, "#!"):
	case strings.Contains(text, "node.eks.aws/") && strings.Contains(text, nodeConfigKind) && !strings.Contains(text, "<<"):
		config := newPart(nodeConfigType, []byte(text))
		return []part{config}, checkNodeConfig(config)
	default:
		// cloud-init executes a script as a file, which fails without this line.
		text = "#!/bin/bash\n" + text
	}
	return []part{newPart(`text/x-shellscript; charset="utf-8"`, []byte(text))}, nil
}

func splitParts(text string) ([]part, error) {
	message, err := mail.ReadMessage(strings.NewReader(text))
	if err != nil {
		return nil, errors.New("reading the MIME headers at the top: " + headerRule)
	}
	mediaType, parameters, err := mime.ParseMediaType(message.Header.Get("Content-Type"))
	if err != nil || !strings.HasPrefix(mediaType, "multipart/") || parameters["boundary"] == "" {
		return nil, errors.New(`a MIME archive needs the header Content-Type: multipart/mixed; boundary="..."`)
	}
	var parts []part
	reader := multipart.NewReader(message.Body, parameters["boundary"])
	for {
		next, err := reader.NextRawPart()
		// Only the bare io.EOF is a clean end: a wrapped one is an archive cut short.
		if err == io.EOF { //nolint:errorlint // See above.
			return parts, nil
		}
		var body []byte
		if err == nil {
			body, err = io.ReadAll(next)
		}
		if err != nil {
			return nil, fmt.Errorf("reading MIME part %d: %s", len(parts)+1, partFault(err))
		}
		parts = append(parts, part{next.Header, body})
		if err := checkNodeConfig(parts[len(parts)-1]); err != nil {
			return nil, fmt.Errorf("MIME part %d: %w", len(parts), err)
		}
	}
}

const headerRule = `each header must be "Name: value", and an empty line must follow the last`

func partFault(err error) string {
	if _, inHeader := errors.AsType[textproto.ProtocolError](err); inHeader {
		return headerRule
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return "the archive ends early: its last line must be --BOUNDARY--, with the boundary of its Content-Type"
	}
	return "it must start with a line that has only --BOUNDARY, with the boundary of the archive's Content-Type"
}

// checkNodeConfig finds now what would otherwise be a node that never joins.
func checkNodeConfig(p part) error {
	if !strings.HasPrefix(p.header.Get("Content-Type"), nodeConfigType) || p.header.Get("Content-Transfer-Encoding") != "" {
		return nil
	}
	var kind metav1.TypeMeta
	if err := yaml.Unmarshal(p.body, &kind); err != nil {
		return errors.New("reading the NodeConfig: " + redact.YAML(err))
	}
	return nil
}

func joinParts(parts []part) ([]byte, error) {
	// A digest of the parts is the same every time, and cannot occur inside them.
	digest := sha256.New()
	for _, p := range parts {
		digest.Write(p.body)
	}
	boundary := fmt.Sprintf("%x", digest.Sum(nil)[:16])

	var data bytes.Buffer
	fmt.Fprintf(&data, "MIME-Version: 1.0\r\nContent-Type: multipart/mixed; boundary=%q\r\n\r\n", boundary)
	writer := multipart.NewWriter(&data)
	if err := writer.SetBoundary(boundary); err != nil {
		return nil, err
	}
	for _, p := range parts {
		body, err := writer.CreatePart(p.header)
		if err == nil {
			_, err = body.Write(p.body)
		}
		if err != nil {
			return nil, err
		}
	}
	err := writer.Close()
	return data.Bytes(), err
}

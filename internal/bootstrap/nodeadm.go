package bootstrap

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/quotedprintable"
	"regexp"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/mortise-autoscaler/mortise/internal/redact"
)

// The media type and the kind of nodeadm's configuration.
const (
	NodeConfigType = "application/node.eks.aws"
	NodeConfigKind = "NodeConfig"
)

// maxUnpackedBytes bounds what one compressed part may grow to.
const maxUnpackedBytes = 1 << 20

// nodeConfig is what a NodeConfig says of the kubelet.
type nodeConfig struct {
	Spec struct {
		Kubelet struct {
			Config            table    `json:"config"`
			Flags             []string `json:"flags"`
			MaxPodsExpression string   `json:"maxPodsExpression"`
		} `json:"kubelet"`
	} `json:"spec"`
}

// nodeConfig returns nil for a part of another type. An error would otherwise be a node that never joins.
func (p MIMEPart) nodeConfig() (*nodeConfig, error) {
	if mediaType, _, _ := mime.ParseMediaType(p.Header.Get("Content-Type")); mediaType != NodeConfigType {
		return nil, nil
	}
	body, err := p.decoded()
	if err != nil {
		return nil, fmt.Errorf("reading the NodeConfig: %w", err)
	}
	config := &nodeConfig{}
	if err := yaml.Unmarshal(body, config); err != nil {
		return nil, errors.New("reading the NodeConfig: " + redact.YAML(err))
	}
	return config, nil
}

// decoded knows base64 and gzip by their looks, as nodeadm does.
func (p MIMEPart) decoded() (body []byte, err error) {
	body = p.Body
	if strings.EqualFold(p.Header.Get("Content-Transfer-Encoding"), "quoted-printable") {
		if body, err = io.ReadAll(quotedprintable.NewReader(bytes.NewReader(body))); err != nil {
			return nil, errors.New("it is not quoted-printable, as its header says")
		}
	}
	if plain, err := base64.StdEncoding.AppendDecode(nil, body); err == nil {
		body = plain
	}
	unpacked, err := gzip.NewReader(bytes.NewReader(body))
	if err != nil {
		return body, nil
	}
	if body, err = io.ReadAll(io.LimitReader(unpacked, maxUnpackedBytes+1)); err != nil || len(body) > maxUnpackedBytes {
		return nil, errors.New("its gzip is damaged, or unpacks to more than 1 MiB")
	}
	return body, nil
}

var commentLine = regexp.MustCompile(`(?m)(^|\s)#.*$`)

// readParts merges as nodeadm and the kubelet do: a later part wins, and any flag wins over the configuration.
// trustScripts counts the flags that a script spells out.
func (k *Kubelet) readParts(userData string, trustScripts bool) error {
	parts, err := Parts(userData)
	if err != nil {
		return err
	}
	var flags []string
	var scripts strings.Builder
	for _, part := range parts {
		config, _ := part.nodeConfig() // Parts has read it.
		if config == nil {
			body, _ := part.decoded() // Only cloud-init needs to read it.
			scripts.Write(commentLine.ReplaceAll(body, nil))
			scripts.WriteByte('\n')
			continue
		}
		kubelet := config.Spec.Kubelet
		for _, f := range fields {
			k.add(f.name, kubelet.Config[f.name])
		}
		if kubelet.MaxPodsExpression != "" {
			k.add(FieldMaxPodsExpression, kubelet.MaxPodsExpression)
		}
		k.ListsTaints = k.ListsTaints || kubelet.Config["registerWithTaints"] != nil
		flags = append(flags, kubelet.Flags...)
	}
	k.readFlags(strings.Join(flags, " "))
	if trustScripts {
		k.readFlags(scripts.String())
	}
	k.findMentions(scripts.String())
	return nil
}

func (k *Kubelet) findMentions(script string) {
	for _, f := range fields {
		if strings.Contains(script, f.name) || strings.Contains(script, "--"+f.flag) {
			k.InScripts = append(k.InScripts, f.name)
		}
	}
}

package convert

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/manifest"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/internal/schema"
)

// namePools puts a prefix before the names of the pools that were converted, and returns notes.
func (c *Conversion) namePools(prefix string, input []*manifest.Document) ([]string, error) {
	unchanged := sets.New(input...)
	pools := slices.DeleteFunc(slices.Clone(c.Documents), func(doc *manifest.Document) bool {
		return doc.TypeMeta != typeMeta("NodePool") || unchanged.Has(doc)
	})
	if len(pools) == 0 {
		return nil, nil
	}
	if prefix == "" {
		return []string{"pools keep their names; beside a running Karpenter, which counts Mortise's nodes against its own pool of the same name, use --pool-prefix"}, nil
	}
	for _, doc := range pools {
		if err := rename(doc, prefix+doc.Name); err != nil {
			return nil, fmt.Errorf("with --pool-prefix %q: %w", prefix, err)
		}
	}
	note := fmt.Sprintf("the label %s on Mortise's nodes has the prefix %s too, so workloads and DaemonSets that select a pool by name must change", v1alpha1.LabelKarpenterNodePool, prefix)
	var selecting []string
	for _, doc := range input {
		if doc.Kind != "Node" && !IsKarpenter(doc) && bytes.Contains(doc.JSON, []byte(`"`+v1alpha1.LabelKarpenterNodePool+`"`)) {
			selecting = append(selecting, doc.Object())
		}
	}
	if len(selecting) > 0 {
		note += "; see " + printing.Some(selecting, 10)
	}
	return []string{note}, nil
}

func rename(doc *manifest.Document, name string) (err error) {
	var pool v1alpha1.NodePool
	if err := doc.DecodeStrict(&pool); err != nil {
		return err
	}
	pool.Name, doc.Name = name, name
	if doc.JSON, err = json.Marshal(pool); err != nil {
		return doc.Errorf("%w", err)
	}
	_, err = schema.NodePool(doc)
	return err
}

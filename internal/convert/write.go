package convert

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/manifest"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/internal/schema"
)

// Write writes the input as YAML with Karpenter's objects converted, and a
// line to notes for each change of meaning. Bad input writes nothing. A class
// that Mortise cannot run is left out and is an error, after the rest is written.
// poolPrefix goes before the name of each converted pool.
func Write(input *manifest.Input, poolPrefix string, out, notes io.Writer) error {
	result, err := Documents(input.Documents)
	if err != nil {
		return err
	}
	naming, err := result.namePools(poolPrefix, input.Documents)
	if err != nil {
		return err
	}
	var text bytes.Buffer
	for i, doc := range result.Documents {
		// Mortise's own pools pass through, and are checked like the converted ones.
		if doc.TypeMeta == typeMeta("NodePool") {
			if _, err := schema.NodePool(doc); err != nil {
				return err
			}
		}
		if err := checkClass(doc); err != nil {
			return err
		}
		if i > 0 {
			text.WriteString("---\n")
		}
		if err := writeDocument(&text, doc); err != nil {
			return doc.Errorf("%w", err)
		}
	}
	if _, err := text.WriteTo(out); err != nil {
		return err
	}
	for _, note := range slices.Concat(input.Notes, result.lines(input), naming) {
		if _, err := fmt.Fprintln(notes, "note:", printing.Safe(note)); err != nil {
			return err
		}
	}
	var refusals []error
	for _, name := range slices.Sorted(maps.Keys(result.Refused)) {
		refusals = append(refusals, result.Refused[name])
	}
	return manifest.Join(refusals)
}

func writeDocument(out *bytes.Buffer, doc *manifest.Document) error {
	if doc.Text != nil {
		out.Write(doc.Text)
		if !bytes.HasSuffix(doc.Text, []byte("\n")) {
			out.WriteByte('\n')
		}
		return nil
	}
	// An unstructured object, since any kind passes through. The items of a typed list lack theirs.
	var object unstructured.Unstructured
	if err := utiljson.Unmarshal(doc.JSON, &object.Object); err != nil {
		return err
	}
	object.SetGroupVersionKind(doc.GroupVersionKind())
	text, err := yaml.Marshal(object.Object)
	out.Write(text)
	return err
}

func (c *Conversion) lines(input *manifest.Input) []string {
	var lines []string
	for _, note := range c.Notes {
		lines = append(lines, note.String())
	}
	left := map[string]int{}
	for _, doc := range c.Documents {
		if IsKarpenter(doc) {
			left[doc.Kind]++
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(left)) {
		lines = append(lines, fmt.Sprintf("%s passed through unchanged: Mortise does not read Karpenter's %s", printing.Count(left[kind], kind+" object"), kind))
	}
	if slices.ContainsFunc(input.Documents, IsKarpenter) {
		return append(lines, "Mortise buys nodes for pods that have schedulerName: "+v1alpha1.SchedulerName+"; workloads are not changed")
	}
	return append(lines, "found no object of Karpenter's, so nothing changed")
}

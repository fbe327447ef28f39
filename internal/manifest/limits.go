package manifest

import (
	"bytes"
	"fmt"
	"sync/atomic"

	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/mortise-autoscaler/mortise/internal/printing"
)

// The limits of one input.
const (
	maxInputBytes = 1 << 30
	// A parsed YAML document takes some thirty times its size. A List is parsed item by item.
	maxDocumentBytes = 32 << 20
	// The parser's own guard against aliases counts nodes, so it lets a long string be repeated without end.
	maxAliasBytes = 16 << 20
	maxObjects    = 1_000_000
	maxListDepth  = 5
	// MaxPods is the most pods that an input may have or, with its workloads, stand for.
	MaxPods = 500_000
)

var errTooLarge = fmt.Errorf("the input is larger than the limit of %d GiB", maxInputBytes>>30)

// usage is how much of the limits an input has taken.
type usage struct {
	bytes               int64
	pods                int
	objects, aliasBytes atomic.Int64
}

// addFile counts pods by their text, which refuses too many long before parsing would.
func (u *usage) addFile(text []byte) error {
	if u.bytes += int64(len(text)); u.bytes > maxInputBytes {
		return errTooLarge
	}
	for _, spelling := range []string{"kind: Pod\n", "kind: Pod\r", "kind: Pod,", `"kind": "Pod"`, `"kind":"Pod"`} {
		u.pods += bytes.Count(text, []byte(spelling))
	}
	if u.pods > MaxPods {
		return fmt.Errorf("the input has more than the limit of %s", printing.Count(MaxPods, "pod"))
	}
	return nil
}

func (u *usage) addObjects(at SourcePosition, count int) error {
	if u.objects.Add(int64(count)) > maxObjects {
		return fmt.Errorf("%s: the input has more than the limit of %s", at, printing.Count(maxObjects, "object"))
	}
	return nil
}

// addAliases weighs a document's aliases, without expanding them.
func (u *usage) addAliases(root *kyaml.Node) error {
	sizes := map[*kyaml.Node]int64{}
	var growth int64
	var weigh func(*kyaml.Node)
	weigh = func(node *kyaml.Node) {
		const nodeBytes = 8
		growth += sizes[node.Alias]
		size := nodeBytes + int64(len(node.Value)) + sizes[node.Alias]
		for _, child := range node.Content {
			weigh(child)
			size = min(size+sizes[child], maxInputBytes)
		}
		sizes[node] = size
	}
	if weigh(root); growth > 0 && u.aliasBytes.Add(growth) > maxAliasBytes {
		return fmt.Errorf("YAML aliases expand the input by more than the limit of %d MiB", maxAliasBytes>>20)
	}
	return nil
}

package options

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/bitset"
)

// Partition sorts the options of some lines by the answer to a question that reads, of a node's labels, only some keys.
// It asks once for the options of a line that agree on them, about the cheapest. The sample is valid during the call.
func Partition[K comparable](lines Set, keys []string, ask func(cheapest NodeOption, sample fwk.NodeInfo) K) map[K]Set {
	standard := make([]string, len(keys))
	for i, key := range keys {
		standard[i] = nodepool.CanonicalKey(key)
	}
	slices.Sort(standard)
	standard = slices.Compact(standard)
	parts := map[K]Set{}
	for line := range lines.Lines() {
		if line.first == nil {
			line.first = line.option(0).NodeInfo("mortise-sample")
		}
		sample := line.first
		for i, cell := range line.divide(standard) {
			cheapest := line.option(cell.First())
			if i == 1 {
				sample = &relabelled{sample, new(*sample.Node())}
				sample.Node().Labels = maps.Clone(sample.Node().Labels)
			}
			if i > 0 {
				relabel(sample.Node().Labels, keys, cheapest)
			}
			answer := ask(cheapest, sample)
			part := parts[answer]
			if last := len(part) - 1; last >= 0 && part[last].line == line {
				part, cell = part[:last], cell.Or(part[last].bits)
			}
			parts[answer] = part.with(line, cell)
		}
	}
	return parts
}

// relabelled is a sample with labels of its own, which is far cheaper than another sample.
type relabelled struct {
	fwk.NodeInfo
	node *corev1.Node
}

func (r *relabelled) Node() *corev1.Node { return r.node }

func relabel(labels map[string]string, keys []string, like NodeOption) {
	for _, key := range keys {
		standard := nodepool.CanonicalKey(key)
		if value, ok := like.Label(standard); ok {
			labels[standard] = value
		} else if key != corev1.LabelHostname {
			delete(labels, key)
			delete(labels, standard)
		}
	}
	nodepool.AddOldSpellings(labels)
}

// divide returns the offers that agree on some labels, in order of the cheapest of each.
func (list *priceList) divide(keys []string) []bitset.Bits {
	const maxKept = 256
	name := strings.Join(keys, ",")
	cells, known := list.cells[name]
	if known {
		return cells
	}
	var values []byte
	byValues := map[string]bitset.Bits{}
	for i, offer := range list.offers {
		values = values[:0]
		for _, key := range keys {
			values = append(values, ',')
			if value, ok := offer.label(key); ok {
				values = append(append(values, '='), value...)
			}
		}
		cell := byValues[string(values)]
		if cell == nil {
			cell = bitset.New(len(list.offers))
			byValues[string(values)], cells = cell, append(cells, cell)
		}
		cell.Add(i)
	}
	if len(list.cells) == maxKept {
		clear(list.cells)
	}
	list.cells[name] = cells
	return cells
}

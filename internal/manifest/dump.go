package manifest

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
)

var firstItem = regexp.MustCompile(`^( *)-\s`)

// cutItems cuts a YAML List at its items, and returns none for any other document. The dump of a large
// cluster is one List, and the libraries can only parse it whole, which takes tens of gigabytes.
func (p piece) cutItems() (list header, items []piece) {
	before, rest, _ := bytes.Cut(p.text, []byte("\nitems:\n"))
	if after, ok := bytes.CutPrefix(p.text, []byte("items:\n")); ok {
		before, rest = nil, after
	}
	rest = content(rest)
	first := firstItem.FindSubmatch(rest)
	if first == nil {
		return list, nil
	}
	number := p.source.Line + countLines(p.text[:len(p.text)-len(rest)])
	for line := range bytes.Lines(rest) {
		inner, indented := bytes.CutPrefix(line, first[1])
		if indented && inner[0] == '-' && firstItem.Match(inner) {
			item := p.item(len(items), rest[:0])
			item.source.Line = number
			items = append(items, item)
		} else if nested := indented && inner[0] == ' '; !nested && len(content(line)) > 0 {
			break
		}
		last := &items[len(items)-1]
		last.text, rest, number = last.text[:len(last.text)+len(line)], rest[len(line):], number+1
	}
	// If the placeholder does not come back, what looked like items was inside a string.
	const placeholder = `["cut out"]`
	p.text = slices.Concat(before, []byte("\nitems: "+placeholder+"\n"), rest)
	var remarks Input
	data, err := p.yamlToJSON(&remarks)
	if err != nil || len(remarks.Notes) > 0 || json.Unmarshal(data, &list) != nil || !list.isList() ||
		string(list.Items) != placeholder {
		return list, nil
	}
	return list, items
}

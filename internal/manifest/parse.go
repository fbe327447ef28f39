package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	strictjson "sigs.k8s.io/json"
)

// piece is a document or a List's item, not yet parsed.
type piece struct {
	source SourcePosition
	text   []byte
	isJSON bool
	// depth counts the Lists around it, and implied is the type that the nearest gives its items.
	depth   int
	implied metav1.TypeMeta
	used    *usage
}

func (p piece) item(index int, text []byte) piece {
	p.source.Item, p.text, p.depth = index+1, text, p.depth+1
	return p
}

// parseAll parses in parallel, keeps the order, and adds nothing unless all is well.
func parseAll(pieces []piece, into *Input) error {
	parts := make([]Input, len(pieces))
	err := InParallel(len(pieces), func(i int) error {
		p := pieces[i]
		// A dump's text is freed as it is parsed.
		pieces[i].text = nil
		return p.parse(&parts[i])
	})
	if err != nil {
		return err
	}
	for _, part := range parts {
		into.Documents, into.Notes = append(into.Documents, part.Documents...), append(into.Notes, part.Notes...)
	}
	return nil
}

func (p piece) parse(into *Input) error {
	if p.isJSON {
		return p.add(p.text, into)
	}
	if list, items := p.cutItems(); items != nil {
		// An item may use another's anchor, or the cut may fall inside a string. The whole then settles it.
		if err := p.addItems(list, items, into); !errors.Is(err, errNotYAML) || len(p.text) > maxDocumentBytes {
			return err
		}
		p.used.objects.Add(int64(1 - len(items)))
	}
	return p.parseYAML(into)
}

func (p piece) parseYAML(into *Input) error {
	data, err := p.yamlToJSON(into)
	if err != nil {
		return err
	}
	if p.source.Item > 0 {
		// An item that was cut out is a sequence of one.
		if data = data[1 : len(data)-1]; !json.Valid(data) {
			return fmt.Errorf("%s: %w", p.source, errNotYAML)
		}
	}
	return p.add(data, into)
}

type header struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        struct {
		Name         string `json:"name"`
		GenerateName string `json:"generateName"`
		Namespace    string `json:"namespace"`
	} `json:"metadata"`
	Items json.RawMessage `json:"items"`
}

func (h header) isList() bool {
	return h.Kind == "List" || strings.HasSuffix(strings.ToLower(h.Kind), "list") && h.Items != nil
}

var (
	kindPattern    = regexp.MustCompile(`^[A-Za-z0-9-]*$`)
	versionPattern = regexp.MustCompile(`^([a-z0-9.-]+/)?[a-z0-9-]*$`)
)

// add adds the object that data, the piece as JSON, holds, or the items of its List.
func (p piece) add(data []byte, into *Input) error {
	var h header
	if data[0] == '{' {
		if err := strictjson.UnmarshalCaseSensitivePreserveInts(data, &h); err != nil {
			return fmt.Errorf("%s: %w", p.source, cmp.Or(findFault(data, &h), err))
		}
		h.APIVersion, h.Kind = cmp.Or(h.APIVersion, p.implied.APIVersion), cmp.Or(h.Kind, p.implied.Kind)
	} else if data[0] == '[' && p.source.Item == 0 {
		h.Kind, h.Items = "List", data
	}
	var problem string
	switch untyped := h.APIVersion == "" && h.Kind == ""; {
	case untyped && (string(data) == "null" || string(data) == "{}"):
		return nil
	case p.source.InFolder && (h.APIVersion == "" || h.Kind == "") && h.Metadata.Name == "" && !h.isList():
		if p.source.Item <= 1 {
			into.Notes = append(into.Notes, fmt.Sprintf("%s: skipped, since it is not a Kubernetes object", p.source))
		}
		return nil
	// Such an object would be skipped as a kind that nobody knows.
	case !kindPattern.MatchString(h.Kind):
		problem = fmt.Sprintf("kind: %q is no kind: use ASCII letters and digits alone", h.Kind)
	case !versionPattern.MatchString(h.APIVersion):
		problem = fmt.Sprintf("apiVersion: %q is no version: write one such as v1 or apps/v1", h.APIVersion)
	case h.isList():
		return p.addList(h, into)
	case untyped:
		problem = "not a Kubernetes object: it has no apiVersion and no kind"
	case h.Kind == "":
		problem = "kind: required"
	case h.APIVersion == "" && h.Kind != "Kustomization":
		return fmt.Errorf("%s (%s): apiVersion: required%s", p.source, h.Kind, hint(p.text))
	default:
		return p.addObject(h, data, into)
	}
	return fmt.Errorf("%s: %s%s", p.source, problem, cmp.Or(variableHint(problem), hint(p.text)))
}

func (p piece) addObject(h header, data []byte, into *Input) error {
	doc := &Document{TypeMeta: h.TypeMeta, Source: p.source, JSON: data}
	doc.Namespace, doc.Name = h.Metadata.Namespace, cmp.Or(h.Metadata.Name, h.Metadata.GenerateName)
	if p.isJSON {
		// kubectl sends what it has parsed, so 6.0 arrives as 6, and a repeated key with its last value alone.
		var object map[string]any
		repeats, err := strictjson.UnmarshalStrict(data, &object, strictjson.DisallowDuplicateFields)
		if err == nil {
			doc.JSON, err = json.Marshal(object)
		}
		if err != nil {
			return doc.Errorf("%w", err)
		}
		if len(repeats) > 0 {
			into.Notes = append(into.Notes, fmt.Sprintf("%s: %s; the last value counts", p.source, repeats[0]))
		}
	} else if p.source.Item == 0 {
		doc.Text = p.text
	}
	into.Documents = append(into.Documents, doc)
	return nil
}

func (p piece) addList(list header, into *Input) error {
	var texts []json.RawMessage
	if list.Items != nil && json.Unmarshal(list.Items, &texts) != nil {
		return fmt.Errorf("%s: items: must be a list", p.source)
	}
	p.isJSON, p.text, list.Items = true, nil, nil
	// One past the limit is enough to be refused.
	items := make([]piece, min(len(texts), maxObjects+1))
	for i := range items {
		items[i] = p.item(i, texts[i])
	}
	return p.addItems(list, items, into)
}

func (p piece) addItems(list header, items []piece, into *Input) error {
	// Each level reads all that is inside it again.
	if p.depth >= maxListDepth {
		return fmt.Errorf("%s: Lists are nested deeper than the limit of %d", p.source, maxListDepth)
	}
	// The items take the place of their List.
	if err := p.used.addObjects(p.source, len(items)-1); err != nil {
		return err
	}
	// The items of a typed list, such as a PodList, leave their type unsaid.
	implied := metav1.TypeMeta{APIVersion: list.APIVersion, Kind: strings.TrimSuffix(list.Kind, "List")}
	if strings.EqualFold(list.Kind, "List") {
		implied = metav1.TypeMeta{}
	}
	for i := range items {
		items[i].implied = implied
	}
	return parseAll(items, into)
}

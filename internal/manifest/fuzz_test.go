package manifest

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
)

func contents(input *Input) (all []string) {
	for _, doc := range input.Documents {
		all = append(all, doc.APIVersion+" "+doc.Object()+" "+string(doc.JSON))
	}
	return all
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{
		podA + "--- # next\n" + podB + "...\n", jsonA + "\n" + jsonB, "[" + jsonA + "]", listText, utf16File(podA),
		"%YAML 1.1\n---\nkind: PodList\napiVersion: v1\nitems:\n  - metadata: {name: \"a\n  - b\"}\n  - metadata: {name: c}\n",
		"kind: PodList\napiVersion: v1\nitems:\n- &a {metadata: {name: a}}\n- {<<: *a, spec: {}}\n- spec: |\n    text\n",
		`{apiVersion: apps/v1, kind: Deployment, spec: {replicas: 2, template: {spec: {containers: [{resources: {requests: {cpu: "1e3", memory: 4Gi}}}]}}}}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		input, err := readText(text)
		if err != nil {
			if !strings.Contains(err.Error(), "stdin") {
				t.Errorf("the error names no file: %v", err)
			}
			return
		}
		for _, doc := range input.Documents {
			if !json.Valid(doc.JSON) || doc.JSON[0] != '{' || doc.Kind == "" {
				t.Fatalf("%s is no object: %s", doc.Source, doc.JSON)
			}
			if err := doc.DecodeStrict(&appsv1.Deployment{}); err != nil && !strings.Contains(err.Error(), doc.Source.String()) {
				t.Errorf("the error names no place: %v", err)
			}
		}
		if utf8.ValidString(text) && !strings.ContainsAny(text, "\r\x00") {
			if saved, err := readText(strings.ReplaceAll(text, "\n", "\r\n")); err != nil || !cmp.Equal(contents(input), contents(saved)) {
				t.Errorf("with Windows' line ends it reads otherwise: %v", err)
			}
		}
	})
}

// A List is cut into its items by their lines. The YAML parser, given the whole, must agree.
func FuzzList(f *testing.F) {
	f.Add(listText)
	// YAML also breaks lines at U+0085 and U+2028, and has a key that begins with a dash.
	f.Add("kind: PodList\napiVersion: v1\nitems:\n- spec: {}\u2028- spec: {}\n- spec: {}\u0085-a: b\n")
	f.Add("kind: PodList\napiVersion: v1\nitems:\n- spec: {}\u2028- metadata: {name: b}\n")
	f.Add("kind: PodList\napiVersion: v1\nnote: \"a\nitems:\n- spec: {}\nb\"\nitems: []\n")
	f.Add("kind: PodList\napiVersion: v1\nitems:\n  - metadata: {name: \"a\n  - b\"}\n  - spec: |+\n      text\n\n  -\n    spec: [1,\n     2]\nmetadata: {}\n")
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) || strings.Contains(text, "\r") {
			return
		}
		pieces, _ := split(SourcePosition{File: Stdin}, []byte(text), &usage{}) // An error leaves none.
		for _, p := range pieces {
			var cut, whole Input
			cutErr := p.parse(&cut)
			if p.isJSON || p.parseYAML(&whole) != nil {
				continue
			}
			if diff := cmp.Diff(contents(&whole), contents(&cut)); cutErr != nil || diff != "" {
				t.Errorf("got %v, and (-whole +cut):\n%s", cutErr, diff)
			}
		}
	})
}

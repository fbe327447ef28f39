package redact

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestYAMLGivesTheCauseAndNoContent(t *testing.T) {
	for text, want := range map[string]string{
		"a: b\nc: hunter2: d":        "line 2: mapping values are not allowed",
		"a: hunter2: d":              "mapping values are not allowed",
		"a: b\nc: \"hunter2":         "line 2: found unexpected end of stream",
		"a: hunter2\x01":             "control characters are not allowed",
		"a: *hunter2":                "an alias names no anchor",
		"a: &hunter2 [*hunter2]":     "an anchor contains itself",
		"a: {{ hunter2 }}":           "a key is not text",
		"~: hunter2":                 "a key is not text",
		"a: !!int hunter2":           "does not suit its !! tag",
		"a: !!int 'line 1: hunter2'": "does not suit its !! tag",
		"<<: hunter2":                "needs a mapping",
		"a: !!binary hunter2":        "cannot be read",
	} {
		_, err := yaml.YAMLToJSON([]byte(text))
		if err == nil {
			t.Errorf("%q is valid", text)
		} else if got := YAML(err); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

// Package redact words a parser's error without the text that was parsed, which may hold secrets.
package redact

import (
	"regexp"
	"strings"
)

// yamlSyntax matches the scanner's and the parser's errors, which are fixed phrases. On the first line they have no number.
var yamlSyntax = regexp.MustCompile(`^(?:error converting YAML to JSON: )?yaml: ` +
	`(line \d+: .*|(?:did not find|could not find|found|mapping|block|control characters|invalid (?:\w+ )?UTF-8) .*)$`)

// YAML returns the cause of an error of sigs.k8s.io/yaml, with its line if the library gives one.
func YAML(err error) string {
	message := err.Error()
	if syntax := yamlSyntax.FindStringSubmatch(message); syntax != nil {
		return syntax[1]
	}
	// The library's other errors quote a key or a value.
	for _, known := range []struct{ phrase, cause string }{
		{"unknown anchor", "an alias names no anchor: put a value that starts with * in quotes"},
		{"contains itself", "an anchor contains itself"},
		{"excessive aliasing", "it has too many aliases"},
		{"map merge", "a merge with << needs a mapping"},
		{"map key", "a key is not text"},
		{"cannot decode", "a value does not suit its !! tag"},
		{"cannot unmarshal", "a value is of the wrong type"},
	} {
		if strings.Contains(message, known.phrase) {
			return known.cause
		}
	}
	return "a value cannot be read"
}

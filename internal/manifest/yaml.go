package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	yamlstream "go.yaml.in/yaml/v2"
	"sigs.k8s.io/yaml"

	"github.com/mortise-autoscaler/mortise/internal/redact"
)

var (
	errNotYAML  = errors.New("not valid YAML")
	lineNumber  = regexp.MustCompile(`line \d+`)
	repeatedKey = regexp.MustCompile(`line \d+: key "[^\n]*" already set`)
	keyFirst    = regexp.MustCompile(`^\w+:\s`)
	// A variable breaks YAML only inside brackets, or alone on its line.
	breakingVariable = regexp.MustCompile(`(?m)(: [\[{](.*[ \[])?|^ *)\$\{\w+\}`)
)

// yamlToJSON reads YAML as kubectl does, but lets nothing be dropped without a word.
func (p piece) yamlToJSON(into *Input) ([]byte, error) {
	if err := p.used.addYAML(p.text); err != nil {
		return nil, fmt.Errorf("%s: %w", p.source, err)
	}
	data, err := yaml.YAMLToJSONStrict(p.text)
	if err != nil && repeatedKey.MatchString(err.Error()) {
		// A key that overrides one merged in with << is reported as a repeat too.
		repeats, merges := repeatedKey.FindAllString(p.describe(err.Error()), -1), bytes.Contains(p.text, []byte("<<:"))
		kind := slices.IndexFunc(repeats, func(repeat string) bool { return strings.Contains(repeat, `key "kind"`) })
		if kind >= 0 && (!merges || bytes.Count(slices.Concat([]byte("\n"), p.text), []byte("\nkind:")) > 1) {
			return nil, fmt.Errorf("%s: %s: put a line with --- between objects", p.source, repeats[kind])
		}
		if !merges {
			into.Notes = append(into.Notes, fmt.Sprintf("%s: %s; the last value counts", p.source, repeats[0]))
		}
		data, err = yaml.YAMLToJSON(p.text)
	}
	if err == nil && p.source.Item == 0 {
		err = refuseTrailingText(p.text)
	}
	if err != nil {
		advice := cmp.Or(hint(p.text), variableHint(string(breakingVariable.Find(p.text))))
		return nil, fmt.Errorf("%s: %w: %s%s", p.source, errNotYAML, p.describe(redact.YAML(err)), advice)
	}
	return data, nil
}

// describe returns the parser's message with the lines of the file in place of those of the piece.
func (p piece) describe(message string) string {
	return lineNumber.ReplaceAllStringFunc(message, func(match string) string {
		number, _ := strconv.Atoi(match[len("line "):]) // The pattern lets only digits through.
		return "line " + strconv.Itoa(number+p.source.Line-1)
	})
}

// refuseTrailingText catches what follows the end of a document, where YAMLToJSON stops without a word.
func refuseTrailingText(text []byte) error {
	// A mapping at the margin ends only at these markers, so most documents need no second parse.
	if keyFirst.Match(content(text)) && !bytes.Contains(text, []byte("\n...")) && !bytes.Contains(text, []byte("\n%")) {
		return nil
	}
	for decoder := yamlstream.NewDecoder(bytes.NewReader(text)); ; {
		if err := decoder.Decode(new(any)); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

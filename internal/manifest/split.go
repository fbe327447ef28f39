package manifest

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
)

// split cuts a file into documents with kubectl's reader, and numbers them and their lines.
func split(file SourcePosition, text []byte, used *usage) ([]piece, error) {
	p := piece{source: file, used: used}
	// A dump in JSON is one large value, which the readers below would copy several times.
	if json.Valid(text) {
		p.text, p.isJSON = bytes.TrimSpace(text), true
		p.source.Document, p.source.Line = 1, 1+countLines(text[:bytes.IndexByte(text, p.text[0])])
		return []piece{p}, used.addObjects(p.source, 1)
	}
	// The reader can lose a last line that has no end.
	if !bytes.HasSuffix(text, []byte("\n")) {
		text = append(text, '\n')
	}
	reader := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text)))
	var pieces []piece
	for line := 1; ; {
		p.source.Document, p.source.Line = len(pieces)+1, line
		var err error
		if p.text, err = reader.Read(); errors.Is(err, io.EOF) {
			return pieces, nil
		} else if err != nil {
			// The reader's only error quotes the line, which may be part of a key in user data.
			return nil, fmt.Errorf("%s: only a comment may follow --- on its line", p.source)
		}
		// The reader drops the --- after a document, and keeps one that ends none.
		line += countLines(p.text) + 1
		if bytes.HasPrefix(p.text, []byte("---")) {
			_, p.text, _ = bytes.Cut(p.text, []byte("\n"))
			p.source.Line++
		}
		found, err := p.splitJSON()
		if err != nil {
			return nil, err
		}
		if err := used.addObjects(p.source, len(found)); err != nil {
			return nil, err
		}
		pieces = append(pieces, found...)
	}
}

// splitJSON returns each of the JSON values that stand in a row, or the piece as it is if it is YAML.
func (p piece) splitJSON() ([]piece, error) {
	if noDocument.Match(content(p.text)) {
		return nil, nil
	}
	if first := bytes.TrimLeft(p.text, " \t\n")[0]; first != '{' && first != '[' {
		return []piece{p}, nil
	}
	var values []piece
	value, decoder := p, json.NewDecoder(bytes.NewReader(p.text))
	for rest := p.text; !noDocument.Match(content(rest)); rest = p.text[decoder.InputOffset():] {
		var raw json.RawMessage
		if err := decoder.Decode(&raw); err != nil {
			if len(values) == 0 && !strings.HasSuffix(p.source.File, ".json") {
				return []piece{p}, nil
			}
			return nil, jsonError(value.source, rest, err)
		}
		value.text, value.isJSON = raw, true
		value.source.Line += countLines(rest[:bytes.IndexByte(rest, raw[0])])
		values = append(values, value)
		value.source.Line += countLines(raw)
		value.source.Document++
	}
	return values, nil
}

func jsonError(at SourcePosition, text []byte, err error) error {
	// Unlike a Decoder, Unmarshal tells exactly where the fault is.
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage))); ok {
		start := bytes.LastIndexByte(text[:syntax.Offset-1], '\n') + 1
		at.Line += countLines(text[:start])
		text, _, _ = bytes.Cut(text[start:], []byte("\n"))
	}
	return fmt.Errorf("%s: not valid JSON: %w%s", at, err, cmp.Or(variableHint(string(text)), hint(bytes.TrimSpace(text))))
}

var (
	blankLines = regexp.MustCompile(`^([ \t]*(#.*)?\n)*`)
	// noDocument is what else may stand between documents: an end marker, and the next one's directive.
	noDocument = regexp.MustCompile(`^(\.\.\.\n)?(%YAML .*\n)?\s*$`)
)

// content returns the text from its first line that is neither empty nor a comment.
func content(text []byte) []byte { return text[len(blankLines.Find(text)):] }

func countLines(text []byte) int { return bytes.Count(text, []byte("\n")) }

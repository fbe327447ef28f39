package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

// Reader collects texts under one set of limits, and then parses them together.
type Reader struct {
	Stdin  io.Reader
	used   usage
	pieces []piece
	notes  []string
}

// Read reads files, and standard input.
func Read(paths []string, stdin io.Reader) (*Input, error) {
	r := &Reader{Stdin: stdin}
	for _, path := range paths {
		text, err := r.Text(path)
		if err == nil {
			err = r.Add(SourcePosition{File: path}, text)
		}
		if err != nil {
			return nil, err
		}
	}
	return r.Parse()
}

// Text returns a file as UTF-8 with Unix line ends.
func (r *Reader) Text(path string) (text []byte, err error) {
	defer func() {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		if err != nil {
			err = fmt.Errorf("%s: %w", SourcePosition{File: path}.Name(), err)
		}
	}()
	in := r.Stdin
	if path != Stdin {
		opened, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer func() { _ = opened.Close() }() // Only read.
		if info, err := opened.Stat(); err == nil && r.used.bytes+info.Size() > maxInputBytes {
			return nil, errTooLarge
		}
		in = opened
	}
	decoded := transform.NewReader(in, unicode.BOMOverride(unicode.UTF8.NewDecoder()))
	if text, err = io.ReadAll(io.LimitReader(decoded, maxInputBytes-r.used.bytes+1)); err != nil {
		return nil, err
	}
	if err := r.used.addFile(text); err != nil {
		return nil, err
	}
	// Files joined by cat or Helm keep their byte-order marks.
	for _, lineEnd := range []string{"\r\r\n", "\r\n", "\r", "\n\ufeff"} {
		if bytes.Contains(text, []byte(lineEnd)) {
			text = bytes.ReplaceAll(text, []byte(lineEnd), []byte("\n"))
		}
	}
	return text, nil
}

// Add adds the documents of a file's text.
func (r *Reader) Add(file SourcePosition, text []byte) error {
	if at := bytes.IndexRune(text, utf8.RuneError); at >= 0 {
		const note = "%s:%d: bytes that are not UTF-8 are read as U+FFFD, as kubectl reads them: save the file as UTF-8"
		r.notes = append(r.notes, fmt.Sprintf(note, file.Name(), 1+countLines(text[:at])))
	}
	found, err := split(file, text, &r.used)
	r.pieces = append(r.pieces, found...)
	return err
}

// Check refuses text that is not valid YAML or JSON, or is past a limit, before another parser is given it.
func Check(file SourcePosition, text []byte) error {
	pieces, err := split(file, text, &usage{})
	for _, p := range pieces {
		if err == nil && !p.isJSON {
			_, err = p.yamlToJSON(&Input{})
		}
	}
	return err
}

// Parse returns the objects of all that was added.
func (r *Reader) Parse() (*Input, error) {
	input := &Input{Notes: r.notes}
	return input, parseAll(r.pieces, input)
}

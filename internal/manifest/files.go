package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

type file struct {
	path string
	// inFolder files were not named by the user, and may be no manifests at all.
	inFolder bool
}

// Read reads files, folders (their .yaml, .yml and .json files, at any depth) and standard input.
func Read(paths []string, stdin io.Reader) (*Input, error) {
	files, err := list(paths)
	if err != nil {
		return nil, err
	}
	input, used, seen := &Input{}, &usage{}, sets.New[string]()
	var pieces []piece
	for _, f := range files {
		// A file named twice, or named and also in a folder, is read once.
		if seen.Has(filepath.Clean(f.path)) {
			continue
		}
		seen.Insert(filepath.Clean(f.path))
		text, err := f.read(stdin, used)
		if err != nil {
			return nil, pathError(f.name(), err)
		}
		if at := bytes.IndexRune(text, utf8.RuneError); at >= 0 {
			const note = "%s:%d: bytes that are not UTF-8 are read as U+FFFD, as kubectl reads them: save the file as UTF-8"
			input.Notes = append(input.Notes, fmt.Sprintf(note, f.name(), 1+countLines(text[:at])))
		}
		found, err := split(f, text, used)
		if err != nil {
			return nil, err
		}
		pieces = append(pieces, found...)
	}
	if err := parseAll(pieces, input); err != nil {
		return nil, err
	}
	if len(input.Documents) == 0 {
		return nil, fmt.Errorf("found no Kubernetes object in %s", names(paths))
	}
	return input, nil
}

func list(paths []string) ([]file, error) {
	var files []file
	for _, path := range paths {
		if info, err := os.Stat(path); path == Stdin || err != nil || !info.IsDir() {
			files = append(files, file{path: path})
			continue
		}
		// The trailing separator makes the walk enter a folder that is a link.
		root := filepath.Clean(path) + string(filepath.Separator)
		err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err != nil {
				return pathError(path, err)
			}
			hidden := path != root && strings.HasPrefix(entry.Name(), ".")
			if hidden && entry.IsDir() {
				return fs.SkipDir
			}
			if !hidden && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))) {
				// Reading it will say why a file cannot be looked at.
				if info, err := os.Stat(path); err != nil || info.Mode().IsRegular() {
					files = append(files, file{path: path, inFolder: true})
				}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}

// read returns the file as UTF-8 with Unix line ends.
func (f file) read(in io.Reader, used *usage) ([]byte, error) {
	if f.path != Stdin {
		opened, err := os.Open(f.path)
		if err != nil {
			return nil, err
		}
		defer func() { _ = opened.Close() }() // Only read.
		if info, err := opened.Stat(); err == nil && used.bytes+info.Size() > maxInputBytes {
			return nil, errTooLarge
		}
		in = opened
	}
	decoder := unicode.BOMOverride(unicode.UTF8.NewDecoder())
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(in, decoder), maxInputBytes-used.bytes+1))
	if err != nil {
		return nil, err
	}
	if err := used.addFile(text); err != nil {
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

func pathError(path string, err error) error {
	if strings.Contains(path, "://") {
		return fmt.Errorf("%s: URLs are not read: download the file, or pipe it to -f -", path)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%s: %w", path, err)
}

func (f file) name() string {
	if f.path == Stdin {
		return "stdin"
	}
	return f.path
}

func names(paths []string) string {
	all := make([]string, len(paths))
	for i, path := range paths {
		all[i] = file{path: path}.name()
	}
	return strings.Join(all, ", ")
}

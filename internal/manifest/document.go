// Package manifest reads Kubernetes objects from files as people save them,
// and says where each came from.
package manifest

import (
	"fmt"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SourcePosition is where an object stands in the input.
type SourcePosition struct {
	File string
	// Document counts the file's documents from 1, empty ones aside. Line is its first.
	Document, Line int
	// Item counts a List's items from 1, and is 0 outside a List.
	Item int
	// InFolder is true for a file that the user did not name, which may be no manifest at all.
	InFolder bool
	// Folder is the outermost folder that the user named and in which such a file was found.
	Folder string
	// Built is true for what a kustomization, the File, has made. Its lines are in no file.
	Built bool
}

// Name returns what messages call the file.
func (s SourcePosition) Name() string {
	if s.File == Stdin {
		return "stdin"
	}
	return s.File
}

// String returns the place as an error message starts with it.
func (s SourcePosition) String() string {
	if s.Built {
		return fmt.Sprintf("%s: document %d of the build", s.File, s.Document)
	}
	if s.Item > 0 {
		return fmt.Sprintf("%s:%d: document %d, item %d", s.Name(), s.Line, s.Document, s.Item)
	}
	return fmt.Sprintf("%s:%d: document %d", s.Name(), s.Line, s.Document)
}

// Document is one object, not yet decoded.
type Document struct {
	metav1.TypeMeta
	Namespace, Name string
	Source          SourcePosition
	JSON            []byte
	// Text is the YAML as written, comments included. It is nil for JSON and for a List's items.
	Text []byte
}

// Object returns the kind and name, such as "Deployment shop/web".
func (d *Document) Object() string {
	name := d.Name
	if d.Namespace != "" {
		name = d.Namespace + "/" + name
	}
	// A name may not have been validated yet, and must not break a message's line.
	if strings.ContainsAny(name, "\r\n") {
		name = strconv.Quote(name)
	}
	return strings.TrimSpace(d.Kind + " " + name)
}

// Errorf returns an error that names the file, the document and the object.
func (d *Document) Errorf(format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	return fmt.Errorf("%s (%s): %w%s", d.Source, d.Object(), err, variableHint(err.Error()))
}

// Input is what some files hold.
type Input struct {
	Documents []*Document
	// Notes tell of what was read in a way that the user may not expect.
	Notes []string
	// Charts are the folders of Helm charts, whose templates were not read.
	Charts []string
	// These lie below a kustomization that does not list them, and may make pods. The first are folders.
	UnlistedKustomizations, UnlistedFiles []string
}

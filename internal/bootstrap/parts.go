// Package bootstrap reads a class's user data as the node's image would. No error
// quotes that text or wraps a parser's error, since both may hold secrets.
package bootstrap

import (
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"net/textproto"
	"strings"
)

// MIMEPart is one part of a MIME archive, still in its transfer encoding.
type MIMEPart struct {
	Header textproto.MIMEHeader
	Body   []byte
}

// NewPart returns a part with no other header than its type.
func NewPart(contentType string, body []byte) MIMEPart {
	return MIMEPart{textproto.MIMEHeader{"Content-Type": {contentType}}, body}
}

// cleanText undoes what editors add and a shell or a parser would trip over.
func cleanText(text string) string {
	return strings.TrimLeft(strings.ReplaceAll(text, "\r\n", "\n"), "\ufeff \t\n")
}

// Parts reads the user data of AL2023: a MIME archive, a script, a cloud-config or a NodeConfig.
func Parts(userData string) ([]MIMEPart, error) {
	text := cleanText(userData)
	lower := strings.ToLower(text)
	switch {
	case text == "":
		return nil, nil
	case strings.HasPrefix(lower, "mime-version:") || strings.HasPrefix(lower, "content-type:"):
		return splitParts(text)
	case strings.HasPrefix(text, "#cloud-config"):
		return []MIMEPart{NewPart("text/cloud-config", []byte(text))}, nil
	case strings.HasPrefix(text, "#cloud-boothook"):
		return []MIMEPart{NewPart("text/cloud-boothook", []byte(text))}, nil
	case strings.HasPrefix(text, "#!"):
	case strings.Contains(text, "node.eks.aws/") && strings.Contains(text, NodeConfigKind) && !strings.Contains(text, "<<"):
		config := NewPart(NodeConfigType, []byte(text))
		_, err := config.nodeConfig()
		return []MIMEPart{config}, err
	default:
		// cloud-init executes a script as a file, which fails without this line.
		text = "#!/bin/bash\n" + text
	}
	return []MIMEPart{NewPart(`text/x-shellscript; charset="utf-8"`, []byte(text))}, nil
}

func splitParts(text string) ([]MIMEPart, error) {
	message, err := mail.ReadMessage(strings.NewReader(text))
	if err != nil {
		return nil, errors.New("reading the MIME headers at the top: " + headerRule)
	}
	mediaType, parameters, err := mime.ParseMediaType(message.Header.Get("Content-Type"))
	if err != nil || !strings.HasPrefix(mediaType, "multipart/") || parameters["boundary"] == "" {
		return nil, errors.New(`a MIME archive needs the header Content-Type: multipart/mixed; boundary="..."`)
	}
	var parts []MIMEPart
	reader := multipart.NewReader(message.Body, parameters["boundary"])
	for {
		next, err := reader.NextRawPart()
		// Only the bare io.EOF is a clean end: a wrapped one is an archive cut short.
		if err == io.EOF { //nolint:errorlint // See above.
			return parts, nil
		}
		var body []byte
		if err == nil {
			body, err = io.ReadAll(next)
		}
		if err != nil {
			return nil, fmt.Errorf("reading MIME part %d: %s", len(parts)+1, partFault(err))
		}
		parts = append(parts, MIMEPart{next.Header, body})
		if _, err := parts[len(parts)-1].nodeConfig(); err != nil {
			return nil, fmt.Errorf("MIME part %d: %w", len(parts), err)
		}
	}
}

const headerRule = `each header must be "Name: value", and an empty line must follow the last`

func partFault(err error) string {
	if _, inHeader := errors.AsType[textproto.ProtocolError](err); inHeader {
		return headerRule
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return "the archive ends early: its last line must be --BOUNDARY--, with the boundary of its Content-Type"
	}
	return "it must start with a line that has only --BOUNDARY, with the boundary of the archive's Content-Type"
}

package ec2emu

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
)

// apiError is a failure in AWS's terms.
type apiError struct {
	status  int
	code    string
	message string
}

func (e *apiError) Error() string { return e.code + ": " + e.message }

func newError(status int, code, format string, args ...any) *apiError {
	return &apiError{status, code, fmt.Sprintf(format, args...)}
}

func badRequest(code, format string, args ...any) *apiError {
	return newError(http.StatusBadRequest, code, format, args...)
}

func invalidValue(format string, args ...any) *apiError {
	return badRequest("InvalidParameterValue", format, args...)
}

func invalidCombination(format string, args ...any) *apiError {
	return badRequest("InvalidParameterCombination", format, args...)
}

func asAPIError(err error) *apiError {
	if failure, ok := errors.AsType[*apiError](err); ok || err == nil {
		return failure
	}
	return newError(http.StatusInternalServerError, "InternalError", "%v", err)
}

// protocol is one of AWS's wire formats.
type protocol interface {
	// read fills the request in, and returns its parameters for the log.
	read(*http.Request, *request) url.Values
	write(w http.ResponseWriter, action string, answer reply)
	writeError(http.ResponseWriter, *apiError)
}

func send(w http.ResponseWriter, status int, contentType string, body []byte, err error) {
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
	_, _ = w.Write(body) // A caller that hung up needs no reply.
}

func sendXML(w http.ResponseWriter, status int, answer reply, elements ...string) {
	var body bytes.Buffer
	outer, inner := elements[:len(elements)-1], elements[len(elements)-1]
	for _, name := range outer {
		body.WriteString("<" + name + ">")
	}
	err := xml.NewEncoder(&body).EncodeElement(answer, xml.StartElement{Name: xml.Name{Local: inner}})
	for i := range outer {
		body.WriteString("</" + outer[len(outer)-1-i] + ">")
	}
	send(w, status, "text/xml;charset=UTF-8", body.Bytes(), err)
}

type xmlError struct{ Code, Message string }

type formReader struct{}

func (formReader) read(_ *http.Request, r *request) url.Values {
	values, _ := url.ParseQuery(string(r.body)) // What does not parse is missed by the handler, and refused there.
	r.form = newForm(values)
	r.action = r.form.text("Action")
	r.form.text("Version")
	return values
}

type ec2Query struct{ formReader }

func (ec2Query) write(w http.ResponseWriter, action string, answer reply) {
	sendXML(w, http.StatusOK, answer, action+"Response")
}

func (ec2Query) writeError(w http.ResponseWriter, e *apiError) {
	sendXML(w, e.status, xmlError{e.code, e.message}, "Response", "Errors", "Error")
}

type iamQuery struct{ formReader }

func (iamQuery) write(w http.ResponseWriter, action string, answer reply) {
	sendXML(w, http.StatusOK, answer, action+"Response", action+"Result")
}

func (iamQuery) writeError(w http.ResponseWriter, e *apiError) {
	sendXML(w, e.status, xmlError{e.code, e.message}, "ErrorResponse", "Error")
}

// jsonRPC is the JSON protocol of the given version.
type jsonRPC string

func (jsonRPC) read(incoming *http.Request, r *request) url.Values {
	_, r.action, _ = strings.Cut(incoming.Header.Get("X-Amz-Target"), ".")
	return url.Values{"Body": {string(r.body)}}
}

func (version jsonRPC) write(w http.ResponseWriter, _ string, answer reply) {
	body, err := json.Marshal(answer)
	send(w, http.StatusOK, "application/x-amz-json-"+string(version), body, err)
}

func (version jsonRPC) writeError(w http.ResponseWriter, e *apiError) {
	body, err := json.Marshal(map[string]string{"__type": e.code, "message": e.message})
	send(w, e.status, "application/x-amz-json-"+string(version), body, err)
}

// decodeJSON refuses fields that the emulator would otherwise ignore.
func decodeJSON[T any](r *request) (T, error) {
	var input T
	decoder := json.NewDecoder(bytes.NewReader(r.body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&input); err != nil {
		return input, badRequest("ValidationException", "%v", err)
	}
	return input, nil
}

// restJSON is a REST service of which some GETs are emulated. It has each action's path, as a regular expression.
type restJSON map[string]string

func (paths restJSON) read(incoming *http.Request, r *request) url.Values {
	r.action, r.query = incoming.Method+" "+incoming.URL.Path, incoming.URL.Query()
	for action, path := range paths {
		if parts := regexp.MustCompile("^" + path + "$").FindStringSubmatch(incoming.URL.Path); parts != nil &&
			incoming.Method == http.MethodGet {
			r.action, r.path, r.member = action, parts[1], parts[len(parts)-1]
		}
	}
	return url.Values{"Path": {incoming.URL.Path}}
}

func (restJSON) write(w http.ResponseWriter, _ string, answer reply) {
	body, err := json.Marshal(answer)
	send(w, http.StatusOK, "application/json", body, err)
}

func (restJSON) writeError(w http.ResponseWriter, e *apiError) {
	w.Header().Set("X-Amzn-Errortype", e.code)
	body, err := json.Marshal(map[string]string{"message": e.message})
	send(w, e.status, "application/json", body, err)
}

// restPosts is a REST service whose paths are the names of its actions.
type restPosts struct{ restJSON }

func (restPosts) read(incoming *http.Request, r *request) url.Values {
	r.action = strings.TrimPrefix(incoming.Method+" "+incoming.URL.Path, "POST /")
	return url.Values{"Body": {string(r.body)}}
}

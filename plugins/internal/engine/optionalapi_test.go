package engine_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	watch "k8s.io/apimachinery/pkg/watch"
)

// optionalAPI serves the resources that have no clientset. Each is installed when its first object is put.
type optionalAPI struct {
	mu        sync.Mutex
	resources map[schema.GroupVersionResource]*served
}

type served struct {
	apiVersion, kind string
	objects          map[string]json.RawMessage
	// changes are all the events that there have been. The version of each is its position, from 1.
	changes []metav1.WatchEvent
	changed chan struct{}
}

func newOptionalAPI() *optionalAPI {
	return &optionalAPI{resources: map[schema.GroupVersionResource]*served{}}
}

// put creates or replaces an object, which must name its kind.
func (o *optionalAPI) put(resource schema.GroupVersionResource, object runtime.Object) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.resources[resource] == nil {
		s := &served{objects: map[string]json.RawMessage{}, changed: make(chan struct{})}
		s.apiVersion, s.kind = object.GetObjectKind().GroupVersionKind().ToAPIVersionAndKind()
		o.resources[resource] = s
	}
	s, named := o.resources[resource], object.(metav1.Object)
	named.SetUID(types.UID(named.GetName()))
	named.SetGeneration(int64(len(s.changes) + 1))
	named.SetCreationTimestamp(metav1.Now())
	s.store(named.GetName(), must(json.Marshal(object)))
}

func (o *optionalAPI) get(resource schema.GroupVersionResource, name string, into runtime.Object) {
	o.mu.Lock()
	defer o.mu.Unlock()
	must(into, json.Unmarshal(o.resources[resource].objects[name], into))
}

func (o *optionalAPI) remove(resource schema.GroupVersionResource, name string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	s := o.resources[resource]
	s.store(name, s.objects[name])
	s.changes[len(s.changes)-1].Type = string(watch.Deleted)
	delete(s.objects, name)
}

func (s *served) store(name string, object []byte) {
	s.objects[name] = must(jsonpatch.MergePatch(object, fmt.Appendf(nil, `{"metadata":{"resourceVersion":"%d"}}`, len(s.changes)+1)))
	s.changes = append(s.changes, metav1.WatchEvent{Type: string(watch.Modified), Object: runtime.RawExtension{Raw: s.objects[name]}})
	close(s.changed)
	s.changed = make(chan struct{})
}

// RoundTrip lists, watches, and patches a status.
func (o *optionalAPI) RoundTrip(request *http.Request) (*http.Response, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	answer := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}}, Body: http.NoBody}
	parts := strings.Split(request.URL.Path, "/")
	version := schema.GroupVersion{Group: parts[2], Version: parts[3]}
	switch s, query := o.resources[version.WithResource(parts[4])], request.URL.Query(); {
	case request.Method == http.MethodPatch:
		s = o.resources[version.WithResource(parts[6])]
		name := parts[7]
		s.store(name, must(jsonpatch.MergePatch(s.objects[name], must(io.ReadAll(request.Body)))))
	// A client that is refused a streamed list asks for a plain one.
	case s == nil || query.Has("sendInitialEvents"):
		answer.StatusCode = http.StatusNotFound
	case query.Has("watch"):
		reader, writer := io.Pipe()
		answer.Body = reader
		go o.stream(request.Context(), s, must(strconv.Atoi(query.Get("resourceVersion"))), writer)
	default:
		answer.Body = io.NopCloser(strings.NewReader(fmt.Sprintf(
			`{"apiVersion": %q, "kind": "%sList", "metadata": {"resourceVersion": "%d"}, "items": %s}`,
			s.apiVersion, s.kind, len(s.changes), must(json.Marshal(slices.Collect(maps.Values(s.objects)))))))
	}
	return answer, nil
}

func (o *optionalAPI) stream(ctx context.Context, s *served, sent int, to io.WriteCloser) {
	defer to.Close()
	for ctx.Err() == nil {
		o.mu.Lock()
		changes, changed := s.changes[sent:], s.changed
		o.mu.Unlock()
		for _, change := range changes {
			if sent++; json.NewEncoder(to).Encode(change) != nil {
				return
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

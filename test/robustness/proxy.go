package robustness

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/rest"

	"github.com/mortise-autoscaler/mortise/test/robustness/promises"
)

// proxy stands between one replica and the API server. It records the replica's writes, and is where its network fails.
type proxy struct {
	server  *httptest.Server
	forward *httputil.ReverseProxy
	wrote   func(promises.Write)

	mutex sync.Mutex
	// leased is when the replica last took or renewed its lease.
	leased   time.Time
	cutUntil time.Time
	// lagging has, by resource, until when its watches deliver nothing. "*" is every resource.
	lagging    map[string]time.Time
	losesUntil time.Time
	tampering  tampering
	// trap is called once, between a write's effect and its reply.
	trap func()
}

// tampering makes a correct program behave as one with a bug would.
type tampering struct {
	// request may change a request, or answer it and return true.
	request func(http.ResponseWriter, *http.Request) bool
	// reply changes a reply's body or one event of a watch. An event in protobuf must keep its length, or be dropped.
	reply func(path string, body []byte) []byte
}

var requestInfos = request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}

func startProxy(admin *rest.Config, wrote func(promises.Write)) (*proxy, error) {
	target, err := url.Parse(admin.Host)
	if err != nil {
		return nil, err
	}
	// The replica's own token passes through.
	anonymous := rest.AnonymousClientConfig(admin)
	anonymous.DisableCompression = true
	transport, err := rest.TransportFor(anonymous)
	if err != nil {
		return nil, err
	}
	silent := log.New(io.Discard, "", 0)
	p := &proxy{wrote: wrote, lagging: map[string]time.Time{}, trap: func() {}}
	p.forward = &httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: silent, ModifyResponse: p.inspect,
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Header.Del("Accept-Encoding")
		},
	}
	p.server = httptest.NewUnstartedServer(p)
	p.server.EnableHTTP2, p.server.Config.ErrorLog = true, silent
	p.server.StartTLS()
	return p, nil
}

func (p *proxy) certificate() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.server.Certificate().Raw})
}

func (p *proxy) close() {
	p.server.CloseClientConnections()
	p.server.Close()
}

func (p *proxy) locked(do func()) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	do()
}

// cut drops the replica's connections, and for a while every new request.
func (p *proxy) cut(length time.Duration) {
	p.locked(func() { p.cutUntil = time.Now().Add(length) })
	p.server.CloseClientConnections()
}

// lag holds back the events of a resource's watches.
func (p *proxy) lag(resource string, length time.Duration) {
	p.locked(func() { p.lagging[resource] = time.Now().Add(length) })
}

// loseReplies lets writes take effect, and fails them.
func (p *proxy) loseReplies(length time.Duration) {
	p.locked(func() { p.losesUntil = time.Now().Add(length) })
}

// atNextWrite strikes between the effect of the replica's next write and the reply, or after a while without one.
func (p *proxy) atNextWrite(patience time.Duration, strike func()) {
	struck := make(chan struct{})
	trap := sync.OnceFunc(func() {
		strike()
		close(struck)
	})
	p.locked(func() { p.trap = trap })
	select {
	case <-struck:
	case <-time.After(patience):
		trap()
	}
}

func (p *proxy) tamper(t tampering) { p.locked(func() { p.tampering = t }) }

func (p *proxy) lastLeased() (at time.Time) {
	p.locked(func() { at = p.leased })
	return at
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mutex.Lock()
	isCut, tamper := time.Now().Before(p.cutUntil), p.tampering.request
	p.mutex.Unlock()
	if isCut {
		panic(http.ErrAbortHandler)
	}
	if tamper == nil || !tamper(w, r) {
		p.forward.ServeHTTP(w, r)
	}
}

func (p *proxy) inspect(reply *http.Response) error {
	info, err := requestInfos.NewRequestInfo(reply.Request)
	if err != nil || reply.StatusCode >= http.StatusMultipleChoices {
		return err
	}
	p.mutex.Lock()
	isLost, tamper, trap := time.Now().Before(p.losesUntil), p.tampering.reply, p.trap
	p.mutex.Unlock()
	switch {
	case info.Verb == "watch":
		isProtobuf := strings.Contains(reply.Header.Get("Content-Type"), "protobuf")
		reply.Body = &watch{Closer: reply.Body, events: bufio.NewReader(reply.Body), isProtobuf: isProtobuf, proxy: p, info: info}
		return nil
	case reply.Request.Method == http.MethodGet || info.Resource == "events":
	case info.Resource == "leases":
		p.locked(func() { p.leased = time.Now() })
	default:
		p.wrote(promises.Write{
			Verb: reply.Request.Method, Resource: strings.TrimSuffix(info.Resource+"/"+info.Subresource, "/"),
			Name: strings.Trim(info.Namespace+"/"+info.Name, "/"),
		})
		trap()
		if isLost {
			return http.ErrAbortHandler
		}
	}
	if tamper == nil {
		return nil
	}
	body, err := io.ReadAll(reply.Body)
	_ = reply.Body.Close()
	reply.Body = io.NopCloser(bytes.NewReader(tamper(info.Path, body)))
	reply.Header.Del("Content-Length")
	return err
}

// watch passes a watch's events on, whole and in order.
type watch struct {
	io.Closer
	events     *bufio.Reader
	isProtobuf bool
	proxy      *proxy
	info       *request.RequestInfo
	unsent     []byte
}

func (w *watch) Read(into []byte) (int, error) {
	for len(w.unsent) == 0 {
		event, err := w.next()
		if err != nil {
			return 0, err
		}
		w.unsent = w.delay(event)
	}
	n := copy(into, w.unsent)
	w.unsent = w.unsent[n:]
	return n, nil
}

func (w *watch) next() ([]byte, error) {
	if !w.isProtobuf {
		return w.events.ReadBytes('\n')
	}
	const lengthBytes = 4
	length, err := w.events.Peek(lengthBytes)
	if err != nil {
		return nil, err
	}
	event := make([]byte, lengthBytes+binary.BigEndian.Uint32(length))
	_, err = io.ReadFull(w.events, event)
	return event, err
}

func (w *watch) delay(event []byte) []byte {
	for p := w.proxy; ; time.Sleep(20 * time.Millisecond) {
		p.mutex.Lock()
		now, tamper := time.Now(), p.tampering.reply
		isLagging := now.Before(p.lagging["*"]) || now.Before(p.lagging[w.info.Resource])
		p.mutex.Unlock()
		switch {
		case isLagging:
		case tamper != nil:
			return tamper(w.info.Path, event)
		default:
			return event
		}
	}
}

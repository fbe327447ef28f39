//go:build realnode

package realnode

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"

	"github.com/mortise-autoscaler/mortise/test/scenario"
)

const (
	serviceCIDR = "10.100.0.0/16"
	// gateway is the test's address for every machine. As the first of the Services' addresses, it is also
	// where pods look for the API server, so they need no kube-proxy.
	gateway = "10.100.0.1"
)

func run(command *exec.Cmd) error {
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", command, err, output)
	}
	return nil
}

func (c *cluster) ip(args ...string) error {
	return run(exec.Command(filepath.Join(c.tools, "debian/bin/busybox"), append([]string{"ip"}, args...)...))
}

// openNetwork sets up the test's own network namespace, and refuses any that is in use.
func (c *cluster) openNetwork() {
	interfaces, err := net.Interfaces()
	c.Must(err)
	for _, found := range interfaces {
		c.Must(scenario.Expect(found.Flags&net.FlagUp == 0, "%s is up, so this is no new network namespace: use make test-real-node", found.Name))
	}
	c.Must(c.ip("link", "set", "lo", "up"))
	c.Must(c.ip("address", "add", gateway+"/32", "dev", "lo"))
}

// plugIn gives a process's network namespace an interface, and routes its pods' addresses there.
func (c *cluster) plugIn(pid int, address, podNetwork string) error {
	plugins := filepath.Join(c.tools, "debian/usr/lib/cni")
	link := exec.Command(filepath.Join(plugins, "ptp"))
	link.Env = []string{
		"CNI_COMMAND=ADD", "CNI_IFNAME=eth0", "CNI_PATH=" + plugins,
		fmt.Sprint("CNI_CONTAINERID=", pid), fmt.Sprintf("CNI_NETNS=/proc/%d/ns/net", pid),
	}
	link.Stdin = strings.NewReader(fmt.Sprintf(`{"cniVersion": "0.4.0", "name": "vpc", "type": "ptp", "ipam": {"type": "static",
		"addresses": [{"address": "%s/8", "gateway": %q}], "routes": [{"dst": "192.168.0.0/16"}]}}`, address, gateway))
	output, err := link.Output()
	if err != nil {
		return fmt.Errorf("plugging in %s: %w\n%s", address, err, output)
	}
	// The first interface is this end's.
	var result struct{ Interfaces []struct{ Name string } }
	if err := json.Unmarshal(output, &result); err != nil {
		return err
	}
	return c.ip("route", "add", podNetwork, "via", address, "dev", result.Interfaces[0].Name, "onlink")
}

// expose passes the connections to a port of the gateway on to a server on loopback.
func (c *cluster) expose(port, serverURL string) {
	server, err := url.Parse(serverURL)
	c.Must(err)
	listener, err := net.Listen("tcp", net.JoinHostPort(gateway, port))
	c.Must(err)
	context.AfterFunc(c.T.Context(), func() { _ = listener.Close() })
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // Either end sees the connection close.
		_ = to.Close()
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			upstream, err := net.Dial("tcp", server.Host)
			if err != nil {
				_ = client.Close()
				continue
			}
			go pipe(upstream, client)
			go pipe(client, upstream)
		}
	}()
}

// traffic is a client that keeps calling a Service's ready endpoints, as through a load balancer. It retries no call.
type traffic struct {
	mutex sync.Mutex
	// answers counts the calls by the name of the pod that answered.
	answers  map[string]int
	failures []error
	stop     func()
}

func (c *cluster) startTraffic(service string) *traffic {
	ctx, cancel := context.WithCancel(c.T.Context())
	factory := informers.NewSharedInformerFactory(c.Kube, 0)
	lister := factory.Discovery().V1().EndpointSlices().Lister().EndpointSlices(metav1.NamespaceDefault)
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	readyAddresses := func() (addresses []string) {
		found, _ := lister.List(labels.SelectorFromSet(labels.Set{discoveryv1.LabelServiceName: service})) // A cache gives no error.
		for _, slice := range found {
			for _, endpoint := range slice.Endpoints {
				if *endpoint.Conditions.Ready {
					addresses = append(addresses, endpoint.Addresses[0])
				}
			}
		}
		return addresses
	}
	c.Eventually(service+" has an endpoint", func() error { return scenario.Expect(len(readyAddresses()) > 0, "it has none") })

	var calling sync.WaitGroup
	t := &traffic{answers: map[string]int{}, stop: func() { cancel(); calling.Wait() }}
	calling.Go(func() {
		for turn := 0; ctx.Err() == nil; turn++ {
			answer, err := call(readyAddresses(), turn)
			t.mutex.Lock()
			if err != nil {
				t.failures = append(t.failures, fmt.Errorf("at %s: %w", time.Now().Format(time.StampMilli), err))
			} else {
				t.answers[answer]++
			}
			t.mutex.Unlock()
			time.Sleep(50 * time.Millisecond)
		}
	})
	return t
}

func call(addresses []string, turn int) (string, error) {
	if len(addresses) == 0 {
		return "", errors.New("no endpoint is ready")
	}
	client := http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + net.JoinHostPort(addresses[turn%len(addresses)], fmt.Sprint(webPort)))
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return strings.TrimSpace(string(body)), errors.Join(err, scenario.Expect(response.StatusCode == http.StatusOK, "the answer is %s", response.Status))
}

func (t *traffic) answersOf(pod string) int {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.answers[pod]
}

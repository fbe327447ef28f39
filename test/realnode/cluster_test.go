//go:build realnode

package realnode

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"

	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/test/ec2emu"
	"github.com/mortise-autoscaler/mortise/test/manual"
	"github.com/mortise-autoscaler/mortise/test/sandbox"
	"github.com/mortise-autoscaler/mortise/test/scenario"
)

const (
	// kubernetesVersion is that of the programs that make test-real-node installs.
	kubernetesVersion = "1.34"
	instanceType      = "m5.large"
	endpoint          = "https://" + gateway
	pollInterval      = 250 * time.Millisecond
)

// cluster is a sandbox whose instances are real machines, and which runs neither of Mortise's programs by itself.
type cluster struct {
	*scenario.Cluster
	// tools has the programs and the images, and dir the logs and the machines' files.
	tools, dir string
	authority  authority
	busybox    []byte

	running sync.WaitGroup
	mutex   sync.Mutex
	// halts has an entry for every instance that there has been.
	halts      map[string]context.CancelFunc
	registered map[string]*corev1.Node
}

func startCluster(t *testing.T) *cluster {
	tools := os.Getenv("MORTISE_TEST_NODE_TOOLS")
	c := &cluster{
		Cluster: &scenario.Cluster{T: t}, tools: tools, dir: filepath.Join(tools, "run"),
		halts: map[string]context.CancelFunc{}, registered: map[string]*corev1.Node{},
	}
	c.Must(scenario.Expect(filepath.IsAbs(tools), "MORTISE_TEST_NODE_TOOLS names no folder: use make test-real-node"))
	c.openNetwork()
	c.Must(errors.Join(os.RemoveAll(c.dir), os.Mkdir(c.dir, 0o700)))
	var err error
	c.busybox, err = busyboxImage(filepath.Join(tools, "debian/bin/busybox"))
	c.Must(err)
	c.authority, err = newAuthority()
	c.Must(err)

	c.Cluster = scenario.Start(t, scenario.Options{NoScheduler: true, NoLauncher: true, Config: scenario.Config{
		KubernetesVersion: kubernetesVersion, ServiceCIDR: serviceCIDR, Programs: sandbox.Programs{APIServer: c.writeAPIServer()},
	}})
	c.Timeout *= 3
	t.Cleanup(c.running.Wait)
	c.startControllers()
	c.recordRegistrations()

	// This account takes the place of the sandbox's, whose instances are stand-ins.
	c.EC2, err = ec2emu.Start(ec2emu.Config{
		Catalog:     []instance.Type{c.typeLikeThisMachine()},
		Cluster:     ec2emu.Cluster{Endpoint: endpoint, CA: c.Config.CAData, Version: kubernetesVersion, ServiceCIDR: serviceCIDR},
		OnLaunch:    func(launched ec2emu.Instance) { c.boot(launched) },
		OnTerminate: c.halt,
	})
	c.Must(err)
	t.Cleanup(c.EC2.Close)
	c.expose("443", c.Config.Host)
	c.expose("80", c.EC2.URL())
	return c
}

func (c *cluster) program(name string) string { return filepath.Join(c.tools, "conda/bin", name) }

func (c *cluster) write(name, text string, mode os.FileMode) string {
	path := filepath.Join(c.dir, name)
	c.Must(errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), mode)))
	return path
}

// writeAPIServer returns a program that adds to the sandbox's flags those that let kubelets in, and confine them.
func (c *cluster) writeAPIServer() string {
	authority, err := cert.EncodeCertificates(c.authority.certificate)
	c.Must(err)
	return c.write("kube-apiserver", fmt.Sprintf(
		"#!/bin/sh\nexec %q \"$@\" --client-ca-file=%q --authorization-mode=Node --enable-admission-plugins=NodeRestriction\n",
		c.program("kube-apiserver"), c.write("nodes.crt", string(authority), 0o600)), 0o700)
}

// startControllers runs those that only real pods need.
func (c *cluster) startControllers() {
	manager := exec.CommandContext(c.T.Context(), c.program("kube-controller-manager"), "--kubeconfig="+c.Kubeconfig(),
		"--leader-elect=false", "--secure-port=0", "--controllers=endpointslice-controller,root-ca-certificate-publisher-controller")
	c.running.Go(func() {
		if err := run(manager); c.T.Context().Err() == nil {
			c.T.Errorf("The controllers stopped: %v", err)
		}
	})
}

// typeLikeThisMachine has the processors and the memory that a kubelet will find here.
func (c *cluster) typeLikeThisMachine() instance.Type {
	var machine syscall.Sysinfo_t
	c.Must(syscall.Sysinfo(&machine))
	facts, _ := instance.Lookup(instance.Builtin(), instanceType)
	facts.VCPUs, facts.MemoryMiB = int64(runtime.NumCPU()), int64(machine.Totalram)*int64(machine.Unit)>>20
	return facts
}

// bootSystemNode starts a node of a managed node group, which has Mortise's images.
func (c *cluster) bootSystemNode(number int) {
	c.boot(ec2emu.Instance{
		ID: fmt.Sprintf("i-%017d", number), Type: instanceType, Zone: "us-east-1a", ZoneID: "use1-az1", Disks: []ec2emu.Disk{{SizeGiB: 20}},
		PrivateIP: fmt.Sprint("10.200.0.", number), PrivateDNSName: fmt.Sprint("system-", number),
		UserData: fmt.Appendf(nil, `
apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  cluster: {name: %s, apiServerEndpoint: %q, certificateAuthority: %s, cidr: %s}
  kubelet: {flags: [--node-labels=eks.amazonaws.com/nodegroup=system]}
`, sandbox.ClusterName, endpoint, base64.StdEncoding.EncodeToString(c.Config.CAData), serviceCIDR),
	}, registry+"mortise-scheduler", registry+"mortise-launcher")
}

// install does as the manual says: it fills in a copy of the example overlay, and applies it with kubectl.
// It adds only the emulator's address and the name of its queue.
func (c *cluster) install() {
	c.Must(os.CopyFS(filepath.Join(c.dir, "manifests/base"), os.DirFS(manual.Path(c.T, "manifests/base"))))
	environment := strings.ReplaceAll(strings.Join(c.EC2.Env(), "\n  - "), c.EC2.URL(), "http://"+gateway)
	overlay := strings.NewReplacer("my-cluster", sandbox.ClusterName, "AWS_REGION=us-east-1", environment, "v0.1.0", tag).
		Replace(manual.Read(c.T, "manifests/overlays/example/kustomization.yaml")) + `
patches:
- target: {kind: Deployment, name: mortise-launcher}
  patch: |
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --interruption-queue=` + ec2emu.QueueName + `}
`
	path := c.write("manifests/overlays/prod/kustomization.yaml", overlay, 0o600)
	c.Must(run(exec.Command(c.program("kubectl"), "--kubeconfig", c.Kubeconfig(), "--cache-dir", filepath.Join(c.dir, "cache"),
		"apply", "--server-side", "-k", filepath.Dir(path))))
}

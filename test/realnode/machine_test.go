//go:build realnode

package realnode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	cloudproviderapi "k8s.io/cloud-provider/api"
	"k8s.io/kubernetes/pkg/util/taints"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/ec2emu"
)

// boot starts an instance's machine, with some of Mortise's images on it. A machine that stops by itself fails the test.
func (c *cluster) boot(instance ec2emu.Instance, images ...string) {
	ctx, halt := context.WithCancel(c.T.Context())
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.halts[instance.ID] = halt
	podNetwork := fmt.Sprintf("192.168.%d.0/24", len(c.halts))
	c.running.Go(func() {
		if err := c.runMachine(ctx, instance, podNetwork, images); ctx.Err() == nil {
			c.T.Errorf("The machine %s stopped: %v. Its logs are in %s", instance.ID, err, c.machineDir(instance))
		}
	})
	c.running.Go(func() { c.initializeNode(ctx, instance) })
}

// halt cuts a machine's power.
func (c *cluster) halt(instance ec2emu.Instance) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.halts[instance.ID]()
}

func (c *cluster) machineDir(instance ec2emu.Instance) string {
	return filepath.Join(c.dir, "machines", instance.PrivateDNSName)
}

func (c *cluster) runMachine(ctx context.Context, instance ec2emu.Instance, podNetwork string, images []string) error {
	dir := c.machineDir(instance)
	if err := c.writeMachineFiles(dir, instance, podNetwork); err != nil {
		return err
	}
	metadata, err := net.Listen("tcp", gateway+":0")
	if err != nil {
		return err
	}
	defer metadata.Close()
	go func() { _ = http.Serve(metadata, metadataOf(instance)) }() // It ends with its listener.
	console, err := os.Create(filepath.Join(dir, "log", "console.log"))
	if err != nil {
		return err
	}
	defer console.Close()

	machine := exec.CommandContext(ctx, "/bin/sh", filepath.Join(dir, "boot.sh"))
	machine.Stdout, machine.Stderr = console, console
	machine.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
		// Asked for in this way, the mount namespace also stops sharing mounts with its parent.
		Unshareflags: syscall.CLONE_NEWNS,
	}
	machine.Env = []string{
		"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "TOOLS=" + c.tools, "MACHINE=" + dir, "NODE_NAME=" + instance.PrivateDNSName,
		fmt.Sprintf("DISK_SIZE=%dg", instance.Disks[0].SizeGiB), "IMAGES=" + strings.Join(images, " "),
		"AWS_EC2_METADATA_SERVICE_ENDPOINT=http://" + metadata.Addr().String(),
	}
	plugged, err := machine.StdinPipe()
	if err := cmp.Or(err, machine.Start()); err != nil {
		return err
	}
	if err = c.plugIn(machine.Process.Pid, instance.PrivateIP, podNetwork); err == nil {
		_, err = io.WriteString(plugged, "\n")
	}
	return errors.Join(err, plugged.Close(), machine.Wait())
}

func (c *cluster) writeMachineFiles(dir string, instance ec2emu.Instance, podNetwork string) error {
	credential, err := c.authority.nodeCredential(instance.PrivateDNSName)
	if err != nil {
		return err
	}
	network := fmt.Appendf(nil, `{"cniVersion": "0.4.0", "name": "pods", "type": "ptp",
		"ipam": {"type": "host-local", "subnet": %q, "routes": [{"dst": "0.0.0.0/0"}]}}`, podNetwork)
	return errors.Join(
		os.CopyFS(dir, os.DirFS("testdata")),
		os.Mkdir(filepath.Join(dir, "log"), 0o750),
		os.WriteFile(filepath.Join(dir, "credential.json"), credential, 0o600),
		os.WriteFile(filepath.Join(dir, "network.conf"), network, 0o600),
		os.WriteFile(filepath.Join(dir, "busybox.tar"), c.busybox, 0o600),
	)
}

// metadataOf serves what nodeadm asks an instance's metadata service for.
func metadataOf(instance ec2emu.Instance) http.Handler {
	answers := map[string]string{
		"/latest/api/token":                 "token",
		"/latest/user-data":                 string(instance.UserData),
		"/latest/meta-data/local-ipv4":      instance.PrivateIP,
		"/latest/meta-data/mac":             "02:00:00:00:00:01",
		"/latest/meta-data/services/domain": "example.com",
		"/latest/dynamic/instance-identity/document": fmt.Sprintf(`{"instanceId": %q, "instanceType": %q, "region": %q, "availabilityZone": %q}`,
			instance.ID, instance.Type, ec2emu.Region, instance.Zone),
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer, known := answers[r.URL.Path]
		if !known {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "300")
		_, _ = io.WriteString(w, answer) // nodeadm reports an answer that it did not get.
	})
}

// initializeNode does the work of the cloud controller, once the instance has registered.
func (c *cluster) initializeNode(ctx context.Context, instance ec2emu.Instance) {
	nodes := c.Kube.CoreV1().Nodes()
	initialize := func() error {
		node, err := nodes.Get(ctx, instance.PrivateDNSName, metav1.GetOptions{})
		if err != nil {
			return err
		}
		for key, value := range map[string]string{
			corev1.LabelInstanceTypeStable: instance.Type, corev1.LabelInstanceType: instance.Type,
			corev1.LabelTopologyRegion: ec2emu.Region, corev1.LabelFailureDomainBetaRegion: ec2emu.Region,
			corev1.LabelTopologyZone: instance.Zone, corev1.LabelFailureDomainBetaZone: instance.Zone, v1alpha1.LabelZoneID: instance.ZoneID,
		} {
			node.Labels[key] = value
		}
		node.Spec.Taints, _ = taints.DeleteTaintsByKey(node.Spec.Taints, cloudproviderapi.TaintExternalCloudProvider)
		_, err = nodes.Update(ctx, node, metav1.UpdateOptions{})
		return err
	}
	// It fails only when the machine is halted.
	_ = wait.PollUntilContextCancel(ctx, pollInterval, true, func(context.Context) (bool, error) { return initialize() == nil, nil })
}

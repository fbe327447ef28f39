package scenario

import (
	"encoding/base64"
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/test/kubelet"
	"github.com/mortise-autoscaler/mortise/test/sandbox"
)

// bootUnmanaged adds a node that Mortise did not launch.
func (c *Cluster) bootUnmanaged(name, instanceType, zone string) {
	c.T.Helper()
	facts, _ := instance.Lookup(instance.Builtin(), instanceType)
	c.Kubelets.Boot(kubelet.Machine{
		ID: "i-" + name, Region: "us-east-1", Zone: zone, Hostname: name, Address: "10.0.0.1", Type: facts, ImageFamily: "al2023",
		UserData: c.nodeConfig("--v=2"),
	})
}

// nodeConfig is user data with which an instance joins.
func (c *Cluster) nodeConfig(kubeletFlag string) []byte {
	return fmt.Appendf(nil, `{apiVersion: node.eks.aws/v1alpha1, kind: NodeConfig, spec: {kubelet: {flags: [%q]},
  cluster: {name: %s, apiServerEndpoint: %q, certificateAuthority: %s, cidr: 10.100.0.0/16}}}`,
		kubeletFlag, sandbox.ClusterName, c.Config.Host, base64.StdEncoding.EncodeToString(c.Config.CAData))
}

// Every other scenario trusts the stand-in to refuse what a kubelet would.
func TestTheKubeletStandInBehavesLikeAKubelet(t *testing.T) {
	c := Start(t, Options{NoScheduler: true, NoLauncher: true, AllowKubeletErrors: true})
	c.Part("pods start, stop and break", kubeletRunsPods)
	c.Must(Expect(len(c.Kubelets.BootErrors())+len(c.Kubelets.Rejections()) == 0, "the kubelet has refused something already"))
	c.Part("room, devices and grace periods count", kubeletAdmits)
}

func kubeletAdmits(t *testing.T, c *Cluster) {
	c.bootUnmanaged("gpu", "g4dn.xlarge", "us-east-1a")
	byDefault := ScheduledBy(corev1.DefaultSchedulerName)
	slow := Pod("slow", "3", "1Gi", byDefault, Annotated(kubelet.AnnotationStopAfter, "never"), Annotated(kubelet.AnnotationReadyAfter, "never"))
	slow.Spec.TerminationGracePeriodSeconds = new(int64(3))
	c.Apply(slow, Pod("train", "100m", "1Gi", byDefault, GPUs(1), Annotated(kubelet.AnnotationCompleteAfter, "100ms")))
	c.AwaitRunning("slow", 1)
	if podutil.IsPodReady(&c.Pods("slow")[0]) {
		t.Error("A pod that is never Ready is Ready")
	}
	hasPhase := func(app string, phase corev1.PodPhase, reason string) func() error {
		return func() error {
			if status := c.Pods(app)[0].Status; status.Phase != phase || status.Reason != reason {
				return fmt.Errorf("%s is %s %s", app, status.Phase, status.Reason)
			}
			return nil
		}
	}

	intruder := Pod("intruder", "1", "1Gi")
	intruder.Spec.NodeName = "gpu"
	c.Apply(intruder)
	c.Eventually("a pod with no room is rejected", hasPhase("intruder", corev1.PodFailed, "OutOfcpu"))

	c.Must(hasPhase("train", corev1.PodPending, "")())
	c.Apply(DaemonSet("nvidia-device-plugin", "10m", "10Mi"))
	c.Eventually("the plugin brings the GPU, and its pod completes", hasPhase("train", corev1.PodSucceeded, ""))

	deleted := time.Now()
	c.Delete(slow)
	c.Eventually("the slow pod is gone", func() error {
		if len(c.Pods("slow")) > 0 {
			return errors.New("it is still there")
		}
		return nil
	})
	if took := time.Since(deleted); took < 3*time.Second {
		t.Errorf("The slow pod went after %s, before its grace period ended", took)
	}
}

func kubeletRunsPods(_ *testing.T, c *Cluster) {
	c.bootUnmanaged("node", "m5.large", "us-east-1a")
	byDefault := ScheduledBy(corev1.DefaultSchedulerName)
	history := c.WatchPods()
	work := Pod("work", "10m", "8Mi", byDefault, HostPath("/scratch"), Mounting("disk"))
	work.Spec.RestartPolicy = corev1.RestartPolicyNever
	c.Apply(work, LocalStorageClass("local"), LocalVolume("disk", "local", "node"), VolumeClaim("disk", "local"),
		Deployment("web", 2, "10m", "8Mi", byDefault, Annotated(kubelet.AnnotationImageArch, "amd64")),
		Deployment("arm", 1, "10m", "8Mi", byDefault, Annotated(kubelet.AnnotationImageArch, "arm64")))
	c.AwaitReady("web", 2)
	c.AwaitReady("work", 1)
	c.AwaitRunning("arm", 1)

	availability := c.WatchAvailability()
	c.Must(c.Fault("break-new-pods", "default", "app=web"))
	c.Delete(&c.Pods("web")[0], work)
	c.Scale("web", 3)
	c.AwaitRunning("web", 3)
	c.Consistently("only the old pod is Ready", 2*time.Second, func() error {
		return errors.Join(c.CheckReady("web", 1), c.CheckReady("arm", 0))
	})
	c.Must(c.Fault("clear"))
	c.AwaitReady("web", 3)
	c.Eventually("the extremes are on record", func() error {
		least, most := availability.LeastReady("web"), availability.MostPods("web")
		return Expect(least == 1 && most == 3, "they are %d Ready and %d pods", least, most)
	})
	c.Eventually("the server has ended well, and the work that was cut short has failed", func() error {
		phases := map[string]corev1.PodPhase{}
		for _, pod := range history.Pods() {
			if pod.DeletionTimestamp != nil {
				phases[pod.Labels["app"]] = pod.Status.Phase
			}
		}
		return Expect(phases["web"] == corev1.PodSucceeded && phases["work"] == corev1.PodFailed, "they are %v", phases)
	})
}

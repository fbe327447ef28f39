package scenario

import (
	"testing"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/kubelet"
)

// The two GPU incidents, with a driver of dynamic resource allocation in place of the device plugin.

func TestAGPUNodeWhoseSlicesNeverComeGoesLikeAnyOther(t *testing.T) {
	c := Start(t, Options{})
	c.Kubelets.Inject("*", kubelet.NoGPU())
	c.Apply(GPUClass(), DaemonSet("nvidia-dra-driver", "10m", "10Mi", Tolerating("")))
	c.Apply(c.converted("unused-gpu.yaml")...)
	c.AwaitRunning("transcode", 1)
	c.Scale("transcode", 0)
	c.AwaitEmpty()
	c.Must(c.CheckLaunched("g4dn.4xlarge"))
}

func TestClaimsWithoutADriverAreToldAndCostLittle(t *testing.T) {
	c := Start(t, Options{})
	pool := Pool("training", "g4dn.xlarge", "g5.xlarge")
	pool.Spec.StartupTimeout = openingTimeout
	c.Apply(Class("default"), pool, GPUClass(),
		GPUTemplate("large", 1, `device.capacity["gpu.nvidia.com"].memory.compareTo(quantity("20Gi")) >= 0`),
		GPUTemplate("recent", 1, `device.attributes["gpu.nvidia.com"].driverVersion.major() >= 580`),
		Deployment("model", 1, "1", "1Gi", Claiming("large")), Deployment("picky", 1, "1", "1Gi", Claiming("recent")))
	c.AwaitReason("picky", v1alpha1.ReasonResourceClaims, "ResourceClaimTemplate recent", "driverVersion")
	c.AwaitEvent("model-", "DeviceClass gpu.nvidia.com", "driver")
	c.awaitBreaker("training", v1alpha1.ReasonResourceMissing, 1)
	c.Must(c.CheckLaunched("g5.xlarge"))

	// The first node to publish teaches what could not be predicted. A pod that names no claim gets a GPU too.
	c.Apply(DaemonSet("nvidia-dra-driver", "10m", "10Mi", Tolerating("")), Deployment("plain", 1, "1", "1Gi", GPUs(1)))
	for _, app := range []string{"model", "picky", "plain"} {
		c.AwaitRunning(app, 1)
	}
	for _, app := range []string{"model", "picky", "plain"} {
		c.Scale(app, 0)
	}
	c.AwaitEmpty()
}

package scenario

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/kubelet"
)

const buyForTheDefaultScheduler = `
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- schedulerName: mortise
  pluginConfig:
  - {name: Mortise, args: {otherSchedulers: [default-scheduler]}}
`

func TestNodesStayClosedWhileTheDaemonSetControllerIsBehind(t *testing.T) {
	// At this rate the 40 daemon pods take far longer than a node waits for a DaemonSet that is stuck.
	c := Start(t, Options{Config: Config{ControllerQPS: 3}})
	c.Apply(Class("default"), Pool("default", "m5.large"))
	for i := range 8 {
		c.Apply(DaemonSet(fmt.Sprint("daemon-", i), "10m", "10Mi"))
	}
	c.Apply(Deployment("web", 5, "1500m", "10Mi"))
	c.AwaitRunning("web", 5)
	for _, claim := range c.Claims() {
		if opened := meta.FindStatusCondition(claim.Status.Conditions, v1alpha1.ConditionOpened); opened.Status == metav1.ConditionTrue && opened.Message != "" {
			t.Errorf("%s was %s", claim.Name, opened.Message)
		}
	}
}

const sidecarInjector = `
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: sidecar}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    objectSelector: {matchLabels: {app: mesh}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: >
        [JSONPatch{op: "add", path: "/spec/containers/-", value: Object.spec.containers{
          name: "proxy", image: "proxy", resources: Object.spec.containers.resources{requests: {"cpu": "500m"}}}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata: {name: sidecar}
spec: {policyName: sidecar}
`

func TestDaemonsThatTheirTemplatesHideAreLearnedFromRealNodes(t *testing.T) {
	c := Start(t, Options{})
	c.ApplyYAML(sidecarInjector)
	c.Eventually("sidecars are injected", func() error {
		admitted, err := c.Kube.CoreV1().Pods("default").Create(t.Context(), Pod("mesh", "1", "1Mi"), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		c.Must(err)
		return Expect(len(admitted.Spec.Containers) == 2, "not yet")
	})
	c.Kubelets.Inject("*", kubelet.LateLabel("example.com/feature", "true", 2*time.Second))
	c.Apply(
		Class("default"), Pool("default", "m5.large"),
		DaemonSet("mesh", "100m", "10Mi"), DaemonSet("feature", "600m", "10Mi", Selecting("example.com/feature", "true")),
		Pod("first", "700m", "10Mi"),
	)
	c.AwaitRunning("first", 1)
	c.AwaitRunning("feature", 1)
	c.AwaitDaemons()

	// Of 1930m the daemons take 1200m, which leaves room for one of these. Missing either's part, two would seem to fit.
	c.Apply(Deployment("web", 2, "600m", "10Mi"))
	c.AwaitRunning("web", 2)
	c.AwaitDaemons()
	c.Must(c.CheckLaunched("m5.large", "m5.large", "m5.large"))
}

package kubelet

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// What these tests want is what kubelet 1.34.3 reported in test/realnode.

func TestANodeRegistersAsARealOneDoes(t *testing.T) {
	machine := Machine{Hostname: "a", Address: "10.0.192.4", Type: r5Large, ImageFamily: "al2023", UserData: []byte(nodeadmJoin)}
	machine.Type.Arch = "amd64"
	n, err := newNode(&Fleet{cluster: testCluster}, machine)
	if err != nil {
		t.Fatal(err)
	}
	object, conditions, allocatable := n.initialNode(), map[string]string{}, map[string]string{}
	for _, condition := range object.Status.Conditions {
		conditions[string(condition.Type)] = string(condition.Status)
	}
	for name, quantity := range object.Status.Allocatable {
		if name != corev1.ResourceMemory && name != corev1.ResourceEphemeralStorage {
			allocatable[string(name)] = quantity.String()
		}
	}
	for name, test := range map[string]struct{ got, want map[string]string }{
		"labels": {object.Labels, map[string]string{
			"beta.kubernetes.io/arch": "amd64", "beta.kubernetes.io/os": "linux",
			"kubernetes.io/arch": "amd64", "kubernetes.io/hostname": "a", "kubernetes.io/os": "linux",
		}},
		"annotations": {object.Annotations, map[string]string{
			"alpha.kubernetes.io/provided-node-ip": "10.0.192.4", "volumes.kubernetes.io/controller-managed-attach-detach": "true",
		}},
		"conditions":  {conditions, map[string]string{"MemoryPressure": "False", "DiskPressure": "False", "PIDPressure": "False", "Ready": "False"}},
		"allocatable": {allocatable, map[string]string{"cpu": "1930m", "hugepages-1Gi": "0", "hugepages-2Mi": "0", "pods": "29"}},
		// The real one also names the plugins of other clouds.
		"CSINode": {n.initialCSINode().Annotations, map[string]string{"storage.alpha.kubernetes.io/migrated-plugins": "kubernetes.io/aws-ebs"}},
	} {
		if diff := cmp.Diff(test.want, test.got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestAPercentageIsRoundedAsByARealKubelet(t *testing.T) {
	const disk, reserved, allocatable = 20 * gibibyte, gibibyte, 18253610976
	got, err := parseAmount("10%", *resource.NewQuantity(disk, resource.BinarySI))
	if want := int64(disk - reserved - allocatable); err != nil || got.Value() != want {
		t.Errorf("got %d and the error %v, want %d", got.Value(), err, want)
	}
}

func TestAPodHasTheConditionsOfARealOne(t *testing.T) {
	type shape struct{ HasSandbox, Initialized, Ready, ContainersReady, Started bool }
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main"}}}}
	for name, test := range map[string]struct {
		state podState
		want  shape
	}{
		"creating": {podState{phase: corev1.PodPending}, shape{Initialized: true}},
		"starting": {podState{phase: corev1.PodRunning}, shape{HasSandbox: true, Initialized: true, Started: true}},
		"ready":    {podState{phase: corev1.PodRunning, ready: true}, shape{true, true, true, true, true}},
		"stopped":  {podState{phase: corev1.PodSucceeded}, shape{Initialized: true}},
	} {
		test.state.pod = pod
		status, holds := statusPatch(&test.state).Status, map[corev1.PodConditionType]bool{}
		for _, condition := range status.Conditions {
			holds[condition.Type] = condition.Status == corev1.ConditionTrue
		}
		got := shape{
			holds[corev1.PodReadyToStartContainers], holds[corev1.PodInitialized], holds[corev1.PodReady], holds[corev1.ContainersReady],
			*status.ContainerStatuses[0].Started,
		}
		if got != test.want {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}

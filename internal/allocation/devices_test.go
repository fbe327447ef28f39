package allocation

import (
	"cmp"
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

func TestPodsPayForTheDevicesThatTheyClaim(t *testing.T) {
	slice := &resourcev1.ResourceSlice{Spec: resourcev1.ResourceSliceSpec{
		Driver: "gpu.nvidia.com", NodeName: new("node"), Pool: resourcev1.ResourcePool{Name: "node", ResourceSliceCount: 1},
		Devices: []resourcev1.Device{{Name: "a"}, {Name: "b"}, {Name: "c"}, {Name: "d"}},
	}}
	var pods []Pod
	claim := func(isAdmin bool, devices []string, teams ...string) *resourcev1.ResourceClaim {
		status := resourcev1.ResourceClaimStatus{Allocation: &resourcev1.AllocationResult{}}
		for _, name := range devices {
			status.Allocation.Devices.Results = append(status.Allocation.Devices.Results,
				resourcev1.DeviceRequestAllocationResult{Driver: "gpu.nvidia.com", Pool: "node", Device: name, AdminAccess: &isAdmin})
		}
		for _, team := range teams {
			status.ReservedFor = append(status.ReservedFor, resourcev1.ResourceClaimConsumerReference{UID: types.UID(team)})
			pods = append(pods, NewPod(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: team, UID: types.UID(team)}}))
		}
		return &resourcev1.ResourceClaim{Status: status}
	}
	devices := NewDevices([]*resourcev1.ResourceSlice{slice}, []*resourcev1.ResourceClaim{
		claim(false, []string{"a", "b"}, "train"), claim(false, []string{"c"}, "one", "other"), claim(true, []string{"a", "d"}, "monitor"), {},
	})
	got := map[string]v1alpha1.Price{}
	for _, row := range Split([]Node{{Name: "node", Cost: 8e6}}, func(node *Node) []Pod { return devices.Count(node, pods) }, ByNamespace) {
		got[cmp.Or(row.Name, string(row.Part))] = row.Cost
	}
	want := map[string]v1alpha1.Price{"train": 4e6, "one": 1e6, "other": 1e6, "monitor": 0, string(Idle): 2e6}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

package allocation

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/internal/resourceslices"
)

// Devices are those that pods get through resource claims, which neither a node's allocatable nor a pod's requests show.
// They are counted by driver, in thousandths, since pods can share one.
type Devices struct {
	onNode map[string]corev1.ResourceList
	ofPod  map[types.UID]map[corev1.ResourceName]int64
}

const wholeDevice = 1000

// NewDevices finds out who has each of the nodes' devices.
func NewDevices(published []*resourcev1.ResourceSlice, claims []*resourcev1.ResourceClaim) Devices {
	type device struct{ driver, pool, name string }
	users, byNode := map[device][]types.UID{}, map[string][]*resourcev1.ResourceSlice{}
	for _, claim := range claims {
		for _, got := range ptr.Deref(claim.Status.Allocation, resourcev1.AllocationResult{}).Devices.Results {
			for _, user := range claim.Status.ReservedFor {
				if id := (device{got.Driver, got.Pool, got.Device}); !ptr.Deref(got.AdminAccess, false) {
					users[id] = append(users[id], user.UID)
				}
			}
		}
	}
	for _, slice := range published {
		if node := slice.Spec.NodeName; node != nil {
			byNode[*node] = append(byNode[*node], slice)
		}
	}
	d := Devices{map[string]corev1.ResourceList{}, map[types.UID]map[corev1.ResourceName]int64{}}
	for node, own := range byNode {
		for _, slice := range resourceslices.Complete(own) {
			driver, count := corev1.ResourceName(slice.Spec.Driver), int64(len(slice.Spec.Devices))
			d.onNode[node] = quota.Add(d.onNode[node], corev1.ResourceList{driver: *resource.NewQuantity(count*wholeDevice, "")})
			for _, each := range slice.Spec.Devices {
				sharers := users[device{slice.Spec.Driver, slice.Spec.Pool.Name, each.Name}]
				for _, pod := range sharers {
					if d.ofPod[pod] == nil {
						d.ofPod[pod] = map[corev1.ResourceName]int64{}
					}
					d.ofPod[pod][driver] += wholeDevice / int64(len(sharers))
				}
			}
		}
	}
	return d
}

// Count adds a node's devices to its allocatable, and each pod's to its requests.
func (d Devices) Count(node *Node, pods []Pod) []Pod {
	if d.onNode[node.Name] == nil {
		return pods
	}
	node.Allocatable = quota.Max(node.Allocatable, d.onNode[node.Name])
	for i, pod := range pods {
		if held := maps.Clone(d.ofPod[pod.UID]); held != nil {
			maps.Copy(held, pod.Scalars)
			pods[i].Scalars = held
		}
	}
	return pods
}

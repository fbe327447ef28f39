package kubelet

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Fault is a way in which a new node differs from what was ordered. See Fleet.Inject.
type Fault func(*node)

// NeverJoin keeps the instance from registering a Node.
func NeverJoin() Fault { return func(n *node) { n.silent = true } }

// NeverReady registers a Node that stays NotReady.
func NeverReady() Fault { return func(n *node) { n.unhealthy = true } }

// BootDelay replaces the fleet's time from launch to Ready.
func BootDelay(delay time.Duration) Fault { return func(n *node) { n.bootDelay = delay } }

// Named gives the Node a name, as if the instance had been given another's address.
func Named(name string) Fault { return func(n *node) { n.name = name } }

// Allocatable makes the node report this much of a resource, which may be one that it would not have had.
func Allocatable(name corev1.ResourceName, amount resource.Quantity) Fault {
	return func(n *node) {
		if capacity := n.capacity[name]; capacity.Cmp(amount) < 0 {
			n.capacity[name] = amount
		}
		n.allocatable[name] = amount
	}
}

// VolumeLimit makes the node's CSINode report this many EBS attachments.
func VolumeLimit(count int32) Fault { return func(n *node) { n.volumeLimit = count } }

// LateDriver has the EBS driver register that long after the node is Ready.
func LateDriver(delay time.Duration) Fault { return func(n *node) { n.driverDelay = delay } }

// Taint has the node register with one more taint, which goes that long after
// the node is Ready. With a length of 0 it stays.
func Taint(taint corev1.Taint, length time.Duration) Fault {
	return func(n *node) {
		n.taints = append(n.taints, taint)
		if length > 0 {
			n.edits = append(n.edits, edit{afterReady: length, apply: removeTaint(taint.Key)})
		}
	}
}

// LateGPU holds back the node's devices until that long after it is Ready. They still need their plugin or driver.
func LateGPU(delay time.Duration) Fault { return func(n *node) { n.deviceDelay = delay } }

// NoGPU keeps the node's plugins and drivers from ever finding its devices.
func NoGPU() Fault { return func(n *node) { n.hasNoDevices = true } }

// LateLabel sets a label that long after the node is Ready, as a feature discovery agent would.
func LateLabel(key, value string, delay time.Duration) Fault {
	return func(n *node) {
		n.edits = append(n.edits, edit{afterReady: delay, apply: func(object *corev1.Node) { object.Labels[key] = value }})
	}
}

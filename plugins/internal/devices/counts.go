package devices

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/dynamic-resource-allocation/structured"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/resourceslices"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
)

// counts are whole devices, by resource. A class has a count of zero if a pod needs it, but takes no whole device.
type counts = room.Amounts

// IsClass reports whether a resource stands for a DeviceClass.
func IsClass(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), resourcev1.ResourceDeviceClassPrefix)
}

// Needs reports whether a pod that lists an amount of a resource cannot run without the resource.
func Needs(name corev1.ResourceName, amount int64) bool { return amount > 0 || IsClass(name) }

// Shared returns what some pods are likely to take between them, beside what each takes: a device that they share.
func Shared(each room.Amounts) (shared room.Amounts) {
	for name, amount := range each {
		if amount == 0 && IsClass(name) {
			shared = room.Amounts{}
		}
	}
	for name, amount := range each {
		if shared != nil && amount == 0 && strings.Contains(string(name), "/") {
			shared[name] = 1
		}
	}
	return shared
}

// Counted returns a pod that is still to get its devices, with the least that its claims take. Claims that other pods
// may share count only if they are among those that it brings. A pod without claims is returned as it is.
func (v *Inventory) Counted(pod *corev1.Pod, brings ...string) *corev1.Pod {
	if pod = Plain(pod); len(pod.Spec.ResourceClaims) == 0 {
		return pod
	}
	taken := counts{}
	claims, _ := v.claimsOf(pod)
	for _, c := range claims {
		v.addLeast(taken, c, !c.isNamed() || slices.Contains(brings, pod.Namespace+"/"+c.object.Name))
	}
	return showing(pod, taken)
}

func (v *Inventory) addLeast(taken counts, c resourceClaim, isOwn bool) {
	for _, request := range c.spec.Devices.Requests {
		names, least := sets.Set[string]{}, int64(resourcev1.AllocationResultsMaxSize)
		for _, way := range Alternatives(request) {
			names, least = names.Insert(way.DeviceClassName), min(least, max(way.Count, 1))
			if way.Capacity != nil || !isOwn || request.Exactly != nil && ptr.Deref(request.Exactly.AdminAccess, false) {
				least = 0
			}
		}
		if name, _ := names.PopAny(); len(names) == 0 {
			for _, resource := range (*v.classes.Load())[name].resources() {
				taken[resource] += least
			}
		}
	}
}

func (c deviceClass) resources() []corev1.ResourceName {
	return slices.DeleteFunc([]corev1.ResourceName{c.own, c.backed}, func(name corev1.ResourceName) bool { return name == "" })
}

// showing returns a copy of a pod that has some devices as overhead, and a label for each claim that it may share.
func showing(pod *corev1.Pod, taken counts) *corev1.Pod {
	pod = new(*pod)
	pod.Spec.Overhead = quota.Add(pod.Spec.Overhead, nil)
	for name, count := range taken {
		pod.Spec.Overhead[name] = *resource.NewQuantity(count, resource.DecimalSI)
	}
	for _, reference := range pod.Spec.ResourceClaims {
		if name := reference.ResourceClaimName; name != nil {
			pod.Labels = labels.Merge(pod.Labels, labels.Set{labelOf(*name): "used"})
		}
	}
	return pod
}

// Plain returns a pod without the counts that this package has given it.
func Plain(pod *corev1.Pod) *corev1.Pod {
	for name := range pod.Spec.Overhead {
		if IsClass(name) {
			pod = new(*pod)
			pod.Spec.Overhead = maps.Clone(pod.Spec.Overhead)
			maps.DeleteFunc(pod.Spec.Overhead, func(name corev1.ResourceName, _ resource.Quantity) bool {
				return strings.Contains(string(name), "/")
			})
			break
		}
	}
	return pod
}

// resourcesOf returns those that count a device.
func (v *Inventory) resourcesOf(driver string, device resourcev1.Device) (names []corev1.ResourceName) {
	// A pod cannot tolerate a taint for an extended resource.
	isTainted := slices.ContainsFunc(device.Taints, func(t resourcev1.DeviceTaint) bool {
		return t.Effect != resourcev1.DeviceTaintEffectNone
	})
	for _, c := range *v.classes.Load() {
		if c.own != "" && v.selects(c.DeviceClass, driver, device) {
			if names = append(names, c.own); c.backed != "" && !isTainted {
				names = append(names, c.backed)
			}
		}
	}
	return names
}

// with adds devices to a list. As upstream has it, a device plugin that advertises the same resource comes first.
func with(list corev1.ResourceList, devices counts) corev1.ResourceList {
	all := quota.Add(list, nil)
	for name, count := range devices {
		if advertised := all[name]; advertised.IsZero() {
			all[name] = *resource.NewQuantity(count, resource.DecimalSI)
		}
	}
	return all
}

// Equip returns a catalog in which types have their devices as allocatable.
func (v *Inventory) Equip(catalog []v1alpha1.InstanceType) []v1alpha1.InstanceType {
	if len(*v.classes.Load()) == 0 {
		return catalog
	}
	catalog = slices.Clone(catalog)
	for i := range catalog {
		t, devices := &catalog[i], counts{}
		for _, group := range t.Devices {
			for _, name := range v.resourcesOf(group.Driver, deviceOf(group, "")) {
				devices[name] += int64(group.Count)
			}
		}
		if len(devices) > 0 {
			t.Allocatable, t.Capacity = with(t.Allocatable, devices), with(t.Capacity, devices)
		}
	}
	return catalog
}

func deviceOf(group v1alpha1.DeviceGroup, name string) resourcev1.Device {
	return resourcev1.Device{
		Name: name, Attributes: group.Attributes, Capacity: group.Capacity, AllowMultipleAllocations: &group.AllowMultipleAllocations,
	}
}

// Show returns a node, which may be nil, with the devices that it has published and those that its pods hold.
func (v *Inventory) Show(info *framework.NodeInfo) *framework.NodeInfo {
	if v == nil || info == nil {
		return info
	}
	published := resourceslices.Complete(v.slicesOn(info.Node().Name))
	if len(published) == 0 && !slices.ContainsFunc(info.Pods, func(p fwk.PodInfo) bool { return len(p.GetPod().Spec.ResourceClaims) > 0 }) {
		return info
	}
	devices, free := counts{}, map[structured.DeviceID][]corev1.ResourceName{}
	for _, slice := range published {
		for _, device := range slice.Spec.Devices {
			id := structured.MakeDeviceID(slice.Spec.Driver, slice.Spec.Pool.Name, device.Name)
			free[id] = v.resourcesOf(slice.Spec.Driver, device)
			for _, name := range free[id] {
				devices[name]++
			}
		}
	}
	for _, c := range *v.classes.Load() {
		// Listed at zero, a resource whose devices are all tainted is not taken to be still on its way.
		if c.backed != "" && devices[c.own] > 0 {
			devices[c.backed] += 0
		}
	}
	node, shown := *info.Node(), framework.NewNodeInfo()
	node.Status.Allocatable = with(node.Status.Allocatable, devices)
	shown.SetNode(&node)
	for _, each := range info.GetPods() {
		if pod := each.GetPod(); len(pod.Spec.ResourceClaims) > 0 || pod.Status.ExtendedResourceClaimStatus != nil {
			shown.AddPod(showing(pod, v.take(pod, free, len(published) > 0)))
		} else {
			shown.AddPodInfo(each)
		}
	}
	return shown
}

// take counts the devices that a bound pod holds, and removes them from the free ones. One that several pods
// share counts for the first. While a driver restarts, its node has no slices, and the claims are all that is known.
func (v *Inventory) take(pod *corev1.Pod, free map[structured.DeviceID][]corev1.ResourceName, isPublished bool) counts {
	taken := counts{}
	hold := func(held *resourcev1.ResourceClaim, counted corev1.ResourceList) {
		for _, result := range held.Status.Allocation.Devices.Results {
			id := structured.MakeDeviceID(result.Driver, result.Pool, result.Device)
			if ptr.Deref(result.AdminAccess, false) {
				continue
			}
			for _, name := range free[id] {
				// Plain knows the pod by its classes, so each is listed.
				if _, isCounted := counted[name]; !isCounted {
					taken[name]++
				} else if IsClass(name) {
					taken[name] += 0
				}
			}
			delete(free, id)
		}
	}
	claims, _ := v.claimsOf(pod)
	for _, c := range claims {
		if isPublished && c.object != nil && c.object.Status.Allocation != nil {
			hold(c.object, nil)
		} else {
			v.addLeast(taken, c, !c.isNamed())
		}
	}
	if status := pod.Status.ExtendedResourceClaimStatus; status != nil {
		if made := v.claim(pod.Namespace, status.ResourceClaimName); NodeOf(made) != "" {
			hold(made, room.Requests(pod))
		}
	}
	return taken
}

package devices

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	resourcelisters "k8s.io/client-go/listers/resource/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/dynamic-resource-allocation/structured"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/dynamicresources"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodeselect"
	"github.com/mortise-autoscaler/mortise/internal/resourceslices"
)

// patience bounds one search for devices, which some claims make endless.
const patience = time.Second

var errNoDevices = errors.New("node(s) do not have the devices that the pod claims, or other pods have them")

// Allocator runs upstream's allocator for one plan. Nodes that have the same devices and were asked the same share
// their answers. It is not safe for concurrent use.
type Allocator struct {
	*Inventory
	ctx context.Context
	// podsOn returns the pods that stay on a node.
	podsOn func(node string) []fwk.PodInfo
	// remote returns the slices that belong to no single node.
	remote func() []*resourcev1.ResourceSlice
	nodes  map[nodeKey]*allocations
	wishes map[*corev1.Pod]*podClaims
	// endless are the keys of claims that have run out of patience.
	endless map[string]error
}

// Node is one that exists or could.
type Node struct {
	*corev1.Node
	Pods []fwk.PodInfo
	// Expected are the devices of the drivers that may still publish there.
	Expected []v1alpha1.DeviceGroup
}

type nodeKey struct {
	expected *v1alpha1.DeviceGroup
	// Each is empty if it does not matter.
	name, labels string
}

// allocations is a node's devices after some allocations, or the reason why the last of them has failed.
type allocations struct {
	slices    []*resourcev1.ResourceSlice
	allocated []*resourcev1.AllocationResult
	next      map[string]*allocations
	err       error
}

// podClaims is what a pod claims.
type podClaims struct {
	// held have their devices, and open are still to get them. keys has one for each of those.
	held, open []resourceClaim
	keys       []string
	err        error
}

// NewAllocator begins a plan.
func (v *Inventory) NewAllocator(ctx context.Context, podsOn func(node string) []fwk.PodInfo) *Allocator {
	return &Allocator{
		Inventory: v, ctx: ctx, podsOn: podsOn,
		nodes: map[nodeKey]*allocations{}, wishes: map[*corev1.Pod]*podClaims{}, endless: map[string]error{},
		remote: sync.OnceValue(func() []*resourcev1.ResourceSlice { return v.slicesOn("") }),
	}
}

// stands reports whether a claim keeps its devices. Those on a node are freed when the last pod that uses them leaves.
func (a *Allocator) stands(c *resourcev1.ResourceClaim) bool {
	if c == nil || c.Status.Allocation == nil {
		return false
	}
	node := NodeOf(c)
	return node == "" || slices.ContainsFunc(c.Status.ReservedFor, func(user resourcev1.ResourceClaimConsumerReference) bool {
		return user.Resource != "pods" ||
			slices.ContainsFunc(a.podsOn(node), func(p fwk.PodInfo) bool { return p.GetPod().UID == user.UID })
	})
}

func (a *Allocator) wishOf(pod *corev1.Pod) *podClaims {
	if known := a.wishes[pod]; known != nil {
		return known
	}
	claims, err := a.claimsOf(pod)
	w := &podClaims{err: err}
	for _, c := range claims {
		if c.isNamed() && c.object.DeletionTimestamp != nil && w.err == nil {
			w.err = fmt.Errorf("%s is being deleted", c)
		}
		if a.stands(c.object) {
			w.held = append(w.held, c)
			continue
		}
		// The generated encoder fails on no value of this type.
		key, _ := c.spec.Marshal()
		w.open, w.keys = append(w.open, c), append(w.keys, strconv.Quote(string(key)))
		for _, request := range c.spec.Devices.Requests {
			for _, way := range Alternatives(request) {
				if _, exists := (*a.classes.Load())[way.DeviceClassName]; !exists && w.err == nil {
					w.err = fmt.Errorf("%s asks for DeviceClass %s, which does not exist; install its driver", c, way.DeviceClassName)
				}
			}
		}
	}
	a.wishes[pod] = w
	return w
}

// Key is the same for pods that get devices on the same empty nodes.
func (a *Allocator) Key(pod *corev1.Pod) string {
	if len(pod.Spec.ResourceClaims) == 0 {
		return ""
	}
	w := a.wishOf(pod)
	key := fmt.Sprint(w.keys, w.err)
	for _, c := range w.held {
		key += " " + c.object.Namespace + "/" + c.object.Name
	}
	return key
}

// Check says why no node could give a pod its devices, whatever it had, or returns nil.
func (a *Allocator) Check(pod *corev1.Pod) error { return a.wishOf(pod).err }

// LabelKeys returns the labels of a new node that decide which devices it has or can reach.
func (a *Allocator) LabelKeys() []string {
	keys := []string{corev1.LabelInstanceTypeStable}
	for _, slice := range a.remote() {
		keys = append(keys, nodeselect.Keys(nodeselect.Expressions(slice.Spec.NodeSelector))...)
		for _, device := range slice.Spec.Devices {
			keys = append(keys, nodeselect.Keys(nodeselect.Expressions(device.NodeSelector))...)
		}
	}
	return keys
}

// Fits returns nil if a pod gets its devices on a node, after the pods that are there.
func (a *Allocator) Fits(pod *corev1.Pod, node Node) error {
	for _, c := range a.wishOf(pod).held {
		if selector := c.object.Status.Allocation.NodeSelector; selector != nil {
			if reaches, _ := nodeaffinity.NewLazyErrorNodeSelector(selector).Match(node.Node); !reaches {
				return errNoDevices
			}
		}
	}
	at, named := a.stateOf(node), sets.Set[*resourcev1.ResourceClaim]{}
	for _, other := range node.Pods {
		if len(other.GetPod().Spec.ResourceClaims) == 0 {
			continue
		}
		// A daemon whose claim fails takes nothing.
		if next := a.allocate(at, a.wishOf(other.GetPod()), node.Node, named); next.err == nil {
			at = next
		}
	}
	return a.allocate(at, a.wishOf(pod), node.Node, named).err
}

// stateOf returns a node's devices, with those taken that really are.
func (a *Allocator) stateOf(node Node) *allocations {
	remote := a.remote()
	var key nodeKey
	if len(node.Expected) > 0 {
		key.expected = &node.Expected[0]
	}
	if node.Name != "" && len(on[resourcev1.ResourceSlice](a.stores.Slices, node.Name)) > 0 {
		key.name = node.Name
	}
	if len(remote) > 0 {
		key.labels = labels.Set(node.Labels).String()
	}
	if a.nodes[key] == nil {
		var own []*resourcev1.ResourceSlice
		if key.name != "" {
			own = resourceslices.Complete(a.slicesOn(key.name))
		}
		s := &allocations{slices: slices.Concat(own, predicted(node.Expected, own), remote), next: map[string]*allocations{}}
		for _, name := range slices.Compact([]string{"", key.name}) {
			for _, c := range on[resourcev1.ResourceClaim](a.stores.Claims, name) {
				if a.stands(c) {
					s.allocated = append(s.allocated, c.Status.Allocation)
				}
			}
		}
		a.nodes[key] = s
	}
	return a.nodes[key]
}

// predicted returns a slice for each driver that has not published yet. It names no node, so that it serves many.
func predicted(groups []v1alpha1.DeviceGroup, published []*resourcev1.ResourceSlice) (made []*resourcev1.ResourceSlice) {
	for _, group := range groups {
		isOfDriver := func(slice *resourcev1.ResourceSlice) bool { return slice.Spec.Driver == group.Driver }
		if slices.ContainsFunc(published, isOfDriver) {
			continue
		}
		if !slices.ContainsFunc(made, isOfDriver) {
			made = append(made, &resourcev1.ResourceSlice{Spec: resourcev1.ResourceSliceSpec{
				Driver: group.Driver, AllNodes: new(true), Pool: resourcev1.ResourcePool{Name: "predicted", ResourceSliceCount: 1},
			}})
		}
		spec := &made[slices.IndexFunc(made, isOfDriver)].Spec
		for range group.Count {
			spec.Devices = append(spec.Devices, deviceOf(group, "device-"+strconv.Itoa(len(spec.Devices))))
		}
	}
	return made
}

// allocate gives devices to the open claims of a pod, but for the named ones that have got theirs. It adds to named.
func (a *Allocator) allocate(
	from *allocations, w *podClaims, node *corev1.Node, named sets.Set[*resourcev1.ResourceClaim],
) *allocations {
	var open []resourceClaim
	var key string
	for i, c := range w.open {
		if !named.Has(c.object) {
			open, key = append(open, c), key+w.keys[i]
		}
		if c.isNamed() {
			named.Insert(c.object)
		}
	}
	if len(open) == 0 {
		return from
	}
	if from.next[key] == nil {
		to := &allocations{
			slices: from.slices, allocated: slices.Clip(from.allocated), next: map[string]*allocations{}, err: a.endless[key],
		}
		if to.err == nil {
			to.err = a.search(to, open, node)
		}
		if errors.Is(to.err, context.DeadlineExceeded) {
			a.endless[key] = to.err
		}
		from.next[key] = to
	}
	return from.next[key]
}

// search adds the allocations of some claims to a state.
func (a *Allocator) search(s *allocations, open []resourceClaim, node *corev1.Node) error {
	if len(s.slices) == 0 && len(open[0].spec.Devices.Requests) > 0 {
		return errNoDevices
	}
	ctx, cancel := context.WithTimeout(a.ctx, patience)
	defer cancel()
	upstream, err := structured.NewAllocator(ctx, dynamicresources.AllocatorFeatures(a.features), stateAfter(s.allocated),
		classLister{resourcelisters.NewDeviceClassLister(a.stores.Classes)}, s.slices, a.selectors())
	if err != nil {
		return err
	}
	claims := make([]*resourcev1.ResourceClaim, len(open))
	for i, c := range open {
		claims[i] = &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: c.Name}, Spec: *c.spec}
	}
	results, err := upstream.Allocate(ctx, node, claims)
	if err == nil && len(results) < len(claims) {
		return errNoDevices
	}
	for i := range results {
		s.allocated = append(s.allocated, &results[i])
	}
	return err
}

func stateAfter(allocations []*resourcev1.AllocationResult) structured.AllocatedState {
	s := structured.AllocatedState{
		AllocatedDevices: sets.Set[structured.DeviceID]{}, AllocatedSharedDeviceIDs: sets.Set[structured.SharedDeviceID]{},
		AggregatedCapacity: structured.NewConsumedCapacityCollection(),
	}
	for _, allocation := range allocations {
		for _, result := range allocation.Devices.Results {
			switch id := structured.MakeDeviceID(result.Driver, result.Pool, result.Device); {
			case ptr.Deref(result.AdminAccess, false):
			case result.ShareID == nil:
				s.AllocatedDevices.Insert(id)
			default:
				s.AllocatedSharedDeviceIDs.Insert(structured.MakeSharedDeviceID(id, result.ShareID))
				s.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(id, result.ConsumedCapacity))
			}
		}
	}
	return s
}

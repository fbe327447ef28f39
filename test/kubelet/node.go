package kubelet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	cloudproviderapi "k8s.io/cloud-provider/api"
	nodeutil "k8s.io/component-helpers/node/util"
	kubeletapis "k8s.io/kubelet/pkg/apis"
	volumeutil "k8s.io/kubernetes/pkg/volume/util"
)

// leaseInterval is longer than a kubelet's 10 s, to spare the API server, and
// well inside the 50 s after which a silent node counts as lost.
const leaseInterval = 15 * time.Second

// node is one machine's kubelet.
type node struct {
	fleet    *Fleet
	machine  Machine
	launched time.Time
	halted   chan struct{}

	name                  string
	labels                map[string]string
	taints                []corev1.Taint
	capacity, allocatable corev1.ResourceList
	volumeLimit           int32
	bootDelay             time.Duration
	deviceDelay           time.Duration
	driverDelay           time.Duration
	silent, hasNoDevices  bool

	mutex     sync.Mutex
	unhealthy bool
	// uid is the Node's, once it is registered.
	uid        types.UID
	hasCSINode bool
	hasDriver  bool
	hasSlices  bool
	edits      []edit
	pods       map[types.UID]*podState
}

// edit is a change that some agent makes to the Node, once.
type edit struct {
	afterReady time.Duration
	apply      func(*corev1.Node)
}

func newNode(fleet *Fleet, machine Machine) (*node, error) {
	s, err := readUserData(machine, fleet.cluster)
	if err != nil {
		return nil, err
	}
	capacity, allocatable, err := s.resources(machine)
	if err != nil {
		return nil, err
	}
	n := &node{
		fleet: fleet, machine: machine, launched: time.Now(), halted: make(chan struct{}),
		name: machine.Hostname, labels: s.labels, taints: s.taints,
		capacity: capacity, allocatable: allocatable, volumeLimit: volumeLimit(machine),
		bootDelay: fleet.delays.Boot, driverDelay: usualDriverDelay,
		pods: map[types.UID]*podState{},
	}
	n.edits = []edit{{apply: n.initializeFromCloud}}
	return n, nil
}

// due reports whether a time has come, and otherwise asks for a sync when it does.
func (n *node) due(at time.Time) bool {
	wait := time.Until(at)
	if wait > 0 {
		n.fleet.queue.AddAfter(n.name, wait)
	}
	return wait <= 0
}

func (n *node) readyAt() time.Time { return n.launched.Add(n.bootDelay) }

func (n *node) sync(ctx context.Context) error {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	// A Node exists, NotReady, for the last part of the boot.
	if n.silent || !n.due(n.launched.Add(n.bootDelay*3/4)) {
		return nil
	}
	if n.uid == "" {
		if err := n.register(ctx); err != nil {
			return fmt.Errorf("registering: %w", err)
		}
		go n.keepLease(ctx)
	}
	cached, exists, err := n.fleet.nodeInformer.GetStore().GetByKey(n.name)
	if err != nil {
		return err
	}
	if !exists {
		// A kubelet registers only once, so a deleted Node stays deleted.
		return nil
	}
	object := cached.(*corev1.Node)
	return errors.Join(n.publishCSINode(ctx), n.applyEdits(ctx), n.syncPods(ctx, object), n.publishSlices(ctx),
		n.reportStatus(ctx, object))
}

// InitialNode returns the Node that a machine's kubelet would register.
func InitialNode(machine Machine, cluster Cluster) (*corev1.Node, error) {
	n, err := newNode(&Fleet{cluster: cluster}, machine)
	if err != nil {
		return nil, err
	}
	return n.initialNode(), nil
}

func (n *node) initialNode() *corev1.Node {
	arch := n.machine.Type.Arch
	labels := map[string]string{
		corev1.LabelHostname: n.name,
		corev1.LabelOSStable: "linux", kubeletapis.LabelOS: "linux", corev1.LabelArchStable: arch, kubeletapis.LabelArch: arch,
	}
	maps.Copy(labels, n.labels)
	annotations := map[string]string{
		volumeutil.ControllerManagedAttachAnnotation: "true", cloudproviderapi.AnnotationAlphaProvidedIPAddr: n.machine.Address,
	}
	uninitialized := corev1.Taint{Key: cloudproviderapi.TaintExternalCloudProvider, Value: "true", Effect: corev1.TaintEffectNoSchedule}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: n.name, Labels: labels, Annotations: annotations},
		Spec: corev1.NodeSpec{
			ProviderID: "aws:///" + n.machine.Zone + "/" + n.machine.ID,
			Taints:     append(slices.Clone(n.taints), uninitialized),
		},
		Status: corev1.NodeStatus{
			Capacity: n.capacity, Allocatable: n.allocatable,
			Conditions: conditions(false),
			Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: n.machine.Address}, {Type: corev1.NodeHostName, Address: n.name}},
			NodeInfo:   corev1.NodeSystemInfo{KubeletVersion: n.fleet.cluster.Version, OperatingSystem: "linux", Architecture: arch},
		},
	}
}

func (n *node) register(ctx context.Context) error {
	nodes := n.fleet.client.CoreV1().Nodes()
	object, err := nodes.Create(ctx, n.initialNode(), metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		// A kubelet takes over a Node of its own name, and leaves its provider id and taints alone.
		object, err = nodes.Get(ctx, n.name, metav1.GetOptions{})
	}
	if err != nil {
		return err
	}
	n.uid = object.UID
	return nil
}

// initializeFromCloud does the work of the cloud controller.
func (n *node) initializeFromCloud(object *corev1.Node) {
	m := n.machine
	maps.Copy(object.Labels, map[string]string{
		corev1.LabelInstanceTypeStable: m.Type.Name, corev1.LabelInstanceType: m.Type.Name,
		corev1.LabelTopologyRegion: m.Region, corev1.LabelFailureDomainBetaRegion: m.Region,
		corev1.LabelTopologyZone: m.Zone, corev1.LabelFailureDomainBetaZone: m.Zone,
		"topology.k8s.aws/zone-id": m.ZoneID,
	})
	removeTaint(cloudproviderapi.TaintExternalCloudProvider)(object)
}

func removeTaint(key string) func(*corev1.Node) {
	return func(object *corev1.Node) {
		object.Spec.Taints = slices.DeleteFunc(object.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
	}
}

func (n *node) applyEdits(ctx context.Context) error {
	var now, later []edit
	for _, e := range n.edits {
		if n.due(n.readyAt().Add(e.afterReady)) {
			now = append(now, e)
		} else {
			later = append(later, e)
		}
	}
	if len(now) == 0 {
		return nil
	}
	nodes := n.fleet.client.CoreV1().Nodes()
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		object, err := nodes.Get(ctx, n.name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		for _, e := range now {
			e.apply(object)
		}
		_, err = nodes.Update(ctx, object, metav1.UpdateOptions{})
		return err
	})
	if err == nil {
		n.edits = later
	}
	return err
}

func (n *node) ownedMeta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: n.name, OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: n.name, UID: n.uid}}}
}

// keepLease runs beside the node's syncs, so that a crowd of pods cannot make the node look lost.
func (n *node) keepLease(ctx context.Context) {
	leases := n.fleet.client.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	lease := &coordinationv1.Lease{
		ObjectMeta: n.ownedMeta(),
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &n.name, LeaseDurationSeconds: new(int32(40))},
	}
	for pause := time.Duration(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-n.halted:
			return
		case <-time.After(pause):
		}
		// Updating a Lease that does not exist creates it.
		lease.Spec.RenewTime = new(metav1.NowMicro())
		stored, err := leases.Update(ctx, lease, metav1.UpdateOptions{})
		pause = leaseInterval
		if err != nil {
			// An earlier instance of this name may have left one.
			stored, _ = leases.Get(ctx, n.name, metav1.GetOptions{})
			pause = time.Second
		}
		lease.ResourceVersion = stored.ResourceVersion
	}
}

// conditions are all that a kubelet reports, with Ready last.
func conditions(ready bool) (all []corev1.NodeCondition) {
	now := metav1.Now()
	for _, pressure := range []corev1.NodeConditionType{corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure} {
		all = append(all, corev1.NodeCondition{Type: pressure, Status: corev1.ConditionFalse, LastHeartbeatTime: now, LastTransitionTime: now})
	}
	return append(all, readyCondition(ready))
}

func readyCondition(ready bool) corev1.NodeCondition {
	now := metav1.Now()
	condition := corev1.NodeCondition{Type: corev1.NodeReady, LastHeartbeatTime: now, LastTransitionTime: now}
	if ready {
		condition.Status, condition.Reason, condition.Message = corev1.ConditionTrue, "KubeletReady", "kubelet is posting ready status"
	} else {
		condition.Status, condition.Reason, condition.Message = corev1.ConditionFalse, "KubeletNotReady", "container runtime network not ready"
	}
	return condition
}

// reportStatus patches whatever the Node's status has wrong.
func (n *node) reportStatus(ctx context.Context, object *corev1.Node) error {
	var patch struct {
		Status struct {
			Conditions   []corev1.NodeCondition    `json:"conditions,omitempty"`
			Capacity     corev1.ResourceList       `json:"capacity,omitempty"`
			Allocatable  corev1.ResourceList       `json:"allocatable,omitempty"`
			VolumesInUse []corev1.UniqueVolumeName `json:"volumesInUse,omitzero"`
		} `json:"status"`
	}
	isReady := n.due(n.readyAt()) && !n.unhealthy
	if _, have := nodeutil.GetNodeCondition(&object.Status, corev1.NodeReady); have == nil || have.Status != readyCondition(isReady).Status {
		patch.Status.Conditions = conditions(isReady)
	}
	n.advertiseDevices()
	if !equality.Semantic.DeepEqual(n.allocatable, object.Status.Allocatable) {
		patch.Status.Capacity, patch.Status.Allocatable = n.capacity, n.allocatable
	}
	if inUse := n.volumesInUse(); !slices.Equal(inUse, object.Status.VolumesInUse) {
		patch.Status.VolumesInUse = inUse
	}
	if patch.Status.Conditions == nil && patch.Status.Allocatable == nil && patch.Status.VolumesInUse == nil {
		return nil
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	_, err = n.fleet.client.CoreV1().Nodes().PatchStatus(ctx, n.name, body)
	return err
}

func (n *node) advertiseDevices() {
	builtIn := n.machine.ImageFamily == "bottlerocket" && n.machine.NVIDIAImage
	n.advertise(devices(n.machine.Type), builtIn || n.runs("device-plugin"))
	if n.machine.EFAs > 0 {
		n.advertise(map[corev1.ResourceName]int64{"vpc.amazonaws.com/efa": int64(n.machine.EFAs)}, n.runs("device-plugin"))
	}
}

func (n *node) advertise(counts map[corev1.ResourceName]int64, hasPlugin bool) {
	healthy := hasPlugin && !n.hasNoDevices && n.due(n.readyAt().Add(n.deviceDelay))
	for name, count := range counts {
		if _, advertised := n.allocatable[name]; !healthy && !advertised {
			continue
		}
		if !healthy {
			count = 0
		}
		n.capacity[name] = *resource.NewQuantity(count, resource.DecimalSI)
		n.allocatable[name] = n.capacity[name]
	}
}

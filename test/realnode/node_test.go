//go:build realnode

package realnode

import (
	"slices"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kubernetes/pkg/util/taints"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/ec2emu"
	"github.com/mortise-autoscaler/mortise/test/kubelet"
	"github.com/mortise-autoscaler/mortise/test/sandbox"
)

// checkNode compares a claim's Node with what Mortise predicted, and with the stand-in's.
func (c *cluster) checkNode(claim v1alpha1.NodeClaim) {
	c.T.Helper()
	node, err := c.Kube.CoreV1().Nodes().Get(c.T.Context(), claim.Status.NodeName, metav1.GetOptions{})
	c.Must(err)
	c.checkStandIn(claim.Status.InstanceID)
	for key, want := range claim.Spec.Labels {
		if got, has := node.Labels[key]; !has || got != want {
			c.T.Errorf("The label %s is %q, want %q", key, got, want)
		}
	}
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage, corev1.ResourcePods} {
		milli := func(list corev1.ResourceList) int64 { return list.Name(name, "").MilliValue() }
		// Mortise guesses low what the kernel and the file system leave. All of the surplus is allocatable, but for
		// the tenth of a disk that is kept free.
		surplus, rounding := milli(node.Status.Capacity)-milli(claim.Spec.Capacity), int64(0)
		switch name {
		case corev1.ResourceEphemeralStorage:
			surplus, rounding = surplus*9/10, 1024*1000
		case corev1.ResourceCPU, corev1.ResourcePods:
			surplus = 0
		}
		got, want := milli(node.Status.Allocatable), milli(claim.Spec.Allocatable)+surplus
		report := c.T.Logf
		if surplus < 0 || got < want-rounding || got > want+rounding {
			report = c.T.Errorf
		}
		report("%s: predicted %s of %s, and the kubelet has %s of %s", name,
			claim.Spec.Allocatable.Name(name, ""), claim.Spec.Capacity.Name(name, ""), node.Status.Allocatable.Name(name, ""), node.Status.Capacity.Name(name, ""))
	}
}

// recordRegistrations keeps each Node as its kubelet created it.
func (c *cluster) recordRegistrations() {
	informer := coreinformers.NewNodeInformer(c.Kube, 0, nil)
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(object any) {
		c.mutex.Lock()
		defer c.mutex.Unlock()
		c.registered[object.(*corev1.Node).Name] = object.(*corev1.Node)
	}})
	c.Must(err)
	go informer.RunWithContext(c.T.Context())
}

// registration is what a new Node says, but for the sizes that only the machine knows.
type registration struct {
	Labels, Annotations map[string]string
	ProviderID          string
	Taints              []corev1.Taint
	Addresses           []corev1.NodeAddress
	Conditions          []string
	MilliCPU, Pods      int64
	ReservedMemory      int64
	ListsHugePages      bool
}

func registrationOf(node *corev1.Node) registration {
	room := node.Status.Allocatable
	// The API server adds this one.
	own, _ := taints.DeleteTaintsByKey(node.Spec.Taints, corev1.TaintNodeNotReady)
	r := registration{
		Labels: node.Labels, Annotations: node.Annotations, ProviderID: node.Spec.ProviderID, Taints: own, Addresses: node.Status.Addresses,
		MilliCPU: room.Cpu().MilliValue(), Pods: room.Pods().Value(), ReservedMemory: node.Status.Capacity.Memory().Value() - room.Memory().Value(),
	}
	_, r.ListsHugePages = room[corev1.ResourceHugePagesPrefix+"2Mi"]
	for _, condition := range node.Status.Conditions {
		r.Conditions = append(r.Conditions, string(condition.Type)+"="+string(condition.Status))
	}
	return r
}

// checkStandIn boots the stand-in with an instance's user data, and expects it to register as the real kubelet did.
func (c *cluster) checkStandIn(id string) {
	c.T.Helper()
	instances := c.EC2.Instances()
	i := instances[slices.IndexFunc(instances, func(i ec2emu.Instance) bool { return i.ID == id })]
	twin, err := kubelet.InitialNode(kubelet.Machine{
		ID: id, Zone: i.Zone, Hostname: i.PrivateDNSName, Address: i.PrivateIP, Type: i.Facts, ImageFamily: i.Image.Family, UserData: i.UserData,
	}, kubelet.Cluster{Name: sandbox.ClusterName, Endpoint: endpoint, CA: c.Config.CAData})
	c.Must(err)
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if diff := cmp.Diff(registrationOf(c.registered[i.PrivateDNSName]), registrationOf(twin)); diff != "" {
		c.T.Errorf("The Nodes differ (-kubelet +stand-in):\n%s", diff)
	}
}

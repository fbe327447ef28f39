package simulation

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/drain"
	"github.com/mortise-autoscaler/mortise/internal/handover"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// drainTick is how often a drain is looked at.
const drainTick = time.Second

// launcher stands for mortise-launcher and EC2, but drains nodes with the launcher's own code.
type launcher struct {
	catalogs map[string]snapshot.Catalog
	drainer  *drain.Drainer
	calls    clients
}

func (c *Cluster) startLauncher() {
	c.catalogs, c.calls = map[string]snapshot.Catalog{}, newClients(c.serve)
	c.Claims.watch(func(before, after *v1alpha1.NodeClaim) {
		switch {
		case before == nil:
			c.after(0, func() { c.launch(after) })
		case after != nil && before.DeletionTimestamp == nil && after.DeletionTimestamp != nil:
			c.after(0, func() { c.leave(after.Name) })
		}
	})
	core := c.informers.Core().V1()
	pacer, err := handover.NewPacer(c.calls.kube, c.informers, c.clock)
	c.fail(err)
	c.drainer = drain.New(drain.ClusterAccess{
		Lookups: lookups{c.API}, Kube: c.calls.kube, Events: &record.FakeRecorder{}, Pacer: pacer, Clock: c.clock, Workers: 1,
		Controllers: workloads.NewControllers(c.informers),
		Volumes:     core.PersistentVolumes().Lister(), VolumeClaims: core.PersistentVolumeClaims().Lister(),
	}, 0)
}

// lookups are of a cluster whose volumes detach at once, and that has no load balancers.
type lookups struct{ *API }

func (l lookups) PodsOn(node string) []*corev1.Pod { return l.podsBy(indexNode, node) }

func (l lookups) ReadPodsOn(_ context.Context, node string) ([]*corev1.Pod, error) {
	return l.PodsOn(node), nil
}

func (l lookups) BudgetsIn(string) []*policyv1.PodDisruptionBudget { return l.Budgets.All() }
func (lookups) DisksOn(string) []*storagev1.VolumeAttachment       { return nil }
func (lookups) HasNodePorts() bool                                 { return false }

// publishPools creates the pools, with their classes and what those can launch.
func (c *Cluster) publishPools() {
	covered := &v1alpha1.CatalogStatus{NodePools: map[string]int64{}, Slices: 1}
	for _, pool := range c.Pools {
		covered.NodePools[pool.Name] = 1
	}
	for _, pool := range c.Pools {
		if pool.Class != nil && c.Classes.Get(pool.Class.Name) == nil {
			class := pool.Class.DeepCopy()
			class.Status, c.catalogs[class.Name] = v1alpha1.EC2NodeClassStatus{Catalog: covered}, pool.InstanceTypes
			class.Status.Conditions = []metav1.Condition{{
				Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, ObservedGeneration: 1,
			}}
			c.Classes.create(class)
			c.Slices.create(&v1alpha1.CatalogSlice{
				ObjectMeta: metav1.ObjectMeta{Name: class.Name},
				Spec:       v1alpha1.CatalogSliceSpec{NodeClass: class.Name, InstanceTypes: pool.InstanceTypes},
			})
		}
		c.NodePools.create(&v1alpha1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: pool.Name}, Spec: pool.Spec})
	}
}

func (c *Cluster) setConditions(claim *v1alpha1.NodeClaim, kinds ...string) {
	claim.Status.Conditions = slices.Clone(claim.Status.Conditions)
	for _, kind := range kinds {
		condition := metav1.Condition{Type: kind, Status: metav1.ConditionTrue, LastTransitionTime: metav1.NewTime(c.clock.Now())}
		meta.SetStatusCondition(&claim.Status.Conditions, condition)
	}
}

// launchFirst launches a claim's first offering, and has its node open after the BootDelay.
func (c *Cluster) launchFirst(claim *v1alpha1.NodeClaim) {
	c.startInstance(claim, claim.Spec.Offerings[0])
	c.drawInterruption(claim.Name, claim.Spec.Offerings[0])
	c.after(c.BootDelay, func() {
		if latest := c.Claims.Get(claim.Name); latest != nil && latest.DeletionTimestamp == nil {
			c.join(latest, c.nodeOf(latest))
			c.open(latest)
		}
	})
}

func (c *Cluster) startInstance(claim *v1alpha1.NodeClaim, got v1alpha1.ClaimOffering) {
	c.startBilling(c.Claims.change(claim, func(claim *v1alpha1.NodeClaim) {
		s := &claim.Status
		s.InstanceID, s.InstanceType, s.Zone, s.CapacityType = "i-"+claim.Name, got.InstanceType, got.Zone, got.CapacityType
		s.ReservationID, s.Price = got.ReservationID, got.Price
		c.setConditions(claim, v1alpha1.ConditionLaunched)
	}), got)
}

// nodeOf returns the Node of a claim's instance, which has the claim's name.
func (c *Cluster) nodeOf(claim *v1alpha1.NodeClaim) *corev1.Node {
	node := snapshot.Expected(claim, c.catalogs[claim.Spec.NodeClass], nil).Info.Node()
	node.Annotations, node.Spec.ProviderID = claim.Spec.Annotations, "aws:///"+claim.Status.Zone+"/"+claim.Status.InstanceID
	maps.Copy(node.Labels, claim.Labels)
	node.Labels[v1alpha1.LabelNodeClaim], node.Labels[v1alpha1.LabelManaged] = claim.Name, "true"
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	return node
}

// join adds a claim's node, with its daemon pods.
func (c *Cluster) join(claim *v1alpha1.NodeClaim, node *corev1.Node) {
	c.enter(claim.Name, serving, node.Status.Allocatable)
	c.Nodes.create(node)
	for _, set := range c.API.DaemonSets.All() {
		if daemon := daemons.New(daemons.Template(set)); daemon.RunsOn(node) && daemon.CouldFit(room.Of(node.Status.Allocatable)) {
			pod := snapshot.OnNode(daemon.Pod, node.Name)
			pod.Name += "-" + node.Name
			c.Pods.create(pod)
		}
	}
}

func (c *Cluster) open(claim *v1alpha1.NodeClaim) {
	c.Claims.change(claim, func(claim *v1alpha1.NodeClaim) {
		claim.Status.NodeName = claim.Name
		c.setConditions(claim, v1alpha1.ConditionRegistered, v1alpha1.ConditionOpened)
	})
}

// leave takes the next step for a claim that has been deleted.
func (c *Cluster) leave(name string) {
	claim, node := c.Claims.Get(name), c.Nodes.Get(name)
	if claim == nil {
		return
	}
	progress := drain.Progress{Done: true}
	if node != nil {
		if c.enter(name, draining, nil); node.Labels[corev1.LabelNodeExcludeBalancers] == "" {
			node = c.Nodes.change(node, func(node *corev1.Node) {
				*node = *node.DeepCopy()
				drain.MarkLeaving(node)
			})
		}
		var err error
		progress, err = c.drainer.Step(c.ctx, claim, node)
		c.fail(err)
		c.calls.forgetCalls()
	}
	if progress.Done {
		c.terminate(claim)
	} else {
		c.after(min(drainTick, progress.Recheck), func() { c.leave(name) })
	}
}

func (c *Cluster) terminate(claim *v1alpha1.NodeClaim) {
	if node := c.Nodes.Get(claim.Name); node != nil {
		c.Nodes.remove(node)
	}
	for _, pod := range c.podsBy(indexNode, claim.Name) {
		c.Pods.remove(pod)
	}
	c.stopBilling(claim.Name)
	c.drainer.Forget(claim.Name)
	c.Claims.remove(claim)
}

// Package offline turns a cluster's objects into what the planner takes, with
// no API server: it does the work of admission, the workload controllers, the
// volume controller and the launcher's catalog.
package offline

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/kubernetes/pkg/scheduler/metrics"

	"github.com/mortise-autoscaler/mortise/internal/controllers"
	"github.com/mortise-autoscaler/mortise/internal/diagnose"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/features"
	"github.com/mortise-autoscaler/mortise/plugins/internal/loading"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// ReasonRefusedByAdmission is the reason of a pod that the API server would not create.
const ReasonRefusedByAdmission = "RefusedByAdmission"

// LoadedCluster is some objects as the planner sees them.
type LoadedCluster struct {
	Snapshot snapshot.Snapshot
	// Demand is the pending pods, and those that the workloads lack.
	Demand []*corev1.Pod
	// Refused are pods that would never exist, and so are not in the demand.
	Refused []planner.Unplaced
	// Region is the one that the objects name.
	Region string
	// Notes tell of what had to be assumed.
	Notes []string

	objects *inventory.Objects
	// existing are the objects' own pods that have not ended. made has one pod for each workload that lacks some.
	existing, made []*corev1.Pod
	pools          []inventory.Pool
	features       *features.FromFiles
}

// Load builds a cluster that buys from a catalog. It takes the objects over,
// and adds to them what a real cluster would have. An error is bad input.
func Load(objects *inventory.Objects, catalog []instance.Type) (*LoadedCluster, error) {
	c := &LoadedCluster{objects: objects}
	if err := c.prepareNodes(); err != nil {
		return nil, err
	}
	admitter := newAdmitter(objects)
	if err := c.admitPods(admitter); err != nil {
		return nil, err
	}
	if err := c.expandWorkloads(admitter); err != nil {
		return nil, err
	}
	if err := c.loadDaemons(admitter); err != nil {
		return nil, err
	}
	var err error
	files := &loading.Files{Objects: objects, Existing: c.existing, Pending: c.Demand, Admit: admitter.admitStandIn}
	if c.features, err = features.Load(files); err != nil {
		return nil, err
	}
	objects.Notes = append(objects.Notes, admitter.notes()...)
	controllers.SettleVolumes(objects, c.Demand)
	if err := c.loadPools(catalog); err != nil {
		return nil, err
	}
	if err := c.loadDevices(); err != nil {
		return nil, err
	}
	c.build(c.pools, time.Now())
	c.Notes = objects.Notes
	return c, nil
}

// Wanted returns all that a running Mortise would plan.
func (c *LoadedCluster) Wanted() demand.List {
	all := demand.Collection{Snapshot: &c.Snapshot, List: demand.Of(c.Demand)}.From(c.features.Demand)
	return seats.Match(c.Snapshot, seats.Ledger{}, all).Unseated
}

// samples returns a pod of every sort: the existing ones, and one for each workload's new ones.
func (c *LoadedCluster) samples() []*corev1.Pod { return slices.Concat(c.existing, c.made) }

// Diagnose returns what is wrong with the set-up, for a Mortise that serves these schedulers' pods.
func (c *LoadedCluster) Diagnose(schedulers []string) []diagnose.Finding {
	return diagnose.Check(diagnose.CheckedCluster{
		Pools: c.pools, Nodes: c.objects.Nodes, DaemonSets: c.objects.DaemonSets, Pods: c.samples(),
		PriorityClasses: c.objects.PriorityClasses,
		IsServed:        func(pod *corev1.Pod) bool { return slices.Contains(schedulers, pod.Spec.SchedulerName) },
	})
}

// NewPlanner returns a planner whose plugins find the cluster's objects in
// their informers. It fills in the configuration's Client and Informers, which
// run until the context ends.
func (c *LoadedCluster) NewPlanner(ctx context.Context, config planner.Config) (*planner.Planner, error) {
	client := fake.NewSimpleClientset()
	o := c.objects
	// Pods are left out: plugins get them from the snapshot, and copies would double the memory of a large dump.
	err := errors.Join(
		store(client.Tracker(), c.namespaces()), store(client.Tracker(), o.Nodes), store(client.Tracker(), o.Services),
		store(client.Tracker(), o.ReplicaSets), store(client.Tracker(), o.StatefulSets),
		store(client.Tracker(), o.ReplicationControllers),
		store(client.Tracker(), o.Volumes), store(client.Tracker(), o.VolumeClaims), store(client.Tracker(), o.StorageClasses),
		store(client.Tracker(), o.CSINodes), store(client.Tracker(), o.CSIDrivers), store(client.Tracker(), o.StorageCapacities),
		store(client.Tracker(), o.VolumeAttachments), store(client.Tracker(), o.PriorityClasses),
		store(client.Tracker(), o.RuntimeClasses))
	if err != nil {
		return nil, fmt.Errorf("loading the objects: %w", err)
	}
	// The framework records metrics whether or not anything serves them.
	metrics.Register()
	config.Policies = features.Policies
	config.Client, config.Informers = client, informers.NewSharedInformerFactory(client, 0)
	p, err := planner.New(ctx, config)
	if err != nil {
		return nil, err
	}
	config.Informers.Start(ctx.Done())
	return p, config.Informers.WaitForCacheSyncWithContext(ctx).AsError()
}

func store[T runtime.Object](tracker clienttesting.ObjectTracker, objects []T) error {
	for _, object := range objects {
		if err := tracker.Add(object); err != nil {
			return err
		}
	}
	return nil
}

// namespaces adds those that only pods name, each with the label that namespace selectors rely on.
func (c *LoadedCluster) namespaces() []*corev1.Namespace {
	byName := inventory.ByKey(c.objects.Namespaces)
	for _, pod := range c.samples() {
		if byName[pod.Namespace] == nil {
			byName[pod.Namespace] = &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: pod.Namespace}}
		}
	}
	for _, namespace := range byName {
		metav1.SetMetaDataLabel(&namespace.ObjectMeta, corev1.LabelMetadataName, namespace.Name)
	}
	return slices.Collect(maps.Values(byName))
}

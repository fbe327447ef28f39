// Package cache keeps the snapshot of a live cluster current from events, at a cost that follows the change.
//
// Informers and the scheduling cycle only leave notes in an inbox. All else belongs to the engine's goroutine.
package cache

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	schedulinglisters "k8s.io/client-go/listers/scheduling/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	mortiseinformers "github.com/mortise-autoscaler/mortise/api/v1alpha1/client/informers"
	"github.com/mortise-autoscaler/mortise/internal/commitment"
	"github.com/mortise-autoscaler/mortise/plugins/internal/breaker"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/devices"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
	"github.com/mortise-autoscaler/mortise/plugins/internal/upstream"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

// Config is what a Cache is built from.
type Config struct {
	Client    *writes.Client
	Informers informers.SharedInformerFactory
	Own       mortiseinformers.SharedInformerFactory
	// SchedulerName is the profile's. OtherSchedulers' pods get nodes too.
	SchedulerName   string
	OtherSchedulers []string
	// PreemptAfter is the patience of pods whose PriorityClass states none.
	PreemptAfter time.Duration
	// Namespace is Mortise's own.
	Namespace string
}

// Cache is what the live scheduler knows.
type Cache struct {
	Config
	Keys snapshot.Keys
	// Scheduler is upstream's cache, which alone knows the pods that are being bound. Follow sets it.
	Scheduler *upstream.NotifyingCache
	Devices   *devices.Inventory
	// Commitments returns all that the cluster has. It is safe for concurrent use.
	Commitments func() []*v1alpha1.Commitment

	pods       toolscache.Indexer
	priorities schedulinglisters.PriorityClassLister
	inbox      inbox

	builder snapshot.Builder
	backlog backlog
	daemons daemonTracker
	// setup is what the last snapshot was built from.
	setup    snapshot.Setup
	catalogs map[string]classCatalog
	// assumed are the claims that are being created.
	assumed map[string]*v1alpha1.NodeClaim
}

// New registers the informers that Mortise needs. Call it before they start.
func New(cfg Config) (*Cache, error) {
	c := &Cache{
		Config: cfg, pods: cfg.Informers.Core().V1().Pods().Informer().GetIndexer(),
		priorities: cfg.Informers.Scheduling().V1().PriorityClasses().Lister(),
		inbox:      newInbox(), catalogs: map[string]classCatalog{}, assumed: map[string]*v1alpha1.NodeClaim{},
	}
	c.backlog.cache, c.daemons.cache, c.Commitments = c, c, func() []*v1alpha1.Commitment { return nil }
	cfg.Client.Claims.OnChange = func(name string) { c.note(Routine, func(n *news) { n.claims.Insert(name) }) }
	if err := c.watch(); err != nil {
		return nil, fmt.Errorf("watching the cluster: %w", err)
	}
	return c, nil
}

// Serves reports whether Mortise buys nodes for a pod's scheduler.
func (c *Cache) Serves(pod *corev1.Pod) bool {
	return pod.Spec.SchedulerName == c.SchedulerName || slices.Contains(c.OtherSchedulers, pod.Spec.SchedulerName)
}

// Seats reports whether room is held for the successor of a pod whose node leaves.
func (c *Cache) Seats(pod *corev1.Pod) bool {
	return c.Serves(pod) || pod.Spec.SchedulerName == corev1.DefaultSchedulerName
}

// Pending provides the demand of the pods that wait. When one has found no room its twins will find none, so a surge
// is planned whole without waiting for the scheduler to try each of them.
func (c *Cache) Pending(all *demand.Collection) {
	for _, twins := range all.Waiting {
		d := demand.Demand{Key: twins.Key, Source: demand.Pending, Pods: twins.Pods}
		if c.Serves(d.Pods[0]) {
			d.Captures, d.Buys, d.Patience = twins.Captures, twins.IsCaptured, c.Patience(d.Pods[0])
		}
		if c.Seats(d.Pods[0]) {
			all.List = append(all.List, c.byClaims(d, all.Now)...)
		}
	}
}

// NodeOf returns the node that a pod is bound to, or being bound to, or "".
func (c *Cache) NodeOf(pod *corev1.Pod) string {
	if pod.Spec.NodeName == "" {
		if assumed, err := c.Scheduler.GetPod(pod); err == nil {
			return assumed.Spec.NodeName
		}
	}
	return pod.Spec.NodeName
}

// Lead has the next snapshot read everything. Until then no note is kept, since nobody would take it.
func (c *Cache) Lead(claims []v1alpha1.NodeClaim) {
	c.inbox.open()
	for i := range claims {
		c.Client.Claims.Created(&claims[i])
	}
	// A lister only fails on a bad selector.
	nodes, _ := c.Informers.Core().V1().Nodes().Lister().List(labels.Everything())
	for _, pod := range c.Indexed(indexUnbound, "") {
		c.unboundPodChanged(nil, pod)
	}
	c.note(Urgent, func(n *news) {
		for _, node := range nodes {
			n.nodes.Insert(node.Name)
		}
		n.claims.Insert(c.Own.Mortise().V1alpha1().NodeClaims().Informer().GetStore().ListKeys()...)
		n.areDaemonsRedefined, n.arePoolsChanged, n.areObjectsChanged, n.areDeviceClassesChanged = true, true, true, true
	})
}

// Assume has snapshots show a claim that is being created, and with nil ends that.
func (c *Cache) Assume(name string, claim *v1alpha1.NodeClaim) {
	if c.assumed[name] = claim; claim == nil {
		delete(c.assumed, name)
	}
	c.note(Urgent, func(n *news) { n.claims.Insert(name) })
}

// Snapshot returns the cluster as it is now. closing and seated are as in a snapshot.Setup.
func (c *Cache) Snapshot(logger klog.Logger, closing, seated sets.Set[string]) snapshot.Snapshot {
	c.Client.Claims.Expire()
	news, setup := c.inbox.take(), &c.setup
	setup.Now, setup.Keys, setup.Closing, setup.Seated = c.Client.Clock.Now(), &c.Keys, closing, seated
	setup.CatalogOf, setup.IsFreed, setup.Devices = c.catalogOf, c.Client.IsGone, c.Devices
	c.readDeviceClasses(&news)
	// In this order a pod that we bind meanwhile is on its node, and not among the unbound as well.
	c.backlog.read(news.pods, news.nodes)
	for name := range news.nodes {
		// The scheduler's cache keeps the pods of a node that has gone.
		info, err := c.Scheduler.GetNode(name)
		if err != nil || info.Node() == nil {
			info = nil
		}
		info = c.Devices.Show(info)
		c.backlog.see(name, info)
		c.builder.SetNode(name, info, c.inbox.lastUsed(name, setup.Now))
	}
	for name := range news.claims {
		c.builder.SetClaim(name, c.claim(name))
	}
	c.readSetup(logger, &news)
	s := c.builder.Build(*setup)
	c.backlog.show(&s)
	s.Pools = slices.Clone(s.Pools)
	for i := range s.Pools {
		breaker.Apply(&s, &s.Pools[i])
	}
	return s
}

// claim returns one as this process last knew or changed it, or nil.
func (c *Cache) claim(name string) *v1alpha1.NodeClaim {
	claim, exists := c.Client.Claims.Get(name)
	switch {
	case !exists:
		return c.assumed[name]
	case claim.DeletionTimestamp == nil && c.Client.IsDeleted(claim):
		deleted := *claim
		deleted.DeletionTimestamp = &metav1.Time{Time: c.setup.Now}
		return &deleted
	}
	return claim
}

func (c *Cache) askingNamespaces() map[string]*corev1.Namespace {
	asking := map[string]*corev1.Namespace{}
	// A lister only fails on a bad selector.
	all, _ := c.Informers.Core().V1().Namespaces().Lister().List(labels.Everything())
	for _, namespace := range all {
		if isAsking(namespace) {
			asking[namespace.Name] = namespace
		}
	}
	return asking
}

func isAsking(namespace *corev1.Namespace) bool {
	return namespace != nil && (metav1.HasAnnotation(namespace.ObjectMeta, v1alpha1.AnnotationFreeze) ||
		metav1.HasLabel(namespace.ObjectMeta, v1alpha1.LabelScheduling))
}

func (c *Cache) readSetup(logger klog.Logger, news *news) {
	setup, definitions := &c.setup, c.setup.Version.Definitions
	for class := range news.classes {
		delete(c.catalogs, class)
	}
	if c.daemons.update(logger, news) || news.arePoolsChanged {
		setup.Daemons, setup.Pools = c.daemons.set.All, c.readPools()
		news.Setup, definitions = news.Setup+1, definitions+1
	}
	// No event tells of an expiry.
	if inForce := commitment.InForce(c.Commitments(), setup.Now); !slices.EqualFunc(inForce, setup.Commitments, isSameCommitment) {
		setup.Commitments, news.Setup, definitions = inForce, news.Setup+1, definitions+1
	}
	for i := range setup.Pools {
		latest, exists := c.Client.Pools.Get(setup.Pools[i].NodePool.Name)
		if exists && latest.Generation == setup.Pools[i].NodePool.Generation {
			setup.Pools[i].NodePool = latest
		}
	}
	if news.areObjectsChanged {
		// A lister only fails on a bad selector, or for a name that it lacks.
		setup.PDBs, _ = c.Informers.Policy().V1().PodDisruptionBudgets().Lister().List(labels.Everything())
		setup.Volumes, _ = c.Informers.Core().V1().PersistentVolumes().Lister().List(labels.Everything())
		setup.Namespace, _ = c.Informers.Core().V1().Namespaces().Lister().Get(c.Namespace)
		setup.Namespaces = c.askingNamespaces()
	}
	v := &setup.Version
	v.Nodes, v.Setup, v.Edits, v.Definitions = v.Nodes+news.Nodes, v.Setup+news.Setup, v.Edits+news.Edits+news.Setup, definitions
	v.Slices += news.Slices
	// Whatever could get a pod a node that it had none of could also end a move's refusal.
	v.Changes += news.Changes + news.Edits + news.Nodes + news.Setup
}

func isSameCommitment(a, b *v1alpha1.Commitment) bool {
	return a.UID == b.UID && a.Generation == b.Generation
}

// Package cluster is what the live scheduler knows: the objects that it
// watches, the pods that it has captured, and the seats that it holds.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	schedulinglisters "k8s.io/client-go/listers/scheduling/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/api/v1alpha1/client/clientset"
	mortiseinformers "github.com/mortise-autoscaler/mortise/api/v1alpha1/client/informers"
	"github.com/mortise-autoscaler/mortise/internal/gang"
	"github.com/mortise-autoscaler/mortise/internal/headroom"
	"github.com/mortise-autoscaler/mortise/internal/optional"
	"github.com/mortise-autoscaler/mortise/plugins/internal/lookahead"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/successors"
	"github.com/mortise-autoscaler/mortise/plugins/internal/upstream"
)

// Config is what a Cluster is built from.
type Config struct {
	Kube      kubernetes.Interface
	Mortise   clientset.Interface
	Informers informers.SharedInformerFactory
	// SchedulerName is the profile's. OtherSchedulers' pods get nodes too.
	SchedulerName   string
	OtherSchedulers []string
	// LookAhead counts the pods that controllers are still to create.
	LookAhead bool
	// PreemptAfter is the patience of pods whose PriorityClass states none.
	PreemptAfter time.Duration
	// API reaches the resources that have no clientset here.
	API *rest.Config
}

// Cluster is shared by the framework plugin, the buying loop and the deschedule loop.
type Cluster struct {
	Config
	// Cache is the scheduler's, which alone knows the pods that are being bound. Set it before Lead.
	Cache *upstream.Cache

	Pools   *Store[*v1alpha1.NodePool]
	Claims  *Store[*v1alpha1.NodeClaim]
	Classes *Store[*v1alpha1.EC2NodeClass]
	Keys    seats.Keys
	Pending *Pending
	// Successors foresees what controllers make of the pods that are evicted.
	Successors *successors.Predictor

	own     mortiseinformers.SharedInformerFactory
	pods    cache.Indexer
	catalog *catalog
	daemons *daemonTracker
	backlog *backlog
	owners  *lookahead.Owners
	gone    *utilcache.Expiring

	buffers    *bufferTracker
	groups     *optional.Informer
	priorities schedulinglisters.PriorityClassLister

	// changed wakes the buying loop. The counts are Supply's.
	changed                   chan struct{}
	nodeChanges, setupChanges atomic.Int64
	// isCalm is true when the last view had nothing under way, and isStirred while a later round is on its timer.
	isCalm, isStirred atomic.Bool

	board atomic.Pointer[seats.Board]

	// Shunned names the nodes that get no new pods while others have room. The deschedule loop sets it.
	Shunned atomic.Pointer[sets.Set[string]]

	// closed counts, by claim, the callers of Close that have not let go.
	closedMu sync.RWMutex
	closed   map[string]int
}

// New registers the informers that Mortise needs. Call it before they start.
func New(cfg Config) (*Cluster, error) {
	buffers, err := headroom.Resource.Connect(cfg.API, metav1.NamespaceAll)
	if err != nil {
		return nil, err
	}
	groups, err := gang.Resource.Connect(cfg.API, metav1.NamespaceAll)
	if err != nil {
		return nil, err
	}
	own := mortiseinformers.NewSharedInformerFactory(cfg.Mortise, 0)
	resources := own.Mortise().V1alpha1()
	c := &Cluster{
		Config:  cfg,
		Pools:   newStore[*v1alpha1.NodePool](resources.NodePools().Informer().GetStore()),
		Claims:  newStore[*v1alpha1.NodeClaim](resources.NodeClaims().Informer().GetStore()),
		Classes: newStore[*v1alpha1.EC2NodeClass](resources.EC2NodeClasses().Informer().GetStore()),
		own:     own,
		pods:    cfg.Informers.Core().V1().Pods().Informer().GetIndexer(),
		catalog: &catalog{slices: resources.CatalogSlices().Lister()},
		changed: make(chan struct{}, 1),
		gone:    utilcache.NewExpiring(),
		closed:  map[string]int{},

		buffers:    &bufferTracker{client: buffers, informer: buffers.NewInformer(), built: map[string]Buffer{}},
		groups:     groups.NewInformer(),
		priorities: cfg.Informers.Scheduling().V1().PriorityClasses().Lister(),
	}
	c.Pending, c.Successors = newPending(c.Wake, c.stir), successors.New(cfg.Informers)
	c.daemons, c.backlog = &daemonTracker{cluster: c}, &backlog{cluster: c}
	if cfg.LookAhead {
		c.owners = lookahead.New(cfg.Informers)
	}
	c.board.Store(&seats.Board{})
	c.Shunned.Store(&sets.Set[string]{})
	if err := errors.Join(c.watch(), c.watchBuffers(), c.watchSuccessors()); err != nil {
		return nil, fmt.Errorf("watching the cluster: %w", err)
	}
	return c, nil
}

// Start starts the informers of custom resources, so that a standby is ready to lead.
func (c *Cluster) Start(ctx context.Context) {
	c.own.Start(ctx.Done())
	go c.buffers.informer.RunWithContext(ctx)
	go c.groups.RunWithContext(ctx)
}

// Own returns the informers of Mortise's own resources.
func (c *Cluster) Own() mortiseinformers.SharedInformerFactory { return c.own }

// Lead takes over from the previous leader. It returns the seats that are held, once they are in force again.
func (c *Cluster) Lead(ctx context.Context) (seats.Ledger, error) {
	c.own.WaitForCacheSync(ctx.Done())
	cache.WaitForCacheSync(ctx.Done(), c.buffers.informer.IsSettled, c.groups.IsSettled)
	// A cache may lack the last claims of that leader, and they would be bought twice.
	claims, err := c.Mortise.MortiseV1alpha1().NodeClaims().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing NodeClaims: %w", err)
	}
	ledger := seats.Ledger{}
	for i := range claims.Items {
		c.Claims.Created(&claims.Items[i])
		ledger.Restore(&claims.Items[i], time.Now())
	}
	c.Publish(c.View(klog.FromContext(ctx), ledger))
	return ledger, nil
}

// Board returns the seats as last published.
func (c *Cluster) Board() *seats.Board { return c.board.Load() }

// Changed has a value ready whenever the buying loop should look again.
func (c *Cluster) Changed() <-chan struct{} { return c.changed }

// Wake makes the buying loop look again.
func (c *Cluster) Wake() {
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

// stir is Wake for a pod that came to or left a node, or failed again. While nothing waits that can
// change little, and a round for each such pod would take a third of a core from binding.
func (c *Cluster) stir() {
	if !c.isCalm.Load() {
		c.Wake()
	} else if c.isStirred.CompareAndSwap(false, true) {
		time.AfterFunc(time.Second, func() {
			c.isStirred.Store(false)
			c.Wake()
		})
	}
}

func (c *Cluster) setupChanged() {
	c.setupChanges.Add(1)
	c.Wake()
}

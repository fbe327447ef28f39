// Package claim takes each NodeClaim from its creation to an open node, and from its deletion to nothing.
package claim

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/drain"
	"github.com/mortise-autoscaler/mortise/internal/health"
	"github.com/mortise-autoscaler/mortise/internal/history"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
	"github.com/mortise-autoscaler/mortise/launcher/internal/launch"
	"github.com/mortise-autoscaler/mortise/launcher/internal/nodeclass"
	"github.com/mortise-autoscaler/mortise/launcher/internal/pricing"
	"github.com/mortise-autoscaler/mortise/launcher/internal/publisher"
	"github.com/mortise-autoscaler/mortise/launcher/internal/tracker"
)

const workers = 16

// Config is what a Controller needs.
type Config struct {
	Cluster   *kube.Cluster
	Cloud     *cloud.Client
	Classes   *nodeclass.Resolver
	Market    *pricing.Market
	Lessons   *publisher.Lessons
	Launcher  *launch.Launcher
	Instances *tracker.Tracker
	// LoadBalancerDelay is how long a draining node keeps its daemons, if load balancers may send to it.
	LoadBalancerDelay time.Duration
}

// Controller moves claims along. Deleted claims have workers of their own, so that no drain delays a launch.
type Controller struct {
	Config
	drainer           *drain.Drainer
	starting, leaving *kube.Queue

	mu sync.Mutex
	// waits has, by claim, when each of its waits began. A restart begins them again.
	waits map[string]map[wait]time.Time
	// lateDaemon is when a daemon pod last came to a node that had long waited for it.
	lateDaemon time.Time
}

type wait int

const (
	waitForTaints wait = iota
	waitForDaemons
	waitForDetach
	waitForKubelet
)

// New returns a controller that follows the cluster.
func New(config Config) (*Controller, error) {
	c := &Controller{Config: config, starting: kube.NewQueue("starting"), leaving: kube.NewQueue("leaving"), waits: map[string]map[wait]time.Time{}}
	c.drainer = drain.New(c.Cluster.ForDrains(), c.LoadBalancerDelay)
	return c, errors.Join(
		kube.Watch(c.Cluster.Claims, c.claimChanged),
		kube.Watch(c.Cluster.Nodes, c.nodeChanged),
		kube.Watch(c.Cluster.Pods, c.podChanged),
		kube.Watch(c.Cluster.Pools, c.poolChanged),
		kube.Watch(c.Cluster.Disks, func(before, after *storagev1.VolumeAttachment) { c.wakeIfWaiting(cmp.Or(after, before).Spec.NodeName) }),
		kube.Watch(c.Cluster.ResourceSlices, func(before, after *resourcev1.ResourceSlice) {
			c.enqueue(c.Cluster.ClaimOfNode(ptr.Deref(cmp.Or(after, before).Spec.NodeName, "")))
		}),
		kube.Watch(c.Cluster.CSINodes, func(before, after *storagev1.CSINode) { c.enqueue(c.Cluster.ClaimOfNode(cmp.Or(after, before).Name)) }),
		kube.Watch(c.Cluster.DaemonSets, func(_, after *appsv1.DaemonSet) {
			if after != nil {
				return
			}
			for _, claim := range c.Cluster.AllClaims() {
				c.wakeIfWaiting(claim.Status.NodeName)
			}
		}),
	)
}

// Enqueue looks at a claim again soon.
func (c *Controller) Enqueue(name string) { c.enqueue(c.Cluster.Claim(name)) }

// EnqueueInstance looks again soon at the claim of an instance.
func (c *Controller) EnqueueInstance(id string) { c.enqueue(c.Cluster.ClaimOfInstance(id)) }

// EnqueueClass looks again soon at the claims of a class.
func (c *Controller) EnqueueClass(class string) {
	for _, claim := range c.Cluster.ClaimsOfClass(class) {
		c.enqueue(claim)
	}
}

func (c *Controller) enqueue(claim *v1alpha1.NodeClaim) {
	switch {
	case claim == nil:
	case claim.DeletionTimestamp == nil:
		c.starting.Add(claim.Name)
	default:
		c.leaving.Add(claim.Name)
	}
}

func (c *Controller) claimChanged(before, after *v1alpha1.NodeClaim) {
	c.enqueue(after)
	if after != nil && isLeaving(after) && (before == nil || !isLeaving(before) || history.CauseOf(before) != history.CauseOf(after)) {
		if node := c.Cluster.NodeOfInstance(after.Status.InstanceID); node != nil {
			c.Cluster.History.Leaving(after, node)
		}
	}
	if after == nil {
		c.drainer.Forget(before.Name)
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.waits, before.Name)
	}
}

func isLeaving(claim *v1alpha1.NodeClaim) bool {
	return claim.Spec.Move != nil || claim.DeletionTimestamp != nil
}

func (c *Controller) nodeChanged(before, after *corev1.Node) {
	for _, node := range []*corev1.Node{before, after} {
		if node != nil {
			c.EnqueueInstance(kube.InstanceID(node))
		}
	}
	if kube.IsReady(before) && !kube.IsReady(after) && c.Cluster.ClaimOfInstance(kube.InstanceID(before)) != nil {
		c.Instances.Suspect(kube.InstanceID(before))
	}
}

// poolChanged brings up to date when the pool's nodes are due for repair.
func (c *Controller) poolChanged(before, after *v1alpha1.NodePool) {
	if health.UnhealthyAfter(before) != health.UnhealthyAfter(after) {
		for _, claim := range c.Cluster.AllClaims() {
			c.enqueue(claim)
		}
	}
}

func (c *Controller) podChanged(before, after *corev1.Pod) {
	if after != nil && (before == nil || before.Spec.NodeName == "") && kube.DaemonSetOf(after) != "" {
		c.noteDaemonBound(c.Cluster.ClaimOfNode(after.Spec.NodeName))
	}
	// Kubernetes deletes the pods of a node that is down long before its repair.
	if before != nil && after != nil && before.DeletionTimestamp == nil && after.DeletionTimestamp != nil {
		claim, node := c.Cluster.ClaimOfNode(after.Spec.NodeName), c.Cluster.Node(after.Spec.NodeName)
		if claim != nil && !kube.IsReady(node) && (history.IsDown(claim) || isLeaving(claim)) {
			c.recordLost(claim, []*corev1.Pod{before})
		}
	}
	c.wakeIfWaiting(cmp.Or(after, before).Spec.NodeName)
}

// wakeIfWaiting spares open nodes, whose pods change all the time and mean nothing to us.
func (c *Controller) wakeIfWaiting(node string) {
	if claim := c.Cluster.ClaimOfNode(node); claim != nil && (claim.DeletionTimestamp != nil || !kube.Is(claim, v1alpha1.ConditionOpened)) {
		c.enqueue(claim)
	}
}

// waited returns how long a claim has been in a wait, which begins with the first call.
func (c *Controller) waited(claim string, kind wait) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waits[claim] == nil {
		c.waits[claim] = map[wait]time.Time{}
	}
	if c.waits[claim][kind].IsZero() {
		c.waits[claim][kind] = time.Now()
	}
	return time.Since(c.waits[claim][kind])
}

// endWait makes the next call of waited begin the wait again.
func (c *Controller) endWait(claim string, kind wait) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.waits[claim], kind)
}

// Run works on claims until the context ends. The caches must be filled.
func (c *Controller) Run(ctx context.Context) {
	for _, claim := range c.Cluster.AllClaims() {
		c.Launcher.Resume(ctx, claim.Name)
	}
	var running sync.WaitGroup
	running.Go(func() { c.starting.Run(ctx, workers, c.start) })
	running.Go(func() { c.leaving.Run(ctx, workers, c.leave) })
	running.Wait()
}

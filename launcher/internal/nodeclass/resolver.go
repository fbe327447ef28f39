package nodeclass

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
	"github.com/mortise-autoscaler/mortise/launcher/internal/pricing"
)

const (
	// resolverWorkers is high so that classes whose look-ups hang hold up no other.
	resolverWorkers = 16
	lookupTimeout   = 30 * time.Second
	// Classes that are not ready are looked up more often, so that a fix in AWS shows soon.
	passingRetry = 3 * time.Second
	faultRetry   = 15 * time.Second
)

// Config is what a Resolver needs.
type Config struct {
	Cluster   *kube.Cluster
	Cloud     *cloud.Client
	Market    *pricing.Market
	Templates *Templates
	// Describe returns what nodes need to join the cluster.
	Describe               func(context.Context) (cloud.EKSCluster, error)
	DefaultInstanceProfile string
	RefreshInterval        time.Duration
	// Changed is called with a class's name after each look-up.
	Changed func(class string)
	// Revised is called before that if the class launches otherwise than it did: it was edited, or has a new image.
	Revised func(class string)
}

// Resolver keeps the look-ups of every class current.
type Resolver struct {
	config Config
	cloud  *cloud.Client
	queue  *kube.Queue

	mu       sync.RWMutex
	resolved map[string]*Resolved
}

// NewResolver returns a resolver that follows the cluster's classes.
func NewResolver(config Config) (*Resolver, error) {
	r := &Resolver{config: config, cloud: config.Cloud, queue: kube.NewQueue("class-lookups"), resolved: map[string]*Resolved{}}
	return r, kube.Watch(config.Cluster.Classes, func(before, after *v1alpha1.EC2NodeClass) {
		if before == nil || after == nil || !sameGeneration(before, after) {
			r.queue.Add(cmp.Or(after, before).Name)
		}
	})
}

func sameGeneration(a, b *v1alpha1.EC2NodeClass) bool {
	return a.UID == b.UID && a.Generation == b.Generation
}

// Get returns the look-ups for a class as it is now, or nil if it does not exist or they are under way.
func (r *Resolver) Get(name string) *Resolved {
	class := r.config.Cluster.Class(name)
	r.mu.RLock()
	defer r.mu.RUnlock()
	if resolved := r.resolved[name]; resolved != nil && class != nil && sameGeneration(resolved.Class, class) {
		return resolved
	}
	return nil
}

// All returns the latest look-ups of every class.
func (r *Resolver) All() []*Resolved {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Collect(maps.Values(r.resolved))
}

// Refresh looks a class up again soon.
func (r *Resolver) Refresh(name string) { r.queue.Add(name) }

// Run resolves classes until the context ends.
func (r *Resolver) Run(ctx context.Context) { r.queue.Run(ctx, resolverWorkers, r.sync) }

func (r *Resolver) sync(ctx context.Context, name string) error {
	class := r.config.Cluster.Class(name)
	if class == nil {
		r.mu.Lock()
		delete(r.resolved, name)
		r.mu.Unlock()
		return nil
	}
	// The market brings every class back once it has loaded.
	snapshot, loaded := r.config.Market.Snapshot()
	if !loaded {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	resolved := r.resolve(ctx, class, snapshot, r.Get(name))
	r.mu.Lock()
	before := r.resolved[name]
	r.resolved[name] = resolved
	r.mu.Unlock()
	if before != nil && (!sameGeneration(before.Class, class) || before.Setup != resolved.Setup) {
		r.config.Revised(name)
	}
	r.config.Changed(name)

	pause := resolved.untilBlocksChange(time.Now(), r.config.RefreshInterval)
	if why, passing := resolved.NotReady(); passing {
		pause = min(pause, passingRetry)
	} else if why != "" || resolved.passing {
		pause = min(pause, faultRetry)
	}
	r.queue.AddAfter(name, pause)
	return nil
}

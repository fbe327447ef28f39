// Package launch buys one instance for each NodeClaim, exactly once. Claims
// that are alike share a CreateFleet call.
package launch

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
	"github.com/mortise-autoscaler/mortise/launcher/internal/nodeclass"
	"github.com/mortise-autoscaler/mortise/launcher/internal/pricing"
)

const (
	// A batch leaves once no like claim has come for batchIdle, and after batchLongest at the latest.
	batchIdle    = 15 * time.Millisecond
	batchLongest = 250 * time.Millisecond
	// batchSize bounds the launch's record, and the claims that one slow call holds up.
	batchSize = 100
)

// Config is what a Launcher needs.
type Config struct {
	Cluster   *kube.Cluster
	Cloud     *cloud.Client
	Classes   *nodeclass.Resolver
	Templates *nodeclass.Templates
	Market    *pricing.Market
	Shortages *pricing.Shortages
	// Publish writes a class's catalog.
	Publish func(ctx context.Context, class string) error
	// Terminate ends an instance that no claim needs.
	Terminate func(instanceID string)
	// Released is called when the launcher has let go of a claim.
	Released func(claim string)
}

// Launcher holds claims from their submission until their launch has a definite, recorded result.
type Launcher struct {
	Config
	addresses addresses

	mu   sync.Mutex
	held map[string]int
	// gathering has the batches that still take claims.
	gathering map[likeness]*[]string
	// groups has, by id, the turn of each cluster placement group.
	groups map[string]*sync.Mutex
}

// likeness is a digest of all that goes from a claim into its launch.
type likeness [sha256.Size]byte

// New returns a launcher that holds no claim.
func New(config Config) *Launcher {
	return &Launcher{Config: config, held: map[string]int{}, gathering: map[likeness]*[]string{}, groups: map[string]*sync.Mutex{}}
}

// Holds reports whether a claim may yet get an instance from a launch that is under way.
func (l *Launcher) Holds(claim string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.held[claim] > 0
}

// Submit launches a claim, unless that is under way. The work goes on until the context ends.
func (l *Launcher) Submit(ctx context.Context, claim *v1alpha1.NodeClaim) {
	key := likenessOf(claim)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held[claim.Name] > 0 {
		return
	}
	l.held[claim.Name]++
	batch := l.gathering[key]
	if batch == nil || len(*batch) == batchSize {
		batch = &[]string{}
		l.gathering[key] = batch
		go func() { l.buy(ctx, l.gather(ctx, key, batch)) }()
	}
	*batch = append(*batch, claim.Name)
}

// gather returns a batch once it is our turn to call EC2. The slower the turns come, the larger the batches.
func (l *Launcher) gather(ctx context.Context, key likeness, batch *[]string) []string {
	size := func() int {
		l.mu.Lock()
		defer l.mu.Unlock()
		return len(*batch)
	}
	for start, seen := time.Now(), 0; seen < size() && seen < batchSize && time.Since(start) < batchLongest; {
		seen = size()
		kube.Sleep(ctx, batchIdle)
	}
	if l.Cloud.AwaitLaunchTurn(ctx) != nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.gathering[key] == batch {
		delete(l.gathering, key)
	}
	return *batch
}

// Resume finishes a launch that another process recorded on a claim. It must
// be called for all such claims before any is submitted.
func (l *Launcher) Resume(ctx context.Context, name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	claim := l.Cluster.Claim(name)
	if claim == nil || claim.Status.Launch == nil || l.held[name] > 0 {
		return
	}
	launch := claim.Status.Launch
	// The record's own claim is among them, unless someone has edited the record.
	held := append([]string{name}, launch.NodeClaims...)
	for _, member := range held {
		l.held[member]++
	}
	go func() {
		result := l.recover(ctx, launch)
		l.record(ctx, name, launch, result.Instances)
		l.release(ctx, held)
	}()
}

// release does nothing once the context has ended, since a launch may then be left open.
func (l *Launcher) release(ctx context.Context, names []string) {
	if ctx.Err() != nil {
		return
	}
	l.mu.Lock()
	for _, name := range names {
		if l.held[name]--; l.held[name] <= 0 {
			delete(l.held, name)
		}
	}
	l.mu.Unlock()
	for _, name := range names {
		l.Released(name)
	}
}

func likenessOf(claim *v1alpha1.NodeClaim) likeness {
	// Plain data always marshals.
	text, _ := json.Marshal(struct {
		Pool, Class string
		Offerings   []v1alpha1.ClaimOffering
		Boot        nodeclass.Boot
	}{claim.Spec.NodePool, claim.Spec.NodeClass, claim.Spec.Offerings, bootOf(claim)})
	return sha256.Sum256(text)
}

// bootOf leaves out the labels that differ by offering, so that a pool needs few launch templates.
func bootOf(claim *v1alpha1.NodeClaim) nodeclass.Boot {
	labels := map[string]string{v1alpha1.LabelManaged: "true"}
	maps.Copy(labels, claim.Spec.Labels)
	maps.DeleteFunc(labels, func(key, _ string) bool {
		return nodepool.IsDecidedByEC2(key) || key == corev1.LabelHostname || key == v1alpha1.LabelNodeClaim ||
			key == v1alpha1.LabelKarpenterRegistered || key == v1alpha1.LabelKarpenterInitialized
	})
	taints := []corev1.Taint{{Key: v1alpha1.TaintUnregistered, Effect: corev1.TaintEffectNoExecute}}
	for _, taint := range slices.Concat(claim.Spec.Taints, claim.Spec.StartupTaints) {
		// The API server refuses a node that has a taint twice.
		if !slices.ContainsFunc(taints, func(have corev1.Taint) bool { return have.MatchTaint(&taint) }) {
			taints = append(taints, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
		}
	}
	return nodeclass.Boot{Labels: labels, Taints: taints}
}

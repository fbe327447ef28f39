package planner

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/filters"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/options"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// Planner makes plans, one at a time.
type Planner struct {
	config     Config
	filters    *filters.Runner
	namespaces corelisters.NamespaceLister
	storage    storage
	profile    profileHints

	// turn is held during a plan, and guards what is kept between plans.
	turn    chan struct{}
	daemons *options.Daemons
	market  *options.Market
	bound   *podIndex
	// forget drops the index, which would otherwise keep in memory every pod that the last plan saw.
	forget *time.Timer
	// onDemand has the present plan's pods that may have to stay off spot nodes.
	onDemand map[*corev1.Pod]func(*corev1.Pod, *v1alpha1.NodePool) bool
	// parted are the controllers whose replicas the present run puts on more than one node, and largestPart is the
	// share of them that one node may have.
	parted      sets.Set[string]
	largestPart float64
	// forOwnNodes chooses the nodes that are wanted for their own sake, without upsetting what is kept here.
	forOwnNodes *Planner
}

// New returns a Planner. Call it before the informers start.
func New(ctx context.Context, cfg Config) (*Planner, error) {
	runner, err := filters.New(ctx, cfg.Profile, cfg.Plugins, cfg.Informers,
		frameworkruntime.WithClientSet(cfg.Client),
		frameworkruntime.WithKubeConfig(cfg.KubeConfig),
		frameworkruntime.WithSharedDRAManager(filters.CountingDevices(cfg.DRA)),
	)
	if err != nil {
		return nil, err
	}
	p := &Planner{
		config: cfg, filters: runner, turn: make(chan struct{}, 1),
		namespaces: cfg.Informers.Core().V1().Namespaces().Lister(),
		storage:    newStorage(cfg.Informers),
		profile:    readProfile(cfg),
	}
	forOwnNodes := *p
	forOwnNodes.config.IgnorePreferences = false
	p.forOwnNodes = &forOwnNodes
	p.forget = time.AfterFunc(indexLife, func() {
		p.turn <- struct{}{}
		p.bound, p.forOwnNodes.bound = nil, nil
		<-p.turn
	})
	// The timer would keep a whole simulated cluster in memory after its end.
	context.AfterFunc(ctx, func() { p.forget.Stop() })
	return p, nil
}

// Plan finds a node, existing or new, for each pod, or says why there is none.
// The order of the pods, pools and daemons changes nothing. The only error is that of ctx.
func (p *Planner) Plan(ctx context.Context, cluster snapshot.Snapshot, wanted demand.List) (Result, error) {
	if len(wanted) == 0 {
		return Result{}, ctx.Err()
	}
	select {
	case p.turn <- struct{}{}:
	case <-ctx.Done():
		return Result{}, ctx.Err()
	}
	defer func() {
		p.filters.Show(nil)
		p.onDemand = nil
		p.forget.Reset(indexLife)
		<-p.turn
	}()
	wanted, originals := confined(demand.Collection{Snapshot: &cluster, List: slices.Clone(wanted)}.From(p.config.Policies))
	p.onDemand = onDemandRules(wanted)
	p.filters.Reset(cluster.WithoutPlugins)
	d := p.draftWith(ctx, cluster, wanted, nil)
	// A node that is wanted for its own sake may as well suit the pods that would get no other.
	if len(d.result.Unplaced) > 0 && len(ownNodesOf(&cluster, d.result)) > 0 {
		d = p.suitOwnNodes(ctx, cluster, wanted, d)
	}
	d.placeYielding(wanted.Where(demand.Yields).Pods())
	if len(originals) > 0 {
		d.result = d.result.WithPods(originals)
	}
	slices.SortFunc(d.result.Unplaced, func(a, b Unplaced) int { return comparePods(a.Pod, b.Pod) })
	if err := ctx.Err(); err != nil {
		return Result{}, err
	}
	if refusal := p.filters.UsersRefusal; refusal != nil {
		d.result.PluginRefusal = fmt.Sprintf("plugin %s refuses: %s", refusal.Plugin(), refusal.Message())
	}
	return d.result, nil
}

// draftWith plans all but the demand that yields. Each stage plans on what those before it have bought and placed.
func (p *Planner) draftWith(ctx context.Context, cluster snapshot.Snapshot, wanted demand.List, chosen []NewNode) *draft {
	d := &draft{Planner: p, ctx: ctx, snapshot: cluster}
	d.accept(Result{NewNodes: chosen})
	d.buyNodes(wanted.Where(wantsNodes))
	d.placePods(wanted.Where(func(d *demand.Demand) bool { return d.NodesOf == "" && !d.Yields && !avoidsNodes(d) }))
	d.placeAvoiding(wanted.Where(avoidsNodes))
	return d
}

// profileHints are the plugin arguments that change what the filters will accept.
type profileHints struct {
	addedAffinity *corev1.NodeAffinity
	ignored       sets.Set[string]
	ignoredGroups []string
	defaultSpread *defaultSpread
}

func readProfile(cfg Config) profileHints {
	var hints profileHints
	for _, plugin := range cfg.Profile.PluginConfig {
		switch args := plugin.Args.(type) {
		case *config.NodeAffinityArgs:
			hints.addedAffinity = args.AddedAffinity
		case *config.NodeResourcesFitArgs:
			hints.ignored, hints.ignoredGroups = sets.New(args.IgnoredResources...), args.IgnoredResourceGroups
		case *config.PodTopologySpreadArgs:
			if args.DefaultingType == config.ListDefaulting && len(args.DefaultConstraints) > 0 {
				hints.defaultSpread = newDefaultSpread(args.DefaultConstraints, cfg.Informers)
			}
		}
	}
	return hints
}

// ignores reports whether the profile leaves an extended resource to someone else.
func (h profileHints) ignores(name corev1.ResourceName) bool {
	group, _, extended := strings.Cut(string(name), "/")
	return extended && (h.ignored.Has(string(name)) || slices.Contains(h.ignoredGroups, group))
}

package cluster

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/plugins/internal/admission"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
)

const (
	// observeEvery bounds how often daemon pods and nodes are read again while they keep changing.
	observeEvery = time.Second
	// labelsSettleAfter is how long agents get to label a new node.
	labelsSettleAfter = 5 * time.Minute
)

// daemonTracker keeps the set of daemons up to date with the DaemonSets, their
// admitted pods, and the nodes that they really run on.
type daemonTracker struct {
	cluster             *Cluster
	redefined, observed atomic.Bool

	mu      sync.Mutex
	set     *daemons.Set
	builtAt time.Time
}

func (t *daemonTracker) definitionsChanged()  { t.redefined.Store(true) }
func (t *daemonTracker) observationsChanged() { t.observed.Store(true) }

// Daemons returns the cluster's daemons. The pointer stays the same while they do.
func (c *Cluster) Daemons(logger klog.Logger) *daemons.Set {
	return c.daemons.get(logger, observeEvery)
}

// LatestDaemons is Daemons without the lag of observeEvery. It is for sizing new nodes, which cannot be put right later.
func (c *Cluster) LatestDaemons(logger klog.Logger) *daemons.Set {
	return c.daemons.get(logger, 0)
}

func (t *daemonTracker) get(logger klog.Logger, lag time.Duration) *daemons.Set {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.set == nil || t.redefined.Load() || (t.observed.Load() && time.Since(t.builtAt) >= lag) {
		t.redefined.Store(false)
		t.observed.Store(false)
		if built := t.build(logger); t.set == nil || !sameDaemons(built, t.set) {
			t.set = built
		}
		t.builtAt = time.Now()
	}
	return t.set
}

func sameDaemons(a, b *daemons.Set) bool {
	return a.Digest == b.Digest && slices.EqualFunc(a.All, b.All, func(x, y daemons.Daemon) bool {
		return x.SeenInPools.Equal(y.SeenInPools) && equality.Semantic.DeepEqual(x.Pod, y.Pod)
	})
}

func (t *daemonTracker) build(logger klog.Logger) *daemons.Set {
	daemonSets, _ := t.cluster.Informers.Apps().V1().DaemonSets().Lister().List(labels.Everything())
	slices.SortFunc(daemonSets, func(a, b *appsv1.DaemonSet) int {
		return strings.Compare(a.Namespace+"/"+a.Name, b.Namespace+"/"+b.Name)
	})
	built, booted, digest := &daemons.Set{}, t.bootedNodes(), fnv.New64a()
	for _, set := range daemonSets {
		if set.DeletionTimestamp != nil {
			continue
		}
		// Breakers hold this digest, so its form must stay.
		_, _ = fmt.Fprintf(digest, "{%s %d}", set.UID, set.Generation)
		admitted := indexedPods(t.cluster.pods, indexDaemon, set.Namespace+"/"+set.Name)
		all, lesson := daemons.Learn(set, t.admit(logger, set), admitted, booted, t.lessonOf(set))
		built.All, built.Lessons = append(built.All, all...), append(built.Lessons, lesson)
	}
	built.Digest = strconv.FormatUint(digest.Sum64(), 36)
	return built
}

func (t *daemonTracker) lessonOf(set *appsv1.DaemonSet) v1alpha1.LearnedDaemon {
	if t.set != nil {
		revision := daemons.Revision(set)
		if i := slices.IndexFunc(t.set.Lessons, func(known v1alpha1.LearnedDaemon) bool { return known.Revision == revision }); i >= 0 {
			return t.set.Lessons[i]
		}
	}
	return daemons.Recall(set, t.cluster.Pools.List())
}

func (t *daemonTracker) admit(logger klog.Logger, set *appsv1.DaemonSet) *corev1.Pod {
	template := daemons.Template(set)
	admitted, err := admission.AdmitIn(t.cluster.Informers, template)
	if err != nil {
		logger.V(2).Info("Sizing a DaemonSet from its bare template", "daemonSet", klog.KObj(set), "err", err)
	}
	return cmp.Or(admitted, template)
}

func (t *daemonTracker) bootedNodes() (booted []daemons.Booted) {
	nodes, _ := t.cluster.Informers.Core().V1().Nodes().Lister().List(labels.Everything())
	for _, node := range nodes {
		claim, ours := t.cluster.Claims.Get(seats.HostOf(node).Claim)
		if !ours {
			continue
		}
		asBought := &corev1.Node{}
		asBought.Name, asBought.Labels = node.Name, map[string]string{}
		maps.Copy(asBought.Labels, claim.Spec.Labels)
		for key, value := range node.Labels {
			if nodepool.IsDecidedByEC2(key) || key == corev1.LabelHostname {
				asBought.Labels[key] = value
			}
		}
		booted = append(booted, daemons.Booted{
			Node: node, AsBought: asBought, Settled: time.Since(node.CreationTimestamp.Time) > labelsSettleAfter,
		})
	}
	return booted
}

// Package simulation runs the real engine and scheduling plugins on a virtual clock, with a model of what surrounds
// them: the API server, workload controllers, kubelets, the launcher and EC2. It all happens on one goroutine, so the
// same input gives the same result.
package simulation

import (
	"cmp"
	"container/heap"
	"context"
	"math/rand/v2"
	"net/http"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/bill"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/timeline"
	"github.com/mortise-autoscaler/mortise/plugins/internal/profile"
)

// Start is when every simulation begins. It is a Monday, at midnight.
var Start = time.Date(2026, time.January, 5, 0, 0, 0, 0, time.UTC)

// Namespace holds the workloads, and stands for Mortise's own.
const Namespace = metav1.NamespaceDefault

// Config is what a Cluster is built from.
type Config struct {
	Pools       []inventory.Pool
	DaemonSets  []*appsv1.DaemonSet
	Commitments []*v1alpha1.Commitment
	Spot        Spot
	// Profile, Args and Plugins are the scheduler's.
	Profile schedulerconfig.KubeSchedulerProfile
	Args    profile.Args
	Plugins frameworkruntime.Registry
	// BootDelay is the time from a launch until its node opens.
	BootDelay time.Duration
}

// Cluster is a simulated cluster. Nothing in it is safe for concurrent use.
type Cluster struct {
	Config
	// API is its API server, through which anything may be read or changed between two calls of RunUntil.
	*API
	ctx    context.Context
	clock  *clocktesting.FakeClock
	random *rand.Rand
	timers timers
	err    error

	// scheduler is nil while none runs.
	scheduler *process
	rounds    int
	workloads map[string]*workload
	// unsettled are the workloads whose controllers have something to look at, in order.
	unsettled []*workload
	launcher
	spotMarket
	meter
	mishaps
}

// mishaps are where tests make things go wrong. As New sets them, nothing does.
type mishaps struct {
	// launch sees a new claim through to its open node.
	launch func(*v1alpha1.NodeClaim)
	// serveScheduler and otherAPI answer the scheduler's requests. lateBy is how long its next task takes to begin.
	serveScheduler server
	otherAPI       http.RoundTripper
	lateBy         func() time.Duration
	// preempt returns the node on which it has made room for a pod, or "".
	preempt func(*queue, fwk.CycleState, *corev1.Pod) string
}

// New returns a cluster without nodes or workloads. It lasts until the context ends.
func New(ctx context.Context, cfg Config) (*Cluster, error) {
	c := newCluster(ctx, cfg)
	c.startScheduler()
	for _, set := range cfg.DaemonSets {
		c.API.DaemonSets.create(set.DeepCopy())
	}
	c.publishPools()
	c.publishCommitments()
	c.startSpotMarket()
	return c, c.err
}

func newCluster(ctx context.Context, cfg Config) *Cluster {
	c := &Cluster{
		Config: cfg, ctx: ctx, clock: clocktesting.NewFakeClock(Start), random: rand.New(rand.NewPCG(1, 1)),
		workloads: map[string]*workload{},
	}
	c.API = newAPI(c.clock)
	c.stopPod = func(pod *corev1.Pod, isEviction bool) error { c.stop(pod, isEviction); return nil }
	c.mishaps = mishaps{
		launch: c.launchFirst, serveScheduler: c.serve, lateBy: func() time.Duration { return 0 },
		preempt: func(*queue, fwk.CycleState, *corev1.Pod) string { return "" },
	}
	c.Pods.watch(c.podChanged)
	c.startLauncher()
	c.Namespaces.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: Namespace}})
	return c
}

// Elapsed returns the time since the start.
func (c *Cluster) Elapsed() time.Duration { return c.clock.Since(Start) }

// RunUntil lets the time pass until so long after the start.
func (c *Cluster) RunUntil(elapsed time.Duration) error {
	for end := Start.Add(elapsed); c.err == nil && c.ctx.Err() == nil; {
		c.settle()
		next, due := end, end.Add(time.Second)
		if c.scheduler != nil {
			due = c.scheduler.engine.Due()
		}
		if len(c.timers.due) > 0 && c.timers.due[0].at.Before(next) {
			next = c.timers.due[0].at
		}
		switch now := c.clock.Now(); {
		case !due.After(now):
			c.scheduler.step()
		case due.Before(next):
			c.clock.SetTime(due)
		case len(c.timers.due) > 0 && !c.timers.due[0].at.After(end):
			c.clock.SetTime(next)
			for len(c.timers.due) > 0 && !c.timers.due[0].at.After(next) {
				heap.Pop(&c.timers).(timer).run()
			}
		default:
			c.clock.SetTime(end)
			return nil
		}
	}
	return cmp.Or(c.err, c.ctx.Err())
}

// settle lets the controllers and the scheduling cycle act, which takes them no time.
func (c *Cluster) settle() {
	for len(c.unsettled) > 0 || c.scheduler != nil && c.scheduler.queue.scheduleOne() {
		if len(c.unsettled) > 0 {
			next := c.unsettled[0]
			c.unsettled, next.isUnsettled = c.unsettled[1:], false
			c.reconcile(next)
		}
	}
}

// Run plays a timeline for some time, and returns the bill. progress is told how far it has come, from 0 to 1.
func Run(ctx context.Context, cfg Config, rows []timeline.Row, length time.Duration, progress func(float64)) (bill.Run, error) {
	const samples = 200
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	c, err := New(ctx, cfg)
	if err != nil {
		return bill.Run{}, err
	}
	// The engine is shown no row before its time.
	for _, row := range rows {
		c.after(row.At, func() { c.Apply(row) })
	}
	var taken []bill.Sample
	for i := range samples + 1 {
		if err := c.RunUntil(time.Duration(float64(length) * float64(i) / samples)); err != nil {
			return bill.Run{}, err
		}
		taken = append(taken, c.sample())
		progress(float64(i) / samples)
	}
	run := c.Bill()
	run.Samples = taken
	return run, nil
}

// fail ends the simulation if something that cannot fail has.
func (c *Cluster) fail(err error) { c.err = cmp.Or(c.err, err) }

func (c *Cluster) after(delay time.Duration, run func()) {
	c.timers.set++
	heap.Push(&c.timers, timer{c.clock.Now().Add(delay), c.timers.set, run})
}

type timer struct {
	at    time.Time
	order int
	run   func()
}

// timers is a heap. Those of one moment run in the order in which they were set.
type timers struct {
	due []timer
	set int
}

func (t *timers) Len() int      { return len(t.due) }
func (t *timers) Swap(i, j int) { t.due[i], t.due[j] = t.due[j], t.due[i] }
func (t *timers) Push(x any)    { t.due = append(t.due, x.(timer)) }

func (t *timers) Less(i, j int) bool {
	return cmp.Or(t.due[i].at.Compare(t.due[j].at), t.due[i].order-t.due[j].order) < 0
}

func (t *timers) Pop() any {
	last := t.due[len(t.due)-1]
	t.due = t.due[:len(t.due)-1]
	return last
}

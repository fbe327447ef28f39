package simulation

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/events"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/scheduler"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/engine"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
)

// process is one run of mortise-scheduler.
type process struct {
	clients
	cluster *Cluster
	ctx     context.Context
	kill    context.CancelFunc
	engine  *engine.Engine
	queue   *queue
	// tasks are what the engine has handed over to be run now.
	tasks []func()
}

// startScheduler starts one that knows only what the objects say.
func (c *Cluster) startScheduler() {
	p := &process{cluster: c}
	p.ctx, p.kill = context.WithCancel(c.ctx)
	p.clients = newClients(func(action clienttesting.Action) (runtime.Object, error) {
		// It may be killed in the middle of a task.
		if err := p.ctx.Err(); err != nil {
			return nil, err
		}
		return c.serveScheduler(action)
	})
	watches, api := newWatches(p.kube), p.kube.Config()
	for _, table := range c.tables {
		table.mirrorIn(&watches)
	}
	if c.otherAPI != nil {
		api.Transport = c.otherAPI
	}
	var err error
	if p.engine, err = engine.New(p.ctx, engine.Config{
		Kube: p.kube, Mortise: p.mortise, API: api, Informers: watches.informers, Own: watches.own, Optional: watches.optional,
		Recorders: func(string) events.EventRecorderLogger { return &events.FakeRecorder{} }, Tell: c.tell,
		Profile: c.Profile, Args: c.Args, Plugins: c.Plugins, Namespace: Namespace,
		Options: []scheduler.Option{scheduler.WithParallelism(1)},
		Clock:   c.clock, Random: c.random, Beside: p.runBeside,
	}); err != nil {
		c.fail(err)
		return
	}
	p.queue = newQueue(p)
	p.engine.Queue, p.engine.Scheduler.SchedulingQueue = p.queue, p.queue
	for _, table := range c.tables {
		table.catchUp()
	}
	c.scheduler = p
	c.fail(p.engine.Lead(p.ctx))
}

func (p *process) step() {
	p.cluster.rounds++
	p.engine.Step(p.ctx)
	p.runTasks()
}

func (p *process) runBeside(task func()) {
	if delay := p.cluster.lateBy(); delay == 0 {
		p.tasks = append(p.tasks, task)
	} else {
		p.cluster.after(delay, func() {
			p.tasks = append(p.tasks, task)
			p.runTasks()
		})
	}
}

func (p *process) runTasks() {
	for ; len(p.tasks) > 0 && p.ctx.Err() == nil; p.tasks = p.tasks[1:] {
		p.tasks[0]()
	}
	p.forgetCalls()
}

// tell writes refusals to their pods, since a move gives up on a successor that has one.
func (c *Cluster) tell(changes []seats.Change) {
	for _, change := range changes {
		pod := c.Pods.Get(keyOf(change.Pod))
		if change.IsOver || pod == nil || pod.Spec.NodeName != "" {
			continue
		}
		if _, shown := podutil.GetPodCondition(&pod.Status, v1alpha1.PodConditionNodePlanned); shown != nil ||
			change.Status == corev1.ConditionFalse {
			c.Pods.change(change.Pod, func(pod *corev1.Pod) {
				pod.Status.Conditions = []corev1.PodCondition{
					{Type: v1alpha1.PodConditionNodePlanned, Status: change.Status, Reason: change.Reason, Message: change.Message},
				}
			})
		}
	}
}

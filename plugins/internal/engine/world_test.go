package engine_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"reflect"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/scheme"
	flowcontrol "k8s.io/client-go/util/flowcontrol"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/ktesting"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	"k8s.io/kubernetes/pkg/controller/daemon"
	"k8s.io/kubernetes/pkg/controller/deployment"
	"k8s.io/kubernetes/pkg/controller/disruption"
	"k8s.io/kubernetes/pkg/controller/replicaset"
	"k8s.io/kubernetes/pkg/scheduler"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/utils/clock"
	coscheduling "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	mortisescheme "github.com/mortise-autoscaler/mortise/api/v1alpha1/client/clientset/scheme"
	mortiseinformers "github.com/mortise-autoscaler/mortise/api/v1alpha1/client/informers"
	"github.com/mortise-autoscaler/mortise/internal/gang"
	"github.com/mortise-autoscaler/mortise/internal/headroom"
	"github.com/mortise-autoscaler/mortise/internal/history"
	"github.com/mortise-autoscaler/mortise/internal/metrics"
	"github.com/mortise-autoscaler/mortise/internal/provreq"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
	"github.com/mortise-autoscaler/mortise/plugins/internal/engine"
	"github.com/mortise-autoscaler/mortise/plugins/internal/profile"
	"github.com/mortise-autoscaler/mortise/plugins/internal/status"
	"github.com/mortise-autoscaler/mortise/plugins/internal/upstream"
	"github.com/mortise-autoscaler/mortise/test/scenario"
)

const (
	bootTime  = 30 * time.Second
	readyTime = 10 * time.Second
	stopTime  = time.Second
	namespace = metav1.NamespaceDefault
)

func init() {
	// The scheduler listens for this signal, and the runtime cannot begin that on a fake clock.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGUSR2)
	// One of these sleeps by a time that all worlds would share.
	utilruntime.ErrorHandlers = nil
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// world is the engine with the real scheduling cycle and Kubernetes' real controllers, on a fake clock.
// launcher_test.go plays the launcher and the kubelets, and observe_test.go has what a test waits for.
type world struct {
	*testing.T
	*apiServer
	ctx context.Context
	// patience bounds each wait.
	patience time.Duration
	// config is the scheduler's file, if it has one.
	config     string
	stopEngine func()
	launcher   launcher
	launches   atomic.Int64
	events     eventLog
	// planTakes is how long each plan for a pod of the app "slow" takes.
	planTakes time.Duration
	// A plan that tries a pod of the app "stuck" on a new node waits for stuck, if that is set.
	stuck     atomic.Pointer[chan struct{}]
	isBlocked atomic.Bool
	// keepsHistory has the next engine write the events of internal/history.
	keepsHistory bool
	// These start what few tests need, since whatever runs makes time dearer.
	needDaemonSets, needBudgets, needDefaultScheduler func()
}

// run runs a test in a world that has one on-demand pool of m5 instances in one zone, which change may alter.
// The test fails if a node is left for the launcher to drain.
func run(t *testing.T, change func(*v1alpha1.NodePoolSpec), test func(*world)) {
	start(t, "", func(w *world) {
		pool := Require(Require(Pool("default"), v1alpha1.LabelInstanceFamily, "m5"), corev1.LabelTopologyZone, zones[0])
		if consolidating(pool, "10%"); change != nil {
			change(&pool.Spec)
		}
		w.patience = time.Hour
		w.set(func() { w.launcher.forbidsDrains = true })
		w.apply(pool)
		test(w)
	})
}

// start runs a test in a world that has no pool. args are the plugin's, in YAML.
func start(t *testing.T, args string, test func(*world)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		logger := ktesting.NewLogger(t, ktesting.NewConfig(ktesting.Verbosity(0)))
		ctx, cancel := context.WithCancel(klog.NewContext(t.Context(), logger))
		w := &world{T: t, apiServer: newAPIServer(), ctx: ctx, patience: 3 * time.Minute}
		// Whatever sleeps must wake before it can end.
		defer time.Sleep(3 * time.Minute)
		defer cancel()
		defer w.dumpIfFailed()
		if args != "" {
			w.config = filepath.Join(t.TempDir(), "scheduler.yaml")
			must(w, os.WriteFile(w.config, []byte(scenario.WithArgs(args).SchedulerConfig), 0o600))
		}
		w.apply(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})
		w.startControllers()
		w.startEngine()
		test(w)
	})
}

func (w *world) startEngine() {
	ctx, stop := context.WithCancel(w.ctx)
	kube, mortise, api := w.clients()
	written, args, err := profile.Load(w.config, unrulyName)
	factory := informers.NewSharedInformerFactory(must(kube, err), 0)
	conditions := status.NewConditions(kube, factory.Core().V1().Pods().Lister(), &w.events)
	// What upstream starts as it is built only keeps its metrics, at a cost of thousands of polls a second.
	building, built := context.WithCancel(ctx)
	defer built()
	e := must(engine.New(building, engine.Config{
		Own: mortiseinformers.NewSharedInformerFactory(mortise, 0), Tell: conditions.Tell,
		Clock: clock.RealClock{}, Random: rand.New(rand.NewPCG(uint64(time.Now().Unix()), 0)),
		Kube: upstream.WithDefiniteBindings(kube), Mortise: mortise, API: api, Informers: factory,
		Recorders: w.events.of, Profile: written, Args: args, Namespace: namespace,
		Plugins: frameworkruntime.Registry{unrulyName: func(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) {
			return &unrulyFilter{world: w}, nil
		}},
	}))
	if w.keepsHistory {
		e.Cache.Client.History = history.NewRecorder(kube, workloads.NewControllers(factory), "mortise-scheduler", metrics.SchedulerEvictions)
		go e.Cache.Client.History.Run(ctx)
	}
	e.Start(ctx, func(context.Context) error { return nil }, conditions.Run)
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	go must(e, e.Scheduler.WaitForHandlersSync(ctx)).Scheduler.Run(ctx)
	w.stopEngine = stop
}

func (w *world) restartEngine() {
	w.stopEngine()
	w.pass(15 * time.Second)
	w.startEngine()
}

func (w *world) startControllers() {
	kube, _, _ := w.clients()
	factory := informers.NewSharedInformerFactory(kube, 0)
	apps, core := factory.Apps().V1(), factory.Core().V1()
	later := func(start func()) func() {
		return sync.OnceFunc(func() {
			start()
			factory.Start(w.ctx.Done())
		})
	}
	w.needDefaultScheduler = later(func() { go must(scheduler.New(w.ctx, kube, factory, nil, w.events.of)).Run(w.ctx) })
	w.needDaemonSets = later(func() {
		go must(daemon.NewDaemonSetsController(w.ctx, apps.DaemonSets(), apps.ControllerRevisions(), core.Pods(), core.Nodes(),
			kube, flowcontrol.NewBackOff(time.Second, time.Minute))).Run(w.ctx, 1)
	})
	w.needBudgets = later(func() {
		go disruption.NewDisruptionController(w.ctx, core.Pods(), factory.Policy().V1().PodDisruptionBudgets(),
			core.ReplicationControllers(), apps.ReplicaSets(), apps.Deployments(), apps.StatefulSets(), kube, nil, nil, nil).Run(w.ctx, 1)
	})
	go replicaset.NewReplicaSetController(w.ctx, apps.ReplicaSets(), core.Pods(), kube, replicaset.BurstReplicas).Run(w.ctx, 1)
	go must(deployment.NewDeploymentController(w.ctx, apps.Deployments(), apps.ReplicaSets(), core.Pods(), kube)).Run(w.ctx, 1)
	w.startLauncher(factory)
	factory.Start(w.ctx.Done())
}

// pass lets time pass.
func (w *world) pass(length time.Duration) {
	time.Sleep(length)
	synctest.Wait()
}

// apply creates objects, or replaces the specs and annotations of those that exist.
func (w *world) apply(objects ...runtime.Object) {
	for _, object := range objects {
		switch object = object.DeepCopyObject(); typed := object.(type) {
		case *headroom.CapacityBuffer:
			w.optional.put(headroom.Resource.GroupVersionResource, object)
			continue
		case *coscheduling.PodGroup:
			w.optional.put(gang.Resource.GroupVersionResource, object)
			continue
		case *schedulingv1beta1.PodGroup:
			w.optional.put(gang.NativeResource.GroupVersionResource, object)
			continue
		case *provreq.ProvisioningRequest:
			w.optional.put(provreq.Resource.GroupVersionResource, object)
			continue
		case *policyv1.PodDisruptionBudget:
			w.needBudgets()
		case *appsv1.DaemonSet:
			w.needDaemonSets()
			w.needDefaultScheduler()
		case *appsv1.Deployment:
			if typed.Spec.Template.Spec.SchedulerName == corev1.DefaultSchedulerName {
				w.needDefaultScheduler()
			}
		}
		store, resource := w.storeOf(object)
		wanted := object.(metav1.Object)
		synctest.Wait()
		stored, err := store.Get(resource, wanted.GetNamespace(), wanted.GetName())
		if err != nil {
			must(w, store.Create(resource, object, wanted.GetNamespace()))
			continue
		}
		legacyscheme.Scheme.Default(object)
		stored.(metav1.Object).SetAnnotations(wanted.GetAnnotations())
		reflect.ValueOf(stored).Elem().FieldByName("Spec").Set(reflect.ValueOf(object).Elem().FieldByName("Spec"))
		must(w, store.Update(resource, stored, wanted.GetNamespace()))
	}
}

// remove deletes an object, without waiting for it to go.
func (w *world) remove(object runtime.Object) {
	store, resource := w.storeOf(object)
	synctest.Wait()
	must(w, store.Delete(resource, object.(metav1.Object).GetNamespace(), object.(metav1.Object).GetName()))
}

func (w *world) storeOf(object runtime.Object) (*versioned, schema.GroupVersionResource) {
	store := w.builtIn
	kinds, _, err := scheme.Scheme.ObjectKinds(object)
	if err != nil {
		store = w.own
		kinds, _, err = mortisescheme.Scheme.ObjectKinds(object)
	}
	resource, _ := meta.UnsafeGuessKindToResource(must(kinds, err)[0])
	return store, resource
}

// update changes an object, and returns nil if that has gone.
func update[T any](w *world, client interface {
	Get(context.Context, string, metav1.GetOptions) (*T, error)
	Update(context.Context, *T, metav1.UpdateOptions) (*T, error)
}, name string, change func(*T),
) (object *T) {
	if retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		if object, err = client.Get(w.ctx, name, metav1.GetOptions{}); err == nil {
			change(object)
			object, err = client.Update(w.ctx, object, metav1.UpdateOptions{})
		}
		return err
	}) != nil {
		return nil
	}
	return object
}

func (w *world) deploy(name string, replicas int32, cpu string, changes ...func(*corev1.PodSpec)) {
	created := Deployment(name, replicas, cpu, "0")
	for _, change := range changes {
		change(&created.Spec.Template.Spec)
	}
	w.apply(created)
}

func (w *world) scale(name string, replicas int32) {
	update(w, w.kube.AppsV1().Deployments(namespace), name, func(d *appsv1.Deployment) { d.Spec.Replicas = &replicas })
}

// switchDisruption sets the cluster-wide switch, or removes it for "".
func (w *world) switchDisruption(value string) {
	holder := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}
	if value != "" {
		holder.Annotations = map[string]string{v1alpha1.AnnotationDisruption: value}
	}
	w.apply(holder)
}

const unrulyName = "Unruly"

// unrulyFilter is a user's plugin that misbehaves for the pods of some apps.
type unrulyFilter struct {
	world *world
	woke  time.Time
}

func (*unrulyFilter) Name() string { return unrulyName }

func (f *unrulyFilter) Filter(_ context.Context, _ fwk.CycleState, pod *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	switch app, isNew := pod.Labels["app"], node.Node().UID == ""; {
	case app == "errs":
		return fwk.AsStatus(errors.New("the licence server is down"))
	case app == "panics":
		panic("index out of range")
	case app == "slow" && isNew && time.Now().After(f.woke):
		f.world.sleep(&f.world.planTakes)
		f.woke = time.Now()
	case app == "stuck" && isNew && f.world.stuck.Load() != nil:
		f.world.isBlocked.Store(true)
		<-*f.world.stuck.Load()
	}
	return nil
}

package record

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/mortise-autoscaler/mortise/internal/timeline"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
)

// ClusterWatcher records a cluster by listing and watching its pods, Deployments and StatefulSets.
type ClusterWatcher struct {
	Kube kubernetes.Interface
	// Length ends the recording. When 0, it lasts as long as a timeline may.
	Length time.Duration
	// Tell is given news for the person who waits.
	Tell func(string)
}

// CheckAccess fails at once where a watch would try again for ever.
func CheckAccess(ctx context.Context, kube kubernetes.Interface) error {
	one := metav1.ListOptions{Limit: 1}
	_, err := kube.CoreV1().Pods("").List(ctx, one)
	if err == nil {
		_, err = kube.AppsV1().Deployments("").List(ctx, one)
	}
	if err == nil {
		_, err = kube.AppsV1().StatefulSets("").List(ctx, one)
	}
	if err != nil {
		return fmt.Errorf("listing the pods, Deployments and StatefulSets of all namespaces: %w", err)
	}
	return nil
}

// Record writes each second's changes to out, until the context ends or Length has passed.
func (w ClusterWatcher) Record(ctx context.Context, out io.Writer) (*Summary, error) {
	factory := informers.NewSharedInformerFactoryWithOptions(w.Kube, 0, informers.WithTransform(trim))
	defer factory.Shutdown()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var mutex sync.Mutex
	r := newRecorder(out)
	if err := follow(ctx, factory, &mutex, r); err != nil {
		return nil, err
	}
	flush := func() error {
		mutex.Lock()
		defer mutex.Unlock()
		return r.flush(wallTime())
	}
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	err := flush()
	w.Tell("Recording. Ctrl-C ends it, and keeps what it has.")
	unanswered := make(chan time.Duration, 1)
	go func() { unanswered <- w.probe(ctx) }()
	for err == nil && ctx.Err() == nil && r.summary.Length < cmp.Or(w.Length, timeline.MaxLength) {
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
		err = flush()
	}
	stop()
	if length := <-unanswered; length > 0 {
		r.summary.cautions = []string{fmt.Sprintf("The cluster did not answer for about %s, so changes in that time are late or missing.", length)}
	}
	return &r.summary, err
}

// probe tells when the cluster stops answering, which a watch keeps to itself. It returns for how long it did.
func (w ClusterWatcher) probe(ctx context.Context) (unanswered time.Duration) {
	const period = 30 * time.Second
	wasAnswering, last := true, wallTime()
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		limited, cancel := context.WithTimeout(ctx, period)
		defer cancel()
		err := CheckAccess(limited, w.Kube)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			unanswered += wallTime().Sub(last).Round(time.Second)
		}
		if err != nil && wasAnswering {
			w.Tell("The cluster does not answer, and the recording waits for it: " + err.Error())
		} else if err == nil && !wasAnswering {
			w.Tell("The cluster answers again.")
		}
		wasAnswering, last = err == nil, wallTime()
	}, period)
	return unanswered
}

// wallTime drops the monotonic reading, which stands still while a laptop sleeps and the cluster does not.
func wallTime() time.Time { return time.Now().Round(0) }

// follow returns once the recorder has seen every object, and goes on until the context ends.
func follow(ctx context.Context, factory informers.SharedInformerFactory, mutex *sync.Mutex, r *recorder) error {
	handle := func(object any, isGone bool) {
		mutex.Lock()
		defer mutex.Unlock()
		seeObject(r, object, isGone)
	}
	handler := cache.ResourceEventHandlerFuncs{
		AddFunc: func(object any) { handle(object, false) },
		UpdateFunc: func(old, object any) {
			// After a break in the watch, a pod that was made again under its name comes as an update.
			if old.(metav1.Object).GetUID() != object.(metav1.Object).GetUID() {
				handle(old, true)
			}
			handle(object, false)
		},
		DeleteFunc: func(object any) { handle(object, true) },
	}
	starting, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var haveSynced []cache.InformerSynced
	for _, informer := range []cache.SharedIndexInformer{
		factory.Core().V1().Pods().Informer(), factory.Apps().V1().Deployments().Informer(), factory.Apps().V1().StatefulSets().Informer(),
	} {
		registration, err := informer.AddEventHandler(handler)
		if err := errors.Join(err, informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) { fail(err) })); err != nil {
			return err
		}
		haveSynced = append(haveSynced, registration.HasSynced)
	}
	factory.StartWithContext(ctx)
	if !cache.WaitForCacheSync(starting.Done(), haveSynced...) {
		return fmt.Errorf("watching the cluster: %w", context.Cause(starting))
	}
	return nil
}

func seeObject(r *recorder, object any, isGone bool) {
	scale := func(kind string, meta metav1.ObjectMeta, replicas *int32) {
		if isGone {
			replicas = nil
		}
		r.scale(workloads.Name{Kind: kind, Namespace: meta.Namespace, Name: meta.Name}, replicas)
	}
	switch object := object.(type) {
	case cache.DeletedFinalStateUnknown:
		seeObject(r, object.Obj, true)
	case *appsv1.Deployment:
		scale(kindDeployment, object.ObjectMeta, object.Spec.Replicas)
	case *appsv1.StatefulSet:
		scale(kindStatefulSet, object.ObjectMeta, object.Spec.Replicas)
	case *corev1.Pod:
		if r.see(object, wallTime()); isGone {
			r.forget(object.UID, wallTime())
		}
	}
}

// trim drops the largest parts that are never read, since the pods of a large cluster would take gigabytes.
func trim(object any) (any, error) {
	if meta, ok := object.(metav1.Object); ok {
		meta.SetManagedFields(nil)
	}
	if pod, ok := object.(*corev1.Pod); ok {
		for i := range pod.Spec.Containers {
			pod.Spec.Containers[i].Env, pod.Spec.Containers[i].VolumeMounts = nil, nil
		}
	}
	return object, nil
}

package publisher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/conditions"
	"github.com/mortise-autoscaler/mortise/internal/spotrisk"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
	"github.com/mortise-autoscaler/mortise/launcher/internal/nodeclass"
	"github.com/mortise-autoscaler/mortise/launcher/internal/pricing"
	"github.com/mortise-autoscaler/mortise/launcher/internal/uninstall"
)

const (
	publisherWorkers = 4
	parallelWrites   = 8
)

// Config is what a Publisher needs.
type Config struct {
	Cluster   *kube.Cluster
	Classes   *nodeclass.Resolver
	Market    *pricing.Market
	Shortages *pricing.Shortages
	Lessons   *Lessons
	Guard     *uninstall.Guard
	Region    string
	// SpotHistory may be nil.
	SpotHistory *spotrisk.History
	// Release deletes what was made in AWS for a class that is about to go.
	Release func(context.Context, *v1alpha1.EC2NodeClass)
}

// Publisher writes each class's CatalogSlices, status and finalizer.
type Publisher struct {
	Config
	queue *kube.Queue

	mu      sync.Mutex
	classes map[string]*publication
}

// publication orders the writers of one class, and holds what they wrote that the cache may not show yet.
type publication struct {
	sync.Mutex
	written map[string]*v1alpha1.CatalogSlice
	// startTime is when the last publication that succeeded began.
	startTime time.Time
	predicted prediction
}

// New returns a publisher that follows classes, pools and slices.
func New(config Config) (*Publisher, error) {
	p := &Publisher{Config: config, queue: kube.NewQueue("catalog"), classes: map[string]*publication{}}
	return p, errors.Join(
		kube.Watch(p.Cluster.Classes, func(before, after *v1alpha1.EC2NodeClass) { p.Enqueue(cmp.Or(after, before).Name) }),
		kube.Watch(p.Cluster.Slices, func(before, after *v1alpha1.CatalogSlice) { p.Enqueue(cmp.Or(after, before).Spec.NodeClass) }),
		kube.Watch(p.Cluster.Pools, func(before, after *v1alpha1.NodePool) {
			if before != nil && after != nil && before.UID == after.UID && before.Generation == after.Generation {
				return
			}
			p.Enqueue(cmp.Or(before, after).Spec.Template.Spec.NodeClassRef.Name)
			p.Enqueue(cmp.Or(after, before).Spec.Template.Spec.NodeClassRef.Name)
		}),
		kube.Watch(p.Cluster.Claims, func(before, after *v1alpha1.NodeClaim) {
			if groupOf(before) != groupOf(after) {
				p.enqueueGrouped()
			}
			if after != nil {
				return
			}
			p.Lessons.Retire(before)
			if class := p.Cluster.Class(before.Spec.NodeClass); class != nil && class.DeletionTimestamp != nil {
				p.Enqueue(class.Name)
			}
		}),
	)
}

func groupOf(claim *v1alpha1.NodeClaim) string {
	if claim == nil {
		return ""
	}
	return claim.Status.PlacementGroupID
}

// enqueueGrouped publishes the classes that have a placement group, which several may share, since its zones depend on what it holds.
func (p *Publisher) enqueueGrouped() {
	for _, class := range p.Cluster.AllClasses() {
		if class.Spec.PlacementGroupSelector != nil {
			p.Enqueue(class.Name)
		}
	}
}

// Enqueue publishes a class soon.
func (p *Publisher) Enqueue(class string) { p.queue.Add(class) }

// Run publishes until the context ends.
func (p *Publisher) Run(ctx context.Context) { p.queue.Run(ctx, publisherWorkers, p.Publish) }

// Publish brings a class's slices up to date, and then its status.
func (p *Publisher) Publish(ctx context.Context, name string) error {
	asked := time.Now()
	p.mu.Lock()
	if p.classes[name] == nil {
		p.classes[name] = &publication{written: map[string]*v1alpha1.CatalogSlice{}}
	}
	published := p.classes[name]
	p.mu.Unlock()
	published.Lock()
	defer published.Unlock()
	// In a storm of interruptions, one publication serves all who were waiting when it began.
	if published.startTime.After(asked) {
		return nil
	}
	start := time.Now()
	err := p.publish(ctx, name, published)
	if err == nil {
		published.startTime = start
	}
	return err
}

func (p *Publisher) publish(ctx context.Context, name string, published *publication) error {
	classes := p.Cluster.Mortise.MortiseV1alpha1().EC2NodeClasses()
	class := p.Cluster.Class(name)
	if class == nil {
		p.Lessons.forget(name)
		published.predicted = prediction{}
		return p.writeSlices(ctx, name, published, nil)
	}
	if p.Cluster.CanGo(class) {
		if slices.Contains(class.Finalizers, v1alpha1.Finalizer) {
			p.Release(ctx, class)
		}
		if err := p.Guard.Sync(ctx); err != nil {
			return err
		}
		return kube.SetFinalizer(ctx, classes, class, false)
	}
	if class.DeletionTimestamp == nil && !slices.Contains(class.Finalizers, v1alpha1.Finalizer) {
		return kube.SetFinalizer(ctx, classes, class, true)
	}
	resolved := p.Classes.Get(name)
	if resolved == nil {
		return nil
	}
	// A class that is not ready keeps its last slices, which describe the nodes that it has.
	pools := p.Cluster.PoolsOfClass(name)
	catalog := &v1alpha1.CatalogStatus{NodePools: map[string]int64{}, Slices: int32(len(p.Cluster.SlicesOfClass(name)))}
	for _, pool := range pools {
		catalog.NodePools[pool.Name] = pool.Generation
	}
	if why, _ := resolved.NotReady(); why == "" {
		published.predicted = p.predict(published.predicted, resolved, pools)
		wanted := p.build(published.predicted)
		if err := p.writeSlices(ctx, name, published, wanted); err != nil {
			return err
		}
		catalog.Slices = int32(len(wanted))
	}
	return p.writeStatus(ctx, class, resolved, catalog)
}

func (p *Publisher) writeSlices(ctx context.Context, class string, published *publication, wanted map[string]*v1alpha1.CatalogSlice) error {
	cached := map[string]*v1alpha1.CatalogSlice{}
	for _, slice := range p.Cluster.SlicesOfClass(class) {
		cached[slice.Name] = slice
	}
	var writes errgroup.Group
	writes.SetLimit(parallelWrites)
	var mu sync.Mutex
	written := map[string]*v1alpha1.CatalogSlice{}
	for name, want := range wanted {
		have, ours := cached[name], published.written[name]
		if sameSlice(have, want) && (ours == nil || sameSlice(ours, want)) {
			continue
		}
		// The cache disagrees with our last write. Only the API server can say whether it lags.
		if ours != nil && (have == nil || have.ResourceVersion != ours.ResourceVersion) {
			have = nil
		}
		writes.Go(func() error {
			result, err := p.writeSlice(ctx, have, want, have == nil && ours != nil)
			mu.Lock()
			defer mu.Unlock()
			written[name] = cmp.Or(result, ours)
			return err
		})
	}
	for name := range cached {
		if wanted[name] == nil {
			writes.Go(func() error {
				return kube.IgnoreGone(p.Cluster.Mortise.MortiseV1alpha1().CatalogSlices().Delete(ctx, name, metav1.DeleteOptions{}))
			})
		}
	}
	err := writes.Wait()
	published.written = written
	if err != nil {
		return fmt.Errorf("publishing the catalog of EC2NodeClass %s: %w", class, err)
	}
	return nil
}

func (p *Publisher) writeSlice(ctx context.Context, have, want *v1alpha1.CatalogSlice, stale bool) (result *v1alpha1.CatalogSlice, err error) {
	client := p.Cluster.Mortise.MortiseV1alpha1().CatalogSlices()
	raced := func(err error) bool {
		return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
	}
	err = retry.OnError(retry.DefaultRetry, raced, func() error {
		if stale {
			if have, err = client.Get(ctx, want.Name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
				have = nil
			} else if err != nil {
				return err
			}
		}
		stale = true
		switch {
		case have == nil:
			result, err = client.Create(ctx, want, metav1.CreateOptions{})
		case sameSlice(have, want):
			result, err = have, nil
		default:
			next := have.DeepCopy()
			next.Spec = want.Spec
			delete(next.Annotations, annotationLessons)
			next.Labels, next.Annotations = merged(next.Labels, want.Labels), merged(next.Annotations, want.Annotations)
			result, err = client.Update(ctx, next, metav1.UpdateOptions{})
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return result, nil
}

func merged(theirs, ours map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, theirs)
	maps.Copy(all, ours)
	return all
}

func sameSlice(have, want *v1alpha1.CatalogSlice) bool {
	return have != nil && have.Labels[v1alpha1.LabelNodeClass] == want.Spec.NodeClass &&
		have.Annotations[annotationLessons] == want.Annotations[annotationLessons] &&
		slices.EqualFunc(have.Spec.InstanceTypes, want.Spec.InstanceTypes, sameType) &&
		equality.Semantic.DeepEqual(have.Spec.SpotHistory, want.Spec.SpotHistory)
}

// sameType avoids reflection, since every change compares a thousand types.
func sameType(a, b v1alpha1.InstanceType) bool {
	return a.Name == b.Name && a.Learned == b.Learned && a.CPUScore == b.CPUScore && slices.EqualFunc(a.Offerings, b.Offerings, sameOffering) &&
		maps.Equal(a.Labels, b.Labels) && maps.Equal(a.VolumeLimits, b.VolumeLimits) &&
		(len(a.Devices)+len(b.Devices) == 0 || equality.Semantic.DeepEqual(a.Devices, b.Devices)) &&
		maps.EqualFunc(a.Capacity, b.Capacity, resource.Quantity.Equal) && maps.EqualFunc(a.Allocatable, b.Allocatable, resource.Quantity.Equal)
}

func sameOffering(a, b v1alpha1.Offering) bool {
	sameTimes := a.RetryTime.Equal(b.RetryTime) && a.ReclaimTime.Equal(b.ReclaimTime)
	a.RetryTime, a.ReclaimTime = b.RetryTime, b.ReclaimTime
	return sameTimes && a == b
}

func (p *Publisher) writeStatus(ctx context.Context, class *v1alpha1.EC2NodeClass, resolved *nodeclass.Resolved, catalog *v1alpha1.CatalogStatus) error {
	next := class.DeepCopy()
	shown, current := next.Status.Conditions, resolved.Conditions()
	if !meta.IsStatusConditionTrue(current, v1alpha1.ConditionStalled) {
		meta.RemoveStatusCondition(&shown, v1alpha1.ConditionStalled)
	}
	for _, condition := range current {
		condition.ObservedGeneration = resolved.Class.Generation
		conditions.Set(&shown, condition)
	}
	next.Status = statusOf(resolved)
	next.Status.Conditions, next.Status.Catalog, next.Status.PlacementGroup = shown, catalog, p.Classes.Occupancy(resolved).Group
	if equality.Semantic.DeepEqual(class.Status, next.Status) {
		return nil
	}
	_, err := p.Cluster.Mortise.MortiseV1alpha1().EC2NodeClasses().UpdateStatus(ctx, next, metav1.UpdateOptions{})
	// The change that caused a conflict brings us back.
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("updating the status of EC2NodeClass %s: %w", class.Name, err)
	}
	before := meta.FindStatusCondition(class.Status.Conditions, v1alpha1.ConditionReady)
	if ready := meta.FindStatusCondition(shown, v1alpha1.ConditionReady); before == nil || before.Message != ready.Message {
		klog.FromContext(ctx).Info("EC2NodeClass changed", "ec2NodeClass", klog.KObj(class), "ready", ready.Status, "message", ready.Message)
		if ready.Status == metav1.ConditionFalse {
			p.Cluster.Events.Event(class, corev1.EventTypeWarning, ready.Reason, ready.Message)
		}
	}
	return nil
}

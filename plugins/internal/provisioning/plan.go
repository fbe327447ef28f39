package provisioning

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/gang"
	"github.com/mortise-autoscaler/mortise/internal/metrics"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
	"github.com/mortise-autoscaler/mortise/plugins/internal/successors"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

const (
	// createRetry is the pause after the API server has refused a claim.
	createRetry = 5 * time.Second
	// catalogWait is how long a new or changed pool may hold up planning. Without
	// it, pods applied together with their pool would get another pool's nodes.
	catalogWait = 10 * time.Second
	// classWait is the same for a pool whose class does not exist, which is more likely a mistake.
	classWait = time.Second
)

type notice struct {
	pool, class int64
	at          time.Time
}

// plan finds room for the unseated pods. It reports false if it had to put that off.
func (r *round) plan(ctx context.Context) (bool, error) {
	r.batchRefill()
	batchWait := r.waitForBatch(r.view.ExpectsOtherPods(r.Args.WorkloadWait.Duration))
	catalogWait := r.waitForCatalog()
	demand, twins := r.demand()
	if wantsStatic := r.wantsStaticNodes(); len(demand) == 0 && !wantsStatic {
		return true, nil
	}
	if wait := max(batchWait, catalogWait); wait > 0 {
		r.lookAgainIn(wait)
		return false, nil
	}

	start := time.Now()
	result, err := r.planConfined(ctx, demand)
	if err == nil && twins.haveHope(result.Unplaced) {
		demand = append(demand, twins.rest...)
		result, err = r.planConfined(ctx, demand)
	}
	if err != nil {
		return false, fmt.Errorf("planning %d pods: %w", len(demand), err)
	}
	metrics.PlanDuration.Since(start)
	logger := klog.FromContext(ctx)
	logger.V(2).Info("Planned", "pods", len(demand), "newNodes", len(result.NewNodes), "unplaced", len(result.Unplaced), "duration", time.Since(start))

	if twins.isWhole {
		r.plannedWhole = r.view.Now
	}
	r.noteRefusals(logger, demand, result)
	r.disbandShort(result.Unplaced)
	_, err = r.Carry(ctx, r.view, r.ledger, result)
	if err != nil && !writes.OnlyConflicts(err) {
		// The text names a claim, which differs on every try, so only the cause is told.
		message := "A NodeClaim could not be created, and will be tried again: " + causeOf(err)
		refused := refusal{reason: v1alpha1.ReasonClaimNotCreated, message: message, supply: r.view.Supply, made: time.Now(), expires: r.view.Now.Add(createRetry)}
		for _, node := range result.NewNodes {
			if node.Pool.Spec.Replicas != nil {
				r.shortfalls[node.Pool.Name] = refused
			}
			for _, pod := range node.Pods {
				r.refusals[r.Cluster.Keys.Of(pod)] = refused
			}
		}
	}
	// The next view publishes the new seats and tells the pods.
	r.lookAgainIn(0)
	return true, err
}

// planConfined keeps the successors of leaving pods to the CPU architectures that they are known to run on.
func (r *round) planConfined(ctx context.Context, demand []*corev1.Pod) (planner.Result, error) {
	if len(r.view.Architectures) == 0 {
		return r.Planner.Plan(ctx, r.snapshotFor(demand), demand)
	}
	confined, originals := make([]*corev1.Pod, len(demand)), map[*corev1.Pod]*corev1.Pod{}
	for i, pod := range demand {
		confined[i] = successors.Confined(pod, r.view.Architectures[r.Cluster.Keys.Of(pod)])
		originals[confined[i]] = pod
	}
	result, err := r.Planner.Plan(ctx, r.snapshotFor(demand), confined)
	return result.WithPods(originals), err
}

// noteRefusals replaces the refusals of the pods that were planned, and those of the static pools.
func (r *round) noteRefusals(logger klog.Logger, planned []*corev1.Pod, result planner.Result) {
	now, probe, earlier := time.Now(), r.nextRetry(r.view.Now.Add(oldRefusalExpires)), maps.Clone(r.refusals)
	refuse := func(reason, message string, earlier refusal) refusal {
		refused := refusal{reason: reason, message: message, supply: r.view.Supply, made: now}.renewing(earlier)
		if probe.Before(refused.expires) {
			refused.expires = probe
		}
		return refused
	}
	for _, pod := range planned {
		delete(r.refusals, r.Cluster.Keys.Of(pod))
	}
	for _, unplaced := range result.Unplaced {
		logger.V(4).Info("No node for pod", "pod", klog.KObj(unplaced.Pod), "reason", unplaced.Reason, "message", unplaced.Message)
		key := r.Cluster.Keys.Of(unplaced.Pod)
		r.refusals[key] = refuse(unplaced.Reason, unplaced.Message, earlier[key])
	}
	clear(r.shortfalls)
	for _, short := range result.Shortfalls {
		r.shortfalls[short.Pool] = refuse(short.Reason, short.Message, refusal{})
	}
}

func causeOf(err error) string {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return "the scheduler's log has the error"
	}
	if details := status.Status().Details; details != nil && details.Name != "" {
		return strings.ReplaceAll(status.Error(), details.Name, "...")
	}
	return status.Error()
}

// snapshotFor closes the nodes on which the planner would misjudge some of the pods.
func (r *round) snapshotFor(demand []*corev1.Pod) snapshot.Snapshot {
	variant := r.view.Snapshot()
	variant.Gangs = map[string]gang.Gang{}
	for name, g := range r.view.Gangs {
		variant.Gangs[name] = g.Gang
	}
	for node := range variant.AllNodes {
		keys := r.view.Barred[r.view.Node(node.Name()).Host]
		node.Closed = node.Closed || len(keys) > 0 && slices.ContainsFunc(demand, func(pod *corev1.Pod) bool { return keys.Has(r.Cluster.Keys.Of(pod)) })
	}
	return variant
}

func (r *round) barredByHost() map[seats.Host]sets.Set[seats.Key] {
	maps.DeleteFunc(r.barred, func(_ bar, until time.Time) bool { return r.view.Now.After(until) })
	byHost := map[seats.Host]sets.Set[seats.Key]{}
	for place := range r.barred {
		byHost[place.host] = byHost[place.host].Union(sets.New(place.key))
	}
	return byHost
}

func (r *round) waitForCatalog() (wait time.Duration) {
	maps.DeleteFunc(r.noticed, func(name string, _ notice) bool { return r.view.Pool(name) == nil })
	for _, pool := range r.view.Pools {
		if since, limit := r.sinceChange(pool); pool.Unsettled {
			wait = max(wait, limit-since)
		}
	}
	return wait
}

func (r *round) sinceChange(pool *cluster.Pool) (since, limit time.Duration) {
	current, limit := notice{pool: pool.NodePool.Generation, at: r.view.Now}, classWait
	if pool.Class != nil {
		current.class, limit = pool.Class.Generation, catalogWait
	}
	if known := r.noticed[pool.NodePool.Name]; known.pool == current.pool && known.class == current.class {
		current = known
	}
	r.noticed[pool.NodePool.Name] = current
	return r.view.Now.Sub(current.at), limit
}

package explain

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/diagnose"
	"github.com/mortise-autoscaler/mortise/internal/headroom"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/internal/provreq"
)

// overview answers "why is nothing happening?".
type overview struct {
	NodePools int `json:"nodePools"`
	// Nodes counts those that Mortise has launched or is launching.
	Nodes   int        `json:"nodes"`
	Pending int        `json:"pending"`
	Groups  []podGroup `json:"groups"`
	// NodeClaims are those that are starting, leaving or in trouble.
	NodeClaims []Claim            `json:"nodeClaims"`
	Rolls      []Roll             `json:"rolls"`
	Findings   []diagnose.Finding `json:"findings"`

	now time.Time
}

// Cluster explains the whole cluster, with the pods of one namespace, or of all for "".
func (e Explainer) Cluster(ctx context.Context, namespace string) (printing.Report, error) {
	objects, gaps, err := e.Read(ctx, "", "Pod", "Node", "DaemonSet", "NodePool", "EC2NodeClass", "CatalogSlice", "NodeClaim", "PriorityClass",
		headroom.Kind, provreq.Kind)
	if err != nil {
		return nil, err
	}
	// "No pod is pending" must never rest on pods that could not be listed.
	if len(gaps) > 0 && gaps[0].Reason == ReasonCannotRead {
		return nil, fmt.Errorf("%s\nIf you can read only one namespace, explain a pod or a workload there", gaps[0].Message)
	}
	if len(gaps) == 0 {
		if gaps, err = e.Stopped(ctx); err != nil {
			return nil, err
		}
	}
	objects.Pods = slices.DeleteFunc(objects.Pods, func(pod *corev1.Pod) bool { return namespace != "" && pod.Namespace != namespace })
	asked, err := e.Asked(ctx, objects)
	if err != nil {
		return nil, err
	}
	gaps = slices.Concat(gaps, asked, checked(objects).BesideKarpenter(e.karpenter(ctx)))
	return newOverview(objects, gaps, e.Now), nil
}

// newOverview puts the findings that it is given, which explain everything else, first.
func newOverview(objects *inventory.Objects, findings []diagnose.Finding, now time.Time) *overview {
	pending := slices.DeleteFunc(slices.Clone(objects.Pods), func(pod *corev1.Pod) bool { return !inventory.IsPending(pod) })
	cluster := checked(objects)
	findings = append(findings, Unhealthy(objects.Claims, now)...)
	if len(pending) == 0 {
		findings = append(findings, diagnose.NothingPending())
	}
	if len(objects.Pools) == 0 {
		findings = append(findings, diagnose.Finding{Reason: v1alpha1.ReasonNoNodePool, Message: "There is no NodePool, so nothing can be bought. Create one, or convert Karpenter's with mortise convert."})
	}
	for _, pool := range cluster.Pools {
		findings = append(findings, poolFindings(pool, now)...)
	}
	findings = append(findings, bufferFindings(objects.Buffers)...)
	findings = append(findings, requestFindings(objects.Requests)...)
	return &overview{
		NodePools: len(objects.Pools), Nodes: len(objects.Claims), Pending: len(pending),
		Groups: groupPods(pending, servedSchedulers(objects.Pods)), NodeClaims: Unsettled(objects.Claims),
		Rolls:    Rolls(objects.Pools, objects.Claims),
		Findings: append(append([]diagnose.Finding{}, findings...), diagnose.Check(cluster)...), now: now,
	}
}

// poolFindings returns what the scheduler has written against a pool.
func poolFindings(pool inventory.Pool, now time.Time) []diagnose.Finding {
	var findings []diagnose.Finding
	add := func(reason, message string) {
		object := "NodePool " + pool.Name
		findings = append(findings, diagnose.Finding{Reason: reason, Objects: []string{object}, Message: object + ": " + message})
	}
	conditions := pool.Status.Conditions
	// Of a pool that matches no type, diagnose has more to say.
	if meta.IsStatusConditionFalse(conditions, v1alpha1.ConditionReady) && (pool.Class == nil || len(pool.Admitted()) > 0) {
		add(v1alpha1.ReasonNodePoolNotReady, poolState(pool).line(now))
	}
	if met := meta.FindStatusCondition(conditions, v1alpha1.ConditionReplicasMet); met != nil && met.Status == metav1.ConditionFalse {
		add(met.Reason, met.Message)
	}
	for _, breaker := range pool.Status.Breakers {
		add(v1alpha1.ReasonLaunchesPaused, describeBreaker(breaker, now))
	}
	// A freeze has a finding of its own.
	if held := meta.FindStatusCondition(conditions, v1alpha1.ConditionDisruptible); held != nil && held.Status == metav1.ConditionFalse &&
		held.Reason != v1alpha1.ReasonFrozen {
		add(held.Reason, "moves are held: "+held.Message)
	}
	return findings
}

// bufferFindings returns the buffers that lack some of their room.
func bufferFindings(buffers []*headroom.CapacityBuffer) (findings []diagnose.Finding) {
	for _, buffer := range buffers {
		if state := meta.FindStatusCondition(buffer.Status.Conditions, headroom.ConditionProvisioning); state != nil && state.Status == metav1.ConditionFalse {
			object := headroom.Kind + " " + inventory.Key(buffer)
			findings = append(findings, diagnose.Finding{Reason: state.Reason, Objects: []string{object}, Message: object + ": " + state.Message})
		}
	}
	return findings
}

// requestFindings returns the requests that lack room, and have not given up.
func requestFindings(requests []*provreq.ProvisioningRequest) (findings []diagnose.Finding) {
	for _, r := range requests {
		state := meta.FindStatusCondition(r.Status.Conditions, provreq.ConditionProvisioned)
		if r.IsServed() && !r.IsOver() && state != nil && state.Status == metav1.ConditionFalse {
			findings = append(findings, diagnose.Finding{
				Reason: state.Reason, Objects: []string{r.Describe()}, Message: r.Describe() + ": " + state.Message,
			})
		}
	}
	return findings
}

// Print implements printing.Report.
func (o *overview) Print(page *printing.Page) {
	page.Linef(printing.Strong, "%s pending; %s from %s", printing.Count(o.Pending, "pod"), printing.Count(o.Nodes, "node"), printing.Count(o.NodePools, "NodePool"))
	PrintRolls(page, o.Rolls, waitingShown, o.now)
	PrintFindings(page, o.Findings)
	printGroups(page, o.Groups, o.now)
	PrintClaims(page, "Under way", o.NodeClaims, o.now)
}

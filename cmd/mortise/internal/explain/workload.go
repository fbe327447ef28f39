package explain

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/diagnose"
	"github.com/mortise-autoscaler/mortise/internal/handover"
	"github.com/mortise-autoscaler/mortise/internal/history"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
)

// workloadReport explains a pod, or the pods of a workload.
type workloadReport struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Pods      int    `json:"pods"`
	Pending   int    `json:"pending"`
	// CannotCreate is the controller's own account of pods that the API server refuses it.
	CannotCreate *Statement `json:"cannotCreate,omitempty"`
	// LeftAlone says why none of its pods is moved for now.
	LeftAlone string     `json:"leftAlone,omitempty"`
	Groups    []podGroup `json:"groups"`
	// Evictions are those of a workload's pods, oldest first. A pod has its own, and those that it may have followed.
	Evictions []history.PodRecord `json:"evictions"`
	// NodeClaims hold seats for the pending pods.
	NodeClaims []Claim            `json:"nodeClaims"`
	Findings   []diagnose.Finding `json:"findings"`

	now time.Time
}

// Pod explains one pod, even one that has lately been evicted.
func (e Explainer) Pod(ctx context.Context, namespace, name string) (printing.Report, error) {
	pod, missing := e.Client.Kube.CoreV1().Pods(namespace).Get(ctx, name, metav1.GetOptions{})
	if missing != nil && !apierrors.IsNotFound(missing) {
		return nil, missing
	}
	records, gaps, err := e.evictions(ctx, namespace)
	if err != nil {
		return nil, err
	}
	report := &workloadReport{Kind: "Pod", Namespace: namespace, Name: name, Findings: gaps}
	if missing == nil {
		report.Evictions = slices.DeleteFunc(records, func(record history.PodRecord) bool { return !concerns(record, pod) })
		return report, e.explainPods(ctx, report, []*corev1.Pod{pod})
	}
	report.Evictions = slices.DeleteFunc(records, func(record history.PodRecord) bool { return record.Pod != name })
	if len(report.Evictions) == 0 {
		return nil, inNamespace(missing, namespace)
	}
	return report, e.explainPods(ctx, report, nil)
}

// Workload explains the pods of an object of any kind, named as kubectl names it.
func (e Explainer) Workload(ctx context.Context, resource, namespace, name string) (printing.Report, error) {
	owners, err := e.newOwners(namespace)
	if err != nil {
		return nil, err
	}
	target, err := owners.find(ctx, resource, name)
	if err != nil {
		return nil, err
	}
	objects, err := e.Client.Read(ctx, namespace, "Pod")
	if err != nil {
		return nil, err
	}
	var pods []*corev1.Pod
	for _, pod := range objects.Pods {
		isOwn, err := owners.controls(ctx, target.UID, workloads.ControllerOf(pod))
		if err != nil {
			return nil, err
		}
		if isOwn {
			pods = append(pods, pod)
		}
	}
	records, gaps, err := e.evictions(ctx, namespace)
	if err != nil {
		return nil, err
	}
	report := &workloadReport{Kind: target.Kind, Namespace: namespace, Name: name, Findings: gaps}
	for _, record := range records {
		isOwn, err := owners.controls(ctx, target.UID, record.Controller)
		if err != nil {
			return nil, err
		}
		// A Deployment's old ReplicaSet may have gone.
		if isOwn || record.Workload == (workloads.Name{Kind: target.Kind, Namespace: namespace, Name: name}).String() {
			report.Evictions = append(report.Evictions, record)
		}
	}
	if failure := statementOf(target.Status.Conditions, string(appsv1.DeploymentReplicaFailure), Statement{}); failure.Reason != "" {
		report.CannotCreate = &failure
	}
	return report, e.explainPods(ctx, report, pods)
}

func (e Explainer) explainPods(ctx context.Context, report *workloadReport, pods []*corev1.Pod) error {
	report.now, report.Pods = e.Now, len(pods)
	report.Groups, report.NodeClaims = groupPods(pods, servedSchedulers(pods)), []Claim{}
	report.Evictions = append([]history.PodRecord{}, report.Evictions...)
	withoutRequests := diagnose.CheckedCluster{Pods: pods}.WithoutRequests()
	report.Findings = append([]diagnose.Finding{}, slices.Concat(report.Findings, withoutRequests)...)
	for _, pod := range pods {
		why, _ := handover.LeftAlone(pod, e.Now)
		report.LeftAlone = max(report.LeftAlone, why)
	}
	pending := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !inventory.IsPending(pod) })
	if report.Pending = len(pending); len(pending) == 0 {
		return nil
	}

	objects, gaps, err := e.Read(ctx, "", "NodeClaim", "NodePool", "EC2NodeClass", "CatalogSlice", "Node", "DaemonSet")
	if err != nil {
		return err
	}
	stopped, err := e.Stopped(ctx)
	if err != nil {
		return err
	}
	report.Findings = slices.Concat(gaps, stopped, report.Findings)
	owners := seatOwners(pending)
	for _, claim := range objects.Claims {
		if slices.ContainsFunc(claim.Spec.Seats, func(seat v1alpha1.Seat) bool { return owners.Has(seat.Owner) }) {
			report.NodeClaims = append(report.NodeClaims, Summarize(claim))
		}
	}
	// Without the DaemonSets, every pool would seem to lack its device plugin.
	if len(gaps) == 0 {
		objects.Pods = pending
		report.Findings = append(report.Findings, checked(objects).DevicesAwaited()...)
	}
	report.Findings = append([]diagnose.Finding{}, report.Findings...)
	return nil
}

// Print implements printing.Report.
func (r *workloadReport) Print(page *printing.Page) {
	title := "Recent evictions"
	if r.Kind == "Pod" && r.Pods == 0 {
		page.Linef(printing.Strong, "Pod %s/%s of %s has gone", r.Namespace, r.Name, r.Evictions[len(r.Evictions)-1].Workload)
	} else if r.Kind == "Pod" {
		title = "Evictions of this pod, or of those that it followed"
		group := r.Groups[0]
		page.Linef(group.style(), "Pod %s/%s: %s", r.Namespace, r.Name, group.headline(r.now))
		if len(group.Nodes) > 0 {
			page.Paragraph("  ", "On "+group.Nodes[0]+". See mortise explain node "+group.Nodes[0])
		}
		if group.Message != "" {
			page.Paragraph("  ", diagnose.PoolByPool(group.Message))
		}
	} else {
		page.Linef(printing.Strong, "%s %s/%s: %s, %s pending", r.Kind, r.Namespace, r.Name, printing.Count(r.Pods, "pod"), printing.Number(r.Pending))
		if r.CannotCreate != nil {
			page.Paragraph("  ", "Its controller cannot create pods, and no node is bought for those. "+r.CannotCreate.line(r.now))
		} else if r.Pods == 0 {
			page.Paragraph("  ", "It has no pod, so there is nothing to buy. If you expected pods, read its events with kubectl describe.")
		}
		printGroups(page, r.Groups, r.now)
	}
	if r.LeftAlone != "" {
		page.Paragraph("  ", r.LeftAlone+".")
	}
	printEvictions(page, title, r.Evictions, r.now)
	PrintClaims(page, "Seats are held on", r.NodeClaims, r.now)
	PrintFindings(page, r.Findings)
}

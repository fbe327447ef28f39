package explain

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/mortise-autoscaler/mortise/internal/diagnose"
	"github.com/mortise-autoscaler/mortise/internal/history"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
)

// evictions returns the records of a namespace's pods, or of all for "". Missing rights are a finding.
func (e Explainer) evictions(ctx context.Context, namespace string) ([]history.PodRecord, []diagnose.Finding, error) {
	records, err := history.Pods(ctx, e.Client.Kube, namespace)
	if apierrors.IsForbidden(err) {
		return nil, []diagnose.Finding{{Reason: ReasonCannotRead, Message: "Cannot tell which pods were evicted: " + err.Error()}}, nil
	}
	return records, nil, err
}

// concerns reports whether a record is of a pod, or of one that it may have been created to replace. Nothing in
// Kubernetes links the two, so but for a StatefulSet's pod this goes by the time.
func concerns(record history.PodRecord, pod *corev1.Pod) bool {
	// Times are cut to the second, and come from two clocks. A Job's controller waits for the old pod to stop.
	const skew, controllerLag = 2 * time.Second, time.Minute
	if record.Pod == pod.Name {
		return true
	}
	if record.Workload != workloads.NameOf(pod).String() || record.Controller == nil || record.Controller.Kind == "StatefulSet" {
		return false
	}
	from, until := record.Time.Time, record.Time.Add(time.Duration(record.GraceSeconds)*time.Second)
	if !record.HandoverTime.IsZero() {
		from = record.HandoverTime.Time
	}
	if record.Controller.Kind == "ReplicaSet" {
		until = from
	}
	created := pod.CreationTimestamp.Time
	return !created.Before(from.Add(-skew)) && !created.After(until.Add(controllerLag))
}

// printEvictions tells together of the pods that left one node in one way, the latest first.
func printEvictions(page *printing.Page, title string, records []history.PodRecord, now time.Time) {
	const shown = 10
	var latest []history.PodRecord
	pods := map[string][]string{}
	for _, record := range slices.Backward(records) {
		fate := record.Sentence("")
		if pods[fate] = append(pods[fate], record.Pod); len(pods[fate]) == 1 {
			latest = append(latest, record)
		}
	}
	if len(latest) > 0 {
		page.Heading(printing.Strong, "%s", title)
	}
	for _, record := range latest[:min(len(latest), shown)] {
		names := pods[record.Sentence("")]
		who := "pod " + names[0]
		if len(names) > 1 {
			who = fmt.Sprintf("%s (%s)", printing.Count(len(names), "pod"), printing.Some(names, 3))
		}
		page.Paragraph(fmt.Sprintf("  %s ago: ", Age(record.Time, now)), printing.Safe(record.Sentence(who)))
	}
	if more := len(latest) - shown; more > 0 {
		page.Linef(printing.Plain, "  And %s; -o json has all.", printing.Count(more, "more group"))
	}
}

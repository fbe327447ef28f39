// Package explain says why a live cluster is as it is. It reads what the
// scheduler and the launcher wrote, and never plans.
package explain

import (
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/internal/diagnose"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/printing"
)

// The reasons of findings that only a live cluster can have.
const (
	ReasonNotInstalled        = "NotInstalled"
	ReasonSchedulerNotRunning = "SchedulerNotRunning"
	ReasonLauncherNotRunning  = "LauncherNotRunning"
	ReasonCannotRead          = "CannotRead"
)

// Explainer explains one cluster at one moment.
type Explainer struct {
	Client *inventory.Client
	Now    time.Time
}

// Statement is a reason, its message and its start, as a condition has them.
type Statement struct {
	Reason  string      `json:"reason"`
	Message string      `json:"message,omitempty"`
	Since   metav1.Time `json:"since,omitzero"`
}

func statementOf(conditions []metav1.Condition, conditionType string, otherwise Statement) Statement {
	return ptr.Deref(statementFrom(meta.FindStatusCondition(conditions, conditionType)), otherwise)
}

func statementFrom(c *metav1.Condition) *Statement {
	if c == nil {
		return nil
	}
	return &Statement{Reason: c.Reason, Message: c.Message, Since: c.LastTransitionTime}
}

// headline returns the reason and how long it has held, such as "LimitReached for 3m".
func (s Statement) headline(now time.Time) string {
	if s.Since.IsZero() {
		return s.Reason
	}
	return s.Reason + " for " + Age(s.Since, now)
}

func (s Statement) line(now time.Time) string {
	if s.Message == "" {
		return s.headline(now)
	}
	return s.headline(now) + ": " + s.Message
}

// Age returns the time since a moment as kubectl writes it. The cluster's clock may be ahead of ours.
func Age(since metav1.Time, now time.Time) string {
	return duration.HumanDuration(max(0, now.Sub(since.Time)))
}

// field adds a labelled line, unless it has no text.
func field(page *printing.Page, label, text string) {
	if text != "" {
		page.Paragraph(fmt.Sprintf("%-12s", label), text)
	}
}

// PrintFindings adds a section for the findings, if there are any.
func PrintFindings(page *printing.Page, findings []diagnose.Finding) {
	printFindings(page, "Findings", findings)
}

func printFindings(page *printing.Page, title string, findings []diagnose.Finding) {
	var points []string
	for _, finding := range findings {
		points = append(points, finding.Reason+": "+finding.Message)
	}
	page.List(title, points)
}

// Read takes missing CRDs and missing rights as findings: what could be read may still answer the question.
func (e Explainer) Read(ctx context.Context, namespace string, kinds ...string) (*inventory.Objects, []diagnose.Finding, error) {
	objects, err := e.Client.Read(ctx, namespace, kinds...)
	switch {
	case apierrors.IsNotFound(err):
		return objects, []diagnose.Finding{{Reason: ReasonNotInstalled, Message: "Mortise is not installed in this cluster: its CustomResourceDefinitions are missing."}}, nil
	case apierrors.IsForbidden(err):
		return objects, []diagnose.Finding{{Reason: ReasonCannotRead, Message: "Part of the cluster could not be read: " + err.Error()}}, nil
	}
	return objects, nil, err
}

// SystemNamespace is Mortise's own, which has the two leases.
const SystemNamespace = "mortise-system"

// Stopped returns a finding for the scheduler and for the launcher if no copy of it holds its lease.
func (e Explainer) Stopped(ctx context.Context) ([]diagnose.Finding, error) {
	findings := []diagnose.Finding{}
	for _, part := range []struct{ name, reason, consequence string }{
		{"mortise-scheduler", ReasonSchedulerNotRunning, "Mortise's pods are not scheduled, no node is bought or removed, and the reasons shown may be out of date"},
		{"mortise-launcher", ReasonLauncherNotRunning, "no node is launched, drained or terminated, and new nodes take no pods"},
	} {
		lease, err := e.Client.Kube.CoordinationV1().Leases(SystemNamespace).Get(ctx, part.name, metav1.GetOptions{})
		switch {
		case apierrors.IsForbidden(err):
			return append(findings, diagnose.Finding{Reason: ReasonCannotRead, Message: "Cannot tell whether Mortise is running: " + err.Error()}), nil
		case apierrors.IsNotFound(err):
			lease = nil
		case err != nil:
			return nil, fmt.Errorf("reading the lease %s: %w", part.name, err)
		}
		if why := whyStopped(lease, e.Now); why != "" {
			findings = append(findings, diagnose.Finding{Reason: part.reason, Objects: []string{"Lease " + SystemNamespace + "/" + part.name}, Message: fmt.Sprintf(
				"%s is not running (%s), so %s. See kubectl -n %s describe deployment %[1]s.", part.name, why, part.consequence, SystemNamespace)})
		}
	}
	return findings, nil
}

func whyStopped(lease *coordinationv1.Lease, now time.Time) string {
	if lease == nil || lease.Spec.RenewTime == nil {
		return "it has never held its lease, unless it runs with leader election off"
	}
	renewed := metav1.NewTime(lease.Spec.RenewTime.Time)
	if ptr.Deref(lease.Spec.HolderIdentity, "") == "" {
		return "it gave up its lease " + Age(renewed, now) + " ago"
	}
	if now.Sub(renewed.Time) > time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))*time.Second {
		return "it last renewed its lease " + Age(renewed, now) + " ago"
	}
	return ""
}

// checked returns what diagnose looks at.
func checked(o *inventory.Objects) diagnose.CheckedCluster {
	served := servedSchedulers(o.Pods)
	return diagnose.CheckedCluster{
		Pools: o.PublishedPools(), Nodes: o.Nodes, DaemonSets: o.DaemonSets, Pods: o.Pods, PriorityClasses: o.PriorityClasses,
		IsServed: func(pod *corev1.Pod) bool { return served.Has(pod.Spec.SchedulerName) },
	}
}

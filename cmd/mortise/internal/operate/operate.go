// Package operate has the everyday actions of the command line. Each only sets or removes an annotation, so that the
// same can be done from Git, and says what Mortise will do about it.
package operate

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mortise-autoscaler/mortise/cmd/mortise/internal/explain"
	"github.com/mortise-autoscaler/mortise/internal/diagnose"
	"github.com/mortise-autoscaler/mortise/internal/printing"
)

// ClusterOperator changes one cluster at one moment.
type ClusterOperator struct {
	explain.Explainer
	// DryRun has the API server check each change, and store none.
	DryRun bool
}

// Report is what was changed, or would be.
type Report struct {
	DryRun bool `json:"dryRun"`
	// Object is as in "Node NAME". Value is absent where the annotation is removed.
	Object     string `json:"object"`
	Annotation string `json:"annotation"`
	Value      string `json:"value,omitempty"`
	// Effect is what Mortise does about it.
	Effect string `json:"effect"`
	// Findings are what else bears on that.
	Findings []diagnose.Finding `json:"findings"`
}

// Print implements printing.Report.
func (r *Report) Print(page *printing.Page) {
	page.Paragraph("", r.Effect)
	page.Gap()
	set, remove := "Set", "Removed"
	if r.DryRun {
		set, remove = "Dry run, so nothing was changed. It would set", "Dry run, so nothing was changed. It would remove"
	}
	if r.Value == "" {
		page.Linef(printing.Faint, "%s %s from %s.", remove, r.Annotation, r.Object)
	} else {
		page.Linef(printing.Faint, "%s %s=%s on %s.", set, r.Annotation, r.Value, r.Object)
	}
	explain.PrintFindings(page, r.Findings)
}

func (r *Report) note(reason, format string, args ...any) {
	r.Findings = append(r.Findings, diagnose.Finding{Reason: reason, Message: fmt.Sprintf(format, args...)})
}

// patch is a JSON merge patch. A nil annotation is removed.
type patch struct {
	Metadata struct {
		Annotations map[string]*string `json:"annotations"`
	} `json:"metadata"`
	Spec *cordon `json:"spec,omitempty"`
}

type cordon struct {
	Unschedulable bool `json:"unschedulable"`
}

// patch returns the one that makes the report's change.
func (r *Report) patch() (p patch) {
	if p.Metadata.Annotations = map[string]*string{r.Annotation: nil}; r.Value != "" {
		p.Metadata.Annotations[r.Annotation] = &r.Value
	}
	return p
}

type patcher[T any] interface {
	Patch(ctx context.Context, name string, as types.PatchType, data []byte, options metav1.PatchOptions, subresources ...string) (T, error)
}

// apply makes a report's change, and adds to the report whether Mortise is running to act on it.
func apply[T any](ctx context.Context, o ClusterOperator, client patcher[T], name string, change patch, r *Report) error {
	// Whatever can fail comes first, so that an error means that nothing was changed.
	stopped, err := o.Stopped(ctx)
	if err != nil {
		return err
	}
	options := metav1.PatchOptions{FieldManager: "mortise"}
	if r.DryRun, r.Findings = o.DryRun, append(stopped, r.Findings...); o.DryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	data, _ := json.Marshal(change) // Its type cannot fail.
	if _, err := client.Patch(ctx, name, types.MergePatchType, data, options); err != nil {
		return fmt.Errorf("annotating %s: %w", r.Object, err)
	}
	return nil
}

func (o ClusterOperator) applyToNamespace(ctx context.Context, name string, r *Report) error {
	r.Object = "Namespace " + name
	return apply[*corev1.Namespace](ctx, o, o.Client.Kube.CoreV1().Namespaces(), name, r.patch(), r)
}

// after returns the moment a length of time from now, rounded up to the second that an annotation can hold.
func (o ClusterOperator) after(length time.Duration) time.Time {
	return o.Now.Add(length + time.Second - 1).Truncate(time.Second)
}

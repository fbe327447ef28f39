// Package statuschecks shows EC2's failed status checks as conditions of nodes. The scheduler decides on their repair.
package statuschecks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
)

const reasonCheckFailed = "StatusCheckFailed"

// checksOf has the checks behind each condition.
var checksOf = map[corev1.NodeConditionType][]cloud.StatusCheck{
	v1alpha1.NodeConditionInstanceReachable: {cloud.CheckSystem, cloud.CheckInstance},
	v1alpha1.NodeConditionVolumesReachable:  {cloud.CheckVolumes},
}

// HealthReporter keeps the conditions current.
type HealthReporter struct {
	Cluster  *kube.Cluster
	Cloud    *cloud.Client
	Interval time.Duration
}

// Run reports until the context ends.
func (r *HealthReporter) Run(ctx context.Context) {
	for last := ""; kube.Sleep(ctx, r.Interval); {
		// A policy that lacks the right would otherwise fill the log.
		err := r.report(ctx)
		if err != nil && err.Error() != last && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Could not report EC2's status checks")
		}
		last = fmt.Sprint(err)
	}
}

func (r *HealthReporter) report(ctx context.Context) error {
	claims := r.Cluster.AllClaims()
	if len(claims) == 0 {
		return nil
	}
	// Without an answer the conditions go: an instance may have recovered, and must not be replaced on old news.
	failed, err := r.Cloud.FailedChecks(ctx)
	errs := []error{err}
	for _, claim := range claims {
		if node := r.Cluster.NodeOfInstance(claim.Status.InstanceID); node != nil {
			errs = append(errs, r.show(ctx, node, failed[claim.Status.InstanceID]))
		}
	}
	return errors.Join(errs...)
}

// conditionPatch is one entry of a strategic merge patch, which leaves the kubelet's conditions alone.
type conditionPatch struct {
	corev1.NodeCondition
	Directive string `json:"$patch,omitempty"`
}

func (r *HealthReporter) show(ctx context.Context, node *corev1.Node, failed []cloud.StatusCheck) error {
	var patch struct {
		Metadata struct {
			// UID fails the patch if another node has taken the name.
			UID types.UID `json:"uid,omitempty"`
		} `json:"metadata"`
		Status struct {
			Conditions []conditionPatch `json:"conditions"`
		} `json:"status"`
	}
	patch.Metadata.UID = node.UID
	for kind, checks := range checksOf {
		first := slices.IndexFunc(checks, func(check cloud.StatusCheck) bool { return slices.Contains(failed, check) })
		isShown := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == kind })
		change := conditionPatch{NodeCondition: corev1.NodeCondition{Type: kind}}
		switch {
		case isShown == (first >= 0):
			continue
		case isShown:
			change.Directive = "delete"
		default:
			change.Status, change.Reason, change.LastTransitionTime = corev1.ConditionFalse, reasonCheckFailed, metav1.Now()
			change.Message = fmt.Sprintf("%s fails EC2's %s status check", kube.InstanceID(node), checks[first])
			r.Cluster.Events.Event(node, corev1.EventTypeWarning, reasonCheckFailed, change.Message)
		}
		patch.Status.Conditions = append(patch.Status.Conditions, change)
	}
	if len(patch.Status.Conditions) == 0 {
		return nil
	}
	data, err := json.Marshal(patch)
	if err == nil {
		_, err = r.Cluster.Kube.CoreV1().Nodes().PatchStatus(ctx, node.Name, data)
	}
	if kube.IgnoreGone(err) != nil {
		return fmt.Errorf("patching the status of Node %s: %w", node.Name, err)
	}
	return nil
}

package leave

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

func TestAnOperatorsPodNeedsMortiseForWhatItSelectsButNotForTheFence(t *testing.T) {
	pod := &corev1.Pod{Spec: corev1.PodSpec{
		SchedulerName: v1alpha1.SchedulerName, NodeSelector: map[string]string{v1alpha1.LabelManaged: "true"},
	}}
	why := func() string {
		return needsMortise(&snapshot.Snapshot{}, workloads.Workload{}, pod, v1alpha1.SchedulerName)
	}
	if got := why(); got != "" {
		t.Errorf("with only the fence, got %q", got)
	}
	pod.Spec.NodeSelector[v1alpha1.LabelNodePool] = "databases"
	if got := why(); !strings.Contains(got, v1alpha1.LabelNodePool) {
		t.Errorf("with a selector for a pool, got %q", got)
	}
}

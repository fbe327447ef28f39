package gang

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// dialects are the labels and annotations by which other schedulers know a gang's members.
var dialects = []struct{ key, project string }{
	{"scheduling.k8s.io/group-name", "Volcano"},
	{"scheduling.volcano.sh/group-name", "Volcano"},
	{"scheduling.volcano.sh/group-min-member", "Volcano"},
	{"yunikorn.apache.org/task-groups", "YuniKorn"},
	{"yunikorn.apache.org/task-group-name", "YuniKorn"},
	{"pod-group-name", "KAI"},
	{"kai.scheduler/queue", "KAI"},
	{"gang.scheduling.koordinator.sh/name", "Koordinator"},
	{"godel.bytedance.com/pod-group-name", "Gödel"},
	{"armadaproject.io/gangId", "Armada"},
	{"pod-group.scheduling.sigs.k8s.io", "an old scheduler-plugins"},
	{"pod-group.scheduling.sigs.k8s.io/name", "an old scheduler-plugins"},
}

// Unread warns of a pod that is marked as a gang's member only in a way that Mortise does not read, or returns "".
func Unread(pod *corev1.Pod) string {
	if Of(pod) != "" {
		return ""
	}
	for _, dialect := range dialects {
		if pod.Annotations[dialect.key] != "" || pod.Labels[dialect.key] != "" {
			return fmt.Sprintf("Mortise does not read the gangs of %s (%s), so it may buy nodes for a part of this one. "+
				"Put the pods in a PodGroup with the label %s, or with spec.schedulingGroup", dialect.project, dialect.key, Label)
		}
	}
	return ""
}

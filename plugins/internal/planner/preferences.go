package planner

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/mortise-autoscaler/mortise/internal/nodeselect"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/options"
)

func (r *run) preferredNodeTerms(pod *corev1.Pod) []corev1.PreferredSchedulingTerm {
	if r.config.IgnorePreferences {
		return nil
	}
	terms := nodeselect.Preferred(&pod.Spec)
	if added := r.profile.addedAffinity; added != nil {
		terms = slices.Concat(terms, added.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	return terms
}

func (rr ruleReader) readNodePreferences(c *class) {
	for _, term := range rr.preferredNodeTerms(c.pod) {
		key := string(appendMessage(nil, &term))
		if rr.preferred[key] == nil {
			terms := []corev1.NodeSelectorTerm{term.Preference}
			selector, err := nodeaffinity.NewNodeSelector(&corev1.NodeSelector{NodeSelectorTerms: terms})
			if err != nil {
				// No node can be said to meet it, so it is dropped like any other that none meets.
				continue
			}
			suitable := matching(rr.market.All, selector, term.Preference)
			rr.preferred[key] = &use{nodes: selector, options: suitable, weight: termWeight(term.Weight)}
		}
		rr.add(c, rr.preferred[key])
	}
}

// matching returns the options of some lines that the selector of one term accepts.
func matching(lines options.Set, selector *nodeaffinity.NodeSelector, term corev1.NodeSelectorTerm) options.Set {
	matches := func(_ options.NodeOption, sample fwk.NodeInfo) bool { return selector.Match(sample.Node()) }
	return options.Partition(lines, nodeselect.Keys(term.MatchExpressions), matches)[true]
}

func isReplica(pod *corev1.Pod) bool {
	controller := metav1.GetControllerOfNoCopy(pod)
	return controller != nil && controller.Kind != "Job" && controller.Kind != "DaemonSet"
}

func (rr ruleReader) readReplicaSpread(c *class) {
	if !isReplica(c.pod) {
		return
	}
	var keys []string
	owner, _ := labelOf(c.pod, ownerKey)
	largestPart := 1.0
	if rr.config.RequireReplicaSpread {
		keys = []string{corev1.LabelHostname, corev1.LabelTopologyZone}
	} else if rr.parted.Has(owner) {
		keys, largestPart = []string{corev1.LabelHostname}, rr.largestPart
	}
	for i, key := range keys {
		rule := rr.ruleFor("replicas|"+key+"|"+owner, rule{
			kind: notAllIn, scope: rr.scopeOf(key),
			matches: func(pod *corev1.Pod) bool {
				other, _ := labelOf(pod, ownerKey)
				return other == owner && pod.DeletionTimestamp == nil
			},
		}, []lookup{{ownerKey, []string{owner}}})
		u := &use{rule: rule, weight: replicaWeight - i}
		rr.add(c, u)
		replicas := len(rule.counted)
		for _, member := range rule.members {
			replicas += len(member.pods)
		}
		u.most = max(1, min(replicas-1, int(math.Ceil(largestPart*float64(replicas)))))
	}
}

package disruption

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/hypothetical"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// arrangement is where the pods are, for judging the rules that no filter
// enforces. It can only refuse a move; the filters stay the judge of fit.
type arrangement struct {
	nodes []*corev1.Node
	pods  []placed
	// groups are the pods that have rules, by owner. One owner's pods have the same.
	groups []*ownerPods
	byPod  map[*corev1.Pod]*ownerPods
	// byLabel is filled one key at a time.
	byLabel map[string]map[string][]placed
}

type placed struct {
	pod  *corev1.Pod
	node *corev1.Node
}

type ownerPods struct {
	pods []placed
	// rules are read when first needed.
	rules []rule
}

// layout is where the pods would be after a move. The zero value is where they are.
type layout struct {
	moved  map[*corev1.Pod]*corev1.Node
	bought []*corev1.Node
	gone   map[*corev1.Node]bool
}

func (l layout) nodeOf(p placed) *corev1.Node {
	if node := l.moved[p.pod]; node != nil {
		return node
	}
	return p.node
}

func (d *decision) arrangement() *arrangement {
	if d.rules != nil {
		return d.rules
	}
	p := &arrangement{
		pods: make([]placed, 0, d.podCount), byPod: map[*corev1.Pod]*ownerPods{}, byLabel: map[string]map[string][]placed{},
	}
	byOwner := map[string]*ownerPods{}
	for _, node := range d.candidates {
		if node.Leaving || node.isChosen {
			continue
		}
		p.nodes = append(p.nodes, node.Info.Node())
		for _, info := range node.Info.GetPods() {
			here := placed{info.GetPod(), node.Info.Node()}
			if here.pod.DeletionTimestamp != nil {
				continue
			}
			if p.pods = append(p.pods, here); !hasRules(&here.pod.Spec) {
				continue
			}
			owner := snapshot.Owner(here.pod)
			if byOwner[owner] == nil {
				byOwner[owner] = &ownerPods{}
				p.groups = append(p.groups, byOwner[owner])
			}
			byOwner[owner].pods, p.byPod[here.pod] = append(byOwner[owner].pods, here), byOwner[owner]
		}
	}
	d.rules = p
	return p
}

// selected returns the pods that a selector matches in some namespaces, or in all if there are none.
func (p *arrangement) selected(selector labels.Selector, namespaces []string) (found []placed) {
	among := p.pods
	requirements, isSelectable := selector.Requirements()
	if !isSelectable {
		return nil
	}
	for _, r := range requirements {
		if values := r.ValuesUnsorted(); len(values) == 1 && (r.Operator() == selection.Equals || r.Operator() == selection.In) {
			if fewer := p.withLabel(r.Key())[values[0]]; len(fewer) < len(among) {
				among = fewer
			}
		}
	}
	for _, each := range among {
		if selects(selector, namespaces, each.pod) {
			found = append(found, each)
		}
	}
	return found
}

func selects(selector labels.Selector, namespaces []string, pod *corev1.Pod) bool {
	return (namespaces == nil || slices.Contains(namespaces, pod.Namespace)) && selector.Matches(labels.Set(pod.Labels))
}

func (p *arrangement) withLabel(key string) map[string][]placed {
	if p.byLabel[key] == nil {
		p.byLabel[key] = map[string][]placed{}
		for _, each := range p.pods {
			if value, isSet := each.pod.Labels[key]; isSet {
				p.byLabel[key][value] = append(p.byLabel[key][value], each)
			}
		}
	}
	return p.byLabel[key]
}

// selectorOf narrows a selector to the pod's own values of some keys. One that does not parse selects nothing.
func selectorOf(written *metav1.LabelSelector, pod *corev1.Pod, ownKeys []string) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(written)
	if err != nil {
		return labels.Nothing()
	}
	for _, key := range ownKeys {
		if value, isSet := pod.Labels[key]; isSet {
			own, _ := labels.SelectorFromValidatedSet(labels.Set{key: value}).Requirements()
			selector = selector.Add(own...)
		}
	}
	return selector
}

// dropUnmet takes from a successor the preferences that its pod does without now. The planner would pay to meet them.
func (p *arrangement) dropUnmet(pod *corev1.Pod, node *Candidate, successor *corev1.PodSpec) {
	g := p.byPod[pod]
	if g == nil {
		return
	}
	isCopied := false
	for _, r := range slices.Backward(p.rulesOf(g)) {
		if r.drop == nil || r.isMet(placed{pod, node.Info.Node()}) {
			continue
		}
		if !isCopied {
			successor.Affinity, isCopied = successor.Affinity.DeepCopy(), true
			successor.TopologySpreadConstraints = slices.Clone(successor.TopologySpreadConstraints)
		}
		r.drop(successor)
	}
}

// worsened names a rule that holds now and would not after a trial's move, whether its own pods move or others do.
func (p *arrangement) worsened(t *trial, ignorePreferences bool) Verdict {
	if len(p.groups) == 0 {
		return Verdict{}
	}
	after := p.after(t)
	touched, samples := map[*ownerPods]bool{}, map[string]*corev1.Pod{}
	for pod := range after.moved {
		touched[p.byPod[pod]], samples[pod.Namespace+"/"+labels.Set(pod.Labels).String()] = true, pod
	}
	moved := slices.Collect(maps.Values(samples))
	for _, g := range p.groups {
		for _, r := range p.rulesOf(g) {
			if ignorePreferences && !r.isRequired {
				continue
			}
			if (touched[g] || slices.ContainsFunc(moved, r.selects)) && r.isWorse(after) {
				return Verdict{v1alpha1.ReasonPreference,
					fmt.Sprintf("a move would break %s of %s, which holds now", r.name, snapshot.Owner(g.pods[0].pod))}
			}
		}
	}
	return Verdict{}
}

func (p *arrangement) after(t *trial) layout {
	after := layout{moved: map[*corev1.Pod]*corev1.Node{}, gone: map[*corev1.Node]bool{}}
	for _, node := range t.nodes {
		after.gone[node.Info.Node()] = true
	}
	for _, placement := range t.plan.Placements {
		node := p.nodes[slices.IndexFunc(p.nodes, func(n *corev1.Node) bool { return n.Name == placement.Node })]
		for _, pod := range placement.Pods {
			after.moved[pod] = node
		}
	}
	for i, bought := range t.plan.NewNodes {
		// No real node can have this name.
		node := hypothetical.Node(fmt.Sprintf("new/%d", i), bought.Labels, nil, nil)
		after.bought = append(after.bought, node)
		for _, pod := range bought.Pods {
			after.moved[pod] = node
		}
	}
	return after
}

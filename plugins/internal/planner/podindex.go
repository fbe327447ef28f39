package planner

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/options"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
)

// indexLife is how long the index outlives the last plan.
const indexLife = time.Minute

// podIndex finds the pods of existing nodes. It outlives a plan, and takes in only the nodes that have changed.
type podIndex struct {
	daemons *options.Daemons
	records map[string]*record
	// entered are this plan's records in order, and before the last plan's.
	entered, before []*record
	// taken counts the records ever taken in, and plan the plans.
	taken, plan int
	// byLabel is built for a key when a rule first asks for it.
	byLabel map[string]map[string][]entry
	// antiAffinity are the different required anti-affinity terms.
	antiAffinity map[string]*heldTerm
	// domains has, for the first few scopes, the domains of the records that were asked about, by number.
	domains map[string]*[]*string
}

// record is one version of a node.
type record struct {
	node       *corev1.Node
	generation int64
	// info has the daemon pods that are still to come.
	info fwk.NodeInfo
	// plan is the last one that had this record, and at its place among that plan's nodes.
	plan, at int
	number   int
}

type entry struct {
	record *record
	pod    fwk.PodInfo
}

type heldTerm struct {
	term    fwk.AffinityTerm
	holders []entry
}

// ownerKey is a label that no pod can have, under which pods are indexed by their controller.
const ownerKey = "<controller>"

func labelOf(pod *corev1.Pod, key string) (string, bool) {
	if key != ownerKey {
		value, ok := pod.Labels[key]
		return value, ok
	}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return pod.Namespace + "/" + owner.Kind + "/" + owner.Name, true
	}
	return "", false
}

// next returns the index for a new plan: x itself, unless it is nil, out of date or mostly stale.
func (x *podIndex) next(daemons *options.Daemons, nodes int) *podIndex {
	const slack = 256
	if x == nil || x.daemons != daemons || x.taken > 2*nodes+slack {
		x = &podIndex{daemons: daemons, records: make(map[string]*record, nodes), domains: map[string]*[]*string{}}
		x.byLabel, x.antiAffinity = map[string]map[string][]entry{}, map[string]*heldTerm{}
	}
	x.plan, x.before, x.entered = x.plan+1, x.entered, x.before[:0]
	return x
}

// enter returns the record of a node, which takes the next place among the plan's nodes.
func (x *podIndex) enter(info fwk.NodeInfo) *record {
	node, at := info.Node(), len(x.entered)
	var r *record
	// Most nodes keep their place from one trial move to the next, which spares a search by name.
	if at < len(x.before) && x.before[at].node == node {
		r = x.before[at]
	} else {
		r = x.records[node.Name]
	}
	if r == nil || r.generation != info.GetGeneration() || r.node != node {
		r = &record{number: x.taken, node: node, generation: info.GetGeneration(), info: x.withDaemons(info)}
		x.records[node.Name] = r
		x.taken++
		for key, index := range x.byLabel {
			r.indexBy(key, index)
		}
		for _, pod := range r.info.GetPodsWithRequiredAntiAffinity() {
			for _, term := range pod.GetRequiredAntiAffinityTerms() {
				key := termKey(term)
				if x.antiAffinity[key] == nil {
					x.antiAffinity[key] = &heldTerm{term: term}
				}
				x.antiAffinity[key].holders = append(x.antiAffinity[key].holders, entry{r, pod})
			}
		}
	}
	r.plan, r.at, x.entered = x.plan, at, append(x.entered, r)
	return r
}

// domainsIn returns where to keep the records' domains in a scope.
func (x *podIndex) domainsIn(scope string) *[]*string {
	const maxScopes = 32
	domains := cmp.Or(x.domains[scope], new([]*string))
	if len(x.domains) < maxScopes {
		x.domains[scope] = domains
	}
	return domains
}

// withDaemons returns a copy of a node, which the caller may go on to change, with the daemon pods that it lacks.
func (x *podIndex) withDaemons(info fwk.NodeInfo) fwk.NodeInfo {
	whole := info.Snapshot()
	if len(x.daemons.List) == 0 {
		return whole
	}
	var present []string
	for _, pod := range info.GetPods() {
		if name := daemons.Of(pod.GetPod()); name != "" {
			present = append(present, name)
		}
	}
	allocatable := room.Of(info.Node().Status.Allocatable)
	for i, daemon := range x.daemons.List {
		if !slices.Contains(present, daemon.Name) && daemon.RunsOn(info.Node()) && daemon.CouldFit(allocatable) {
			whole.AddPodInfo(x.daemons.Pods[i])
		}
	}
	return whole
}

func (r *record) indexBy(key string, index map[string][]entry) {
	for _, pod := range r.info.GetPods() {
		if value, ok := labelOf(pod.GetPod(), key); ok {
			index[value] = append(index[value], entry{r, pod})
		}
	}
}

// find returns entries, some of them stale, among which are all the pods that a lookup can match.
func (x *podIndex) find(l lookup) []entry {
	var found []entry
	if l.key == "" {
		for _, r := range x.records {
			for _, pod := range r.info.GetPods() {
				found = append(found, entry{r, pod})
			}
		}
		return found
	}
	index := x.byLabel[l.key]
	if index == nil {
		index = map[string][]entry{}
		for _, r := range x.records {
			r.indexBy(l.key, index)
		}
		x.byLabel[l.key] = index
	}
	for _, value := range l.values {
		found = append(found, index[value]...)
	}
	return found
}

// lookup is a label that every pod matching some selector has, with one of the values. Its key is empty if there is none.
type lookup struct {
	key    string
	values []string
}

// lookups returns the ways to look up a selector's pods. There is at least one.
func lookups(selector labels.Selector) []lookup {
	requirements, selectable := selector.Requirements()
	if !selectable {
		return []lookup{{key: ownerKey}}
	}
	var all []lookup
	for _, r := range requirements {
		if op := r.Operator(); op == selection.In || op == selection.Equals || op == selection.DoubleEquals {
			all = append(all, lookup{r.Key(), slices.Compact(slices.Sorted(slices.Values(r.ValuesUnsorted())))})
		}
	}
	if len(all) == 0 {
		return []lookup{{}}
	}
	return all
}

// selectorKey tells the selector that matches nothing from the one that matches everything.
func selectorKey(selector labels.Selector) string {
	if _, selectable := selector.Requirements(); !selectable {
		return "!"
	}
	return selector.String()
}

func termKey(term fwk.AffinityTerm) string {
	namespaces := selectorKey(term.NamespaceSelector) + "|" + strings.Join(sets.List(term.Namespaces), ",")
	return term.TopologyKey + "|" + selectorKey(term.Selector) + "|" + namespaces
}

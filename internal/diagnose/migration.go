package diagnose

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/convert"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/karpenter"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
)

// The reasons of findings about a namespace that is yet to move.
const (
	ReasonSelectsPoolByName = "SelectsPoolByName"
	ReasonNoPoolSuits       = "NoPoolSuits"
	ReasonPlacedDifferently = "PlacedDifferently"
	ReasonMovedDifferently  = "MovedDifferently"
	ReasonStaysBehind       = "StaysBehind"
)

// Migration is a namespace that would move from Karpenter to Mortise, behind the fence.
type Migration struct {
	Namespace string
	// Objects has the namespace's own, and the cluster's nodes, DaemonSets, volumes and RuntimeClasses.
	Objects *inventory.Objects
	// Pools are those that its pods would get nodes from.
	Pools []inventory.Pool
	// PoolsAreKarpenters is true when Mortise has none yet, so that these are what convert would make.
	PoolsAreKarpenters bool
}

// Outlook is what a migration would change.
type Outlook struct {
	// Workloads counts those that were looked at.
	Workloads   int       `json:"workloads"`
	WouldNotRun []Finding `json:"wouldNotRun"`
	Differences []Finding `json:"differences"`
	// Notes tell how the nodes of the pools that it would use differ from Karpenter's.
	Notes []string `json:"notes"`
}

// migration is the state of one Foresee.
type migration struct {
	Migration
	targets []target
	nodes   map[string]*corev1.Node
	claims  map[string]*corev1.PersistentVolumeClaim
	volumes map[string]*corev1.PersistentVolume
	// refusals has, by the JSON of some needs, what each target says to them. Replicas ask the same.
	refusals map[string][]string
	used     sets.Set[string]

	wouldNotRun, differences gathered
}

// Foresee says what would not run, and what would behave differently.
func (m Migration) Foresee() Outlook {
	o := m.Objects
	run := &migration{
		Migration: m, nodes: inventory.ByKey(o.Nodes), claims: inventory.ByKey(o.VolumeClaims), volumes: inventory.ByKey(o.Volumes),
		refusals: map[string][]string{}, used: sets.New[string](), wouldNotRun: gathered{}, differences: gathered{},
	}
	for _, pool := range m.Pools {
		run.targets = append(run.targets, target{checkedPool{pool}, pool.Admitted(), m.PoolsAreKarpenters})
	}
	names, compare := sets.New[string](), newComparer(run)
	for _, mover := range moversOf(o) {
		names.Insert(mover.workload)
		if why := whyItStays(mover.pod); why != "" {
			run.differences.add(ReasonStaysBehind, mover.workload, "The pods would not be handed to Mortise, because "+why+".")
			continue
		}
		run.place(mover)
		compare.placement(mover)
		compare.disruption(mover)
	}
	run.checkDaemons(names)
	for _, buffer := range o.Buffers {
		run.differences.add(ReasonPlacedDifferently, "CapacityBuffer "+inventory.Key(buffer),
			"Mortise reads CapacityBuffers too. Switch Karpenter's feature gate off, or both buy this headroom.")
	}
	return Outlook{Workloads: names.Len(), WouldNotRun: run.wouldNotRun.findings(), Differences: run.differences.findings(), Notes: run.poolNotes()}
}

// whyItStays follows the policy of the component all-workloads.
func whyItStays(pod *corev1.Pod) string {
	const computeType = "eks.amazonaws.com/compute-type"
	switch scheduler := cmp.Or(pod.Spec.SchedulerName, corev1.DefaultSchedulerName); {
	case scheduler == v1alpha1.SchedulerName:
		return ""
	case scheduler != corev1.DefaultSchedulerName:
		return "they name the scheduler " + scheduler
	case pod.Namespace == "kube-system" || pod.Namespace == "mortise-system" || inventory.IsMortise(pod):
		return "Mortise's own pods and those of kube-system stay with the default scheduler"
	case pod.Labels[v1alpha1.LabelScheduling] == "disabled":
		return "they have the label mortise.dev/scheduling=disabled"
	case pod.Labels["eks.amazonaws.com/fargate-profile"] != "" || pod.Spec.NodeSelector[computeType] == "fargate" || pod.Annotations[computeType] == "fargate":
		return "they run on Fargate"
	}
	return ""
}

func (m *migration) volumesOf(pod *corev1.Pod) (volumes []*corev1.PersistentVolume) {
	for _, v := range pod.Spec.Volumes {
		if v.PersistentVolumeClaim == nil {
			continue
		}
		if claim := m.claims[pod.Namespace+"/"+v.PersistentVolumeClaim.ClaimName]; claim != nil && m.volumes[claim.Spec.VolumeName] != nil {
			volumes = append(volumes, m.volumes[claim.Spec.VolumeName])
		}
	}
	return volumes
}

// ask returns the pools that might buy a node for such a pod, and the answers of the others.
func (m *migration) ask(n needs) (willing, refusals []string) {
	key, _ := json.Marshal(n) // Plain data always marshals.
	answers, known := m.refusals[string(key)]
	if !known {
		for _, t := range m.targets {
			answers = append(answers, t.refusal(n))
		}
		m.refusals[string(key)] = answers
	}
	for i, why := range answers {
		if why == "" {
			willing = append(willing, m.targets[i].Name)
		} else {
			refusals = append(refusals, "NodePool "+m.targets[i].Name+" "+why+".")
		}
	}
	return willing, refusals
}

// runsElsewhere reports whether a pod is on a node that neither autoscaler launched.
func (m *migration) runsElsewhere(pod *corev1.Pod) bool {
	node := m.nodes[pod.Spec.NodeName]
	return node != nil && inventory.PoolOf(node) == ""
}

const howToStay = `To let them run on other nodes, label them ` + karpenter.LabelFence + `: "false".`

func (m *migration) place(mover mover) {
	pod, volumes := mover.pod, m.volumesOf(mover.pod)
	n := needsOf(pod, volumes...)
	willing, refusals := m.ask(n)
	isFenced := pod.Labels[karpenter.LabelFence] != "false"
	if len(willing) > 0 {
		m.used.Insert(willing...)
		if isFenced && m.runsElsewhere(pod) {
			m.differences.add(ReasonPlacedDifferently, mover.workload,
				"The pods run on nodes that Karpenter did not launch, and the fence would send them to Mortise's. "+howToStay)
		}
		if names := poolNames(n, v1alpha1.OperatorIn); len(names) > 0 && m.PoolsAreKarpenters {
			m.differences.add(ReasonSelectsPoolByName, mover.workload, "The pods select "+strings.Join(names, " and ")+
				". They would not run if you converted the pools with --pool-prefix, unless they accepted the new names too.")
		}
		return
	}
	reason, message := ReasonNoPoolSuits, "No pool would buy a node for the pods. "+someSentences(refusals)
	unbound, _ := m.ask(needsOf(pod))
	switch {
	case len(m.targets) == 0:
		reason, message = v1alpha1.ReasonNoNodePool, "There is no NodePool, so Mortise can buy no node."
	case len(unbound) > 0:
		message = "The pods' volumes cannot be reached from any node that Mortise would buy. " + someSentences(refusals)
	case m.whyNamesStrand(n) != "":
		reason, message = ReasonSelectsPoolByName, m.whyNamesStrand(n)
	case isFenced && m.runsElsewhere(pod):
		message += " " + howToStay
	}
	if isFenced {
		m.wouldNotRun.add(reason, mover.workload, strings.TrimSpace(message))
	} else {
		m.differences.add(reason, mover.workload, "They are exempt from the fence, so they run only while other nodes have room. "+message)
	}
}

func someSentences(sentences []string) string {
	if more := len(sentences) - namesShown; more > 0 {
		sentences = append(sentences[:namesShown:namesShown], printing.Count(more, "more pool")+" would not either.")
	}
	return strings.Join(sentences, " ")
}

// poolLabels name a node's pool.
var poolLabels = sets.New(v1alpha1.LabelKarpenterNodePool, convert.LabelProvisionerName)

// poolNames describes the requirements on a pool's name that have an operator.
func poolNames(n needs, operator v1alpha1.Operator) []string {
	found := sets.New[string]()
	for _, r := range slices.Concat(n.Terms...) {
		if poolLabels.Has(r.Key) && r.Operator == operator {
			found.Insert(describe(r))
		}
	}
	return sets.List(found)
}

// whyNamesStrand returns "" unless each of the pod's alternatives asks for a pool's name that no pool has.
func (m *migration) whyNamesStrand(n needs) string {
	var stranding v1alpha1.Requirement
	for _, term := range n.Terms {
		i := slices.IndexFunc(term, func(r v1alpha1.Requirement) bool {
			return poolLabels.Has(r.Key) && r.Operator != v1alpha1.OperatorNotIn && r.Operator != v1alpha1.OperatorDoesNotExist && !m.anyCanLabel(r)
		})
		if i < 0 {
			return ""
		}
		stranding = term[i]
	}
	message := fmt.Sprintf("The pods select %s, which no node of Mortise's would have.", describe(stranding))
	if renamed := m.renamed(stranding.Values); len(renamed) > 0 {
		return fmt.Sprintf("%s Let them accept %s: %s too.", message, v1alpha1.LabelKarpenterNodePool, strings.Join(renamed, " or "))
	}
	return message + " Convert that pool, or let them accept one of Mortise's."
}

func (m *migration) anyCanLabel(r v1alpha1.Requirement) bool {
	return slices.ContainsFunc(m.targets, func(t target) bool { return t.canLabel(r.Key, []v1alpha1.Requirement{r}) })
}

// renamed returns, for each name, the shortest name of a pool that is that name after a prefix.
func (m *migration) renamed(names []string) (pools []string) {
	for _, name := range names {
		var best string
		for _, t := range m.targets {
			if strings.HasSuffix(t.Name, name) && (best == "" || len(t.Name) < len(best)) {
				best = t.Name
			}
		}
		if best != "" {
			pools = append(pools, best)
		}
	}
	return pools
}

// checkDaemons looks at other namespaces' DaemonSets too, since this one's pods may depend on them.
// It adds the namespace's own to names.
func (m *migration) checkDaemons(names sets.Set[string]) {
	for _, set := range m.Objects.DaemonSets {
		n := needsOf(&corev1.Pod{Spec: set.Spec.Template.Spec})
		why, name := m.whyNamesStrand(n), workloads.Name{Kind: "DaemonSet", Namespace: set.Namespace, Name: set.Name}.String()
		if set.Namespace == m.Namespace {
			names.Insert(name)
		}
		switch {
		case why == "":
		case set.Namespace == m.Namespace:
			m.wouldNotRun.add(ReasonSelectsPoolByName, name, why)
		default:
			m.differences.add(ReasonSelectsPoolByName, name, "Mortise's nodes would lack these daemon pods. "+why)
		}
	}
}

// gathered has the objects of each finding, so that one that many workloads share is said once.
type gathered map[[2]string]sets.Set[string]

func (g gathered) add(reason, object, message string) {
	key := [2]string{reason, message}
	if g[key] == nil {
		g[key] = sets.New[string]()
	}
	g[key].Insert(object)
}

func (g gathered) findings() []Finding {
	findings := []Finding{}
	for _, key := range slices.SortedFunc(maps.Keys(g), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }) {
		objects := sets.List(g[key])
		findings = append(findings, Finding{Reason: key[0], Objects: objects, Message: printing.Some(objects, namesShown) + ": " + key[1]})
	}
	return findings
}

package planner

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/filters"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/options"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/packing"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
)

// class is pods of one owner that no in-tree filter can tell apart, but for the names of their claims.
type class struct {
	// pod stands for all of pods, which are in order of name.
	pod  *corev1.Pod
	info fwk.PodInfo
	pods []*pendingPod

	priority int32
	requests room.Amounts
	size     packing.Vector
	volumes  volumeUse
	// blocks has a byte for each of the pools' blocks, 1 if it holds for the class.
	blocks string
	// verdict is set if no node can help.
	verdict *verdict

	// narrowing is what the filters say of empty nodes.
	*narrowing

	// required and preferences are the class's own rules, the latter strongest first.
	required, preferences []*use
	// countedBy are the rules, of any pod, that select the class.
	countedBy []*rule

	lessons
	// placed counts the pods with a node, and promises those promised one in the latest round.
	placed, promises int
	// struck are options that have failed the class in this attempt, and refusal what the filters last said.
	struck  options.Set
	refusal *fwk.Status
}

// lessons are the hints that earlier attempts may change.
type lessons struct {
	// isAside leaves its pods out of the plan.
	isAside bool
	// allowed are the options that it may have.
	allowed options.Set
	// zonal are the rules, its own or those that count it, for which its new nodes must each be in one domain.
	zonal []*rule
	// perNode, if set, is the most pods that the filters have let onto one node.
	perNode int
	// apart is set if the filters have refused the class for the company of other pods.
	apart bool
	// expectsNewNodes is set if a spread over nodes has been upset by the plan's own.
	expectsNewNodes bool
	// quota, if set, is how many pods a round promises. When budgets cannot
	// serve them all, the packer would otherwise serve only the cheapest domains.
	quota int
	// evenShare, if set, is how many pods a spread over nodes may put on each, since budgets allow no more nodes.
	evenShare int
	// wantsNewNodes is set if existing nodes have left no place beside the pods for their followers.
	wantsNewNodes bool
	// careless is set if preferences have cost pods their nodes.
	careless bool
}

// pendingPod is one pod to place. As a PodInfo it shares its class's parsed terms and size.
type pendingPod struct {
	fwk.PodInfo
	// pod is the original as it would be if pending, with its devices counted.
	original, pod *corev1.Pod
	class         *class

	node     *node
	promised bool
	relaxed  bool
	verdict  *verdict
}

// GetPod implements fwk.PodInfo.
func (d *pendingPod) GetPod() *corev1.Pod { return d.pod }

func (d *pendingPod) waits() bool { return d.node == nil && d.verdict == nil && !d.promised }

func comparePods(a, b *corev1.Pod) int {
	return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
}

func asPending(pod *corev1.Pod) *corev1.Pod {
	if pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil {
		return pod
	}
	pending := &corev1.Pod{TypeMeta: pod.TypeMeta, ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}
	pending.Spec.NodeName, pending.DeletionTimestamp = "", nil
	return pending
}

func (r *run) classify(pods []*corev1.Pod, asSearched func(*corev1.Pod) *corev1.Pod) {
	all := make([]pendingPod, len(pods))
	keys := classKeys{ignoredLabels: r.replicaLabels(pods), annotations: r.filters.Has(filters.Users)}
	volumes := r.newVolumeReader(pods)
	byKey := map[string]*class{}
	var blocks []byte
	for i, original := range pods {
		d := &all[i]
		d.original, d.pod = original, asSearched(original)
		use := volumes.read(d.pod)
		blocks = r.appendBlocks(blocks[:0], original)
		key := strconv.AppendBool(keys.of(d.pod, use.key+r.allocator.Key(d.pod), blocks), r.isKeptOffSpot(original, nil))
		c := byKey[string(key)]
		if c == nil {
			c = &class{blocks: string(blocks)}
			byKey[string(key)], r.classes = c, append(r.classes, c)
		}
		c.pods = append(c.pods, d)
	}
	for _, c := range r.classes {
		slices.SortFunc(c.pods, func(a, b *pendingPod) int { return comparePods(a.pod, b.pod) })
		c.adopt(c.pods)
		c.volumes = volumes.read(c.pod)
	}
	slices.SortFunc(r.classes, func(a, b *class) int { return comparePods(a.pod, b.pod) })
}

// adopt makes the first of some pods the class's sample.
func (c *class) adopt(pods []*pendingPod) {
	c.pod, c.pods = pods[0].pod, pods
	c.priority, c.requests = corehelpers.PodPriority(c.pod), room.OfPod(room.Requests(c.pod))
	var err error
	if c.info, err = framework.NewPodInfo(c.pod); err != nil {
		c.verdict = &verdict{v1alpha1.ReasonPlacementRules, "the pod's affinity is not valid: " + err.Error()}
	}
	for _, d := range pods {
		d.PodInfo, d.class = c.info, c
	}
}

// replicaLabels returns the labels that controllers set to tell replicas apart, less those that a rule reads.
func (r *run) replicaLabels(pods []*corev1.Pod) sets.Set[string] {
	if r.profile.defaultSpread != nil {
		// A default constraint's selector comes from Services, which may select one replica.
		return nil
	}
	unread := sets.New(appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel, batchv1.JobCompletionIndexAnnotation)
	read := func(selector labels.Selector) {
		requirements, _ := selector.Requirements()
		for _, requirement := range requirements {
			unread.Delete(requirement.Key())
		}
	}
	for term := range r.boundAntiAffinity {
		read(term.Selector)
	}
	readWritten := func(selector *metav1.LabelSelector, matchLabelKeys []string) {
		if selector == nil {
			return
		}
		unread.Delete(matchLabelKeys...)
		for key := range selector.MatchLabels {
			unread.Delete(key)
		}
		for _, expression := range selector.MatchExpressions {
			unread.Delete(expression.Key)
		}
	}
	for _, pod := range pods {
		for _, constraint := range pod.Spec.TopologySpreadConstraints {
			readWritten(constraint.LabelSelector, constraint.MatchLabelKeys)
		}
		for _, term := range podAffinityTerms(pod.Spec.Affinity) {
			readWritten(term.LabelSelector, term.MatchLabelKeys)
		}
	}
	for _, daemon := range r.daemons.Pods {
		for _, term := range daemon.GetRequiredAntiAffinityTerms() {
			read(term.Selector)
		}
	}
	return unread
}

// podAffinityTerms returns the terms of pod affinity and anti-affinity, required or preferred.
func podAffinityTerms(affinity *corev1.Affinity) []corev1.PodAffinityTerm {
	terms := slices.Concat(fwk.GetPodAffinityTerms(affinity), fwk.GetPodAntiAffinityTerms(affinity))
	if affinity != nil {
		for _, weighted := range slices.Concat(
			ptr.Deref(affinity.PodAffinity, corev1.PodAffinity{}).PreferredDuringSchedulingIgnoredDuringExecution,
			ptr.Deref(affinity.PodAntiAffinity, corev1.PodAntiAffinity{}).PreferredDuringSchedulingIgnoredDuringExecution,
		) {
			terms = append(terms, weighted.PodAffinityTerm)
		}
	}
	return terms
}

// classKeys encodes what tells classes apart. It leaves out the fields known not
// to matter, so that a field new to Kubernetes splits classes and is not overlooked.
type classKeys struct {
	ignoredLabels sets.Set[string]
	annotations   bool

	key        []byte
	names      []string
	spec       corev1.PodSpec
	containers []corev1.Container
}

func (k *classKeys) of(pod *corev1.Pod, claims string, blocks []byte) []byte {
	k.key = appendText(appendText(append(k.key[:0], blocks...), pod.Namespace), claims)
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		k.key = appendText(appendText(k.key, owner.Kind), owner.Name)
	}
	k.appendMap(pod.Labels)
	if k.annotations {
		k.appendMap(pod.Annotations)
	}

	k.spec = pod.Spec
	k.spec.Hostname, k.spec.Subdomain, k.spec.Volumes = "", "", nil
	k.containers = append(append(k.containers[:0], pod.Spec.InitContainers...), pod.Spec.Containers...)
	k.spec.InitContainers = k.containers[:len(pod.Spec.InitContainers)]
	k.spec.Containers = k.containers[len(pod.Spec.InitContainers):]
	for i := range k.containers {
		c := &k.containers[i]
		k.appendResources(c.Resources.Requests)
		c.Resources.Requests, c.Resources.Limits = nil, nil
		c.Command, c.Args, c.Env, c.EnvFrom = nil, nil, nil, nil
		c.LivenessProbe, c.ReadinessProbe, c.StartupProbe = nil, nil, nil
		// Mounts carry names that differ between replicas. Their options need a node feature.
		for _, mount := range c.VolumeMounts {
			for _, option := range mount.BindMountOptions {
				k.key = appendText(k.key, option)
			}
		}
		c.VolumeMounts = nil
	}
	k.key = appendMessage(k.key, &k.spec)
	return k.key
}

func (k *classKeys) appendMap(values map[string]string) {
	k.names = slices.AppendSeq(k.names[:0], maps.Keys(values))
	slices.Sort(k.names)
	for _, name := range k.names {
		if !k.ignoredLabels.Has(name) {
			k.key = appendText(appendText(k.key, name), values[name])
		}
	}
	k.key = append(k.key, 0)
}

func (k *classKeys) appendResources(list corev1.ResourceList) {
	k.names = k.names[:0]
	for name := range list {
		k.names = append(k.names, string(name))
	}
	slices.Sort(k.names)
	for _, name := range k.names {
		quantity := list[corev1.ResourceName(name)]
		k.key = binary.AppendVarint(binary.AppendVarint(appendText(k.key, name), quantity.MilliValue()), room.Amount("", quantity))
	}
	k.key = append(k.key, 0)
}

func appendText(key []byte, text string) []byte {
	return append(binary.AppendUvarint(key, uint64(len(text)+1)), text...)
}

// message is a Kubernetes API type, whose protobuf encoding is the same for equal values.
type message interface {
	Size() int
	MarshalToSizedBuffer([]byte) (int, error)
}

func appendMessage(key []byte, m message) []byte {
	size := m.Size()
	key = slices.Grow(binary.AppendUvarint(key, uint64(size)), size)
	// The generated code has no way to fail.
	_, _ = m.MarshalToSizedBuffer(key[len(key) : len(key)+size])
	return key[:len(key)+size]
}

// orderClasses puts first the highest priority, then the classes with the least
// choice, and every class after those that it must be near.
func (r *run) orderClasses() {
	freedom := make(map[*class]int, len(r.classes))
	for _, c := range r.classes {
		switch inStock := c.allowed.And(r.market.InStock); {
		case c.verdict != nil || !inStock.Meets(r.rooms.Holding(c.size)):
		case len(c.zonal) > 0:
			// Pods that rules only count go before those that must then fit around them.
			freedom[c] = 2*len(r.sites(c, inStock)) + min(1, len(c.required)+len(c.preferences))
		case !r.isConfinedToOneZone(inStock):
			freedom[c] = packing.Unlimited
		}
	}
	slices.SortStableFunc(r.classes, func(a, b *class) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(freedom[a], freedom[b]), cmp.Compare(bulk(b.size), bulk(a.size)))
	})
	ordered, visited := make([]*class, 0, len(r.classes)), sets.New[*class]()
	var visit func(*class)
	visit = func(c *class) {
		if visited.Has(c) {
			return
		}
		visited.Insert(c)
		for _, u := range slices.Concat(c.required, c.preferences) {
			if u.rule != nil && u.rule.kind == podAffinity {
				for _, target := range u.rule.members {
					visit(target)
				}
			}
		}
		ordered = append(ordered, c)
	}
	for _, c := range r.classes {
		visit(c)
	}
	r.classes = ordered
}

// bulk is CPU and memory in one number, at about the ratio of their prices.
func bulk(v packing.Vector) int64 {
	const bytesPerMilliCPU = 8 << 20
	return v[options.CPU] + v[options.Memory]/bytesPerMilliCPU
}

package simulation

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kubernetes/pkg/controller"

	"github.com/mortise-autoscaler/mortise/internal/handover"
	"github.com/mortise-autoscaler/mortise/internal/protection"
	"github.com/mortise-autoscaler/mortise/internal/timeline"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
)

// workload is a Deployment or a Job, with the part of their controllers that a timeline needs.
type workload struct {
	name     string
	template corev1.PodTemplateSpec
	// replicas is a Job's parallelism. runs is how long each of its pods takes, and zero for a Deployment.
	replicas int32
	runs     time.Duration
	// sets are a Deployment's, the newest last. unfinished is how many pods a Job still has to complete.
	sets       []*appsv1.ReplicaSet
	unfinished int
	// owner is that of a Job's pods.
	owner       metav1.OwnerReference
	ready       int
	isUnsettled bool
}

// Apply makes a workload what a row of a timeline says, from now on.
func (c *Cluster) Apply(row timeline.Row) {
	// Each such row is a Job of its own, whatever else has its name.
	if row.Runs > 0 {
		row.Name = "Job_" + strconv.Itoa(len(c.workloads))
	}
	w := cmp.Or(c.workloads[row.Name], &workload{name: row.Name})
	w.template, w.replicas, w.runs = row.Template(), row.Replicas, row.Runs
	if w.template.Spec.SchedulerName = c.Profile.SchedulerName; row.Runs > 0 {
		w.unfinished = int(row.Replicas)
	}
	c.apply(w)
}

func (c *Cluster) apply(w *workload) {
	c.workloads[w.name] = w
	defer c.unsettle(w)
	if w.runs > 0 {
		w.owner = metav1.OwnerReference{APIVersion: "batch/v1", Kind: "Job", Name: w.name, UID: types.UID(w.name), Controller: new(true)}
		return
	}
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{timeline.LabelApp: w.name}}
	deployment := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: w.name},
		Spec:       appsv1.DeploymentSpec{Replicas: new(w.replicas), Selector: selector, Template: w.template},
		Status:     appsv1.DeploymentStatus{ObservedGeneration: math.MaxInt64},
	}
	if known := c.Deployments.Get(keyOf(deployment)); known == nil {
		c.Deployments.create(deployment)
	} else {
		deployment = c.Deployments.change(known, func(d *appsv1.Deployment) { d.Spec, d.Generation = deployment.Spec, d.Generation+1 })
	}
	template := deployment.Spec.Template.DeepCopy()
	hash := controller.ComputeHash(template, nil)
	template.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = hash
	set := c.ReplicaSets.Get(Namespace + "/" + w.name + "-" + hash)
	if set == nil {
		set = c.ReplicaSets.create(&appsv1.ReplicaSet{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: Namespace, Name: w.name + "-" + hash, OwnerReferences: ownedBy(deployment, "Deployment"),
			},
			Spec: appsv1.ReplicaSetSpec{
				Replicas: new(int32), Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: *template,
			},
			Status: appsv1.ReplicaSetStatus{ObservedGeneration: math.MaxInt64},
		})
	}
	w.sets = append(slices.DeleteFunc(w.sets, func(other *appsv1.ReplicaSet) bool { return other.UID == set.UID }), set)
}

func ownedBy(owner metav1.Object, kind string) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind(kind))}
}

func (c *Cluster) unsettle(w *workload) {
	if !w.isUnsettled {
		w.isUnsettled, c.unsettled = true, append(c.unsettled, w)
	}
}

func (c *Cluster) podChanged(before, after *corev1.Pod) {
	if c.meterPod(before, after); daemons.Is(cmp.Or(after, before)) {
		return
	}
	w := c.workloads[cmp.Or(after, before).Labels[timeline.LabelApp]]
	if after != nil && after.Spec.NodeName != "" && before.Spec.NodeName == "" {
		c.start(after, w)
	}
	wasServing := w.ready > 0
	w.ready += count(after, protection.IsReady) - count(before, protection.IsReady)
	if wasServing && w.ready == 0 && w.runs == 0 && w.replicas > 0 {
		c.bill.Outages++
	}
	c.unsettle(w)
}

// count is 1 for a pod that exists and passes a test.
func count(pod *corev1.Pod, test func(*corev1.Pod) bool) int {
	if pod != nil && test(pod) {
		return 1
	}
	return 0
}

func (c *Cluster) reconcile(w *workload) {
	all := c.podsBy(timeline.LabelApp, w.name)
	// A pod counts for its ReplicaSet while it has the label of its hash. A Job's pods have none.
	active := map[string][]*corev1.Pod{}
	for _, pod := range all {
		if pod.DeletionTimestamp == nil && !daemons.Is(pod) && !handover.IsReleased(pod) {
			active[workloads.TemplateHash(pod)] = append(active[workloads.TemplateHash(pod)], pod)
		}
	}
	for range min(w.unfinished, int(w.replicas)) - len(active[""]) {
		c.createPod(w.template, w.owner)
	}
	if len(w.sets) == 0 {
		return
	}
	of := func(set *appsv1.ReplicaSet) []*corev1.Pod {
		return active[set.Spec.Template.Labels[appsv1.DefaultDeploymentUniqueLabelKey]]
	}
	for i, replicas := range w.rollOut(of) {
		if set := w.sets[i]; replicas != int(*set.Spec.Replicas) {
			w.sets[i] = c.ReplicaSets.change(set, func(set *appsv1.ReplicaSet) {
				set.Spec.Replicas, set.Generation = new(int32(replicas)), set.Generation+1
			})
		}
		c.scale(w.sets[i], of(w.sets[i]), all)
	}
	if old := w.sets[0]; len(w.sets) > 1 && *old.Spec.Replicas == 0 &&
		!slices.ContainsFunc(all, func(pod *corev1.Pod) bool { return pod.OwnerReferences[0].UID == old.UID }) {
		c.ReplicaSets.remove(old)
		w.sets = w.sets[1:]
	}
}

// rollOut returns each ReplicaSet's replicas after one step of a rolling update with the default strategy.
func (w *workload) rollOut(podsOf func(*appsv1.ReplicaSet) []*corev1.Pod) []int {
	wanted, newest := int(w.replicas), len(w.sets)-1
	replicas, ready, total, spare := make([]int, len(w.sets)), make([]int, len(w.sets)), 0, -(wanted - wanted/4)
	for i, set := range w.sets {
		for _, pod := range podsOf(set) {
			ready[i] += count(pod, protection.IsReady)
		}
		replicas[i] = int(*set.Spec.Replicas)
		total, spare = total+replicas[i], spare+min(ready[i], replicas[i])
	}
	// Old pods that are not Ready go first, unless new ones that are not Ready use up what may be unavailable.
	removable := total - (wanted - wanted/4) - max(replicas[newest]-ready[newest], 0)
	for i := range newest {
		unready := max(min(replicas[i]-ready[i], removable), 0)
		retired := unready + max(min(replicas[i]-unready, spare, removable-unready), 0)
		replicas[i], total, removable, spare = replicas[i]-retired, total-retired, removable-retired, spare-(retired-unready)
	}
	replicas[newest] = min(wanted, replicas[newest]+max(wanted+(wanted+3)/4-total, 0))
	return replicas
}

// scale gives a ReplicaSet as many pods as it wants, and takes them away in upstream's order.
func (c *Cluster) scale(set *appsv1.ReplicaSet, own, related []*corev1.Pod) {
	for _, pod := range own {
		// It has been given back.
		if metav1.GetControllerOfNoCopy(pod) == nil {
			c.Pods.change(pod, func(pod *corev1.Pod) { pod.OwnerReferences = ownedBy(set, "ReplicaSet") })
		}
	}
	for range int(*set.Spec.Replicas) - len(own) {
		c.createPod(set.Spec.Template, ownedBy(set, "ReplicaSet")[0])
	}
	if len(own) <= int(*set.Spec.Replicas) {
		return
	}
	onNode, ranked := map[string]int{}, controller.ActivePodsWithRanks{Pods: own, Now: metav1.NewTime(c.clock.Now())}
	for _, pod := range related {
		onNode[pod.Spec.NodeName] += count(pod, controller.IsPodActive)
	}
	for _, pod := range own {
		ranked.Rank = append(ranked.Rank, onNode[pod.Spec.NodeName])
	}
	sort.Sort(ranked)
	for _, pod := range own[:len(own)-int(*set.Spec.Replicas)] {
		c.stop(pod, false)
	}
}

// createPod shares the template's memory, which nothing changes.
func (c *Cluster) createPod(template corev1.PodTemplateSpec, owner metav1.OwnerReference) {
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec, Status: corev1.PodStatus{Phase: corev1.PodPending}}
	pod.Namespace, pod.Name, pod.OwnerReferences = Namespace, owner.Name+"-"+strconv.Itoa(c.version), []metav1.OwnerReference{owner}
	c.Pods.create(pod)
}

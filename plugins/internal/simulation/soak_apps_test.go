package simulation

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	coscheduling "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/mortise-autoscaler/mortise/internal/gang"
	"github.com/mortise-autoscaler/mortise/internal/protection"
	"github.com/mortise-autoscaler/mortise/internal/timeline"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
)

// endless is the completions of a Job that stands for a stream of them.
const endless = math.MaxInt32

var succeeded = fields.Set{"status.phase": string(corev1.PodSucceeded)}

// appSpec is a Deployment's, a Job's if it has completions, or a StatefulSet's if it has a firstZone.
type appSpec struct {
	name        string
	replicas    int32
	milliCPU    int64
	completions int
	runs        time.Duration
	firstZone   *int
}

// app is a workload, with the controllers that a timeline does not need.
type app struct {
	*workload
	firstZone, maxUnavailable *int
	minMember, headroom       int32
	// isQueued is true while its controllers are about to look at it.
	isQueued bool
	// wasted has when each instance ended that was bought for its gang and never used.
	wasted []time.Time
}

func (w *world) appOf(pod *corev1.Pod) *app { return w.apps[pod.Labels[timeline.LabelApp]] }

func (w *world) podsOf(a *app) []*corev1.Pod { return w.podsBy(timeline.LabelApp, a.name) }

func (w *world) workloadsOn(node string) []*corev1.Pod {
	return slices.DeleteFunc(w.podsBy(indexNode, node), daemons.Is)
}

func (w *world) createApp(spec appSpec, traits []trait) {
	row := timeline.Row{Name: spec.name, MilliCPU: spec.milliCPU, MemoryMiB: 256, Runs: spec.runs}
	a := &app{firstZone: spec.firstZone, workload: &workload{
		name: spec.name, template: row.Template(), replicas: spec.replicas, runs: spec.runs, unfinished: spec.completions,
	}}
	a.template.Spec.Priority = new(int32)
	for _, trait := range traits {
		trait.app(a)
	}
	named := metav1.ObjectMeta{Namespace: Namespace, Name: a.name}
	if a.minMember > 0 {
		a.template.Labels[gang.Label] = a.name
		w.gangs.create(&coscheduling.PodGroup{ObjectMeta: named, Spec: coscheduling.PodGroupSpec{MinMember: a.minMember}})
	}
	if a.maxUnavailable != nil && a.runs == 0 {
		w.Budgets.create(&policyv1.PodDisruptionBudget{ObjectMeta: named, Spec: policyv1.PodDisruptionBudgetSpec{Selector: selectorOf(a.name)}})
	}
	if w.apps[a.name], w.workloads[a.name] = a, a.workload; a.firstZone != nil {
		w.StatefulSets.create(&appsv1.StatefulSet{ObjectMeta: named, Spec: appsv1.StatefulSetSpec{
			Selector: selectorOf(a.name), Template: a.template, PodManagementPolicy: appsv1.ParallelPodManagement,
		}})
	}
	if w.setReplicas(a, a.replicas); a.headroom > 0 {
		w.keepHeadroom(a, a.headroom)
	}
}

// scale leaves a Job as it is, and gives a gang the members that it needs.
func (w *world) scale(a *app, replicas int32) {
	if a.runs == 0 && a.replicas > 0 {
		w.setReplicas(a, max(replicas, a.minMember))
	}
}

func (w *world) setReplicas(a *app, replicas int32) {
	a.replicas, w.upset = replicas, w.clock.Now()
	if w.enqueue(a); a.firstZone == nil {
		w.apply(a.workload)
		return
	}
	w.StatefulSets.change(w.StatefulSets.Get(Namespace+"/"+a.name), func(set *appsv1.StatefulSet) {
		set.Spec.Replicas, set.Generation = &replicas, set.Generation+1
		set.Status.ObservedGeneration = set.Generation
	})
}

func (w *world) deleteApp(a *app) {
	w.setReplicas(a, 0)
	for _, pod := range w.podsOf(a) {
		w.stop(pod, false)
	}
	if buffer := w.buffers.Get(Namespace + "/" + a.name); buffer != nil {
		w.buffers.remove(buffer)
		w.templates.remove(w.templates.Get(keyOf(buffer)))
	}
}

func (w *world) followPod(before, after *corev1.Pod) {
	a := w.appOf(cmp.Or(after, before))
	if a == nil {
		return
	}
	w.enqueue(a)
	if after == nil && a.runs > 0 && a.minMember > 0 && before.DeletionTimestamp == nil && w.Nodes.Get(before.Spec.NodeName) != nil {
		w.succeeded = append(w.succeeded, *before)
		w.succeeded[len(w.succeeded)-1].Status.Phase = corev1.PodSucceeded
	}
}

func (w *world) enqueue(a *app) {
	if !a.isQueued {
		a.isQueued = true
		w.after(0, func() {
			a.isQueued = false
			w.keepOrdinals(a)
			w.countBudget(a)
		})
	}
}

// keepOrdinals is the controller of a StatefulSet, each of whose pods has a volume in the next zone.
func (w *world) keepOrdinals(a *app) {
	const most = 7
	for i := 0; a.firstZone != nil && i < most; i++ {
		named := metav1.ObjectMeta{Namespace: Namespace, Name: fmt.Sprint(a.name, "-", i)}
		switch pod := w.Pods.Get(keyOf(&named)); {
		case pod != nil && i >= int(a.replicas):
			w.stop(pod, false)
		case pod == nil && i < int(a.replicas):
			w.provideVolume(named, zones[(*a.firstZone+i)%len(zones)])
			pod = &corev1.Pod{ObjectMeta: a.template.ObjectMeta, Spec: a.template.Spec, Status: corev1.PodStatus{Phase: corev1.PodPending}}
			pod.Namespace, pod.Name = Namespace, named.Name
			pod.OwnerReferences = ownedBy(w.StatefulSets.Get(Namespace+"/"+a.name), "StatefulSet")
			pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
				PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: named.Name},
			}}}
			w.Pods.create(pod)
		}
	}
}

func (w *world) provideVolume(named metav1.ObjectMeta, zone string) {
	if w.VolumeClaims.Get(keyOf(&named)) != nil {
		return
	}
	inZone := []corev1.NodeSelectorRequirement{{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{zone}}}
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: named.Name}}
	volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{
		Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: inZone}}},
	}
	w.Volumes.create(volume)
	named.Annotations = map[string]string{storagehelpers.AnnBindCompleted: "yes"}
	w.VolumeClaims.create(&corev1.PersistentVolumeClaim{
		ObjectMeta: named, Spec: corev1.PersistentVolumeClaimSpec{VolumeName: named.Name},
		Status: corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound},
	})
}

// countBudget is the controller of an app's PodDisruptionBudget. It returns nil if there is none.
func (w *world) countBudget(a *app) *policyv1.PodDisruptionBudget {
	budget := w.Budgets.Get(Namespace + "/" + a.name)
	if budget == nil {
		return nil
	}
	status := policyv1.PodDisruptionBudgetStatus{
		ObservedGeneration: 1, ExpectedPods: a.replicas, DesiredHealthy: max(a.replicas-int32(*a.maxUnavailable), 0), CurrentHealthy: int32(a.ready),
	}
	if status.DisruptionsAllowed = max(status.CurrentHealthy-status.DesiredHealthy, 0); equality.Semantic.DeepEqual(budget.Status, status) {
		return budget
	}
	return w.Budgets.change(budget, func(budget *policyv1.PodDisruptionBudget) { budget.Status = status })
}

// stopForMortise is the API server's answer to an eviction or a deletion.
func (w *world) stopForMortise(pod *corev1.Pod, isEviction bool) error {
	if a := w.appOf(pod); a != nil && pod.DeletionTimestamp == nil {
		if budget := w.countBudget(a); isEviction && budget != nil && budget.Status.DisruptionsAllowed == 0 &&
			(protection.IsReady(pod) || pod.Spec.NodeName != "" && budget.Status.CurrentHealthy < budget.Status.DesiredHealthy) {
			return errors.New("its budget allows no disruption")
		}
		w.stir("pod " + pod.Name + " was stopped")
		w.checkRemoval(pod, isEviction)
	}
	w.stop(pod, isEviction)
	return nil
}

// preemptInTurn stands for upstream's preemption, which chooses at random. It takes the first node that would do.
func (w *world) preemptInTurn(q *queue, state fwk.CycleState, pod *corev1.Pod) string {
	if corehelpers.PodPriority(pod) == 0 || state.ShouldSkipAllPostFilterPlugins() {
		return ""
	}
	isVictim := func(other *corev1.Pod) bool {
		return !daemons.Is(other) && corehelpers.PodPriority(other) < corehelpers.PodPriority(pod)
	}
	if _, status, _ := q.framework.RunPreFilterPlugins(q.ctx, state, pod); !status.IsSuccess() {
		return ""
	}
	nominated := pod.Status.NominatedNodeName
	if node, err := q.nodes.NodeInfos().Get(nominated); err == nil &&
		q.framework.RunFilterPlugins(q.ctx, state, pod, node).Code() != fwk.UnschedulableAndUnresolvable &&
		slices.ContainsFunc(w.workloadsOn(nominated), func(p *corev1.Pod) bool { return isVictim(p) && isStopping(p) }) {
		return nominated
	}
	// A snapshot's list cannot fail.
	nodes, _ := q.nodes.NodeInfos().List()
	for _, node := range nodes {
		left, trial := node.Snapshot(), state.Clone()
		var victims []*corev1.Pod
		for _, info := range node.GetPods() {
			if !isVictim(info.GetPod()) {
				continue
			}
			victims = append(victims, info.GetPod())
			w.fail(errors.Join(left.RemovePod(klog.Background(), info.GetPod()),
				q.framework.RunPreFilterExtensionRemovePod(q.ctx, trial, pod, info, left).AsError()))
			if q.framework.RunFilterPluginsWithNominatedPods(q.ctx, trial, pod, left).IsSuccess() {
				w.stopVictims(victims)
				return node.Node().Name
			}
		}
	}
	return ""
}

func (w *world) stopVictims(victims []*corev1.Pod) {
	for _, victim := range victims {
		if latest := w.Pods.Get(keyOf(victim)); latest != nil && latest.UID == victim.UID {
			w.upset, w.preempted = w.clock.Now(), w.preempted+1
			w.stir("pod " + victim.Name + " was preempted")
			w.stop(latest, false)
		}
	}
}

package disruption_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/disruption"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// busy adds a node that there is no saving in moving.
func (w *world) busy(options ...podOption) *snapshot.Node {
	return w.node("m5.large", w.pods("web", 1, "1800m", options...))
}

// shutOut adds a DaemonSet whose pod for a node is pending.
func (w *world) shutOut(node *snapshot.Node, cpu string) {
	w.StuckDaemons = append(w.StuckDaemons, snapshot.OnNode(w.daemon("agent", cpu), node.Name()))
}

func frozen(reasons ...v1alpha1.DisruptionReason) []v1alpha1.Budget {
	return []v1alpha1.Budget{{Nodes: "0", Reasons: reasons}}
}

var oneNode = corev1.ResourceList{v1alpha1.ResourceNodes: resource.MustParse("1")}

func TestDrift(t *testing.T) {
	replaced := moved("Drifted: new-1 -> m5.large")
	changed := func(change func(*v1alpha1.NodeTemplate)) func(*world) {
		return func(w *world) {
			w.spec().Template.Metadata.Labels = map[string]string{"team": "a"}
			w.busy()
			change(&w.spec().Template)
		}
	}
	requiring := func(r v1alpha1.Requirement) func(*world) {
		return changed(func(t *v1alpha1.NodeTemplate) { t.Spec.Requirements = append(t.Spec.Requirements, r) })
	}
	adopted := func(change func(*v1alpha1.NodeTemplate)) func(*world) {
		return func(w *world) {
			template := &w.spec().Template
			template.Metadata.Labels, template.Metadata.Annotations = map[string]string{"team": "a"}, map[string]string{"owner": "a"}
			node := w.busy()
			node.Real.Annotations = map[string]string{"owner": "a", "csi.volume.kubernetes.io/nodeid": "i-1"}
			node.Claim.Annotations = map[string]string{v1alpha1.AnnotationAdopted: "true"}
			node.Claim.Spec.Labels["k8s.io/cloud-provider-aws"], node.Claim.Spec.Annotations = "1", nil
			node.Claim.Spec.Taints = []corev1.Taint{{Key: "example.com/another", Effect: corev1.TaintEffectPreferNoSchedule}}
			change(&w.spec().Template)
		}
	}
	runCases(t, map[string]testCase{
		"not what others put on an adopted node": {adopted(func(*v1alpha1.NodeTemplate) {}), moved()},
		"a label that an adopted node lacks":     {adopted(func(t *v1alpha1.NodeTemplate) { t.Metadata.Labels["tier"] = "b" }), replaced},
		"an adopted node's changed annotation":   {adopted(func(t *v1alpha1.NodeTemplate) { t.Metadata.Annotations["owner"] = "b" }), replaced},
		"a new image":                            {func(w *world) { drifted(w.busy()) }, replaced},
		"another class":                          {changed(func(t *v1alpha1.NodeTemplate) { t.Spec.NodeClassRef.Name = "other" }), replaced},
		"a changed label":                        {changed(func(t *v1alpha1.NodeTemplate) { t.Metadata.Labels["team"] = "b" }), replaced},
		"a removed label":                        {changed(func(t *v1alpha1.NodeTemplate) { t.Metadata.Labels = nil }), replaced},
		"an annotation":                          {changed(func(t *v1alpha1.NodeTemplate) { t.Metadata.Annotations = map[string]string{"a": "b"} }), replaced},
		"a taint": {changed(func(t *v1alpha1.NodeTemplate) {
			t.Spec.Taints = []corev1.Taint{{Key: "a", Effect: corev1.TaintEffectPreferNoSchedule}}
		}), replaced},
		"a requirement that it fails":     {requiring(in(corev1.LabelTopologyZone, zones[1])), replaced},
		"not a requirement that it meets": {requiring(in(corev1.LabelTopologyZone, zones[0])), moved()},
		"not a start-up taint":            {changed(func(t *v1alpha1.NodeTemplate) { t.Spec.StartupTaints = []corev1.Taint{{Key: "a"}} }), moved()},
		"not labels of another release": {func(w *world) {
			claim := w.busy().Claim
			claim.Spec.Labels["mortise.dev/withdrawn"] = "true"
			delete(claim.Spec.Labels, v1alpha1.LabelKarpenterInitialized)
		}, moved()},
		"not while the pool is broken": {func(w *world) {
			drifted(w.busy())
			w.foreignNode("m5.large")
			w.Pools[0].NotReady = "no class"
			w.spec().Disruption.ConsolidateAfter = v1alpha1.Never
		}, moved()},
		"waits for do-not-disrupt":      {func(w *world) { drifted(w.busy(pinned)) }, stays(v1alpha1.ReasonDoNotDisrupt, "the image is newer")},
		"unless drains have a deadline": {func(w *world) { w.spec().Template.Spec.TerminationGracePeriod = "1h"; drifted(w.busy(pinned)) }, replaced},
		"waits for its budget":          {func(w *world) { w.spec().Disruption.Budgets = frozen(v1alpha1.DisruptionDrifted); drifted(w.busy()) }, stays(v1alpha1.ReasonBudget, "no node")},
		"reports a limit":               {func(w *world) { w.spec().Limits = oneNode; drifted(w.busy()) }, stays(v1alpha1.ReasonLimitReached, "")},
		"seats no pod on a node that is due to go": {func(w *world) {
			drifted(w.busy())
			drifted(w.node("m5.2xlarge", w.pods("db", 1, "1", pinned)))
		}, replaced},
		"passes over a node whose pod fits nowhere": {func(w *world) {
			drifted(w.busy(func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{"gone": "true"} }))
			drifted(w.busy())
		}, outcome{moves: []string{"Drifted: new-2 -> m5.large"}, stays: v1alpha1.ReasonNoRoom, says: "web-1"}},
	})
}

func TestExpiry(t *testing.T) {
	aged := func(age time.Duration, change func(*v1alpha1.NodePoolSpec), options ...podOption) func(*world) {
		return func(w *world) {
			w.spec().Template.Spec.ExpireAfter = "10h"
			change(w.spec())
			w.busy(options...)
			w.Now = w.Now.Add(age)
		}
	}
	asIs := func(*v1alpha1.NodePoolSpec) {}
	withDeadline := func(s *v1alpha1.NodePoolSpec) {
		s.Disruption.Budgets, s.Template.Spec.TerminationGracePeriod = frozen(), "1h"
	}
	runCases(t, map[string]testCase{
		"not before its time":            {aged(9*time.Hour, asIs), moved()},
		"waits for a replacement":        {aged(10*time.Hour, asIs), moved("Expired: new-1 -> m5.large")},
		"for ever, with no deadline":     {aged(99*time.Hour, asIs, pinned), stays(v1alpha1.ReasonDoNotDisrupt, "expireAfter")},
		"respects a budget":              {aged(10*time.Hour+49*time.Minute, withDeadline), stays(v1alpha1.ReasonBudget, "")},
		"until successors need the rest": {aged(10*time.Hour+49*time.Minute+30*time.Second, withDeadline, pinned), moved("Expired: new-1 -> forced")},
		"drains first at the limit":      {aged(10*time.Hour, func(s *v1alpha1.NodePoolSpec) { s.Limits = oneNode }), moved("Expired: new-1 -> forced")},
		"not if nothing could follow":    {aged(10*time.Hour, func(s *v1alpha1.NodePoolSpec) { s.Limits = corev1.ResourceList{corev1.ResourceCPU: {}} }), stays(v1alpha1.ReasonLimitReached, "")},
		"a shorter life leaves the whole deadline": {func(w *world) {
			aged(99*time.Hour, withDeadline)(w)
			w.spec().Template.Spec.ExpireAfter = "200h"
			w.decide()
			w.spec().Template.Spec.ExpireAfter = "10h"
		}, stays(v1alpha1.ReasonBudget, "")},
		"seats no pod on a node that is about to expire": {func(w *world) {
			aged(time.Minute, asIs)(w)
			w.node("m5.2xlarge", w.pods("db", 1, "1", pinned))
			w.Now = start.Add(10 * time.Hour)
		}, moved("Expired: new-1 -> m5.large")},
	})

	w := newWorld(t, "m5.large")
	aged(0, withDeadline)(w)
	for age, want := range map[time.Duration]v1alpha1.Duration{time.Hour: "1h", 10*time.Hour + 20*time.Minute: "40m0s", 12 * time.Hour: "30s"} {
		w.Now = start.Add(age)
		if got := w.leader().GracePeriod(w.cluster(), "new-1"); got != want {
			t.Errorf("a drain at the age of %s may take %s, want %s", age, got, want)
		}
	}
}

func TestOtherReasons(t *testing.T) {
	broken := func(count int, kind corev1.NodeConditionType, ago time.Duration) func(*world) {
		return func(w *world) {
			w.spec().Disruption.Budgets = frozen()
			for i := range 5 {
				if node := w.busy(); i < count {
					w.breakNode(node, kind, ago)
				}
			}
		}
	}
	crowded := func(w *world) {
		w.shutOut(w.node("m5.large", w.pods("web", 3, "600m")), "300m")
	}
	advised := func(w *world) {
		w.spec().Template.Spec.Requirements = []v1alpha1.Requirement{in(v1alpha1.LabelCapacityType, "spot"), in(corev1.LabelTopologyZone, zones[0])}
		w.node("m5.large/spot", w.pods("web", 1, "1800m")).Claim.Status.Conditions = []metav1.Condition{
			{Type: v1alpha1.ConditionInterrupted, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonRebalanceRecommended},
		}
	}
	deleted := func(w *world) {
		w.busy()
		w.busy()
		w.Pools[0].NodePool.DeletionTimestamp, w.Pools[0].NotReady = &metav1.Time{Time: start}, "it is being deleted"
	}
	runCases(t, map[string]testCase{
		"a node that stays down goes, whatever the budget": {broken(1, corev1.NodeReady, 30*time.Minute), moved("Unhealthy: new-1 -> m5.large")},
		"but not sooner":            {broken(1, corev1.NodeReady, 29*time.Minute), stays(v1alpha1.ReasonNotReady, "30m")},
		"unless its GPU has failed": {broken(1, "AcceleratedHardwareReady", 10*time.Minute), moved("Unhealthy: new-1 -> m5.large")},
		"nor when many are down":    {broken(2, corev1.NodeReady, time.Hour), stays(v1alpha1.ReasonTooManyUnhealthy, "20%")},
		"a failed status check is put up with for five minutes": {
			broken(1, v1alpha1.NodeConditionInstanceReachable, 5*time.Minute), moved("Unhealthy: new-1 -> m5.large"),
		},
		"and does not end a pod's protection sooner": {func(w *world) {
			node := w.node("m5.large", w.pods("db", 1, "500m", pinned))
			w.breakNode(node, corev1.NodeReady, 10*time.Minute)
			failed := node.Real.Status.Conditions[0]
			failed.Type = v1alpha1.NodeConditionInstanceReachable
			node.Real.Status.Conditions = append(node.Real.Status.Conditions, failed)
		}, stays(v1alpha1.ReasonDoNotDisrupt, "db")},
		"and is under the same brake": {
			broken(2, v1alpha1.NodeConditionInstanceReachable, time.Hour), stays(v1alpha1.ReasonTooManyUnhealthy, "20%"),
		},
		"a failed check of volumes is a fault too": {
			broken(1, v1alpha1.NodeConditionVolumesReachable, 30*time.Minute), moved("Unhealthy: new-1 -> m5.large"),
		},
		"nor under Never": {func(w *world) {
			broken(1, corev1.NodeReady, time.Hour)(w)
			w.spec().Disruption.UnhealthyAfter = v1alpha1.Never
		}, moved()},
		"a node too small for a daemon is replaced":                {crowded, moved("TooSmall: new-1 -> m5.xlarge")},
		"only if it may be":                                        {func(w *world) { crowded(w); w.spec().Disruption.Budgets = frozen(v1alpha1.DisruptionDrifted) }, stays(v1alpha1.ReasonBudget, "kube-system/agent")},
		"and only if that helps":                                   {func(w *world) { w.shutOut(w.busy(), "64") }, stays(v1alpha1.ReasonNotWorthMoving, "")},
		"EC2's advice is ignored":                                  {advised, moved()},
		"unless the pool opts in":                                  {func(w *world) { advised(w); w.spec().Disruption.OnRebalanceRecommendation = true }, moved("Rebalance: new-1 -> m5.xlarge")},
		"a deleted pool's nodes stay while there is no other room": {deleted, stays(v1alpha1.ReasonNoRoom, "has been deleted")},
		"and then go one at a time":                                {func(w *world) { deleted(w); w.addPool("other", "m5.large") }, moved("Retired: new-1 -> m5.large")},
		"as do a deleted class's": {func(w *world) {
			deleted(w)
			w.Pools[0].NodePool.DeletionTimestamp, w.Pools[0].Class.DeletionTimestamp = nil, &metav1.Time{Time: start}
			w.addPool("other", "m5.large")
		}, moved("Retired: new-1 -> m5.large")},
	})
}

func TestARollWidensAsItsPodsBecomeReady(t *testing.T) {
	w := newWorld(t, "m5.large")
	w.spec().Disruption.Budgets = []v1alpha1.Budget{{Nodes: "5"}}
	for range 20 {
		drifted(w.busy())
	}
	var sizes []int
	for _, move := range w.settle() {
		sizes = append(sizes, len(move.Nodes))
	}
	if want := []int{1, 2, 4, 5, 5, 3}; !slices.Equal(sizes, want) {
		t.Errorf("the waves have %v nodes, want %v", sizes, want)
	}
	if status := w.decide().Pools["default"]; status != (disruption.PoolStatus{}) {
		t.Errorf("after the roll the pool has %+v", status)
	}
}

func TestARollIsNotHaltedByAPodThatDoesNotExistYet(t *testing.T) {
	w := newWorld(t, "m5.large")
	for range 3 {
		drifted(w.busy())
	}
	w.Now = w.Now.Add(time.Hour)
	w.apply(w.expect(moved("Drifted: new-1 -> m5.large")))
	w.Now = w.Now.Add(time.Hour)

	node := w.Nodes[2]
	standIn := &corev1.Pod{ObjectMeta: node.Pods[0].ObjectMeta, Spec: node.Pods[0].Spec}
	standIn.Name, standIn.UID, standIn.CreationTimestamp = "web+ReplicaSet+0", "stand-in", metav1.Time{}
	info, err := framework.NewPodInfo(standIn)
	if err != nil {
		t.Fatal(err)
	}
	node.Info.AddPodInfo(info)
	if rolling := w.decide().Pools["default"].Rolling; rolling.Reason != v1alpha1.ReasonRollInProgress || strings.Contains(rolling.Message, standIn.Name) {
		t.Errorf("the roll is %v", rolling)
	}
}

func TestARollHaltsAtABadImage(t *testing.T) {
	afterFirstNode := func(options ...podOption) (w *world, successor *corev1.Pod) {
		w = newWorld(t, "m5.large")
		for range 3 {
			drifted(w.busy(options...))
		}
		w.Now = w.Now.Add(time.Hour)
		w.apply(w.expect(moved("Drifted: new-1 -> m5.large")))
		return w, w.Nodes[2].Pods[0]
	}
	expectRolling := func(w *world, reason string) {
		t.Helper()
		if rolling := w.expect(moved()).Pools["default"].Rolling; rolling.Reason != reason || !strings.Contains(rolling.Message, "default/web-1") {
			t.Errorf("the roll is %v, want %s for web-1", rolling, reason)
		}
	}

	w, successor := afterFirstNode()
	unready(successor)
	expectRolling(w, v1alpha1.ReasonRollInProgress)
	w.Now = w.Now.Add(time.Hour)
	expectRolling(w, v1alpha1.ReasonRollHalted)
	if shunned := w.decide().Shunned; shunned.Len() > 0 {
		t.Errorf("new pods are kept off the old nodes %v", shunned)
	}

	// Ready for a moment between crashes.
	successor.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(w.Now.Add(-10 * time.Second))}}
	successor.Status.ContainerStatuses = []corev1.ContainerStatus{{RestartCount: 3}}
	expectRolling(w, v1alpha1.ReasonRollHalted)

	// A change that leaves that node as it is cures nothing.
	w.Pools[0].Class.Spec.InstanceProfile = "other"
	expectRolling(w, v1alpha1.ReasonRollHalted)

	// With a further image, the node that got the bad one goes first, and alone.
	unready(successor)
	w.Pools[0].Class.Status.AMIs = []v1alpha1.AMI{{ID: "ami-3"}}
	drifted(w.Nodes[2])
	w.expect(moved("Drifted: new-4 -> m5.large"))

	// A pod that was not Ready before neither halts the roll nor widens it.
	w, _ = afterFirstNode(unready)
	w.expect(moved("Drifted: new-2 -> m5.large"))
}

package disruption_test

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

func TestAnOverdueFleetIsNotForcedOutAtOnce(t *testing.T) {
	for name, tc := range map[string]struct {
		change func(*snapshot.Pool)
		want   int
	}{
		"a tenth at a time":                 {func(*snapshot.Pool) {}, 2},
		"none while the pool cannot launch": {func(p *snapshot.Pool) { p.NotReady = "no image" }, 0},
		"none while new nodes fail": {func(p *snapshot.Pool) {
			p.NodePool.Status.Breakers = []v1alpha1.Breaker{{Reason: v1alpha1.ReasonNeverJoined}}
		}, 0},
	} {
		w := newWorld(t, "m5.large")
		spec := w.spec()
		spec.Template.Spec.ExpireAfter, spec.Template.Spec.TerminationGracePeriod, spec.Disruption.Budgets = "1h", "10m", frozen()
		for range 20 {
			w.busy()
		}
		tc.change(&w.Pools[0])
		w.Now = w.Now.Add(2 * time.Hour)
		if got := len(w.decide().Moves); got != tc.want {
			t.Errorf("%s: %d nodes are forced out, want %d", name, got, tc.want)
		}
	}
}

func TestDrainsWithADeadlineDoNotQueueForOnePDB(t *testing.T) {
	for deadline, want := range map[v1alpha1.Duration]int{"": 4, "30m": 2} {
		w := newWorld(t, "m5.large")
		w.spec().Template.Spec.TerminationGracePeriod = deadline
		w.pdb("web", "web", 2)
		for range 4 {
			drifted(w.busy())
		}
		roll := w.decide().Pools["default"].Roll
		w.Pools[0].NodePool.Status.Roll = &v1alpha1.Roll{Target: roll.Target, Step: 8}
		if got := len(w.decide().Moves[0].Nodes); got != want {
			t.Errorf("with the deadline %q, %d nodes go together, want %d", deadline, got, want)
		}
	}
}

func TestDrainsOfTwoPoolsDoNotQueueForOnePDB(t *testing.T) {
	for deadline, want := range map[v1alpha1.Duration]int{"": 1, "30m": 0} {
		w := newWorld(t, "m5.large")
		w.addPool("other", "m5.large").Spec.Template.Spec.TerminationGracePeriod = deadline
		w.pdb("web", "web", 1)
		first := w.busy()
		first.Leaving, first.Draining = true, true
		slices.Reverse(w.Pools)
		drifted(w.busy())
		if got := len(w.decide().Moves); got != want {
			t.Errorf("with the deadline %q on one pool, %d nodes follow one that leaves the other, want %d", deadline, got, want)
		}
	}
}

func TestARollWaitsForAPodThatIsSlowToStop(t *testing.T) {
	w := newWorld(t, "m5.large")
	first := drifted(w.busy(ownedBy("apps/v1", "StatefulSet")))
	drifted(w.busy())
	w.Pools[0].NodePool.Status.Roll = w.expect(moved("Drifted: new-1 -> m5.large")).Pools["default"].Roll
	first.Leaving, first.Draining = true, true
	first.Pods[0].DeletionTimestamp = &metav1.Time{Time: w.Now.Add(time.Hour)}
	for range 2 {
		w.Now = w.Now.Add(10 * time.Minute)
		w.Pools[0].NodePool.Status.Roll = w.expect(moved()).Pools["default"].Roll
	}
}

func TestAMoveIsDoubtedWhenItsBudgetIsUsedUpMeanwhile(t *testing.T) {
	w := newWorld(t, "m5.large")
	w.spec().Disruption.Budgets = []v1alpha1.Budget{{Nodes: "2"}}
	for i := range 2 {
		node := w.node("m5.large")
		node.Leaving = true
		node.Claim.Spec.Move = &v1alpha1.Move{
			Reason: v1alpha1.MoveEmpty, NodeClaims: []string{node.Claim.Name}, StartTime: metav1.NewTime(w.Now.Add(time.Duration(i) * time.Second)),
		}
	}
	bystander := w.busy()
	if doubts := w.decide().Doubts; len(doubts) > 0 {
		t.Errorf("within the budget, the doubts are %v", doubts)
	}
	w.breakNode(bystander, corev1.NodeReady, 0)
	if doubts := w.decide().Doubts; len(doubts) != 1 || doubts[w.Nodes[1].Claim.Name].Reason != v1alpha1.ReasonBudget {
		t.Errorf("with a node down, the doubts are %v, want the later move's alone", doubts)
	}
}

func TestMovesThatBeganTogetherWithinTheirBudgetsAreNotDoubted(t *testing.T) {
	reasons := []v1alpha1.MoveReason{v1alpha1.MoveEmpty, v1alpha1.MoveUnderutilized}
	for range 2 {
		w := newWorld(t, "m5.large")
		// The default lets one node leave as empty, and two to be merged.
		w.spec().Disruption.Budgets = nil
		for _, reason := range reasons {
			node := w.node("m5.large")
			node.Leaving = true
			node.Claim.Spec.Move = &v1alpha1.Move{Reason: reason, NodeClaims: []string{node.Claim.Name}, StartTime: metav1.NewTime(w.Now)}
		}
		if doubts := w.decide().Doubts; len(doubts) > 0 {
			t.Errorf("with the moves %v, the doubts are %v", reasons, doubts)
		}
		slices.Reverse(reasons)
	}
}

func TestANodeThatEC2IsShuttingDownHasNoPlaceInTheBudget(t *testing.T) {
	behind := func(conditions ...metav1.Condition) func(*world) {
		return func(w *world) {
			w.spec().Disruption.Budgets = []v1alpha1.Budget{{Nodes: "1"}}
			drained := w.node("m5.large")
			drained.Leaving, drained.Draining, drained.Claim.Status.Conditions = true, true, conditions
			w.node("m5.large")
		}
	}
	runCases(t, map[string]testCase{
		"before":   {behind(), moved()},
		"and then": {behind(metav1.Condition{Type: v1alpha1.ConditionShuttingDown, Status: metav1.ConditionTrue}), moved("Empty: new-2")},
	})
}

func TestNoPodIsMovedToANodeThatReportsAFault(t *testing.T) {
	w := newWorld(t, "m5.large")
	drifted(w.node("m5.large", w.pods("web", 1, "500m")))
	w.breakNode(w.node("m5.large", w.pods("db", 1, "500m", pinned)), "NetworkingReady", time.Minute)
	w.expect(moved("Drifted: new-1 -> m5.large"))
}

package disruption_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

var leanPod = room.Amounts{corev1.ResourceCPU: 1000, corev1.ResourceMemory: 3 << 30, corev1.ResourcePods: 1}

func commit(w *world, family string, dollars v1alpha1.Price) {
	w.Commitments = append(w.Commitments, &v1alpha1.Commitment{
		ObjectMeta: metav1.ObjectMeta{Name: family},
		Spec: v1alpha1.CommitmentSpec{
			HourlyListCost: dollars, Requirements: []v1alpha1.Requirement{in(v1alpha1.LabelInstanceFamily, family)},
		},
	})
}

func TestAGrowingPoolKeepsItsRoomAndStillMendsWhatIsStranded(t *testing.T) {
	w := newWorld(t, "m5.4xlarge", "r5.2xlarge")
	w.Pools[0].Trend = snapshot.Trend{Typical: leanPod, Growth: []snapshot.Growth{{Pods: 50, Each: leanPod}}}
	w.node("m5.4xlarge", w.pods("cache", 4, "1", memory("13800Mi")))
	w.node("m5.4xlarge", w.pods("web", 1, "1", memory("3Gi")))
	moves := w.expect(moved("Underutilized: new-1 -> r5.2xlarge")).Moves
	if len(moves) == 1 && len(moves[0].Plan.Placements) > 0 {
		t.Errorf("moved pods take the room on %s", moves[0].Plan.Placements[0].Node)
	}
}

func TestACommitmentIsFreedOnlyForGrowthThatWillUseIt(t *testing.T) {
	for name, c := range map[string]struct {
		influx     int
		paysOnTop  bool
		idleOfR6a  v1alpha1.Price
		movesCache bool
	}{
		"growth that would use it":          {influx: 100, paysOnTop: true, movesCache: true},
		"no growth":                         {paysOnTop: true},
		"too little growth":                 {influx: 2, paysOnTop: true},
		"nothing else could use it":         {influx: 100},
		"growth that another would pay for": {influx: 100, paysOnTop: true, idleOfR6a: 100_000_000},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "m6i.4xlarge", "m6a.4xlarge", "r6a.2xlarge")
			if commit(w, "m6i", 768_000); c.idleOfR6a > 0 {
				commit(w, "r6a", c.idleOfR6a)
			}
			w.Pools[0].Trend = snapshot.Trend{Typical: leanPod, Influx: []snapshot.Growth{{Pods: c.influx, Each: leanPod}}}
			w.node("m6i.4xlarge", w.pods("cache", 4, "1", memory("13800Mi")))
			if c.paysOnTop {
				w.node("m6a.4xlarge", w.pods("web", 15, "1", memory("3Gi"), annotated("karpenter.sh/do-not-disrupt", "true")))
			}
			if c.movesCache {
				w.expect(moved("Underutilized: new-1 -> r6a.2xlarge"))
			} else {
				w.expect(moved())
			}
		})
	}
}

func TestAMovedPodGoesWhereItStrandsTheLeast(t *testing.T) {
	w := newWorld(t, "m5.2xlarge", "r5.2xlarge")
	w.Pools[0].Trend = snapshot.Trend{Typical: leanPod}
	w.node("m5.2xlarge", w.pods("web", 1, "3", memory("17Gi")))
	w.node("r5.2xlarge", w.pods("api", 1, "6", memory("8Gi")))
	// The first node is the tighter, but this pod would leave it CPUs and no memory.
	if got := w.plan(w.pods("cache", 1, "1", memory("10Gi"))).Placements; len(got) != 1 || got[0].Node != "new-2" {
		t.Errorf("the pod is placed %v, want on new-2", got)
	}
}

func TestRoomForGrowthIsBoughtAtTheCommitmentsWorth(t *testing.T) {
	heavyPod := room.Amounts{corev1.ResourceCPU: 1000, corev1.ResourceMemory: 7 << 30, corev1.ResourcePods: 1}
	for want, coming := range map[string]room.Amounts{"m6i.4xlarge": leanPod, "r6a.4xlarge": heavyPod} {
		w := newWorld(t, "m6i.large", "m6i.4xlarge", "m6a.4xlarge", "r6a.4xlarge")
		commit(w, "m6i", 2_000_000)
		// Lean pods alone will use the commitment up, though the average pod suits it badly.
		w.Pools[0].Trend = snapshot.Trend{
			Typical: heavyPod, Growth: []snapshot.Growth{{Pods: 50, Each: coming}},
			Influx: []snapshot.Growth{{Pods: 1000, Each: heavyPod}, {Pods: 100, Each: leanPod}},
		}
		if got := w.plan(w.pods("web", 1, "1", memory("3Gi"))).NewNodes[0].Offerings[0].InstanceType; got != want {
			t.Errorf("bought an %s, want an %s", got, want)
		}
	}
}

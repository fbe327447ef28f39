package buying

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
)

func namesOf(pods []*corev1.Pod) string {
	var names []string
	for _, pod := range pods {
		names = append(names, pod.Name)
	}
	return strings.Join(names, " ")
}

func TestOnePodStandsForItsRefusedTwins(t *testing.T) {
	const supply = 7
	now := time.Now()
	holds := refusal{supply: supply, made: now, expires: now.Add(refusalExpires)}
	expired := refusal{supply: supply, made: now.Add(-refusalExpires), expires: now}
	recent := refusal{supply: supply - 1, made: now, expires: now.Add(refusalExpires)}
	outdated := refusal{supply: supply - 1, made: now.Add(-refusalHolds), expires: now.Add(time.Second)}
	for name, test := range map[string]struct {
		refusals      map[string]refusal
		planned, left string
		sinceWhole    time.Duration
	}{
		"newcomers are all planned":                  {nil, "a0 a1 b0 b1", "", 0},
		"refusals that hold need no plan":            {map[string]refusal{"a": holds, "b": recent}, "", "", 0},
		"nor a place in a newcomer's":                {map[string]refusal{"a": holds}, "b0 b1", "", 0},
		"unless the supply has changed":              {map[string]refusal{"a": recent}, "a0 b0 b1", "a1", 0},
		"one that runs out takes the others along":   {map[string]refusal{"a": holds, "b": expired}, "a0 b0", "a1 b1", 0},
		"as does one from before a change":           {map[string]refusal{"a": outdated, "b": holds}, "a0 b0", "a1 b1", 0},
		"but now and then all are planned":           {map[string]refusal{"a": outdated, "b": holds}, "a0 a1 b0 b1", "", refusalExpires},
		"the refusal of pods that have gone is void": {map[string]refusal{"a": holds, "b": holds, "gone": expired}, "", "", 0},
	} {
		r := &round{Buyer: &Buyer{refusals: map[seats.Key]refusal{}, plannedWhole: now.Add(-test.sinceWhole)}, view: &cluster.View{Now: now, Supply: supply}, next: idleTick}
		for owner, refused := range test.refusals {
			r.refusals[seats.Key{Owner: owner}] = refused
		}
		for _, owner := range []string{"a", "b"} {
			for i := range 2 {
				pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(owner, i)}}
				r.view.Unseated = append(r.view.Unseated, cluster.Waiter{Pod: pod, Key: seats.Key{Owner: owner}, Demands: true})
			}
		}
		planned, left := r.demand()
		if namesOf(planned) != test.planned || namesOf(left.rest) != test.left {
			t.Errorf("%s: %q are planned and %q left out", name, namesOf(planned), namesOf(left.rest))
		}
	}
}

func TestTwinsArePlannedOnceAScoutIsPlaced(t *testing.T) {
	a, b, other := &corev1.Pod{}, &corev1.Pod{}, &corev1.Pod{}
	left := twins{scouts: []*corev1.Pod{a, b}}
	if left.haveHope([]planner.Unplaced{{Pod: a}, {Pod: b}}) {
		t.Error("there is hope though both scouts were refused")
	}
	if !left.haveHope([]planner.Unplaced{{Pod: a}, {Pod: other}}) {
		t.Error("there is no hope though a scout was placed")
	}
}

package cluster

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

func TestAPodGoesUntriedOnlyWhileATwinWaitsInHope(t *testing.T) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "untried"}}
	key := seats.KeyOf(pod)
	seatOn := func(obstacle Obstacle) func(*View) {
		return func(v *View) {
			node := &Node{Node: snapshot.Node{Info: framework.NewNodeInfo()}, Seats: []*Seating{{Seat: &seats.Seat{Key: key, Count: 1}, Obstacle: obstacle}}}
			node.Info.SetNode(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}})
			v.Nodes = append(v.Nodes, node)
		}
	}
	for name, test := range map[string]struct {
		change                   func(*View)
		staysParked, capturesNew bool
	}{
		"its twin awaits a plan":          {func(*View) {}, true, true},
		"its twin's node is starting":     {seatOn(Obstacle{Unopened: true}), true, true},
		"its owner has an open seat":      {seatOn(Obstacle{}), false, false},
		"no plan has come for long":       {func(v *View) { v.Now = v.Now.Add(longestUntried) }, false, true},
		"its twin has been refused":       {func(v *View) { v.Refused = sets.New(key) }, false, false},
		"the twin that failed has gone":   {func(v *View) { v.failed.Clear() }, false, false},
		"it has waited enough to preempt": {func(v *View) { v.Impatient = sets.New(pod.UID) }, false, true},
	} {
		c := &Cluster{Pending: newPending(func() {}, func() {})}
		c.board.Store(&seats.Board{})
		now := time.Now()
		v := &View{Now: now, cluster: c, failed: sets.New(key), Unseated: []Waiter{{Pod: pod, Key: key, Demands: true, Capture: Capture{Time: now, First: now, Untried: true}}}}
		test.change(v)
		c.Publish(v)
		if parked, captured := c.Board().Parked.Has(pod.UID), c.CaptureUntried(pod); parked != test.staysParked || captured != test.capturesNew {
			t.Errorf("%s: parked is %t, and captured untried %t", name, parked, captured)
		}
		if c.CaptureUntried(pod) {
			t.Errorf("%s: it went untried twice", name)
		}
	}
}

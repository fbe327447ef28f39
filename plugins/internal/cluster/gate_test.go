package cluster

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"
	st "k8s.io/kubernetes/pkg/scheduler/testing"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	mortisefake "github.com/mortise-autoscaler/mortise/api/v1alpha1/client/clientset/fake"
)

// clusterWith starts no informer, so nothing is dialled.
func clusterWith(t testing.TB, claims ...*v1alpha1.NodeClaim) *Cluster {
	kube, own := fake.NewSimpleClientset(), mortisefake.NewSimpleClientset()
	c, err := New(Config{
		Kube: kube, Mortise: own, Informers: informers.NewSharedInformerFactory(kube, 0),
		SchedulerName: v1alpha1.SchedulerName, API: &rest.Config{Host: "127.0.0.1:1"},
	})
	for _, claim := range claims {
		if err == nil {
			_, err = c.CreateClaim(t.Context(), claim)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestANodeStaysClosedUntilAllWhoClosedItHaveLetGo(t *testing.T) {
	c := clusterWith(t, &v1alpha1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: "a"}})
	node := st.MakeNode().Label(v1alpha1.LabelNodeClaim, "a").Obj()
	first, second := c.Close("a"), c.Close("a")
	first()
	if first(); !c.IsLeaving(node) {
		t.Error("one caller has opened the node for both")
	}
	if second(); c.IsLeaving(node) {
		t.Error("the node has stayed closed")
	}
}

func TestAnOpenNodeIsRemovedOnlyInAMoveOrAsAFailedLaunch(t *testing.T) {
	opened := metav1.Condition{Type: v1alpha1.ConditionOpened, Status: metav1.ConditionTrue}
	unfit := metav1.Condition{Type: v1alpha1.ConditionUnfit, Status: metav1.ConditionTrue}
	for name, test := range map[string]struct {
		conditions []metav1.Condition
		move       *v1alpha1.Move
		goes       bool
	}{
		"one that has not opened": {goes: true},
		"an open one":             {conditions: []metav1.Condition{opened}},
		"one in a move":           {conditions: []metav1.Condition{opened}, move: &v1alpha1.Move{}, goes: true},
		"a failed launch":         {conditions: []metav1.Condition{opened, unfit}, goes: true},
	} {
		// The caller's copy is out of date.
		seen := &v1alpha1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
		claim := seen.DeepCopy()
		claim.Spec.Move, claim.Status.Conditions = test.move, test.conditions
		c := clusterWith(t, claim)
		if err := c.DeleteClaim(t.Context(), seen); (err == nil) != test.goes {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

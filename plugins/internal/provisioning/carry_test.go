package provisioning

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilrand "k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/rest"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
)

func TestTheClaimsOfOnePlanNeverShareAName(t *testing.T) {
	// No informer is started, so nothing is dialled.
	c, err := cluster.New(cluster.Config{Informers: informers.NewSharedInformerFactory(nil, 0), API: &rest.Config{Host: "127.0.0.1:1"}})
	if err != nil {
		t.Fatal(err)
	}
	buyer, taken, names := &Buyer{Config: Config{Cluster: c}}, sets.Set[string]{}, sets.Set[string]{}
	node := planner.NewNode{Pool: &v1alpha1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "default"}}}
	for range 3 {
		// Each claim draws the same name first.
		utilrand.Seed(1)
		names.Insert(buyer.newClaim(&cluster.View{}, node, taken).Name)
	}
	if len(names) != 3 {
		t.Errorf("three claims are named %v", sets.List(names))
	}
}

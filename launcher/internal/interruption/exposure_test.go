package interruption

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/spotrisk"
)

func TestAWarningCountsOnce(t *testing.T) {
	l := &Listener{History: spotrisk.NewHistory(nil)}
	warn := func(id string, known *metav1.Time) {
		l.countInterruption(&v1alpha1.NodeClaim{Status: v1alpha1.NodeClaimStatus{
			InstanceID: id, InstanceType: "m5.large", Zone: "a", InterruptionTime: known,
		}})
	}
	warn("i-1", nil)
	warn("i-1", nil)
	warn("i-2", nil)
	warn("i-known-to-the-last-leader", new(metav1.Now()))
	if got := l.History.Records("m5.large"); len(got) != 1 || got[0].Interruptions != 2 {
		t.Errorf("Got %+v, want two interruptions", got)
	}
}

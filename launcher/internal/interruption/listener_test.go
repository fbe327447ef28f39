package interruption

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
	"github.com/mortise-autoscaler/mortise/launcher/internal/launchertest"
	"github.com/mortise-autoscaler/mortise/launcher/internal/pricing"
)

func TestABlocksWarningInterruptsItsNodesUnlessItWasExtended(t *testing.T) {
	now := time.Now().Truncate(time.Second)
	for name, test := range map[string]struct {
		event          string
		age, reclaimIn time.Duration
		isInterrupted  bool
	}{
		"as expected":               {"Capacity Block Expiration Warning", 0, 10 * time.Minute, true},
		"an UltraServer not known":  {"Capacity Block Reservation Expiration Warning", time.Minute, 40 * time.Minute, true},
		"extended since":            {"Capacity Block Expiration Warning", 0, 24 * time.Hour, false},
		"outlived by the instances": {"Capacity Block Expiration Warning", time.Hour, -50 * time.Minute, false},
	} {
		inBlock := func(id string) *v1alpha1.NodeClaim {
			return &v1alpha1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: id}, Status: v1alpha1.NodeClaimStatus{
				InstanceID: "i-" + id, ReservationID: id, ReclaimTime: &metav1.Time{Time: now.Add(test.reclaimIn)},
			}}
		}
		l := &Listener{Cluster: launchertest.Cluster(t, inBlock("cr-1"), inBlock("cr-2")), Shortages: pricing.NewShortages(func() {})}
		sent := now.Add(-test.age)
		if err := l.handle(t.Context(), fmt.Sprintf(`{"source":"aws.ec2","detail-type":%q,"time":%q,"detail":{"capacity-reservation-id":"cr-1"}}`,
			test.event, sent.Format(time.RFC3339))); err != nil {
			t.Fatal(err)
		}
		claim, other := launchertest.Claim(t, l.Cluster, "cr-1"), launchertest.Claim(t, l.Cluster, "cr-2")
		isClosed := l.Shortages.Of(pricing.Origin{}, instance.Type{}, "", v1alpha1.CapacityTypeReserved, "cr-1") != nil
		if kube.IsInterrupted(claim) != test.isInterrupted || isClosed != test.isInterrupted || kube.IsInterrupted(other) ||
			test.isInterrupted && !claim.Status.InterruptionTime.Time.Equal(sent.Add(blockWarningLead)) {
			t.Errorf("%s: the block is closed: %t, and its claim has the status %+v", name, isClosed, claim.Status)
		}
	}
}

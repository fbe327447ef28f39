package interruption

import (
	"context"
	"time"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
)

// countingEvery is how often the spot instances are counted. Each count may rewrite their families' slices.
const countingEvery = 10 * time.Minute

// countHours tells the history how long spot instances run, without which a count of interruptions is no rate.
func (l *Listener) countHours(ctx context.Context) {
	for kube.Sleep(ctx, countingEvery) {
		for _, claim := range l.Cluster.AllClaims() {
			if s := claim.Status; s.CapacityType == v1alpha1.CapacityTypeSpot {
				l.History.Ran(s.InstanceType, s.Zone, countingEvery, time.Now())
			}
		}
		l.History.Fade(time.Now())
		l.counted.Range(func(id, _ any) bool {
			if l.Cluster.ClaimOfInstance(id.(string)) == nil {
				l.counted.Delete(id)
			}
			return true
		})
		l.Counted()
	}
}

// countInterruption counts a spot warning once, however often it is delivered, and to whichever leader.
func (l *Listener) countInterruption(claim *v1alpha1.NodeClaim) {
	if _, isCounted := l.counted.LoadOrStore(claim.Status.InstanceID, true); !isCounted && claim.Status.InterruptionTime == nil {
		l.History.Interrupted(claim.Status.InstanceType, claim.Status.Zone, time.Now())
	}
}

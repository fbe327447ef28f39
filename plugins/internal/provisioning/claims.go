package provisioning

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

// storeAfter spares the writes for seats on open nodes, most of which are filled sooner.
const storeAfter = time.Second

// updateClaims writes to each claim its seats, and whether its node has served.
func (r *Round) updateClaims() {
	for node := range r.Unsettled {
		// A failure's breaker is made from the seats as the claim has them.
		if _, hasFailed := r.failures[node.Claim.Name]; hasFailed || node.Leaving {
			continue
		}
		held, claim := r.On(node.Host()), node.Claim
		needsStoring, service := r.needsStoring(node, held), r.newService(node)
		if !needsStoring && service == "" {
			continue
		}
		stored := seats.Stored(held)
		r.write(writes.Claim(claim.Name), func(ctx context.Context, c *writes.Client) (err error) {
			if service != "" {
				err = c.SetClaimCondition(ctx, claim, metav1.Condition{
					Type: v1alpha1.ConditionUnfit, Status: metav1.ConditionFalse, Reason: service, Message: serviceMessages[service],
				})
			}
			if needsStoring {
				err = errors.Join(err, c.PatchClaim(ctx, claim, func(claim *v1alpha1.NodeClaim) { claim.Spec.Seats = stored }))
			}
			return err
		})
	}
}

// needsStoring is true when a node's seats have grown, or none is left.
func (r *Round) needsStoring(node *snapshot.Node, held []*seats.Seating) bool {
	stored := node.Claim.Spec.Seats
	return len(held) == 0 && len(stored) > 0 || slices.ContainsFunc(held, func(seat *seats.Seating) bool {
		return (!node.IsOpen() || r.Now.Sub(seat.Made) >= storeAfter) && !slices.ContainsFunc(stored, func(s v1alpha1.Seat) bool {
			return s.Owner == seat.Key.Owner && s.Shape == seat.Key.Shape && int(s.Count) >= seat.Count
		})
	})
}

// cancelUnneeded deletes the claims that have not opened and whose pool is going. Once all demand has been planned,
// it also deletes those that nobody waits for, the newest first. An open one is an empty node like any other.
func (r *Round) cancelUnneeded(isPlanned bool) {
	cancelled := map[string]int{}
	for _, node := range slices.Backward(slices.Collect(r.Unsettled)) {
		claim, name := node.Claim, node.Claim.Spec.NodePool
		if node.Leaving || node.IsOpen() || len(node.Pods) > 0 ||
			meta.IsStatusConditionTrue(claim.Status.Conditions, v1alpha1.ConditionOpened) {
			continue
		}
		pool, why := r.Pool(name), "No pod waits for this node any more"
		if pool == nil {
			why = "The node is not wanted, since its NodePool " + name + " does not exist"
		} else if pool.Retirement() != "" {
			why = "The node is not wanted, since " + pool.Retirement()
		} else if !isPlanned || len(r.On(node.Host())) > 0 {
			continue
		} else if cancelled[name]++; pool.Spare() < cancelled[name] {
			continue
		}
		// A claim that someone else has just made may be about to adopt a working node.
		if age := r.Now.Sub(claim.CreationTimestamp.Time); age < seats.UnwantedGrace {
			r.lookAgainIn(seats.UnwantedGrace - age)
			continue
		}
		r.Actions = append(r.Actions, writes.Action{
			Objects: []writes.Object{writes.Claim(claim.Name)}, Closes: []string{claim.Name},
			Do: func(ctx context.Context, c *writes.Client) error {
				err := c.DeleteClaim(ctx, claim)
				if err == nil {
					c.Announce(ctx, claim, normal(reasonCancelled, why))
				}
				return err
			},
		})
	}
}

func normal(reason, message string) writes.Event {
	return writes.Event{Action: writes.Buying, Type: corev1.EventTypeNormal, Reason: reason, Message: message}
}

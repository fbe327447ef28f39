package claim

import (
	"time"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

// hasOutlivedTrial reports whether a claim is of a preflight's pool whose time is up, and otherwise comes back then.
// The command that made the pool may have been killed, and a pause would keep the scheduler from removing the node.
func (c *Controller) hasOutlivedTrial(claim *v1alpha1.NodeClaim) bool {
	pool := c.Cluster.Pool(claim.Spec.NodePool)
	if pool == nil {
		return false
	}
	length, err := time.ParseDuration(pool.Annotations[v1alpha1.AnnotationTrialLength])
	if err != nil {
		return false
	}
	left := time.Until(pool.CreationTimestamp.Add(length))
	if left > 0 {
		c.starting.AddAfter(claim.Name, left)
	}
	return left <= 0
}

// Package prepaid shows snapshots the cluster's Commitments, and reports how much of each is used.
package prepaid

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/commitment"
	"github.com/mortise-autoscaler/mortise/internal/optional"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cache"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

// Resource is optional, so that a cluster works before its CustomResourceDefinition is applied.
var Resource = optional.Resource{
	GroupVersionResource: v1alpha1.SchemeGroupVersion.WithResource("commitments"),
	Object:               &v1alpha1.Commitment{}, List: &v1alpha1.CommitmentList{},
}

// reportEvery is the least time between two looks at the use, each of which reads every node.
const reportEvery = 10 * time.Second

// Feature is the commitments of a live cluster.
type Feature struct {
	// Informer is for the caller to run.
	Informer *optional.Informer

	// reported is when the use was last looked at, and isCurrent whether every status was right then.
	reported  time.Time
	supply    snapshot.Supply
	isCurrent bool
}

// Watch returns the feature. Call it before the informers start.
func Watch(c *cache.Cache, api optional.Server) (*Feature, error) {
	_, informer, err := api.Watch(Resource)
	if err != nil {
		return nil, err
	}
	f := &Feature{Informer: informer}
	c.Commitments = f.all
	return f, cache.OnRedefinition[v1alpha1.Commitment](informer, c.SetupChanged)
}

func (f *Feature) all() (all []*v1alpha1.Commitment) {
	for _, item := range f.Informer.GetStore().List() {
		all = append(all, item.(*v1alpha1.Commitment))
	}
	return all
}

// Report writes each commitment's status.
func (f *Feature) Report(chart *seats.Chart) (actions []writes.Action, isBehind bool) {
	all := f.all()
	if len(all) == 0 || f.isCurrent && f.supply == chart.Version.Supply || chart.Now.Sub(f.reported) < reportEvery {
		// The next round comes soon enough.
		return nil, false
	}
	used := map[types.UID]v1alpha1.Price{}
	for _, use := range chart.Cover(chart.BilledWhere(isLaunched)) {
		used[use.Commitment.UID] = use.Total
	}
	for _, stored := range all {
		total, isInForce := used[stored.UID]
		if status := statusOf(stored, total, isInForce); status != stored.Status && (isInForce || commitment.HasExpired(stored, chart.Now)) {
			actions = append(actions, update(stored, status))
		}
	}
	f.reported, f.supply, f.isCurrent = chart.Now, chart.Version.Supply, len(actions) == 0
	return actions, false
}

func isLaunched(node *snapshot.Node) bool {
	return node.Claim == nil || node.Claim.Status.InstanceType != ""
}

func statusOf(c *v1alpha1.Commitment, used v1alpha1.Price, isInForce bool) v1alpha1.CommitmentStatus {
	state := v1alpha1.CommitmentPartlyUsed
	switch {
	case !isInForce:
		state = v1alpha1.CommitmentExpired
	case used == 0:
		state = v1alpha1.CommitmentUnused
	case used >= c.Spec.HourlyListCost:
		state = v1alpha1.CommitmentUsed
	}
	return v1alpha1.CommitmentStatus{ObservedGeneration: c.Generation, UsedHourlyListCost: used, State: state}
}

func update(stored *v1alpha1.Commitment, status v1alpha1.CommitmentStatus) writes.Action {
	return writes.On(writes.Object{Kind: "Commitment", Name: stored.Name}, func(ctx context.Context, c *writes.Client) error {
		next := stored.DeepCopy()
		next.Status = status
		_, err := c.Mortise.MortiseV1alpha1().Commitments().UpdateStatus(ctx, next, metav1.UpdateOptions{})
		// After a conflict the status is still wrong, so the next report writes it again.
		if apierrors.IsConflict(err) {
			return nil
		}
		return writes.UnlessGone(err, "updating the status of Commitment "+stored.Name)
	})
}

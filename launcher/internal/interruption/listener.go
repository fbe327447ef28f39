// Package interruption acts on EC2's warnings, which EventBridge puts on an SQS queue.
package interruption

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/spotrisk"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
	"github.com/mortise-autoscaler/mortise/launcher/internal/pricing"
	"github.com/mortise-autoscaler/mortise/launcher/internal/tracker"
)

const (
	// receivers keep a poll open while others handle a storm of warnings.
	receivers    = 3
	longestRetry = 30 * time.Second
)

// Listener reads one queue. Events may come twice, late, in any order, and for other clusters.
type Listener struct {
	Queue     string
	Cluster   *kube.Cluster
	Cloud     *cloud.Client
	Instances *tracker.Tracker
	Shortages *pricing.Shortages
	// Publish writes a class's catalog.
	Publish func(ctx context.Context, class string) error
	// History learns from the spot warnings, and Counted is called when it has learned from their absence.
	History *spotrisk.History
	Counted func()

	// counted has the ids of the instances whose warnings it has had.
	counted sync.Map
}

// Run handles events until the context ends.
func (l *Listener) Run(ctx context.Context) {
	var running sync.WaitGroup
	if l.History != nil {
		running.Go(func() { l.countHours(ctx) })
	}
	for range receivers {
		running.Go(func() {
			url := ""
			for failures := 0; ctx.Err() == nil; {
				var err error
				if url == "" {
					url, err = l.Cloud.QueueURL(ctx, l.Queue)
				} else {
					err = l.receive(ctx, url)
				}
				if err == nil || ctx.Err() != nil {
					failures = 0
					continue
				}
				failures++
				klog.FromContext(ctx).Error(err, "Could not read the interruption queue", "queue", l.Queue)
				kube.Sleep(ctx, kube.Backoff(failures, longestRetry))
			}
		})
	}
	running.Wait()
}

func (l *Listener) receive(ctx context.Context, url string) error {
	messages, err := l.Cloud.Receive(ctx, url)
	if err != nil {
		return err
	}
	var handling sync.WaitGroup
	var mu sync.Mutex
	var handled []cloud.Message
	for _, message := range messages {
		handling.Go(func() {
			if err := l.handle(ctx, message.Body); err != nil {
				klog.FromContext(ctx).Error(err, "Leaving an event on the queue to be tried again")
				return
			}
			mu.Lock()
			defer mu.Unlock()
			handled = append(handled, message)
		})
	}
	handling.Wait()
	return l.Cloud.Acknowledge(ctx, url, handled)
}

func (l *Listener) handle(ctx context.Context, body string) error {
	notice, err := parse(body, time.Now())
	if err != nil {
		klog.FromContext(ctx).Error(err, "Dropping a message that is not an event")
		return nil
	}
	if notice.block != "" {
		notice.instances = l.endBlock(notice)
	}
	var errs []error
	for _, id := range notice.instances {
		switch claim := l.Cluster.ClaimOfInstance(id); {
		case claim == nil:
		case notice.reason == "":
			l.Instances.Suspect(id)
		default:
			errs = append(errs, kube.IgnoreGone(l.interrupt(ctx, claim, notice)))
		}
	}
	return errors.Join(errs...)
}

// endBlock closes a capacity block to launches, and returns its instances. It returns none if the block has been
// extended since the warning, which is by a day at least.
func (l *Listener) endBlock(notice notice) (instances []string) {
	const slack = time.Hour
	for _, claim := range l.Cluster.AllClaims() {
		status := &claim.Status
		if status.ReservationID == notice.block && (status.ReclaimTime == nil || status.ReclaimTime.Sub(notice.deadline) < slack) {
			instances = append(instances, status.InstanceID)
		}
	}
	if len(instances) > 0 {
		l.Shortages.RecordBlockEnding(notice.block, notice.deadline)
	}
	return instances
}

// interrupt marks a claim. The claim's controller then deletes it, which starts the replacement and the drain together.
func (l *Listener) interrupt(ctx context.Context, claim *v1alpha1.NodeClaim, notice notice) error {
	pool := l.Cluster.Pool(claim.Spec.NodePool)
	advice := notice.reason == v1alpha1.ReasonRebalanceRecommended
	if notice.reason == reasonSpot {
		l.countInterruption(claim)
	}
	if notice.reason == reasonSpot || (advice && pool != nil && pool.Spec.Disruption.OnRebalanceRecommendation) {
		// The replacement must not come from where EC2 is short.
		l.Shortages.RecordInterruption(claim.Status.InstanceType, claim.Status.Zone)
		if err := l.Publish(ctx, claim.Spec.NodeClass); err != nil {
			klog.FromContext(ctx).Error(err, "Could not publish the catalog before an interruption")
		}
	}
	return l.Cluster.UpdateStatus(ctx, claim.Name, func(claim *v1alpha1.NodeClaim) {
		kube.Interrupt(claim, notice.reason, notice.message, notice.deadline)
	})
}

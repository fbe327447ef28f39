// Package sweep finds what carries this cluster's tags and belongs to nothing.
package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/metrics"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
	"github.com/mortise-autoscaler/mortise/launcher/internal/nodeclass"
)

const (
	// The sweep halts when more than fewOrphans, and more than orphanPercent
	// of the instances, look orphaned: the fault is then more likely ours.
	fewOrphans    = 3
	orphanPercent = 10

	// These count sweeps.
	tidyEvery    = 10
	templateIdle = 60
	profileAge   = 10

	releaseTimeout = 30 * time.Second
)

// Sweeper adopts or terminates orphaned instances, and deletes unused launch templates and instance profiles.
type Sweeper struct {
	Cluster   *kube.Cluster
	Cloud     *cloud.Client
	Terminate func(id string)
	Templates *nodeclass.Templates
	Classes   *nodeclass.Resolver
	Interval  time.Duration

	// suspects were orphans in the last sweep. Only a second sighting counts.
	suspects map[string]bool
	// missingSince is when the listing first lacked the instance of a node without a claim.
	missingSince map[string]time.Time

	orphans atomic.Int64
	halted  atomic.Bool
}

// Found tells how many orphans the last sweep saw, and whether they were too many to terminate.
func (s *Sweeper) Found() (orphans int64, halted bool) { return s.orphans.Load(), s.halted.Load() }

// Run sweeps until the context ends.
func (s *Sweeper) Run(ctx context.Context) {
	for round := 1; kube.Sleep(ctx, s.Interval); round++ {
		if err := s.sweep(ctx, round%tidyEvery == 0); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "The sweep did not finish")
		}
	}
}

func (s *Sweeper) sweep(ctx context.Context, tidy bool) error {
	suspects, missingSince := s.suspects, s.missingSince
	s.suspects, s.missingSince = map[string]bool{}, map[string]time.Time{}
	// Instances are listed before claims: a launch is recorded before it is made, so none can fall between.
	listed, err := s.Cloud.Instances(ctx)
	if err != nil {
		return err
	}
	live := liveOf(listed)
	orphans := orphansOf(live, s.Cluster.AllClaims())
	if len(orphans) > 0 {
		// Nothing is terminated on the word of a cache, nor while claims cannot be listed at all.
		list, err := s.Cluster.Mortise.MortiseV1alpha1().NodeClaims().List(ctx, metav1.ListOptions{})
		if err != nil {
			return fmt.Errorf("listing NodeClaims: %w", err)
		}
		claims := make([]*v1alpha1.NodeClaim, len(list.Items))
		for i := range list.Items {
			claims[i] = &list.Items[i]
		}
		orphans = orphansOf(orphans, claims)
	}
	s.orphans.Store(int64(len(orphans)))
	var errs []error
	var idle []string
	for _, orphan := range orphans {
		s.suspects[orphan.ID] = true
		node := s.Cluster.NodeOfInstance(orphan.ID)
		switch {
		case !isWorking(node) || orphan.State.IsEnding():
			idle = append(idle, orphan.ID)
		case suspects[orphan.ID]:
			errs = append(errs, s.adopt(ctx, orphan, node))
		}
	}
	s.terminate(ctx, idle, suspects, len(live))
	errs = append(errs, s.removeDeadNodes(ctx, listed, missingSince))
	if tidy {
		errs = append(errs, s.Templates.DeleteIdle(ctx, templateIdle*s.Interval, s.Classes.All()), s.deleteUnusedProfiles(ctx, live))
	}
	return errors.Join(errs...)
}

func orphansOf(listed []cloud.Instance, claims []*v1alpha1.NodeClaim) []cloud.Instance {
	owned, underWay := map[string]bool{}, map[string]bool{}
	for _, claim := range claims {
		owned[claim.Status.InstanceID] = true
		if launch := claim.Status.Launch; launch != nil {
			underWay[launch.Token] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(listed), func(instance cloud.Instance) bool {
		return owned[instance.ID] || underWay[instance.Tags[cloud.TagLaunch]]
	})
}

// isWorking reports whether a node may have pods: only its boot taint rules that out.
func isWorking(node *corev1.Node) bool {
	return node != nil && !kube.HasTaint(node, v1alpha1.TaintUnregistered)
}

func isTooMany(orphans, all int) bool { return orphans > fewOrphans && orphans*100 > all*orphanPercent }

func (s *Sweeper) terminate(ctx context.Context, orphans []string, seenBefore map[string]bool, all int) {
	logger := klog.FromContext(ctx)
	s.halted.Store(isTooMany(len(orphans), all))
	if s.halted.Load() {
		const advice = "Check that no other cluster has this --cluster-name, then terminate them by hand"
		logger.Error(nil, "So many instances look orphaned that none is terminated. "+advice, "orphans", orphans, "instances", all)
		for _, class := range s.Cluster.AllClasses() {
			s.Cluster.Events.Eventf(class, corev1.EventTypeWarning, "SweepHalted",
				"%d of the cluster's %d instances, such as %s, have neither a NodeClaim nor a working node. %s", len(orphans), all, slices.Min(orphans), advice)
		}
		return
	}
	for _, id := range orphans {
		if seenBefore[id] {
			logger.Info("Terminating an instance that has neither a NodeClaim nor a working node", "instance", id)
			metrics.Orphans.Inc("terminated")
			s.Terminate(id)
		}
	}
}

// removeDeadNodes deletes our Nodes that have lost both claim and instance, since their finalizer would keep them for ever.
func (s *Sweeper) removeDeadNodes(ctx context.Context, listed []cloud.Instance, missingSince map[string]time.Time) error {
	states := map[string]cloud.InstanceState{}
	for _, instance := range listed {
		states[instance.ID] = instance.State
	}
	var errs []error
	for _, node := range s.Cluster.AllNodes() {
		id := kube.InstanceID(node)
		state, isListed := states[id]
		if id == "" || s.Cluster.ClaimOfInstance(id) != nil || (!isListed && !slices.Contains(node.Finalizers, v1alpha1.Finalizer)) {
			continue
		}
		if !isListed && !kube.IsReady(node) {
			if s.missingSince[id] = missingSince[id]; missingSince[id].IsZero() {
				s.missingSince[id] = time.Now()
			}
		}
		if since, missing := s.missingSince[id]; state == cloud.StateTerminated || (missing && time.Since(since) > cloud.ConsistencyWindow) {
			klog.FromContext(ctx).Info("Deleting a Node that has neither a NodeClaim nor an instance", "node", klog.KObj(node))
			s.Cluster.History.Swept(node, id)
			errs = append(errs, s.Cluster.RemoveNode(ctx, node))
		}
	}
	return errors.Join(errs...)
}

// Release deletes what was made in AWS for a class that is about to go. After the last class there may be no
// further sweep, and IAM deletes no role that is in an instance profile. A failure holds up no class.
func (s *Sweeper) Release(ctx context.Context, class *v1alpha1.EC2NodeClass) {
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	var deleting errgroup.Group
	deleting.Go(func() error { return s.Templates.DeleteOfClass(ctx, class.Name) })
	if class.Spec.Role != "" {
		deleting.Go(func() error {
			listed, err := s.Cloud.Instances(ctx)
			if err != nil {
				return err
			}
			return s.deleteProfiles(ctx, liveOf(listed), 0)
		})
	}
	if err := deleting.Wait(); err != nil {
		klog.FromContext(ctx).Error(err, "Left a deleted class's launch templates or instance profile to the sweep",
			"ec2NodeClass", klog.KObj(class))
	}
}

func liveOf(listed []cloud.Instance) []cloud.Instance {
	return slices.DeleteFunc(slices.Clone(listed), func(instance cloud.Instance) bool { return instance.State.IsTerminating() })
}

func (s *Sweeper) deleteUnusedProfiles(ctx context.Context, live []cloud.Instance) error {
	return s.deleteProfiles(ctx, live, profileAge*s.Interval)
}

// deleteProfiles deletes those that neither an instance nor a class uses.
func (s *Sweeper) deleteProfiles(ctx context.Context, live []cloud.Instance, minAge time.Duration) error {
	profiles, err := s.Cloud.Profiles(ctx)
	// An installation whose classes name their own profiles needs no access to IAM.
	if kind := cloud.KindOf(err); kind == cloud.NotPermitted || kind == cloud.Unanswered {
		klog.FromContext(ctx).V(2).Info("Could not list instance profiles", "err", err)
		return nil
	}
	if err != nil {
		return err
	}
	used := map[string]bool{}
	for _, instance := range live {
		used[instance.InstanceProfile] = true
	}
	for _, class := range s.Cluster.AllClasses() {
		if !s.Cluster.CanGo(class) {
			used[s.Cloud.ProfileName(class.Spec.Role)], used[class.Spec.InstanceProfile] = true, true
		}
	}
	for _, profile := range profiles {
		ours := len(profile.Roles) == 0 || profile.Name == s.Cloud.ProfileName(profile.Roles[0])
		if !ours || used[profile.Name] || time.Since(profile.Created) < minAge {
			continue
		}
		if err := s.Cloud.DeleteProfile(ctx, profile); err != nil {
			return err
		}
		klog.FromContext(ctx).Info("Deleted an unused instance profile", "instanceProfile", profile.Name)
	}
	return nil
}

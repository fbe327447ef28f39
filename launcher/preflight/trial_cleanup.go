package preflight

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
)

// cleanupCommand deletes the claims too, since a paused scheduler would keep a deleted pool's node.
func (p *Preflight) cleanupCommand(trial string) string {
	const kinds = "jobs,nodepools.mortise.dev,ec2nodeclasses.mortise.dev"
	return p.kubectl("delete", kinds, "--all-namespaces", "--wait=false", "-l", labelTrial+"="+trial) +
		"; " + p.kubectl("delete", "nodeclaims.mortise.dev", "-l", v1alpha1.LabelNodePool+"="+trial)
}

// cleanUp is the end of the node's life too. It passes only if the launcher has ended the instance.
func (t *Trial) cleanUp(ctx context.Context) Check {
	ctx, cancel := context.WithTimeout(ctx, t.cleanupLimit)
	defer cancel()
	var left, overdue, billed []string
	var kubeErr, awsErr error
	for start := time.Now(); ; {
		left, kubeErr = t.removeObjects(ctx)
		isGone := len(left) == 0 && kubeErr == nil
		// The cap must hold when the launcher or the API server is down as well.
		if isGone || time.Since(start) > t.patience {
			var running []string
			if running, awsErr = t.terminate(ctx); awsErr == nil {
				overdue, billed = append(overdue, running...), nil
			} else if len(running) > 0 {
				billed = running
			}
		}
		if isGone || !kube.Sleep(ctx, t.poll) {
			break
		}
	}
	switch {
	case len(billed) > 0:
		return failed(t.aws(append([]string{"ec2", "terminate-instances", "--instance-ids"}, billed...)...)+"; "+t.cleanupCommand(t.name),
			"%s may still be billed, and could not be terminated: %v", billed[0], awsErr)
	case len(left) > 0 || kubeErr != nil:
		problem := errors.Join(kubeErr, awsErr)
		if len(left) > 0 {
			problem = errors.Join(fmt.Errorf("still there: %s", strings.Join(left, ", ")), problem)
		}
		return failed(t.cleanupCommand(t.name), "not everything was removed within %s. Check that Mortise runs. %s", t.cleanupLimit,
			strings.ReplaceAll(problem.Error(), "\n", "; "))
	case awsErr != nil:
		return unknown(fmt.Errorf("the objects have gone, and EC2 did not confirm that the instance has: %w", awsErr))
	case len(overdue) > 0:
		return failed(t.kubectl("-n", systemNamespace, "logs", "deployment/"+launcherName),
			"the launcher did not terminate %s in time, so this command did. Nothing is left", overdue[0])
	}
	if err := t.deleteTemplates(ctx); err != nil {
		return warning("", "a launch template may be left, which costs nothing and which the launcher deletes within hours: %v", err)
	}
	if t.claim != nil && t.claim.Status.InstanceID != "" {
		return passed("%s is terminated, and nothing is left", t.claim.Status.InstanceID)
	}
	return passed("nothing is left")
}

// resourceClient is a typed client of one kind.
type resourceClient[T metav1.Object] interface {
	Get(context.Context, string, metav1.GetOptions) (T, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
}

// removal collects what a round of deletions has found still there.
type removal struct {
	left []string
	errs []error
}

func remove[T metav1.Object](ctx context.Context, r *removal, client resourceClient[T], kind, name string) {
	object, err := client.Get(ctx, name, metav1.GetOptions{})
	if err == nil {
		if r.left = append(r.left, kind+" "+name); object.GetDeletionTimestamp() == nil {
			err = client.Delete(ctx, name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
		}
	}
	r.errs = append(r.errs, kube.IgnoreGone(err))
}

// removeObjects deletes what wants a node before the claims, so that none is bought again.
func (t *Trial) removeObjects(ctx context.Context) (left []string, err error) {
	ours, r := t.options.Mortise.MortiseV1alpha1(), &removal{}
	remove(ctx, r, t.options.Kube.BatchV1().Jobs(t.Namespace), "Job", t.name)
	remove(ctx, r, ours.NodePools(), "NodePool", t.name)
	claims, claimsErr := t.claims(ctx)
	for i, claim := range claims {
		t.claim = &claims[i]
		remove(ctx, r, ours.NodeClaims(), "NodeClaim", claim.Name)
	}
	remove(ctx, r, ours.EC2NodeClasses(), "EC2NodeClass", t.name)
	pods, podsErr := t.pods(ctx)
	for _, pod := range pods {
		r.left = append(r.left, "Pod "+pod.Name)
	}
	return r.left, errors.Join(append(r.errs, claimsErr, podsErr)...)
}

// terminate ends the pool's instances that are still billed, with the user's own credentials.
func (t *Trial) terminate(ctx context.Context) (ended []string, err error) {
	instances, err := t.cloud.InstancesOfPool(ctx, t.name)
	for _, instance := range instances {
		if !instance.State.IsTerminating() {
			ended = append(ended, instance.ID)
		}
	}
	if len(ended) > 0 {
		_, err = t.cloud.Terminate(ctx, ended)
	}
	return ended, err
}

// deleteTemplates finds one only if the class was deleted while the launcher was still making it.
func (t *Trial) deleteTemplates(ctx context.Context) error {
	names, err := t.cloud.TemplatesOfClass(ctx, t.name)
	for _, name := range names {
		err = errors.Join(err, t.cloud.DeleteTemplate(ctx, name))
	}
	return err
}

package preflight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
)

// Trial takes one node through its life, by way of the installed scheduler and launcher.
type Trial struct {
	*Preflight
	TrialOptions
	// name is that of its class, pool and Job. original is the class that it copies.
	name, original string
	class          *v1alpha1.EC2NodeClass
	pool           *v1alpha1.NodePool
	hourlyLimit    v1alpha1.Price
	// patience is how long the launcher has to terminate the instance before the trial does.
	poll, patience, cleanupLimit time.Duration

	// claim is the latest that was seen.
	claim *v1alpha1.NodeClaim
}

// Print says what the trial will do, and how it ends if nothing else does.
func (t *Trial) Print(page *printing.Page) {
	for _, check := range t.Checks {
		if check.Status != Passed {
			check.print(page)
		}
	}
	page.Heading(printing.Caution, "This buys one node for cluster %s in %s, and spends at most $%s.", t.Cluster, t.Region, t.MaxCost)
	page.Paragraph("", fmt.Sprintf("It creates a copy of EC2NodeClass %s, a NodePool and a Job in the namespace %s, all named %s. "+
		"The node may cost %s an hour, and has %s to run a pod. Then it all goes, also if you interrupt.",
		t.original, t.Namespace, t.name, printing.Hourly(t.hourlyLimit), t.Timeout))
	page.Paragraph("", "If this command is killed, the launcher terminates the node when that time is up. To remove everything yourself:")
	page.Linef(printing.Strong, "  %s", t.cleanupCommand(t.name))
}

// verdict is what one look at a step has found. A step that is neither done nor hopeless is looked at again.
type verdict struct {
	message            string
	isDone, isHopeless bool
}

// Run adds the trial's steps to the report. However the context ends, it cleans up before it returns.
func (t *Trial) Run(ctx context.Context, progress func(string)) {
	defer func() {
		progress("Terminating the node and removing what was created")
		t.add("launch", "clean-up", t.cleanUp(context.WithoutCancel(ctx)))
	}()
	deadline := time.Now().Add(t.Timeout)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	// A creation that is cut short could still land after the clean-up.
	writing, ours := context.WithoutCancel(ctx), t.options.Mortise.MortiseV1alpha1()
	for _, step := range []struct {
		name, doing string
		begin       func() error
		look        func(context.Context) (verdict, error)
	}{
		{"pool", "Waiting for the class and the pool to be ready", func() error {
			_, err := ours.EC2NodeClasses().Create(writing, t.class, metav1.CreateOptions{})
			if err == nil {
				_, err = ours.NodePools().Create(writing, t.pool, metav1.CreateOptions{})
			}
			return err
		}, t.lookAtPool},
		{"instance", "Waiting for an instance", func() error {
			_, err := t.options.Kube.BatchV1().Jobs(t.Namespace).Create(writing, t.job(time.Until(deadline)), metav1.CreateOptions{})
			return err
		}, t.awaiting(v1alpha1.ConditionLaunched)},
		{"node", "Waiting for the node to join and become Ready", nil, t.awaiting(v1alpha1.ConditionOpened)},
		{"pod", "Waiting for the pod to run", nil, t.lookAtPod},
	} {
		progress(step.doing)
		var found verdict
		if step.begin != nil && ctx.Err() == nil {
			if err := step.begin(); err != nil {
				found = verdict{message: err.Error(), isHopeless: true}
			}
		}
		if found = t.await(ctx, found, step.look); !found.isDone {
			t.add("launch", step.name, failed(t.hint(), "%s", found.message))
			return
		}
		t.add("launch", step.name, passed("%s", found.message))
	}
}

func (t *Trial) await(ctx context.Context, last verdict, look func(context.Context) (verdict, error)) verdict {
	for first := true; !last.isDone && !last.isHopeless; first = false {
		if !first {
			kube.Sleep(ctx, t.poll)
		}
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return verdict{message: strings.TrimSuffix(fmt.Sprintf("not done within %s: %s", t.Timeout, last.message), ": ")}
		} else if ctx.Err() != nil {
			return verdict{message: "interrupted"}
		}
		if found, err := look(ctx); err == nil {
			last = found
		} else if ctx.Err() == nil {
			last.message = err.Error()
		}
	}
	return last
}

// hint names what outlasts the clean-up and says most: the instance's console, or else the events.
func (t *Trial) hint() string {
	if t.claim != nil && t.claim.Status.InstanceID != "" && !kube.Is(t.claim, v1alpha1.ConditionOpened) {
		return t.aws("ec2", "get-console-output", "--instance-id", t.claim.Status.InstanceID, "--output", "text")
	}
	return t.kubectl("get", "events", "--all-namespaces") + " | " + command("grep", t.name)
}

func (t *Trial) lookAtPool(ctx context.Context) (verdict, error) {
	pool, err := t.options.Mortise.MortiseV1alpha1().NodePools().Get(ctx, t.name, metav1.GetOptions{})
	if err != nil {
		return verdict{}, err
	}
	ready := meta.FindStatusCondition(pool.Status.Conditions, v1alpha1.ConditionReady)
	switch {
	case ready == nil:
		return verdict{message: "the scheduler has not looked at the pool"}, nil
	case ready.Status == metav1.ConditionTrue:
		return verdict{message: "the launcher has published what the pool can buy", isDone: true}, nil
	}
	return verdict{message: ready.Message,
		isHopeless: meta.IsStatusConditionTrue(pool.Status.Conditions, v1alpha1.ConditionStalled)}, nil
}

func (t *Trial) claims(ctx context.Context) ([]v1alpha1.NodeClaim, error) {
	list, err := t.options.Mortise.MortiseV1alpha1().NodeClaims().List(ctx,
		metav1.ListOptions{LabelSelector: v1alpha1.LabelNodePool + "=" + t.name})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

func (t *Trial) pods(ctx context.Context) ([]corev1.Pod, error) {
	list, err := t.options.Kube.CoreV1().Pods(t.Namespace).List(ctx, metav1.ListOptions{LabelSelector: labelTrial + "=" + t.name})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// awaiting looks for a condition of the claim.
func (t *Trial) awaiting(condition string) func(context.Context) (verdict, error) {
	return func(ctx context.Context) (verdict, error) {
		claims, claimsErr := t.claims(ctx)
		pool, poolErr := t.options.Mortise.MortiseV1alpha1().NodePools().Get(ctx, t.name, metav1.GetOptions{})
		if err := cmp.Or(claimsErr, poolErr); err != nil {
			return verdict{}, err
		}
		// A failed claim is deleted at once, and its breaker stays. Only a want of capacity is worth another try.
		for _, breaker := range pool.Status.Breakers {
			if breaker.Reason != v1alpha1.ReasonNoCapacity {
				return verdict{message: breaker.Reason + ": " + breaker.Message, isHopeless: true}, nil
			}
		}
		if len(claims) == 0 {
			return t.whyUnplanned(ctx, t.claim == nil && len(pool.Status.Breakers) == 0)
		}
		t.claim = &claims[0]
		if !kube.Is(t.claim, condition) {
			return verdict{message: kube.Condition(t.claim, v1alpha1.ConditionReady).Message}, nil
		}
		if condition == v1alpha1.ConditionOpened {
			return verdict{message: t.claim.Status.NodeName + " has joined and is Ready", isDone: true}, nil
		}
		return verdict{message: kube.Condition(t.claim, condition).Message, isDone: true}, nil
	}
}

// whyUnplanned gives up only on a first try: after a failed one, the pool's limit is taken for a while.
func (t *Trial) whyUnplanned(ctx context.Context, isFirst bool) (verdict, error) {
	pods, err := t.pods(ctx)
	if len(pods) == 0 {
		return verdict{message: "the Job has no pod. Check the namespace's quotas and admission policies"}, err
	}
	for _, condition := range pods[0].Status.Conditions {
		if condition.Type != v1alpha1.PodConditionNodePlanned {
			continue
		}
		found := verdict{message: condition.Reason + ": " + condition.Message}
		if condition.Reason == v1alpha1.ReasonLimitReached {
			found.message += fmt.Sprintf(" (--max-cost allows %s an hour)", printing.Hourly(t.hourlyLimit))
		}
		final := []string{v1alpha1.ReasonLimitReached, v1alpha1.ReasonNoInstanceTypeFits}
		found.isHopeless = isFirst && slices.Contains(final, condition.Reason)
		return found, nil
	}
	return verdict{message: "the scheduler has not planned the pod"}, nil
}

func (t *Trial) lookAtPod(ctx context.Context) (verdict, error) {
	pods, err := t.pods(ctx)
	if len(pods) == 0 {
		return verdict{message: "the pod has gone", isHopeless: true}, err
	}
	pod := pods[0]
	if pod.Status.Phase == corev1.PodRunning {
		return verdict{message: fmt.Sprintf("%s runs on %s", t.Image, pod.Spec.NodeName), isDone: true}, nil
	}
	found := verdict{message: strings.TrimSpace(fmt.Sprintf("the pod is %s. %s", pod.Status.Phase, pod.Status.Message)),
		isHopeless: pod.Status.Phase == corev1.PodFailed}
	for _, container := range pod.Status.ContainerStatuses {
		if waiting := container.State.Waiting; waiting != nil {
			found.message += " " + waiting.Reason + " " + waiting.Message
		}
	}
	return found, nil
}

package scenario

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/sandbox"
)

// Pods lists the pods labelled app=name, in all namespaces.
func (c *Cluster) Pods(app string) []corev1.Pod {
	c.T.Helper()
	list, err := c.Kube.CoreV1().Pods(metav1.NamespaceAll).List(c.T.Context(), metav1.ListOptions{LabelSelector: "app=" + app})
	c.Must(err)
	return list.Items
}

// Nodes lists the Nodes.
func (c *Cluster) Nodes() []corev1.Node {
	c.T.Helper()
	list, err := c.Kube.CoreV1().Nodes().List(c.T.Context(), metav1.ListOptions{})
	c.Must(err)
	return list.Items
}

// Claims lists the NodeClaims.
func (c *Cluster) Claims() []v1alpha1.NodeClaim {
	c.T.Helper()
	list, err := c.Mortise.NodeClaims().List(c.T.Context(), metav1.ListOptions{})
	c.Must(err)
	return list.Items
}

// NodePool reads a pool.
func (c *Cluster) NodePool(name string) *v1alpha1.NodePool {
	c.T.Helper()
	pool, err := c.Mortise.NodePools().Get(c.T.Context(), name, metav1.GetOptions{})
	c.Must(err)
	return pool
}

// Events lists the events of objects whose names start with prefix.
func (c *Cluster) Events(prefix string) []corev1.Event {
	c.T.Helper()
	list, err := c.Kube.CoreV1().Events(metav1.NamespaceAll).List(c.T.Context(), metav1.ListOptions{})
	c.Must(err)
	return slices.DeleteFunc(list.Items, func(event corev1.Event) bool { return !strings.HasPrefix(event.InvolvedObject.Name, prefix) })
}

// Launched returns the type of every instance that there has been, sorted.
func (c *Cluster) Launched() []string {
	var types []string
	for _, i := range c.EC2.Instances() {
		types = append(types, i.Type)
	}
	slices.Sort(types)
	return types
}

// CheckLaunched returns an error unless the instances that there have been are of exactly these types.
func (c *Cluster) CheckLaunched(types ...string) error {
	if got, want := c.Launched(), slices.Sorted(slices.Values(types)); !slices.Equal(got, want) {
		return fmt.Errorf("launched %v, want %v", got, want)
	}
	return nil
}

// CheckRunning returns an error unless exactly count of the app's pods run.
func (c *Cluster) CheckRunning(app string, count int) error {
	c.T.Helper()
	running := slices.DeleteFunc(c.Pods(app), func(pod corev1.Pod) bool { return !sandbox.IsRunning(&pod) })
	if len(running) != count {
		return fmt.Errorf("%d pods of %s run, want %d", len(running), app, count)
	}
	return nil
}

// AwaitRunning waits until exactly count of the app's pods run, and the claims of their nodes say that they are open.
func (c *Cluster) AwaitRunning(app string, count int) {
	c.T.Helper()
	c.Eventually(fmt.Sprintf("%d pods of %s run", count, app), func() error {
		if err := c.CheckRunning(app, count); err != nil {
			return err
		}
		return c.checkOpeningRecorded(c.Pods(app))
	})
}

// checkOpeningRecorded returns an error while a claim's status lags behind its node. The launcher opens the node
// first, so a pod can run there before the claim names it.
func (c *Cluster) checkOpeningRecorded(pods []corev1.Pod) error {
	c.T.Helper()
	inUse := sets.New[string]()
	for _, pod := range pods {
		if sandbox.IsRunning(&pod) && pod.Spec.SchedulerName == v1alpha1.SchedulerName {
			inUse.Insert(pod.Spec.NodeName)
		}
	}
	nodeOf := map[string]string{}
	for _, node := range c.Nodes() {
		nodeOf[node.Labels[v1alpha1.LabelNodeClaim]] = node.Name
	}
	for _, claim := range c.Claims() {
		opened := meta.IsStatusConditionTrue(claim.Status.Conditions, v1alpha1.ConditionOpened)
		if inUse.Has(nodeOf[claim.Name]) && claim.DeletionTimestamp == nil && !opened {
			return fmt.Errorf("NodeClaim %s does not say yet that its node is open", claim.Name)
		}
	}
	return nil
}

// AwaitDaemons waits until every DaemonSet has a running pod on every node.
func (c *Cluster) AwaitDaemons() {
	c.T.Helper()
	c.Eventually("every daemon runs on every node", func() error { return c.CheckDaemons(c.T.Context()) })
}

// AwaitEmpty waits until no instance, NodeClaim or Node remains.
func (c *Cluster) AwaitEmpty() {
	c.T.Helper()
	c.Eventually("nothing is left on the bill", func() error { return c.CheckEmpty(c.T.Context()) })
}

// AwaitReason waits until some pending pod of the app has this reason in its
// NodePlanned condition, with all the phrases in its message. An empty reason matches any.
func (c *Cluster) AwaitReason(app, reason string, phrases ...string) {
	c.T.Helper()
	c.Eventually(fmt.Sprintf("a pod of %s is told %s %q", app, reason, phrases), func() error {
		var told []string
		for _, pod := range c.Pods(app) {
			_, condition := podutil.GetPodCondition(&pod.Status, v1alpha1.PodConditionNodePlanned)
			if condition == nil || pod.Spec.NodeName != "" {
				continue
			}
			if (reason == "" || condition.Reason == reason) && containsAll(condition.Message, phrases) {
				return nil
			}
			told = append(told, condition.Reason+": "+condition.Message)
		}
		return fmt.Errorf("they are told %q", slices.Compact(told))
	})
}

// AwaitEvent waits for an event, of an object whose name starts with prefix,
// that has all the phrases in its reason or message.
func (c *Cluster) AwaitEvent(prefix string, phrases ...string) {
	c.T.Helper()
	c.Eventually(fmt.Sprintf("%s has an event with %q", prefix, phrases), func() error {
		events := c.Events(prefix)
		if slices.ContainsFunc(events, func(event corev1.Event) bool { return containsAll(event.Reason+": "+event.Message, phrases) }) {
			return nil
		}
		return fmt.Errorf("none of its %d events has them", len(events))
	})
}

func containsAll(text string, phrases []string) bool {
	return !slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(text, phrase) })
}

// Expect returns an error unless a condition holds, for use in Eventually and Must.
func Expect(holds bool, format string, args ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// WatchPods starts a history that lasts until the test ends.
func (c *Cluster) WatchPods() *sandbox.PodHistory {
	c.T.Helper()
	history, err := c.RecordPods(c.T.Context())
	c.Must(err)
	return history
}

// AwaitInstances waits until exactly so many instances are on the bill, each with a node,
// and the claims of the others, which go after their nodes, have gone too.
func (c *Cluster) AwaitInstances(count int) {
	c.T.Helper()
	c.Eventually(fmt.Sprintf("there are %d instances", count), func() error {
		instances, nodes := len(c.LiveInstances()), len(c.Nodes())
		claims := len(slices.DeleteFunc(c.Claims(), func(claim v1alpha1.NodeClaim) bool { return claim.Status.InstanceID == "" }))
		return Expect(instances == count && nodes == count && claims <= count, "there are %d, with %d nodes and %d launched claims", instances, nodes, claims)
	})
}

// CountBy counts the app's running pods by a label of their nodes.
func (c *Cluster) CountBy(app, label string) map[string]int {
	c.T.Helper()
	values, counts := map[string]string{}, map[string]int{}
	for _, node := range c.Nodes() {
		values[node.Name] = node.Labels[label]
	}
	for _, pod := range c.Pods(app) {
		if sandbox.IsRunning(&pod) {
			counts[values[pod.Spec.NodeName]]++
		}
	}
	return counts
}

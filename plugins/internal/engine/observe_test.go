package engine_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/protection"
)

// await returns how long it takes for something to be so, to the second.
func (w *world) await(what string, isSo func() bool) time.Duration {
	w.Helper()
	start := time.Now()
	for synctest.Wait(); !isSo(); w.pass(time.Second) {
		if time.Since(start) > w.patience {
			w.Fatalf("%s has passed, and it is not so that %s", w.patience, what)
		}
	}
	return time.Since(start)
}

// holds requires something to be so at each second of a length of time.
func (w *world) holds(what string, length time.Duration, isSo func() bool) {
	w.Helper()
	for end := time.Now().Add(length); time.Now().Before(end); w.pass(time.Second) {
		w.expect(isSo(), "it should hold for %s that %s", length, what)
	}
}

func (w *world) expect(isSo bool, format string, args ...any) {
	w.Helper()
	if !isSo {
		w.Fatalf(format, args...)
	}
}

func where[T any](all []T, matches func(T) bool) []T {
	return slices.DeleteFunc(all, func(each T) bool { return !matches(each) })
}

func containsAll(text string, phrases []string) bool {
	return !slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(text, phrase) })
}

func (w *world) pods() []corev1.Pod {
	return must(w.kube.CoreV1().Pods(metav1.NamespaceAll).List(w.ctx, metav1.ListOptions{})).Items
}

// podsOf returns an app's pods, but for those that are stopping.
func (w *world) podsOf(app string) []corev1.Pod {
	return where(w.pods(), func(pod corev1.Pod) bool { return pod.Labels["app"] == app && pod.DeletionTimestamp == nil })
}

func (w *world) bound(app string) int {
	return len(where(w.podsOf(app), func(pod corev1.Pod) bool { return pod.Spec.NodeName != "" }))
}

func (w *world) ready(app string) int {
	return len(where(w.podsOf(app), func(pod corev1.Pod) bool { return protection.IsReady(&pod) }))
}

func (w *world) awaitReady(app string, count int) time.Duration {
	w.Helper()
	return w.await(fmt.Sprintf("%d pods of %s are Ready", count, app), func() bool { return w.ready(app) == count })
}

// told counts the pods of an app with a condition that has all the phrases in its reason or message.
func (w *world) told(app string, kind corev1.PodConditionType, phrases ...string) int {
	return len(where(w.podsOf(app), func(pod corev1.Pod) bool {
		_, condition := podutil.GetPodCondition(&pod.Status, kind)
		return condition != nil && containsAll(condition.Reason+": "+condition.Message, phrases)
	}))
}

// awaitReason waits until a pod of an app is told why it waits.
func (w *world) awaitReason(app, reason string, phrases ...string) {
	w.Helper()
	w.await(fmt.Sprintf("%s is told %s %q", app, reason, phrases), func() bool {
		return w.told(app, v1alpha1.PodConditionNodePlanned, append(phrases, reason+": ")...) > 0
	})
}

// countBy counts an app's pods by a label of their nodes.
func (w *world) countBy(app, label string) map[string]int {
	counts := map[string]int{}
	for _, pod := range w.podsOf(app) {
		if m := w.machineOf(pod.Spec.NodeName); m != nil {
			counts[m.node.Labels[label]]++
		}
	}
	return counts
}

func (w *world) expectEvicted(app string, want int) {
	w.Helper()
	var got int
	w.set(func() { got = len(where(slices.Clone(w.evicted), func(each string) bool { return each == app })) })
	w.expect(got == want, "%d pods of %s were evicted, want %d", got, app, want)
}

func (w *world) claims() []v1alpha1.NodeClaim {
	return must(w.mortise.MortiseV1alpha1().NodeClaims().List(w.ctx, metav1.ListOptions{})).Items
}

func (w *world) claimsIn(pool string) []v1alpha1.NodeClaim {
	return where(w.claims(), func(claim v1alpha1.NodeClaim) bool { return claim.Spec.NodePool == pool })
}

// kept counts those of some claims that still exist, and are not being drained.
func (w *world) kept(claims ...v1alpha1.NodeClaim) int {
	return len(where(w.claims(), func(now v1alpha1.NodeClaim) bool {
		return now.DeletionTimestamp == nil && slices.ContainsFunc(claims, func(c v1alpha1.NodeClaim) bool { return c.UID == now.UID })
	}))
}

func typesOf(claims []v1alpha1.NodeClaim) (instanceTypes []string) {
	for _, claim := range claims {
		instanceTypes = append(instanceTypes, claim.Spec.Offerings[0].InstanceType)
	}
	slices.Sort(instanceTypes)
	return instanceTypes
}

// nodes returns the claims' instance types, sorted.
func (w *world) nodes() []string { return typesOf(w.claims()) }

// awaitNodes waits until a pool has open nodes of just these types, in order, and no other claim.
func (w *world) awaitNodes(pool string, want ...string) {
	w.Helper()
	w.await(fmt.Sprintf("pool %s has %v", pool, want), func() bool {
		claims := w.claimsIn(pool)
		return slices.Equal(typesOf(claims), want) && !slices.ContainsFunc(claims, func(claim v1alpha1.NodeClaim) bool {
			return claim.DeletionTimestamp != nil || !meta.IsStatusConditionTrue(claim.Status.Conditions, v1alpha1.ConditionOpened)
		})
	})
}

func (w *world) awaitEmpty() {
	w.Helper()
	w.await("nothing is left on the bill", func() bool { return len(w.claims())+len(w.running()) == 0 })
}

func (w *world) awaitLaunches(count int) {
	w.Helper()
	w.await(fmt.Sprint(count, " instances have been launched"), func() bool { return len(w.machines()) == count })
}

// expectLaunched requires the instances that there have been to be of exactly these types.
func (w *world) expectLaunched(want ...string) {
	w.Helper()
	var got []string
	for _, m := range w.machines() {
		got = append(got, m.InstanceType)
	}
	w.expect(slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))), "it launched %v, want %v", got, want)
}

func (w *world) node(name string) *corev1.Node {
	return must(w.kube.CoreV1().Nodes().Get(w.ctx, name, metav1.GetOptions{}))
}

func (w *world) isLeaving(name string) bool {
	return slices.ContainsFunc(w.node(name).Spec.Taints, func(t corev1.Taint) bool { return t.Key == v1alpha1.TaintLeaving })
}

func (w *world) poolStatus(name string) v1alpha1.NodePoolStatus {
	return must(w.mortise.MortiseV1alpha1().NodePools().Get(w.ctx, name, metav1.GetOptions{})).Status
}

func hasCondition(conditions []metav1.Condition, kind, reason string, phrases ...string) bool {
	found := meta.FindStatusCondition(conditions, kind)
	return found != nil && (found.Reason == reason || reason == "") && containsAll(found.Message, phrases)
}

// awaitRemovable waits until one of a pool's claims gives a reason why its node stays or goes. An empty one matches any.
func (w *world) awaitRemovable(pool, reason string, phrases ...string) {
	w.Helper()
	w.await(fmt.Sprintf("a node of %s has the verdict %s %q", pool, reason, phrases), func() bool {
		return slices.ContainsFunc(w.claimsIn(pool), func(claim v1alpha1.NodeClaim) bool {
			return hasCondition(claim.Status.Conditions, v1alpha1.ConditionRemovable, reason, phrases...)
		})
	})
}

func (w *world) awaitPool(pool, kind, reason string, phrases ...string) {
	w.Helper()
	w.await(fmt.Sprintf("pool %s is %s for %s %q", pool, kind, reason, phrases), func() bool {
		return hasCondition(w.poolStatus(pool).Conditions, kind, reason, phrases...)
	})
}

// awaitBreaker waits until a pool has counted so many failures for a reason, and returns the pause that follows.
func (w *world) awaitBreaker(pool, reason string, failures int32) time.Duration {
	w.Helper()
	var found []v1alpha1.Breaker
	w.await(fmt.Sprintf("pool %s has recorded %s %d times", pool, reason, failures), func() bool {
		status := w.poolStatus(pool)
		found = where(status.Breakers, func(b v1alpha1.Breaker) bool { return b.Reason == reason && b.Failures >= failures })
		return len(found) > 0 && meta.IsStatusConditionFalse(status.Conditions, v1alpha1.ConditionLaunchesHealthy)
	})
	return found[0].RetryTime.Sub(found[0].LastFailureTime.Time)
}

func (w *world) expectNoBreaker(pool string) {
	w.Helper()
	w.expect(len(w.poolStatus(pool).Breakers) == 0, "pool %s has a breaker", pool)
}

// eventLog keeps each event as a line that begins with its object's name.
type eventLog struct {
	events.FakeRecorder
	mu    sync.Mutex
	lines []string
}

func (l *eventLog) of(string) events.EventRecorderLogger { return l }

func (l *eventLog) WithLogger(klog.Logger) events.EventRecorderLogger { return l }

func (l *eventLog) Eventf(about, _ runtime.Object, _, reason, _, note string, args ...any) {
	var name string
	switch about := about.(type) {
	case *corev1.ObjectReference:
		name = about.Name
	case metav1.Object:
		name = about.GetName()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, fmt.Sprintf("%s %s: %s", name, reason, fmt.Sprintf(note, args...)))
}

func (l *eventLog) all() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.lines)
}

// awaitEvent waits for an event with all the phrases, of an object whose name starts with prefix.
func (w *world) awaitEvent(prefix string, phrases ...string) {
	w.Helper()
	w.await(fmt.Sprintf("%s has an event with %q", prefix, phrases), func() bool {
		return slices.ContainsFunc(w.events.all(), func(line string) bool { return strings.HasPrefix(line, prefix) && containsAll(line, phrases) })
	})
}

func (w *world) dumpIfFailed() {
	if !w.Failed() {
		return
	}
	const shown = 20
	lines := w.events.all()
	lines = lines[max(0, len(lines)-shown):]
	for _, claim := range w.claims() {
		lines = append(lines, "NodeClaim "+claim.Name+" "+claim.Status.InstanceType+describe(claim.Status.Conditions))
	}
	for _, pool := range must(w.mortise.MortiseV1alpha1().NodePools().List(w.ctx, metav1.ListOptions{})).Items {
		lines = append(lines, "NodePool "+pool.Name+describe(pool.Status.Conditions))
	}
	pods := w.pods()
	for _, pod := range pods[:min(len(pods), shown)] {
		lines = append(lines, fmt.Sprintf("Pod %s on %q, Ready: %t", pod.Name, pod.Spec.NodeName, protection.IsReady(&pod)))
	}
	w.Log("The last events, and the cluster:\n" + strings.Join(lines, "\n"))
}

func describe(conditions []metav1.Condition) (text string) {
	for _, c := range conditions {
		text += fmt.Sprintf("; %s=%s %s %s", c.Type, c.Status, c.Reason, c.Message)
	}
	return text
}

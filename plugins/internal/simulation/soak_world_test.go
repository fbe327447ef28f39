package simulation

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coscheduling "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/gang"
	"github.com/mortise-autoscaler/mortise/internal/headroom"
	"github.com/mortise-autoscaler/mortise/internal/timeline"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/profile"
)

const daemonMilliCPU = 100

// world is a cluster in which a story is played.
type world struct {
	*Cluster
	account
	schedulerFaults
	promises
	gangs     *Table[coscheduling.PodGroup, *coscheduling.PodGroup]
	buffers   *Table[headroom.CapacityBuffer, *headroom.CapacityBuffer]
	templates *Table[corev1.PodTemplate, *corev1.PodTemplate]
	apps      map[string]*app
	succeeded []corev1.Pod
	// preempted counts the victims of upstream's preemption.
	preempted int

	// calmFrom is when the last fault ends. missed counts those that found no node.
	calmFrom time.Duration
	missed   int
	// stirred is when Mortise last did anything, and lastStir what.
	stirred  time.Duration
	lastStir string
	// trace is nil unless all that happens is to be noted.
	trace *strings.Builder
}

func newWorld(ctx context.Context, trace *strings.Builder) *world {
	written, args, err := profile.Load("")
	w := &world{Cluster: newCluster(ctx, Config{Profile: written, Args: args}), apps: map[string]*app{}, trace: trace}
	w.fail(err)
	w.account = account{
		lacking: map[v1alpha1.ClaimOffering]int{}, hidden: map[v1alpha1.ClaimOffering]time.Time{},
		spoiled: map[string]bool{}, outdated: map[string]bool{},
	}
	w.gangs = newTable[coscheduling.PodGroup](w.API, gang.Resource.GroupVersionResource)
	w.buffers = newTable[headroom.CapacityBuffer](w.API, headroom.Resource.GroupVersionResource)
	w.templates = newTable[corev1.PodTemplate](w.API, corev1.SchemeGroupVersion.WithResource("podtemplates"))
	w.mishaps = mishaps{launch: w.launchWithFaults, serveScheduler: w.answerScheduler, otherAPI: w, lateBy: w.lateness, preempt: w.preemptInTurn}
	w.stopPod, w.unwritable = w.stopForMortise, map[string]int{}
	w.Pods.watch(w.followPod)
	w.watchPromises()
	if trace != nil {
		w.watchAll()
	}
	agent := timeline.Row{Name: "agent", MilliCPU: daemonMilliCPU, MemoryMiB: 64}.Template()
	agent.Spec.Tolerations, agent.Spec.Priority = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}, new(int32(2e9))
	w.API.DaemonSets.create(&appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: "agent"}, Spec: appsv1.DaemonSetSpec{Template: agent},
	})
	w.openAccount()
	w.startScheduler()
	return w
}

// RoundTrip takes the scheduler's patches of CapacityBuffers.
func (w *world) RoundTrip(request *http.Request) (*http.Response, error) {
	var err error
	if buffer := w.buffers.Get(Namespace + "/" + path.Base(path.Dir(request.URL.Path))); buffer != nil {
		patched := buffer.DeepCopyObject().(*headroom.CapacityBuffer)
		var patch headroom.CapacityBuffer
		if err = json.NewDecoder(request.Body).Decode(&patch); patch.Status.Conditions != nil {
			patched.Status.Conditions = patch.Status.Conditions
		}
		patched.Status.Replicas = cmp.Or(patch.Status.Replicas, patched.Status.Replicas)
		patched.Status.ProvisioningStrategy = headroom.ActiveCapacity
		w.buffers.change(buffer, func(buffer *headroom.CapacityBuffer) { buffer.Status = patched.Status })
	}
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(""))}, err
}

func (w *world) stir(what string) { w.stirred, w.lastStir = w.Elapsed(), what }

func (w *world) note(text string) {
	if w.trace != nil {
		fmt.Fprintf(w.trace, "%9s  %s\n", w.Elapsed().Round(100*time.Millisecond), text)
	}
}

// watchAll notes each change to what is said of an object.
func (w *world) watchAll() {
	noteChanges(w, w.Pods, func(pod *corev1.Pod) string {
		if daemons.Is(pod) {
			return ""
		}
		text := "on " + cmp.Or(pod.Spec.NodeName, "no node")
		for _, condition := range pod.Status.Conditions {
			text += fmt.Sprintf(" %s=%s %s %s", condition.Type, condition.Status, condition.Reason, condition.Message)
		}
		return text
	})
	noteChanges(w, w.Claims, func(claim *v1alpha1.NodeClaim) string {
		first := claim.Spec.Offerings[0]
		text := fmt.Sprint(cmp.Or(claim.Status.InstanceType, first.InstanceType), " ", cmp.Or(claim.Status.Zone, first.Zone), " ", first.CapacityType)
		for _, seat := range claim.Spec.Seats {
			text += fmt.Sprintf(" [%d %s]", seat.Count, path.Base(seat.Owner))
		}
		if claim.Spec.Move != nil {
			text += " (" + claim.Spec.Move.Message + ")"
		}
		return text + summaryOf(claim.Status.Conditions)
	})
	noteChanges(w, w.NodePools, func(pool *v1alpha1.NodePool) string {
		return summaryOf(slices.DeleteFunc(slices.Clone(pool.Status.Conditions), func(c metav1.Condition) bool { return c.Message == "" }))
	})
}

func summaryOf(conditions []metav1.Condition) (text string) {
	for _, c := range conditions {
		if text += " " + c.Type; !meta.IsStatusConditionTrue(conditions, c.Type) || c.Message == "" && c.Reason != "" {
			text += fmt.Sprintf("=%s(%s: %s)", c.Status, c.Reason, c.Message)
		}
	}
	return text
}

func noteChanges[T any, P objectPointer[T]](w *world, table *Table[T, P], describe func(*T) string) {
	say := func(object *T) string {
		switch {
		case object == nil:
			return "gone"
		case P(object).GetDeletionTimestamp() != nil:
			return "deleted"
		}
		return describe(object)
	}
	table.watch(func(before, after *T) {
		if changed := cmp.Or(after, before); say(before) != say(after) && describe(changed) != "" {
			w.note("    " + P(changed).GetName() + ": " + say(after))
		}
	})
}

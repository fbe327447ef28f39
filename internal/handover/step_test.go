package handover

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/protection"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
)

var start = time.Date(2026, time.July, 1, 12, 0, 0, 0, time.UTC)

const never = 1000 * time.Hour

// service is a workload with its controller and its kubelets, on a clock that ticks once a second.
type service struct {
	Situation
	// like is what all its departures have in common. leaving is how many of its pods are on the leaving node.
	like    Departure
	leaving int
	// New pods are Ready after startTime. quota, if set, is the most pods that can exist, and isCrowded keeps a successor from running beside its pod.
	startTime, stopTime time.Duration
	quota               int
	isCrowded           bool
	// noNode, if set, is the reason for which a crowded successor gets none. The first pods have been Ready for age.
	noNode string
	age    time.Duration

	made, leastReady, mostPods int
	gaps                       []string
	failure                    string
}

func newService(replicas, leaving int) *service {
	s := &service{leaving: leaving, startTime: 10 * time.Second, stopTime: 5 * time.Second, age: time.Hour}
	s.Workload = workloads.Workload{Replicas: replicas, MaxSurge: 1, MaxUnavailable: 1, Patience: workloads.DefaultPatience}
	return s
}

func (s *service) create(node string, at time.Time) {
	s.made++
	s.Pods = append(s.Pods, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: fmt.Sprint("web-", s.made), CreationTimestamp: metav1.NewTime(at), Labels: map[string]string{}, Annotations: map[string]string{},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Controller: new(true)}},
		},
		Spec: corev1.PodSpec{NodeName: node},
	})
}

func (s *service) having(is func(*corev1.Pod) bool) (count int) {
	for _, pod := range s.Pods {
		if is(pod) {
			count++
		}
	}
	return count
}

func isLive(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil }

func (s *service) tick() {
	s.Now, s.CreateFailure = s.Now.Add(time.Second), ""
	s.Pods = slices.DeleteFunc(s.Pods, func(pod *corev1.Pod) bool { return !isLive(pod) && !pod.DeletionTimestamp.After(s.Now) })
	for s.having(func(pod *corev1.Pod) bool { return isLive(pod) && !IsReleased(pod) }) < s.Replicas {
		if s.quota > 0 && len(s.Pods) >= s.quota {
			s.CreateFailure = "exceeded quota: few"
			break
		}
		s.create("", s.Now)
	}
	for _, pod := range s.Pods {
		switch {
		case pod.Spec.NodeName == "" && s.isCrowded && s.having(func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }) >= s.Replicas:
			pod.Status.Conditions = []corev1.PodCondition{{Type: v1alpha1.PodConditionNodePlanned, Status: corev1.ConditionFalse, Reason: s.noNode}}
		case pod.Spec.NodeName == "":
			pod.Spec.NodeName, pod.Status = "new", corev1.PodStatus{StartTime: &metav1.Time{Time: s.Now}}
		case pod.Status.Conditions == nil && (pod.Status.StartTime == nil || s.Now.Sub(pod.Status.StartTime.Time) >= s.startTime):
			since := pod.CreationTimestamp
			if pod.Status.StartTime != nil {
				since.Time = s.Now
			}
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: since}}
		}
	}
	s.mostPods = max(s.mostPods, s.having(isLive))
}

// run takes steps until the node is empty or the departure fails, and returns how long that took.
func (s *service) run() time.Duration {
	s.Now, s.Since, s.leastReady = start, start, s.Replicas
	for i := range s.Replicas {
		s.create(map[bool]string{true: "old", false: "other"}[i < s.leaving], start.Add(-s.age))
	}
	for s.tick(); s.Now.Sub(start) < 24*time.Hour; s.tick() {
		s.Leaving = nil
		for _, pod := range s.Pods {
			if departure := s.like; pod.Spec.NodeName == "old" && isLive(pod) {
				departure.Pod = pod
				s.Leaving = append(s.Leaving, departure)
			}
		}
		if len(s.Leaving) == 0 {
			break
		}
		for _, budget := range s.like.Budgets {
			budget.Status.DisruptionsAllowed = int32(s.having(protection.IsReady)) - budget.Status.DesiredHealthy
		}
		if step := s.Next(); s.take(step) {
			s.Since, s.failure = s.Now, ""
		} else if s.Since, s.failure = step.since, step.Failure; s.failure != "" && s.like.Urgency != Draining {
			break
		}
	}
	return s.Now.Sub(start)
}

func (s *service) take(step NextStep) bool {
	for _, eviction := range step.Evict {
		if eviction.Pod.DeletionTimestamp = new(metav1.NewTime(s.Now.Add(s.stopTime))); eviction.Gap != "" {
			s.gaps = append(s.gaps, eviction.Gap)
		}
	}
	for _, pod := range step.Release {
		pod.Labels[v1alpha1.LabelReleased] = "hash"
		pod.Annotations[v1alpha1.AnnotationReleaseTime] = s.Now.Format(time.RFC3339)
		pod.Annotations[v1alpha1.AnnotationAwaitedReplicas] = strconv.Itoa(step.awaited())
	}
	s.leastReady = min(s.leastReady, s.having(protection.IsReady))
	return len(step.Evict)+len(step.Release) > 0
}

func keeping(healthy int32) protection.Selection {
	return protection.Selection{{Status: policyv1.PodDisruptionBudgetStatus{DesiredHealthy: healthy}}}
}

func TestPodsLeaveAtThePaceOfTheirRollout(t *testing.T) {
	const evictsFirst = "it is not a Deployment's pod"
	for name, c := range map[string]struct {
		replicas, leaving    int
		given                func(*service)
		leastReady, mostPods int
		// took is a lower bound, and twice it an upper one.
		took         time.Duration
		failure, gap string
	}{
		"successors start first, one at a time":             {3, 3, func(*service) {}, 3, 4, 30 * time.Second, "", ""},
		"or as many as maxSurge":                            {4, 4, func(s *service) { s.MaxSurge = 2 }, 4, 6, 20 * time.Second, "", ""},
		"and count only after minReadySeconds":              {1, 1, func(s *service) { s.MinReady = time.Minute }, 1, 2, 70 * time.Second, "", ""},
		"however new the pods are":                          {2, 2, func(s *service) { s.MinReady, s.age = time.Minute, time.Second }, 2, 3, 140 * time.Second, "", ""},
		"pods that share a volume go together":              {2, 2, func(s *service) { s.like.Obstacle, s.like.Urgency, s.like.IsTied = evictsFirst, Due, true }, 0, 2, time.Second, "", "only Ready pod"},
		"but not if they are seen to share it across nodes": {3, 2, func(s *service) { s.like.Obstacle, s.like.Urgency, s.like.IsTied = evictsFirst, Due, true }, 2, 3, 10 * time.Second, "", ""},
		"a drain waits out a shortage at EC2": {3, 3, func(s *service) {
			s.isCrowded, s.noNode, s.like.Urgency = true, v1alpha1.ReasonNoOfferingInStock, Draining
		}, 0, 4, 10 * time.Minute, "", "gets no node"},
		"others go one at a time":               {3, 3, func(s *service) { s.like.Obstacle = evictsFirst }, 2, 3, 20 * time.Second, "", ""},
		"or as many as maxUnavailable":          {4, 4, func(s *service) { s.like.Obstacle, s.MaxUnavailable = evictsFirst, 2 }, 2, 4, 10 * time.Second, "", ""},
		"but never all":                         {2, 2, func(s *service) { s.like.Obstacle, s.MaxUnavailable = evictsFirst, 2 }, 1, 2, 10 * time.Second, "", ""},
		"a PDB says how many":                   {5, 5, func(s *service) { s.like.Obstacle, s.like.Budgets = evictsFirst, keeping(2) }, 2, 5, 10 * time.Second, "", ""},
		"and still lets successors start first": {5, 1, func(s *service) { s.like.Budgets = keeping(2) }, 5, 6, 10 * time.Second, "", ""},

		"an only replica stays to save money": {1, 1, func(s *service) { s.like.Obstacle = evictsFirst }, 1, 1, 10 * time.Minute, "not Ready", ""},
		"and goes when its node is due":       {1, 1, func(s *service) { s.like.Obstacle, s.like.Urgency = evictsFirst, Due }, 0, 1, time.Second, "", "only Ready pod"},

		"successors that are never Ready cost nothing": {4, 4, func(s *service) { s.startTime = never }, 4, 5, 10 * time.Minute, "not Ready within 10m", ""},
		"or one pod, where they cannot start first":    {4, 4, func(s *service) { s.startTime, s.like.Obstacle = never, evictsFirst }, 3, 4, 10 * time.Minute, "not Ready", ""},
		"a drain ends all the same":                    {2, 2, func(s *service) { s.startTime, s.like.Urgency = never, Draining }, 0, 3, 10 * time.Minute, "", "not Ready"},
		"a slow stop is no failure":                    {2, 2, func(s *service) { s.like.Obstacle, s.quota, s.stopTime = evictsFirst, 2, time.Hour }, 1, 2, time.Hour, "", ""},

		"a full quota makes it one at a time":   {3, 3, func(s *service) { s.quota = 3 }, 2, 3, 2 * refusedFor, "", ""},
		"and keeps an only replica":             {1, 1, func(s *service) { s.quota = 1 }, 1, 1, refusedFor, "exceeded quota", ""},
		"a successor with no node ends a move":  {3, 3, func(s *service) { s.isCrowded = true }, 3, 4, refusedFor, "gets no node", ""},
		"and makes a drain go one at a time":    {3, 3, func(s *service) { s.isCrowded, s.like.Urgency = true, Draining }, 2, 4, 2 * refusedFor, "", ""},
		"near a deadline all successors start":  {4, 4, func(s *service) { s.like.Urgency = Imminent }, 4, 8, 10 * time.Second, "", ""},
		"or all pods but one go at once":        {4, 4, func(s *service) { s.like.Urgency, s.like.Obstacle = Imminent, evictsFirst }, 1, 4, 10 * time.Second, "", ""},
		"a pod that is held outlasts its heirs": {1, 1, func(s *service) { s.like.Urgency, s.like.IsHeld = Imminent, true }, 1, 2, 10 * time.Minute, "not Ready", ""},
	} {
		s := newService(c.replicas, c.leaving)
		c.given(s)
		took, gaps := s.run(), strings.Join(s.gaps, "; ")
		if s.leastReady != c.leastReady || s.mostPods != c.mostPods || took < c.took || took > 2*c.took {
			t.Errorf("%s: as few as %d pods were Ready and as many as %d ran, in %s", name, s.leastReady, s.mostPods, took)
		}
		if (s.failure == "") != (c.failure == "") || !strings.Contains(s.failure, c.failure) || (gaps == "") != (c.gap == "") || !strings.Contains(gaps, c.gap) {
			t.Errorf("%s: the failure is %q, and the warnings are %q", name, s.failure, gaps)
		}
	}
}

func TestNoMoveIsRougherThanTheRollout(t *testing.T) {
	random := rand.New(rand.NewPCG(14, 1))
	for range 300 {
		replicas := 1 + random.IntN(8)
		s := newService(replicas, 1+random.IntN(replicas))
		s.MaxSurge, s.MaxUnavailable = 1+random.IntN(3), 1+random.IntN(3)
		s.startTime = []time.Duration{time.Second, 30 * time.Second, 5 * time.Minute, never}[random.IntN(4)]
		s.stopTime = time.Duration(random.IntN(60)) * time.Second
		s.MinReady, s.age = time.Duration(random.IntN(3))*time.Minute, time.Duration(1+random.IntN(200))*time.Second
		floor, ceiling := replicas, replicas+s.MaxSurge
		switch random.IntN(3) {
		case 0:
			s.like.Obstacle, floor, ceiling = "no surge", max(replicas-s.MaxUnavailable, 1), replicas
		case 1:
			s.quota, floor = replicas+random.IntN(2), max(replicas-s.MaxUnavailable, 1)
		}
		s.run()
		if mustEnd := s.startTime != never && replicas > 1; s.leastReady < floor || s.mostPods > ceiling || mustEnd && s.failure != "" {
			t.Fatalf("%+v: %d Ready and %d pods, want at least %d and at most %d; the failure is %q", s.Workload, s.leastReady, s.mostPods, floor, ceiling, s.failure)
		}
	}
}

func TestAReleasedPodThatFailsAProbeStillWaitsForItsSuccessor(t *testing.T) {
	s := newService(1, 1)
	s.Now, s.Since = start, start
	s.create("old", start.Add(-time.Hour))
	s.tick()
	s.Leaving = []Departure{{Pod: s.Pods[0]}}
	s.take(s.Next())
	s.Pods[0].Status.Conditions[0].Status = corev1.ConditionFalse
	for s.tick(); len(s.Next().Evict) == 0 && s.Now.Sub(start) < time.Minute; {
		s.tick()
	}
	if len(s.Next().Evict) != 1 || !protection.IsReady(s.Pods[1]) {
		t.Errorf("after %s it evicts %d pods, and the successor is %v", s.Now.Sub(start), len(s.Next().Evict), s.Pods[1].Status)
	}
}

func TestAnOperatorsStoppingPodStillCountsAfterARestart(t *testing.T) {
	s := newService(2, 2)
	s.Now = start
	s.create("old", start.Add(-time.Hour))
	s.create("old", start.Add(-time.Hour))
	s.tick()
	s.Pods[0].DeletionTimestamp, s.Replicas = &metav1.Time{Time: start.Add(time.Minute)}, 0
	s.Leaving = []Departure{{Pod: s.Pods[1], Urgency: Due, Obstacle: "it is not a Deployment's pod"}}
	if step := new(progress).next(s.Situation); len(step.Evict) > 0 {
		t.Error("the last Ready pod was evicted while the other was stopping")
	}

	s.Pods[0].DeletionGracePeriodSeconds = new(int64(120))
	s.create("other", start)
	s.tick()
	if step := new(progress).next(s.Situation); len(step.Evict) != 1 {
		t.Error("the stopping pod was waited for although its successor is Ready")
	}
}

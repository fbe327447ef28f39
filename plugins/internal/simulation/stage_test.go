package simulation

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

// stage is a world in which a test writes the story. The promises are checked all along, and progress at the end.
type stage struct {
	*world
	t *testing.T
}

var (
	onlyLarge         = requirement(corev1.LabelInstanceTypeStable, 0, "m5.large")
	neverConsolidates = trait{pool: func(spec *v1alpha1.NodePoolSpec) { spec.Disruption.ConsolidateAfter = v1alpha1.Never }}
)

func staged(t *testing.T, pool ...trait) stage {
	t.Parallel()
	s := stage{newWorld(klog.NewContext(t.Context(), logr.Discard()), &strings.Builder{}), t}
	s.createPool(poolNames[0], pool)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(s.trace)
		}
	})
	return s
}

func (s stage) pass(length time.Duration) {
	s.t.Helper()
	if err := s.RunUntil(s.Elapsed() + length); err != nil {
		s.t.Fatal(err)
	}
}

func (s stage) end() {
	s.t.Helper()
	if err := s.play(nil); err != nil {
		s.t.Fatal(err)
	}
}

func (s stage) deploy(name string, replicas int32, milliCPU int64, traits ...trait) *app {
	s.createApp(appSpec{name: name, replicas: replicas, milliCPU: milliCPU}, traits)
	return s.apps[name]
}

// awaitReady returns how long it takes for all of an app's pods to be Ready.
func (s stage) awaitReady(a *app, within time.Duration) time.Duration {
	s.t.Helper()
	start := s.Elapsed()
	for s.pass(time.Second); a.ready < int(a.replicas); s.pass(time.Second) {
		if s.Elapsed()-start > within {
			s.t.Fatalf("%s has %d of %d pods Ready after %s", a.name, a.ready, a.replicas, within)
		}
	}
	return s.Elapsed() - start
}

func (s stage) expectTold(a *app, words string) {
	s.t.Helper()
	if !slices.ContainsFunc(s.podsOf(a), func(pod *corev1.Pod) bool { return strings.Contains(refusalOf(pod), words) }) {
		s.t.Errorf("no pod of %s is told %q", a.name, words)
	}
}

func (s stage) awaitGone(claim *v1alpha1.NodeClaim, within time.Duration) {
	s.t.Helper()
	if s.pass(within); s.Claims.Get(claim.Name) != nil {
		s.t.Fatalf("node %s is still there after %s", claim.Name, within)
	}
}

// zonesOf returns those in which an app's pods have nodes.
func (s stage) zonesOf(a *app) sets.Set[string] {
	used := sets.Set[string]{}
	for _, pod := range s.podsOf(a) {
		if claim := s.Claims.Get(pod.Spec.NodeName); claim != nil {
			used.Insert(claim.Status.Zone)
		}
	}
	return used
}

package robustness

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/robustness/promises"
	"github.com/mortise-autoscaler/mortise/test/sandbox"
	"github.com/mortise-autoscaler/mortise/test/scenario"
)

// Each test here is one way in which a fault could break a promise, cut down to its cause.

// depose pauses each program's leader until the other replica has the lease, and returns them, still paused.
func (r *run) depose(programs ...replicas) (paused []*replica) {
	r.T.Helper()
	for _, program := range programs {
		paused = append(paused, program.leader())
		program.leader().signal(syscall.SIGSTOP)
	}
	for i, old := range paused {
		r.Eventually(old.name+" is deposed", func() error { return scenario.Expect(programs[i].leader() != old, "it still leads") })
	}
	return paused
}

// awaitTwoPodsForOneRoom has two pods wait for poolOfOneNode, which will hold one of them.
func (r *run) awaitTwoPodsForOneRoom() {
	r.T.Helper()
	r.scale(app{name: "pair", pool: "single", cpu: "1200m"}, 2)
	r.Eventually("both pods wait", func() error { return scenario.Expect(len(r.Pods("pair")) == 2, "one is missing") })
	r.await(promises.Settled)
}

func poolOfOneNode() *v1alpha1.NodePool {
	pool := scenario.Pool("single", "m5.large")
	pool.Spec.Limits = corev1.ResourceList{v1alpha1.ResourceNodes: resource.MustParse("1")}
	return pool
}

// loseOneReply loses that of the first request whose path has an ending.
func (p *proxy) loseOneReply(ending string) *atomic.Bool {
	var lost atomic.Bool
	p.tamper(tampering{request: func(_ http.ResponseWriter, request *http.Request) bool {
		if strings.HasSuffix(request.URL.Path, ending) && lost.CompareAndSwap(false, true) {
			p.forward.ServeHTTP(httptest.NewRecorder(), request)
			panic(http.ErrAbortHandler)
		}
		return false
	}})
	return &lost
}

// keepsPromisesFor gives a program the time in which it would do harm.
func (r *run) keepsPromisesFor(length time.Duration) {
	r.T.Helper()
	time.Sleep(length)
	found, _ := r.violations("")
	r.failOn(found)
}

func TestALeaderThatWakesPastItsLeaseWritesNothing(t *testing.T) {
	r := start(t, 0, 2, sandbox.Config{})
	r.setUp()
	r.scale(appNamed("web"), 1)
	r.AwaitRunning("web", 1)
	r.await(promises.Settled)
	paused := r.depose(r.schedulers, r.launchers)
	// The new leaders hear nothing, so all of the work is there for the old ones.
	r.schedulers.leader().lag("*", time.Hour)
	r.launchers.leader().lag("*", time.Hour)
	r.scale(appNamed("web"), 2)
	r.Delete(&r.Claims()[0])
	woken, processes := time.Now(), map[string]*os.Process{}
	for _, old := range paused {
		processes[old.name] = old.process.Load()
		old.signal(syscall.SIGCONT)
	}
	for _, old := range paused {
		r.Eventually(old.name+" ends", func() error { return scenario.Expect(old.process.Load() != processes[old.name], "it still runs") })
	}
	h, err := r.history()
	r.Must(err)
	for _, e := range h.Events {
		if e.Write != nil && processes[e.Write.Replica] != nil && e.At.After(woken) {
			t.Errorf("A deposed leader made the write %+v", *e.Write)
		}
	}
}

func TestANewLeaderBindsNothingUntilItHasSeenTheOldOnesBindings(t *testing.T) {
	r := start(t, 0, 2, sandbox.Config{})
	r.awaitTwoPodsForOneRoom()
	standby := r.schedulers.standby()
	standby.lag("pods", time.Hour)
	r.Apply(scenario.Class("default"), poolOfOneNode())
	r.AwaitRunning("pair", 1)
	r.depose(r.schedulers)
	r.keepsPromisesFor(4 * time.Second)
	standby.lag("pods", 0)
	r.await(promises.Settled)
}

func TestABindingWhoseReplyIsLostKeepsItsRoom(t *testing.T) {
	r := start(t, 0, 1, sandbox.Config{})
	r.awaitTwoPodsForOneRoom()
	scheduler := r.schedulers[0]
	scheduler.lag("pods", time.Hour)
	lost := scheduler.loseOneReply("/binding")
	r.Apply(scenario.Class("default"), poolOfOneNode())
	r.AwaitRunning("pair", 1)
	r.keepsPromisesFor(4 * time.Second)
	scheduler.lag("pods", 0)
	r.await(promises.Settled)
	r.Must(scenario.Expect(lost.Load(), "no reply was lost"))
}

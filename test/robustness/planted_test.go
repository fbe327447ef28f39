package robustness

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/robustness/promises"
	"github.com/mortise-autoscaler/mortise/test/sandbox"
	"github.com/mortise-autoscaler/mortise/test/scenario"
)

// The bugs are planted in the proxies of the real programs, so these tests cover the recording as well as the judging.

// misread makes a program see one text for another of the same length.
func misread(resource, text, as string) tampering {
	return tampering{reply: func(path string, body []byte) []byte {
		if !strings.Contains(path, "/"+resource) {
			return body
		}
		return bytes.ReplaceAll(body, []byte(text), []byte(as))
	}}
}

// refuse fails a program's requests of one method for a resource.
func refuse(method, resource string) tampering {
	return tampering{request: func(w http.ResponseWriter, r *http.Request) bool {
		refused := r.Method == method && strings.Contains(r.URL.Path, "/"+resource)
		if refused {
			http.Error(w, "a planted bug", http.StatusBadRequest)
		}
		return refused
	}}
}

// forgetOneInstance drops the instance from the first status of a claim that has one.
func forgetOneInstance() tampering {
	var done atomic.Bool
	return tampering{request: func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method != http.MethodPut || !strings.Contains(r.URL.Path, "/nodeclaims/") {
			return false
		}
		body, _ := io.ReadAll(r.Body)
		var claim v1alpha1.NodeClaim
		if json.Unmarshal(body, &claim) == nil && claim.Status.InstanceID != "" && done.CompareAndSwap(false, true) {
			claim.Status = v1alpha1.NodeClaimStatus{}
			body, _ = json.Marshal(claim)
		}
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		return false
	}}
}

// deleteInsteadOfEvicting goes around PodDisruptionBudgets.
func deleteInsteadOfEvicting() tampering {
	return tampering{request: func(_ http.ResponseWriter, r *http.Request) bool {
		if pod, last := path.Split(r.URL.Path); last == "eviction" {
			r.Method, r.URL.Path, r.Body, r.ContentLength = http.MethodDelete, path.Clean(pod), http.NoBody, 0
		}
		return false
	}}
}

// overlook keeps a program from hearing of the objects of a resource that have a text.
func overlook(resource, text string) tampering {
	return tampering{reply: func(path string, body []byte) []byte {
		if strings.HasSuffix(path, "/"+resource) && bytes.Contains(body, []byte(text)) {
			return nil
		}
		return body
	}}
}

// evictInsteadOfReleasing stops a pod when its successor should have been started.
func (r *run) evictInsteadOfReleasing() tampering {
	return tampering{request: func(_ http.ResponseWriter, request *http.Request) bool {
		if pods, name := path.Split(request.URL.Path); request.Method == http.MethodPatch && path.Base(pods) == "pods" {
			eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceDefault}}
			_ = r.Kube.PolicyV1().Evictions(eviction.Namespace).Evict(request.Context(), eviction) // The pod may have gone.
		}
		return false
	}}
}

func appNamed(name string) app {
	return apps[slices.IndexFunc(apps, func(a app) bool { return a.name == name })]
}

func (r *run) awaitViolation(mark promises.Mark, promise promises.Promise, phrase string) {
	r.T.Helper()
	r.Eventually(fmt.Sprintf("promise %d is found broken with %q", promise, phrase), func() error {
		found, _ := r.violations(mark)
		if slices.ContainsFunc(found, func(v promises.Violation) bool { return v.Promise == promise && strings.Contains(v.Message, phrase) }) {
			return nil
		}
		return fmt.Errorf("the violations are %v", found)
	})
}

// None of the phrases shows before its bug is planted, so the bugs can share a sandbox.
func TestPlantedBugsThatBreakASafetyPromiseAreCaught(t *testing.T) {
	r := start(t, 0, 1, sandbox.Config{})
	scheduler, launcher := r.schedulers[0], r.launchers[0]

	launcher.tamper(forgetOneInstance())
	steady := r.setUp()[0]
	r.scale(appNamed(budgetedApp), 1)
	r.AwaitRunning(budgetedApp, 1)
	r.awaitViolation(promises.Settled, promises.OneInstancePerClaim, "no claim ever had it")

	launcher.tamper(deleteInsteadOfEvicting())
	r.Delete(&r.Claims()[0])
	r.awaitViolation("", promises.NothingExceeded, "without asking its PodDisruptionBudget")

	scheduler.tamper(misread("nodepools", `"limits":`, `"LIMITZ":`))
	small := newPool("small")
	small.Spec.Limits = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}
	r.Apply(small)
	r.scale(app{name: "excess", pool: small.Name, cpu: "100m"}, 1)
	r.awaitViolation("", promises.NothingExceeded, "past its limits")

	scheduler.tamper(misread("pods", "900m", "100m"))
	r.scale(app{name: "crowd", pool: steady.Name, cpu: "900m"}, 4)
	r.awaitViolation("", promises.PodsHaveRoom, "short for its pods and daemons")
	r.awaitViolation("", promises.PodsHaveRoom, "OutOfcpu")
}

// Each bug has a pool and a node of its own, and all three nodes drift at once.
func TestPlantedBugsThatMakeAMoveHarmfulAreCaught(t *testing.T) {
	r := start(t, 0, 1, sandbox.Config{})
	const almostOptedIn = "mortise.dev/do-not-disrupT"
	blind, careless := overlook("persistentvolumes", "local-1"), misread("pods", almostOptedIn, v1alpha1.AnnotationDoNotDisrupt)
	for _, program := range []*replica{r.schedulers[0], r.launchers[0]} {
		program.tamper(tampering{
			request: r.evictInsteadOfReleasing().request,
			reply:   func(path string, body []byte) []byte { return careless.reply(path, blind.reply(path, body)) },
		})
	}
	pools := []*v1alpha1.NodePool{newPool("static"), newPool("service"), newPool("jobs")}
	r.Apply(scenario.Class("default"), pools[0], pools[1], pools[2])
	r.Eventually("the static pool has its node", func() error { return scenario.Expect(len(r.Nodes()) == 1, "it has none") })
	r.addLocalVolume(r.Nodes()[0].Name)
	stored := time.Now()
	r.scale(app{name: "web", pool: "service", cpu: "100m"}, 1)
	r.Apply(scenario.Job("report", 1, "100m", "64Mi", inPool("jobs"), scenario.Annotated(almostOptedIn, "false")))
	r.AwaitReady("web", 1)
	r.AwaitReady("report", 1)
	r.keepsPromisesFor(promises.WatchLag + time.Second - time.Since(stored))

	for _, pool := range pools {
		pool.Spec.Template.Metadata.Labels = map[string]string{"example.com/revision": "2"}
		r.Apply(pool)
	}
	r.awaitViolation("", promises.NoOutage, "web has no Ready pod")
	r.awaitViolation("", promises.NoDataLost, "local-1 was lost")
	r.awaitViolation("", promises.NoJobKilled, "default/report-")
}

// Each promise holds again once its bug is taken out, which shows that the bug is what broke it.
func TestPlantedBugsThatStopProgressAreCaught(t *testing.T) {
	r := start(t, 0, 1, sandbox.Config{})
	scheduler, web := r.schedulers[0], appNamed("web")

	scheduler.tamper(refuse(http.MethodPost, "nodeclaims"))
	r.setUp()
	r.scale(web, 1)
	r.awaitViolation(promises.Settled, promises.Settles, "without a true reason: it is told "+v1alpha1.ReasonClaimNotCreated)
	scheduler.tamper(tampering{})
	r.await(promises.Settled)

	var tries atomic.Int32
	scheduler.tamper(tampering{request: func(w http.ResponseWriter, request *http.Request) bool {
		return refuse(http.MethodDelete, "nodeclaims").request(w, request) && tries.Add(1) > 0
	}})
	r.Delete(web.object(0))
	r.Eventually("the empty node should have gone", func() error {
		return scenario.Expect(tries.Load() > 1, "its deletion was tried %d times", tries.Load())
	})
	r.awaitViolation(promises.Emptied, promises.NothingRemains, "still runs")
	scheduler.tamper(tampering{})
	r.await(promises.Emptied)
}

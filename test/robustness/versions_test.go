package robustness

import (
	"cmp"
	"encoding/json"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/version"

	"github.com/mortise-autoscaler/mortise/test/robustness/promises"
	"github.com/mortise-autoscaler/mortise/test/sandbox"
	"github.com/mortise-autoscaler/mortise/test/scenario"
)

var versions = []string{"1.34", "1.35", "1.36", "1.37"}

func TestTheAPIServerIsUpgradedUnderARunningMortise(t *testing.T) {
	from := cmp.Or(os.Getenv("MORTISE_TEST_KUBERNETES"), versions[len(versions)-2])
	// The sandbox's own long lease outlasts the restart, so the processes that saw the old version meet the new one.
	c := scenario.Start(t, scenario.Options{Config: sandbox.Config{KubernetesVersion: from}, AllowRefusals: true})
	c.Apply(scenario.Class("default"), scenario.Pool("default", "m5.large"), scenario.Deployment("web", 1, "1500m", "64Mi"))
	c.AwaitRunning("web", 1)
	pods, replicas := c.WatchPods(), 1
	for _, next := range versions[slices.Index(versions, from)+1:] {
		c.Must(c.RestartControlPlane(t.Context(), next))
		served, err := c.Kube.Discovery().ServerVersion()
		c.Must(err)
		c.Must(scenario.Expect("1."+served.EmulationMinor == next, "the API server is %+v, want %s", served, next))
		replicas++
		c.Scale("web", replicas)
		c.AwaitRunning("web", replicas)
	}
	c.Must(c.CheckLaunched(slices.Repeat([]string{"m5.large"}, replicas)...))
	c.Must(scenario.Expect(replicas > 1 && len(pods.Evicted()) == 0, "%d upgrades evicted %d pods", replicas-1, len(pods.Evicted())))
	c.Scale("web", 0)
	c.AwaitEmpty()
}

func TestOnANewerServerMortiseWorksAndDropsNoField(t *testing.T) {
	r := start(t, 0, 0, sandbox.Config{})
	r.addReplicas(tampering{request: func(w http.ResponseWriter, request *http.Request) bool {
		return request.URL.Path == "/version" && json.NewEncoder(w).Encode(version.Info{Major: "1", Minor: "99+", GitVersion: "v1.99.0"}) == nil
	}})
	r.Eventually("the scheduler says that the server is newer", func() error {
		log, err := os.ReadFile(r.schedulers[0].logFile)
		return cmp.Or(err, scenario.Expect(strings.Contains(string(log), "The API server is newer than this Mortise"), "its log has no such line"))
	})
	r.setUp()
	web := appNamed("web")
	r.scale(web, 2)
	r.AwaitRunning("web", 2)
	r.Delete(&r.Claims()[0])
	r.await(promises.Settled)
	r.Delete(web.object(0))
	r.await(promises.Emptied)

	h, err := r.history()
	r.Must(err)
	for _, event := range h.Events {
		// A PUT would write the object back without the fields that these types lack.
		if write := event.Write; write != nil && write.Verb == http.MethodPut && !slices.Contains(ownResources, strings.TrimSuffix(write.Resource, "/status")) {
			t.Errorf("%s replaced %s %s whole", write.Replica, write.Resource, write.Name)
		}
	}
}

var ownResources = []string{"catalogslices", "commitments", "ec2nodeclasses", "nodeclaims", "nodepools"}

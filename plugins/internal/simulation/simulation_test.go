package simulation_test

import (
	"context"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/internal/bill"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/manifest"
	"github.com/mortise-autoscaler/mortise/internal/timeline"
	"github.com/mortise-autoscaler/mortise/plugins/internal/offline"
	"github.com/mortise-autoscaler/mortise/plugins/internal/profile"
	"github.com/mortise-autoscaler/mortise/plugins/internal/simulation"
)

// setup has no pool, so it gets the default one, which buys on demand.
const setup = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec: {containers: [{name: main, resources: {requests: {cpu: 100m, memory: 128Mi}}}]}
`

const header = "second,name,replicas,cpu_milli,memory_mib,constraint,revision,runs_seconds\n"

// eventful grows, rolls, runs Jobs and shrinks within an hour.
const eventful = `0,web,6,500,512,zone-spread,1,
0,api,3,900,1024,host-anti,1,
0,cache,1,300,2048,,1,
0,worker,20,700,512,,1,
200,report,3,1500,1024,,,300
400,web,14,500,512,zone-spread,1,
700,api,3,900,1024,host-anti,2,
900,worker,2,700,512,,1,
1200,web,3,500,512,zone-spread,2,
1500,report,1,3000,1024,,,120
`

// play simulates some rows of a timeline, with three sizes of m5 to buy.
func play(t *testing.T, rows string, length time.Duration) bill.Run {
	t.Helper()
	return playOn(t, setup, header+rows, length, "m5.large", "m5.xlarge", "m5.4xlarge")
}

func playOn(t *testing.T, setup, table string, length time.Duration, instanceTypes ...string) bill.Run {
	t.Helper()
	rows, err := timeline.Read(strings.NewReader(table))
	if err != nil {
		t.Fatal(err)
	}
	run, err := simulation.Run(quiet(t), configOf(t, setup, instanceTypes...), rows, length, func(float64) {})
	if err != nil {
		t.Fatal(err)
	}
	return run
}

func quiet(t testing.TB) context.Context { return klog.NewContext(t.Context(), logr.Discard()) }

func configOf(t testing.TB, setup string, instanceTypes ...string) simulation.Config {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	input, err := manifest.Read([]string{manifest.Stdin}, strings.NewReader(setup))
	check(err)
	objects, err := inventory.FromFiles(input, simulation.Namespace)
	check(err)
	cluster, err := offline.Load(objects, slices.DeleteFunc(slices.Clone(instance.Builtin()), func(t instance.Type) bool {
		return !slices.Contains(instanceTypes, t.Name)
	}))
	check(err)
	config := simulation.Config{Pools: cluster.Pools(), DaemonSets: cluster.DaemonSets(), BootDelay: 30 * time.Second}
	config.Commitments = cluster.Commitments()
	config.Profile, config.Args, err = profile.Load("")
	check(err)
	return config
}

// sampleAt returns the first sample that is not before a moment.
func sampleAt(run bill.Run, at time.Duration) bill.Sample {
	return run.Samples[slices.IndexFunc(run.Samples, func(s bill.Sample) bool { return s.Second >= at.Seconds() })]
}

func TestTheSameTimelineGivesTheSameBill(t *testing.T) {
	first := play(t, eventful, time.Hour)
	if first.Launches < 2 || first.Evictions == 0 {
		t.Errorf("with %d launches and %d evictions, too little happens to compare", first.Launches, first.Evictions)
	}
	if diff := cmp.Diff(first, play(t, eventful, time.Hour)); diff != "" {
		t.Errorf("the second run differs (-first +second):\n%s", diff)
	}
}

func TestTheBreakdownSumsToTheDollars(t *testing.T) {
	sum := func(run bill.Run) (total float64, least float64) {
		b := run.Breakdown
		return b.Pods + b.Daemons + b.UnusedRoom + b.Booting + b.Draining, min(b.Pods, b.Daemons, b.UnusedRoom, b.Booting, b.Draining)
	}
	run := play(t, eventful, time.Hour)
	if total, least := sum(run); math.Abs(total-run.Dollars) > 1e-9 || least <= 0 {
		t.Errorf("$%v are divided into %+v, want some in each part and the same in all", run.Dollars, run.Breakdown)
	}
	// An m5.large is billed for a whole minute, although the run ends before that.
	run = play(t, "0,web,1,1000,512,,1,\n", 20*time.Second)
	if total, _ := sum(run); math.Abs(total-run.Dollars) > 1e-9 || math.Abs(run.Dollars-0.096/60) > 1e-9 {
		t.Errorf("$%v are divided into %+v, want $0.0016 in all", run.Dollars, run.Breakdown)
	}
}

func TestAJobsNodeIsGivenBack(t *testing.T) {
	run := play(t, "0,report,1,1500,1024,,,600\n", time.Hour)
	want := []bill.Sample{{Second: 540, HourlyCost: 0.096, Nodes: 1, Pods: 1}, {Second: 1800}}
	if diff := cmp.Diff(want, []bill.Sample{sampleAt(run, 9*time.Minute), sampleAt(run, 30*time.Minute)}); diff != "" {
		t.Errorf("during the Job and after it (-want +got):\n%s", diff)
	}
	if run.Launches != 1 || run.Evictions != 0 {
		t.Errorf("got %d launches and %d evictions, want one and none", run.Launches, run.Evictions)
	}
	// The node boots for 30 s and works for 600.
	if billed := run.Dollars / 0.096 * 3600; billed < 630 || billed > 1800 {
		t.Errorf("the node is billed for %.0f s", billed)
	}
}

func TestConsolidationCausesNoOutage(t *testing.T) {
	// The workers leave two single replicas and a pair on nodes that are far too large.
	run := play(t, `0,single,1,300,256,,1,
0,other,1,200,256,,1,
0,pair,2,200,256,,1,
0,worker,9,3000,1024,,1,
600,worker,0,3000,1024,,1,
`, 2*time.Hour)
	before, after := sampleAt(run, 9*time.Minute), sampleAt(run, 2*time.Hour)
	if run.Evictions < 4 || run.UnplacedPods > 0 || after.Pods != 4 || after.HourlyCost > before.HourlyCost/4 {
		t.Errorf("%d evictions led from %+v to %+v, want all four pods moved to cheaper nodes", run.Evictions, before, after)
	}
	if run.Outages != 0 {
		t.Errorf("got %d outages", run.Outages)
	}
}

func TestEachRowOfAJobRunsForItsOwnTime(t *testing.T) {
	run := play(t, "0,web,3,100,128,,1,\n0,report,1,100,128,,,3000\n5,report,1,100,128,,,60\n9,web,1,100,128,,,60\n", time.Hour)
	if got := sampleAt(run, 30*time.Minute).Pods; got != 4 {
		t.Errorf("after half an hour there are %d pods, want the three replicas and the long Job", got)
	}
}

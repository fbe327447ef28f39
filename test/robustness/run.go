package robustness

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mortise-autoscaler/mortise/test/ec2emu"
	"github.com/mortise-autoscaler/mortise/test/robustness/promises"
	"github.com/mortise-autoscaler/mortise/test/sandbox"
	"github.com/mortise-autoscaler/mortise/test/scenario"
)

// patience bounds the wait for a promise that falls due. It outlasts the five minutes
// for which the launcher waits on EC2's listings, and a run that passes does not use it.
const patience = 7 * time.Minute

// run is one sandbox, with everything that happens in it recorded.
type run struct {
	*scenario.Cluster
	seed                  uint64
	random                *rand.Rand
	recorder              *recorder
	schedulers, launchers replicas
	foreign               []string
	restarted             bool
	localVolumes          []string
	// requests are the ProvisioningRequests that exist, the oldest first.
	requests []string
	// made numbers the Jobs and the local volumes.
	made int
	// lasting counts the faults that have not ended.
	lasting sync.WaitGroup
}

// start starts a sandbox with so many replicas of each program. If the test fails, its history and logs are kept.
func start(t *testing.T, seed uint64, copies int, config sandbox.Config) *run {
	t.Helper()
	config.SchedulerArgs, config.LauncherArgs = leaseFlags, leaseFlags
	r := &run{
		Cluster: scenario.Start(t, scenario.Options{Config: config, NoScheduler: true, NoLauncher: true, AllowKubeletErrors: true}),
		seed:    seed, random: rand.New(rand.NewPCG(seed, 0)), recorder: &recorder{last: map[string]promises.Event{}},
	}
	r.followEtcd()
	t.Cleanup(r.stop)
	for range copies {
		r.addReplicas(tampering{})
	}
	return r
}

// addReplicas starts one more of each program.
func (r *run) addReplicas(t tampering) {
	r.schedulers = append(r.schedulers, r.startReplica(sandbox.Scheduler, len(r.schedulers)+1, t))
	r.launchers = append(r.launchers, r.startReplica(sandbox.Launcher, len(r.launchers)+1, t))
}

func (r *run) followEtcd() {
	url, err := r.EtcdURL()
	r.Must(err)
	r.Must(r.recorder.follow(url))
}

func (r *run) startReplica(program sandbox.Program, number int, t tampering) *replica {
	name := fmt.Sprint(program, "-", number)
	proxy, err := startProxy(r.Config, func(write promises.Write) {
		write.Replica = name
		r.recorder.add(promises.Event{Write: &write})
	})
	r.Must(err)
	proxy.tamper(t)
	command, err := r.Prepare(r.T.Context(), sandbox.Replica{
		Program: program, Name: name, Path: programPath(r.T, "mortise-"+string(program)), Server: proxy.server.URL, CA: proxy.certificate(),
	})
	r.Must(err)
	started := &replica{proxy: proxy, name: name, logFile: r.LogFile(name), stopped: make(chan error, 1)}
	go started.supervise(command)
	return started
}

// programPath prefers the folder MORTISE_TEST_RACE, which has the two programs built with the race detector.
func programPath(t *testing.T, name string) string {
	if dir := os.Getenv("MORTISE_TEST_RACE"); dir != "" {
		return filepath.Join(dir, name)
	}
	return scenario.Program(t, name)
}

func (r *run) restartControlPlane() {
	r.restarted = true
	r.recorder.unfollow()
	r.Must(r.RestartControlPlane(r.T.Context(), ""))
	r.followEtcd()
}

func (r *run) stop() {
	r.lasting.Wait()
	signs := []string{"WARNING: DATA RACE", "panic: ", "Observed a panic", "fatal error: "}
	// An API server that is starting refuses everyone.
	if !r.restarted {
		signs = append(signs, "is forbidden: User")
	}
	for _, replica := range slices.Concat(r.schedulers, r.launchers) {
		if err := replica.stop(signs); err != nil {
			r.T.Error(err)
		}
	}
	defer r.recorder.unfollow()
	if !r.T.Failed() {
		return
	}
	dir, err := os.MkdirTemp("", fmt.Sprint("mortise-seed-", r.seed, "-"))
	if err == nil {
		err = r.save(dir)
	}
	r.T.Errorf("The seed was %d. The history and logs are in %s", r.seed, dir)
	if err != nil {
		r.T.Errorf("Saving them: %v", err)
	}
}

func (r *run) save(dir string) error {
	file, err := os.Create(filepath.Join(dir, "history.jsonl"))
	if err != nil {
		return err
	}
	// What there is of a history is worth saving even if etcd is down.
	h, err := r.history()
	return errors.Join(err, h.Save(file), file.Close(), os.CopyFS(dir, os.DirFS(filepath.Dir(r.LogFile("kubelets")))))
}

// history returns what has happened so far.
func (r *run) history() (promises.History, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	events, err := r.recorder.snapshot(ctx)
	for _, i := range r.EC2.Instances() {
		instance := &promises.Instance{ID: i.ID, Launch: i.Tags["mortise.dev/launch"], Foreign: slices.Contains(r.foreign, i.ID)}
		events = append(events, promises.Event{At: i.LaunchedAt, Instance: instance})
		if !i.EndedAt.IsZero() {
			events = append(events, promises.Event{At: i.EndedAt, Instance: instance, Gone: true})
		}
	}
	slices.SortStableFunc(events, func(a, b promises.Event) int { return a.At.Compare(b.At) })
	return promises.History{Seed: r.seed, Events: events}, err
}

// violations judges the history as if it ended in a mark, or as it is if that is empty.
func (r *run) violations(mark promises.Mark) ([]promises.Violation, promises.Event) {
	h, err := r.history()
	r.Must(err)
	last := promises.Event{At: h.Events[len(h.Events)-1].At, Mark: mark}
	if now := time.Now(); now.After(last.At) {
		last.At = now
	}
	h.Events = append(h.Events, last)
	return promises.Check(h), last
}

// await waits until the promise of a mark holds, records the mark, and fails the test if any promise is broken.
func (r *run) await(mark promises.Mark) {
	r.T.Helper()
	due := map[promises.Mark]promises.Promise{promises.Settled: promises.Settles, promises.Emptied: promises.NothingRemains}[mark]
	limit, err := time.ParseDuration(os.Getenv("MORTISE_TEST_TIMEOUT"))
	if err != nil {
		limit = patience
	}
	for started := time.Now(); ; time.Sleep(time.Second) {
		found, last := r.violations(mark)
		if slices.ContainsFunc(found, func(v promises.Violation) bool { return v.Promise == due }) && time.Since(started) < limit {
			continue
		}
		r.recorder.add(last)
		r.T.Logf("%4.1fs until the cluster has %s", time.Since(started).Seconds(), mark)
		r.failOn(found)
		return
	}
}

func (r *run) failOn(violations []promises.Violation) {
	r.T.Helper()
	const shown = 20
	var lines []string
	for _, violation := range violations[:min(len(violations), shown)] {
		lines = append(lines, violation.String())
	}
	if len(lines) > 0 {
		r.T.Fatalf("%d violations:\n%s", len(violations), strings.Join(lines, "\n"))
	}
}

// note records something that the test does.
func (r *run) note(step promises.Step) { r.recorder.add(promises.Event{Step: &step}) }

// quirksOf picks one of the ways in which AWS may behave where it is not documented.
func quirksOf(seed uint64) ec2emu.Quirks {
	random := rand.New(rand.NewPCG(seed, 1))
	toss := func() bool { return random.IntN(2) == 0 }
	return ec2emu.Quirks{
		SpotPicksDearest: toss(), RepeatMessages: toss(), ReplayOmitsErrors: toss(),
		InstancesCarryToken: toss(), UnknownIDFailsFilter: toss(), ThrottleInsideReply: toss(),
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return (least + time.Duration(random.Int64N(int64(most-least)))).Round(time.Millisecond)
}

package tracker

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
)

type fakeEC2 struct {
	sync.Mutex
	states       map[string]cloud.InstanceState
	blind        bool
	protected    string
	terminations int
	wholeLists   int
}

func (f *fakeEC2) change(do func()) {
	f.Lock()
	defer f.Unlock()
	do()
}

func (f *fakeEC2) Instances(ctx context.Context) ([]cloud.Instance, error) {
	f.change(func() { f.wholeLists++ })
	return f.InstancesByID(ctx)
}

func (f *fakeEC2) EndingInstances(ctx context.Context) ([]cloud.Instance, error) {
	all, err := f.InstancesByID(ctx)
	return slices.DeleteFunc(all, func(instance cloud.Instance) bool { return !instance.State.IsEnding() }), err
}

func (f *fakeEC2) InstancesByID(context.Context, ...string) (all []cloud.Instance, _ error) {
	f.Lock()
	defer f.Unlock()
	if f.blind {
		return nil, &cloud.Error{Kind: cloud.Unanswered}
	}
	for id, state := range f.states {
		all = append(all, cloud.Instance{ID: id, State: state})
	}
	return all, nil
}

func (f *fakeEC2) Terminate(_ context.Context, ids []string) (map[string]cloud.InstanceState, error) {
	f.Lock()
	defer f.Unlock()
	f.terminations++
	if slices.Contains(ids, f.protected) {
		return nil, &cloud.Error{Kind: cloud.Refused}
	}
	answer := map[string]cloud.InstanceState{}
	for _, id := range ids {
		answer[id] = cloud.StateShuttingDown
		if f.states[id] == cloud.StateTerminated {
			answer[id] = cloud.StateTerminated
		}
		f.states[id] = cloud.StateTerminated
	}
	return answer, nil
}

func track(t *testing.T, ec2 *fakeEC2, ids ...string) *Tracker {
	tracker := New(ec2, 15*time.Second, func() []string { return ids }, func(string) {})
	go tracker.Run(klog.NewContext(t.Context(), logr.Discard()))
	return tracker
}

func TestAnInstanceVanishesOnlyAfterAnsweredListingsHaveLongLackedIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ec2 := &fakeEC2{}
		tracker := track(t, ec2, "i-1")
		for _, step := range []struct {
			blind  bool
			length time.Duration
			want   bool
		}{{false, 4 * time.Minute, false}, {true, time.Hour, false}, {false, 4 * time.Minute, false}, {false, 2 * time.Minute, true}} {
			ec2.change(func() { ec2.blind = step.blind })
			time.Sleep(step.length)
			if got := tracker.Status("i-1").Vanished; got != step.want {
				t.Fatalf("After %+v, vanished is %t", step, got)
			}
		}
	})
}

func TestRunningInstancesAreListedSeldomYetNoEndIsMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ec2 := &fakeEC2{states: map[string]cloud.InstanceState{"i-stops": "running", "i-vanishes": "running", "i-stays": "running"}}
		tracker := track(t, ec2, "i-stops", "i-vanishes", "i-stays")
		time.Sleep(10*time.Minute + time.Second)
		ec2.change(func() {
			if ec2.wholeLists != 11 {
				t.Errorf("All were listed %d times in ten minutes, want 11", ec2.wholeLists)
			}
			ec2.states["i-stops"] = cloud.StateStopped
			delete(ec2.states, "i-vanishes")
		})
		time.Sleep(15 * time.Second)
		if got := tracker.Status("i-stops").State; got != cloud.StateStopped {
			t.Errorf("After one poll the stopped instance is %q", got)
		}
		time.Sleep(time.Minute + cloud.ConsistencyWindow)
		for id, want := range map[string]bool{"i-vanishes": true, "i-stays": false} {
			if got := tracker.Status(id).Vanished; got != want {
				t.Errorf("%s has vanished: %t", id, got)
			}
		}
	})
}

func TestTerminationsShareCallsAndOneRefusalStopsNoOther(t *testing.T) {
	for protected, mostCalls := range map[string]int{"": 1, "i-77": 25} {
		synctest.Test(t, func(t *testing.T) {
			ec2 := &fakeEC2{states: map[string]cloud.InstanceState{}, protected: protected}
			var ids []string
			for i := range 500 {
				ids = append(ids, fmt.Sprint("i-", i))
			}
			tracker := track(t, ec2, ids...)
			for _, id := range ids {
				tracker.Terminate(id)
			}
			time.Sleep(3 * time.Second)
			for _, id := range ids {
				if status := tracker.Status(id); (status.State == cloud.StateTerminated) == (id == protected) || (status.Err != nil) != (id == protected) {
					t.Fatalf("%s has %+v", id, status)
				}
			}
			ec2.change(func() {
				if ec2.terminations > mostCalls {
					t.Errorf("It took %d calls, want at most %d", ec2.terminations, mostCalls)
				}
			})
		})
	}
}

func TestATerminationEndsWhileListingsFail(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tracker := track(t, &fakeEC2{states: map[string]cloud.InstanceState{}, blind: true}, "i-1")
		tracker.Terminate("i-1")
		time.Sleep(time.Minute)
		if got := tracker.Status("i-1").State; got != cloud.StateTerminated {
			t.Errorf("The instance is %q", got)
		}
	})
}

package simulation

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	gocmp "github.com/google/go-cmp/cmp"
	"k8s.io/klog/v2"
)

var (
	faultsWanted = flag.Int64("faults", 1500, "inject so many faults")
	firstSeed    = flag.Uint64("seed", 1, "the first story's seed; with 0 it is random")
	failures     = flag.Int64("failures", 1, "stop after so many stories have failed")
	mostSteps    = flag.Int("steps", math.MaxInt, "skip the stories that have more steps")
	shrinkFor    = flag.Duration("shrink", 5*time.Minute, "shorten a story that fails for at most so long")
	isTraced     = flag.Bool("trace", false, "print all that happens in a story that fails")
)

// outcome is how a story went.
type outcome struct {
	violation
	faults int
}

func playStory(ctx context.Context, s story, trace *strings.Builder) (result outcome) {
	ctx, stop := context.WithCancel(klog.NewContext(ctx, logr.Discard()))
	defer stop()
	defer func() {
		if cause := recover(); cause != nil {
			result.violation = violation{"nothing crashes", fmt.Sprint(cause, "\n", string(debug.Stack()))}
		}
	}()
	w := newWorld(ctx, trace)
	if err := w.play(s); err != nil && !errors.As(err, &result.violation) {
		result.violation = violation{"nothing fails that cannot", err.Error()}
	}
	result.faults = max(s.faults()-w.missed, 0)
	return result
}

// report returns the shortest story that breaks the same promise as a seed's.
func report(ctx context.Context, seed uint64, promise string) string {
	start := time.Now()
	short := storyOf(seed).shrunk(func(s story) bool {
		return time.Since(start) < *shrinkFor && playStory(ctx, s, nil).promise == promise
	})
	var trace strings.Builder
	text := fmt.Sprintf("seed %d breaks the promise that %v\n%s", seed, playStory(ctx, short, &trace).violation, short)
	if *isTraced {
		text += "\n" + trace.String()
	}
	return text + fmt.Sprintf("Play it again with make soak-sim SEED=%d FAULTS=1 TRACE=1", seed)
}

func TestRandomStories(t *testing.T) {
	if *firstSeed == 0 {
		*firstSeed = rand.Uint64N(1 << 40)
	}
	// The heap is small, and most of it is garbage at once.
	defer debug.SetGCPercent(debug.SetGCPercent(800))
	var stories, injected, failed atomic.Int64
	var players sync.WaitGroup
	// Of the stories that break one promise, the shortest is the quickest to shrink.
	var mu sync.Mutex
	shortest := map[string]uint64{}
	for range min(runtime.GOMAXPROCS(0), int(*faultsWanted)) {
		players.Go(func() {
			for injected.Load() < *faultsWanted && failed.Load() < *failures {
				seed := *firstSeed + uint64(stories.Add(1)) - 1
				if len(storyOf(seed)) > *mostSteps {
					continue
				}
				result := playStory(t.Context(), storyOf(seed), nil)
				if injected.Add(int64(max(result.faults, 1))); result.promise == "" {
					continue
				}
				t.Errorf("seed %d, of %d steps, fails: %v", seed, len(storyOf(seed)), result.violation)
				failed.Add(1)
				mu.Lock()
				if known, isKnown := shortest[result.promise]; !isKnown || len(storyOf(seed)) < len(storyOf(known)) {
					shortest[result.promise] = seed
				}
				mu.Unlock()
			}
		})
	}
	players.Wait()
	for promise, seed := range shortest {
		t.Error(report(t.Context(), seed, promise))
	}
	t.Logf("%d faults in %d stories, from seed %d on", injected.Load(), stories.Load(), *firstSeed)
}

func TestASeedAlwaysPlaysTheSame(t *testing.T) {
	for seed := range uint64(8) {
		var first, second strings.Builder
		if one, other := playStory(t.Context(), storyOf(seed), &first), playStory(t.Context(), storyOf(seed), &second); one != other {
			t.Errorf("seed %d ends in %v, and then in %v", seed, one, other)
		}
		if diff := gocmp.Diff(first.String(), second.String()); diff != "" {
			t.Errorf("seed %d plays differently (-first +second):\n%s", seed, diff)
		}
	}
}

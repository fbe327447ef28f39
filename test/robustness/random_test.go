package robustness

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"testing"

	"github.com/mortise-autoscaler/mortise/test/robustness/promises"
	"github.com/mortise-autoscaler/mortise/test/sandbox"
)

// faultsPerRun keeps a history short enough to read, and has the cluster settle and empty often.
const faultsPerRun = 200

var (
	faultCount = flag.Int("faults", 37, "how many faults to inject; the default deals one whole deck")
	firstSeed  = flag.Uint64("seed", 1, "the first run's seed, or 0 for a random one")
	saved      = flag.String("history", "testdata/history.jsonl", "a saved history for TestASavedHistory to judge")
)

func TestRandomFaults(t *testing.T) {
	t.Parallel()
	seed := *firstSeed
	if seed == 0 {
		seed = rand.Uint64N(1e9)
	}
	var mutex sync.Mutex
	var total promises.Summary
	t.Cleanup(func() { t.Log("In all:", total) })
	for done := 0; done < *faultCount; done, seed = done+faultsPerRun, seed+1 {
		seed, faults := seed, min(faultsPerRun, *faultCount-done)
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			r := start(t, seed, 2, sandbox.Config{Quirks: quirksOf(seed)})
			t.Cleanup(func() {
				h, _ := r.history() // An error has failed the test already.
				var own promises.Summary
				own.Add(h)
				t.Log(own)
				mutex.Lock()
				defer mutex.Unlock()
				total.Add(h)
			})
			pools := r.setUpAll()
			r.AwaitRunning("protected", 1)

			r.shake(pools, faults)
			r.withdrawRequests(0)
			r.await(promises.Settled)

			r.tearDown()
			r.await(promises.Emptied)
		})
	}
}

// With its default, this holds later versions to the file's format.
func TestASavedHistory(t *testing.T) {
	file, err := os.Open(*saved)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	h, err := promises.Load(file)
	if err != nil || len(h.Events) == 0 {
		t.Fatalf("%s has %d events: %v", *saved, len(h.Events), err)
	}
	for _, violation := range promises.Check(h) {
		t.Error(violation)
	}
}

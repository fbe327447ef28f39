package simulation

import (
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

var plants = flag.Bool("planted", false, "check that the stories find each planted bug")

var (
	failedSeed   = regexp.MustCompile(`(?s)seed (\d+) breaks the promise.*`)
	faultsPlayed = regexp.MustCompile(`(\d+) faults in \d+ stories`)
)

// plant is a change to the source. BUG in it is true while its bug is planted.
type plant struct{ file, sound, broken string }

func unless(file, condition string) plant {
	return plant{file, "if " + condition, "if BUG || " + condition}
}

// leaving has a function return at once.
func leaving(file, header, results string) plant {
	return plant{file, header, header + "\nif BUG { return " + results + " }"}
}

// plantedBugs are ways in which pods have been stuck. No story is written for any of them.
var plantedBugs = map[string][]plant{
	"a gang cannot use a probe": {unless("planner/groups.go", "!d.hasEndingBlocks() ||")},
	"a drain starts that cannot finish": {
		{"disruption/limit.go", "!d.mayAllGoAtOnce(node)", "!BUG && !d.mayAllGoAtOnce(node)"},
	},
	"a drain by hand waits for its own share of a limit": {unless("provisioning/limits.go", "!node.Draining ||")},
	"headroom keeps a limit from pods": {
		{"disruption/limit.go", "return len(node.pods) == 0 &&", "return (!BUG || len(node.Yielding) == 0) && len(node.pods) == 0 &&"},
	},
	"headroom keeps a limit from replacements": {
		{"disruption/limit.go", "q.squeezes = true", "q.squeezes = true\nif BUG { return d.drainFirst(ctx, q.nodes[0]) }"},
	},
	"a Job's last pods wait for a whole gang":  {unless("features/podgroups/podgroups.go", "present+succeeded < group.Least")},
	"a gang of a high priority starves":        {unless("provisioning/precedence.go", "!r.refusals[d.Key].isForOthers(d.Pods[0]) ||")},
	"a static pool ignores its pods":           {leaving("planner/ownnodes.go", "plain *draft) *draft {", "plain")},
	"a preference does not yield to minValues": {leaving("planner/remedies.go", "narrowedTooFar() []*class {", "nil")},
	"a deleted pool's nodes open": {
		{"provisioning/claims.go", `pool.Retirement() != ""`, `pool.Retirement() != "" && !BUG`},
	},
	"any edit closes the breakers":         {{"breaker/setup.go", "return then[part] != now[part]", "return then[part] != now[part] || BUG && then[0] != now[0]"}},
	"a gang's pauses do not grow":          {leaving("provisioning/groups.go", "noteSetback(g *demand.Group) {", "")},
	"a gang that runs in part is not told": {leaving("demand/demand.go", "RunsInPart() bool {", "false")},
}

// plantAll returns the source files with all bugs in them, each switched on by its name in the environment.
func plantAll(t *testing.T) map[string]string {
	names, sources := map[plant][]string{}, map[string]string{}
	for name, plants := range plantedBugs {
		for _, p := range plants {
			names[p] = append(names[p], fmt.Sprintf("isPlanted(%q)", name))
		}
	}
	for p, tests := range names {
		path, err := filepath.Abs(filepath.Join("..", p.file))
		original, readErr := os.ReadFile(path)
		if err != nil || readErr != nil || strings.Count(string(original), p.sound) != 1 {
			t.Errorf("%s does not have %q once, so a bug cannot be planted there: %v", p.file, p.sound, errors.Join(err, readErr))
		}
		broken := strings.ReplaceAll(p.broken, "BUG", "("+strings.Join(tests, " || ")+")")
		sources[path] = strings.Replace(cmp.Or(sources[path], string(original)), p.sound, broken, 1)
		folder := filepath.Dir(path)
		sources[filepath.Join(folder, "planted.go")] = "package " + filepath.Base(folder) + `
import ("os"; "strings")
var planted = os.Getenv("PLANTED")
func isPlanted(name string) bool { return strings.Contains(planted, name) }`
	}
	return sources
}

// buildWith returns the path of a test binary of this package in which some source files are replaced.
func buildWith(t *testing.T, sources map[string]string) string {
	folder := t.TempDir()
	write := func(name string, data []byte) string {
		if err := os.WriteFile(filepath.Join(folder, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(folder, name)
	}
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	for path, source := range sources {
		overlay.Replace[path] = write(fmt.Sprint(len(overlay.Replace), ".go"), []byte(source))
	}
	// Strings can always be encoded.
	data, _ := json.Marshal(overlay)
	binary := filepath.Join(folder, "planted.test")
	build := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-ldflags=-s -w", "-overlay", write("overlay.json", data), "-o", binary)
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return binary
}

// Without -planted, this checks only that the bugs could still be planted. The stories are played once, with all the
// bugs that are still to be found. One counts as found when a story fails with it alone, and passes without it.
func TestTheStoriesFindPlantedBugs(t *testing.T) {
	sources := plantAll(t)
	if !*plants || t.Failed() {
		return
	}
	binary := buildWith(t, sources)
	// play returns the report and the seed of the story that fails, or nil.
	play := func(bugs []string, seed uint64, faults int64, shrink time.Duration) (failure []string, played int64) {
		run := exec.CommandContext(t.Context(), binary, "-test.run=TestRandomStories", "-test.v",
			fmt.Sprint("-seed=", seed), fmt.Sprint("-faults=", faults), fmt.Sprint("-shrink=", shrink))
		run.Env = append(os.Environ(), "PLANTED="+strings.Join(bugs, ";"))
		output, err := run.CombinedOutput()
		count := faultsPlayed.FindSubmatch(output)
		if count == nil {
			t.Fatalf("%v: %s", err, output)
		}
		// These are digits.
		played, _ = strconv.ParseInt(string(count[1]), 10, 64)
		return failedSeed.FindStringSubmatch(string(output)), played
	}
	hidden, seed, injected := slices.Sorted(maps.Keys(plantedBugs)), *firstSeed, int64(0)
	for ; len(hidden) > 0 && injected < *faultsWanted; seed++ {
		failure, played := play(hidden, seed, *faultsWanted-injected, 0)
		if injected += played; failure == nil {
			break
		}
		seed, _ = strconv.ParseUint(failure[1], 10, 64)
		if unplanted, _ := play(nil, seed, 1, 0); unplanted != nil {
			t.Errorf("a story fails with no bug planted: %s", unplanted[0])
			continue
		}
		hidden = slices.DeleteFunc(hidden, func(bug string) bool {
			alone, _ := play([]string{bug}, seed, 1, *shrinkFor)
			if alone != nil {
				t.Logf("found within %d faults that %s: %s", injected, bug, alone[0])
			}
			return alone != nil
		})
	}
	for _, bug := range hidden {
		t.Errorf("no story finds that %s", bug)
	}
}

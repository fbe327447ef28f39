package simulation

import (
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var plants = flag.Bool("planted", false, "check that the stories find each planted bug")

var failedSeed = regexp.MustCompile(`(?s)seed (\d+) breaks the promise.*`)

// plant is a change to the source. BUG in it is true while its bug is planted.
type plant struct{ file, sound, broken string }

func unless(file, condition string) plant {
	return plant{file, "if " + condition, "if BUG || " + condition}
}

// leaving has a function return at once.
func leaving(file, header, results string) plant {
	return plant{file, header, header + "\nif BUG { return " + results + " }"}
}

var noLoan = unless("provisioning/limits.go", "!node.Draining ||")

// plantedBugs are ways in which pods have been stuck. No story is written for any of them.
var plantedBugs = map[string][]plant{
	"a gang cannot use a probe": {unless("planner/groups.go", "!d.hasEndingBlocks() ||")},
	"a drain starts that cannot finish": {
		{"disruption/limit.go", "!d.mayAllGoAtOnce(node)", "!BUG && !d.mayAllGoAtOnce(node)"}, noLoan,
	},
	"a drain by hand waits for its own share of a limit": {noLoan},
	"headroom keeps a limit from pods": {
		{"disruption/limit.go", "return len(node.pods) == 0 &&", "return (!BUG || len(node.Yielding) == 0) && len(node.pods) == 0 &&"},
	},
	"headroom keeps a limit from replacements": {
		{"disruption/limit.go", "q.squeezes = true", "q.squeezes = true\nif BUG { return d.drainFirst(ctx, q.nodes[0]) }"},
	},
	"a Job's last pods wait for a whole gang":  {unless("features/podgroups/podgroups.go", "present+succeeded < least")},
	"a gang of a high priority starves":        {unless("provisioning/precedence.go", "!r.refusals[d.Key].isForOthers() ||")},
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
			names[p] = append(names[p], fmt.Sprintf("plantedBug == %q", name))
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
		sources[filepath.Join(folder, "planted.go")] = fmt.Sprintf("package %s\nimport \"os\"\nvar plantedBug = os.Getenv(\"PLANTED\")",
			filepath.Base(folder))
	}
	return sources
}

// Without -planted, this checks only that the bugs could still be planted.
func TestTheStoriesFindPlantedBugs(t *testing.T) {
	sources, folder := plantAll(t), t.TempDir()
	if !*plants || t.Failed() {
		return
	}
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
	for name := range plantedBugs {
		t.Run(name, func(t *testing.T) {
			run := exec.CommandContext(t.Context(), binary, "-test.run=TestRandomStories",
				fmt.Sprint("-faults=", *faultsWanted), fmt.Sprint("-shrink=", *shrinkFor))
			run.Env = append(os.Environ(), "PLANTED="+name)
			output, err := run.CombinedOutput()
			found := failedSeed.FindStringSubmatch(string(output))
			if err == nil || found == nil {
				t.Fatalf("no story finds it: %s", output)
			}
			sound := exec.CommandContext(t.Context(), binary, "-test.run=TestRandomStories", "-faults=1", "-shrink=0", "-seed="+found[1])
			if sound.Run() != nil {
				t.Fatalf("the story fails without the bug too: %s", found[0])
			}
			t.Log("found:", found[0])
		})
	}
}

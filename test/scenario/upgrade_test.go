package scenario

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/sandbox"
)

func TestAnUpgradeDriftsNoNodeAndDropsNoMove(t *testing.T) {
	release := os.Getenv("MORTISE_TEST_RELEASE")
	if release == "" {
		t.Skip("make test-upgrade builds the last release's programs for this test")
	}
	// The sandbox runs links, which are turned from one version to the other.
	links, options := t.TempDir(), Options{Config: sandbox.Config{BootDelay: 8 * time.Second}}
	link := func(name, target string) string {
		path := filepath.Join(links, name)
		if err := errors.Join(os.RemoveAll(path), os.Symlink(target, path)); err != nil {
			t.Fatal(err)
		}
		return path
	}
	options.Programs.Scheduler = link("scheduler", filepath.Join(release, "mortise-scheduler"))
	options.Programs.Launcher = link("launcher", filepath.Join(release, "mortise-launcher"))
	scheduler, launcher := Program(t, "mortise-scheduler"), Program(t, "mortise-launcher")
	c := Start(t, options)
	c.Apply(Class("default"), Pool("steady", "m5.large"), Pool("moving", "m5.xlarge"), DaemonSet("logs", "50m", "50Mi"),
		Deployment("api", 2, "100m", "100Mi", ownPool("steady")), Deployment("web", 3, "100m", "100Mi", ownPool("moving")))
	c.AwaitReady("api", 2)
	c.AwaitReady("web", 3)
	seen, steady := c.WatchAvailability(), c.claimsIn("steady")[0]

	t.Log("The release begins a move, whose replacement is still booting.")
	shrinking := Pool("moving", "m5.large", "m5.xlarge")
	shrinking.Spec.Disruption = v1alpha1.Disruption{}
	c.Apply(shrinking)
	var move *v1alpha1.Move
	c.Eventually("a move has begun", func() error {
		for _, claim := range c.claimsIn("moving") {
			if claim.Spec.Move != nil {
				move = claim.Spec.Move
			}
		}
		return Expect(move != nil, "none has")
	})

	t.Log("Both programs are upgraded, and finish it.")
	c.Must(errors.Join(c.Halt(sandbox.Scheduler), c.Halt(sandbox.Launcher)))
	link("scheduler", scheduler)
	link("launcher", launcher)
	c.Must(errors.Join(c.Resume(sandbox.Scheduler), c.Resume(sandbox.Launcher)))
	c.awaitTypes("moving", "m5.large")
	c.AwaitReady("web", 3)
	c.Must(errors.Join(seen.Check("web", 3, 4), seen.Check("api", 2, 2)))
	c.Consistently("the release's nodes stay", 10*time.Second, func() error {
		var names []string
		for _, claim := range c.Claims() {
			if names = append(names, claim.Name); claim.Spec.Move != nil {
				return Expect(false, "%s is in the move %+v", claim.Name, claim.Spec.Move)
			}
		}
		slices.Sort(names)
		return Expect(slices.Equal(names, []string{move.Replacements[0], steady.Name}), "the claims are %v", names)
	})
}

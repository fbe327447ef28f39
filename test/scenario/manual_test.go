package scenario

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mortise-autoscaler/mortise/test/manual"
)

// shellVariable is for the reader to fill in.
var shellVariable = regexp.MustCompile(`\$[A-Z][A-Z_]+`)

// checkSchedulerConfig has the example's plan command load it, since that knows the manual's plugin too.
func checkSchedulerConfig(t *testing.T, config string) error {
	file := filepath.Join(t.TempDir(), "scheduler.yaml")
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		return err
	}
	result := example(t, "plan", "--config", file, "-f", manual.Path(t, "examples/memorylimits/cache.yaml"))
	return Expect(result.ExitCode == 0, "%s", result.Stderr)
}

func manualsYAMLIsAccepted(t *testing.T, c *Cluster) {
	definePrometheusKinds(c)
	c.InstallComponent("headroom")
	c.InstallComponent("gangs")
	count := 0
	for _, page := range manual.Pages(t) {
		for _, block := range manual.AllYAML(t, page) {
			count++
			t.Run(fmt.Sprintf("%s:%d", page, block.Line), func(t *testing.T) {
				if path.Base(block.File) == "values.yaml" {
					t.Skip("make test-helm installs the chart with these values")
				}
				if strings.Contains(block.Text, "apiVersion: kueue.x-k8s.io") || strings.Contains(block.Text, "schedulingGroup:") {
					t.Skip("this needs more than a default cluster: make test-kueue and TestFeatures apply it")
				}
				text := shellVariable.ReplaceAllString(block.Text, "example")
				if path.Base(block.File) == "kustomization.yaml" {
					text = render(t, path.Dir(block.File), text)
				}
				var err error
				if strings.Contains(text, "\nkind: KubeSchedulerConfiguration") {
					err = checkSchedulerConfig(t, text)
				} else {
					err = c.Applier.DryRun().YAML(t.Context(), text)
				}
				if err != nil {
					t.Error(err)
				}
			})
		}
	}
	c.Must(Expect(count >= 10, "Found only %d blocks", count))
}

package main

import (
	"strings"
	"testing"

	"github.com/mortise-autoscaler/mortise/plugins"
)

// The plan command tests a filter with no cluster.
func TestLimitsDecideWhatIsBought(t *testing.T) {
	const namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: default}}"
	const exempt = `{apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {` + labelExempt + `: "true"}}}`
	const daemon = `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: logs}, spec: {selector: {matchLabels: {app: logs}},
  template: {metadata: {labels: {app: logs}},
    spec: {containers: [{name: main, image: logs, resources: {requests: {memory: 1Mi}, limits: {memory: 8Gi}}}]}}}}`
	filtered := []plugins.Option{plugins.WithPlugin(name, newFilter)}
	for what, test := range map[string]struct {
		options    []plugins.Option
		more, want string
	}{
		"without the plugin":     {nil, namespace, "c5.large"},
		"with it":                {filtered, namespace, "r5.large"},
		"in an exempt namespace": {filtered, exempt, "c5.large"},
		"beside a daemon":        {filtered, daemon, "memory limits would pass 100%"},
	} {
		var out strings.Builder
		plan := plugins.NewPlanCommand(test.options...)
		plan.SetArgs([]string{"-f", "cache.yaml", "-f", "-"})
		plan.SetIn(strings.NewReader(test.more))
		plan.SetOut(&out)
		if err := plan.Execute(); (err != nil) != (test.more == daemon) || !strings.Contains(out.String(), test.want) {
			t.Errorf("%s: want %q, got the error %v and:\n%s", what, test.want, err, &out)
		}
	}
}

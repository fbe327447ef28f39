package profile

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/kubernetes/pkg/scheduler/apis/config"
)

func write(t *testing.T, body string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(file, []byte("apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"+body), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func scoring(profile config.KubeSchedulerProfile) config.ScoringStrategyType {
	for _, entry := range profile.PluginConfig {
		if args, ok := entry.Args.(*config.NodeResourcesFitArgs); ok {
			return args.ScoringStrategy.Type
		}
	}
	return ""
}

func isEnabled(profile config.KubeSchedulerProfile, name string) bool {
	return slices.ContainsFunc(profile.Plugins.MultiPoint.Enabled, func(p config.Plugin) bool { return p.Name == name })
}

func TestDefaultsHoldWithOrWithoutAFile(t *testing.T) {
	for name, file := range map[string]string{
		"no file":             "",
		"an empty file":       write(t, ""),
		"unrelated arguments": write(t, "profiles: [{pluginConfig: [{name: NodeResourcesFit, args: {ignoredResources: [example.com/x]}}]}]"),
	} {
		t.Run(name, func(t *testing.T) {
			cfg, args, err := LoadConfig(file, "Licence")
			if err != nil {
				t.Fatal(err)
			}
			profile := cfg.Profiles[0]
			if profile.SchedulerName != "mortise" || cfg.LeaderElection.ResourceName != "mortise-scheduler" || args.BatchMax.Duration != time.Second {
				t.Errorf("scheduler %q, lease %q, batchMax %s", profile.SchedulerName, cfg.LeaderElection.ResourceName, args.BatchMax)
			}
			if cfg.Parallelism < 1 || int(cfg.Parallelism) > runtime.GOMAXPROCS(0) {
				t.Errorf("parallelism %d on %d processors", cfg.Parallelism, runtime.GOMAXPROCS(0))
			}
			if scoring(profile) != config.MostAllocated || !isEnabled(profile, PluginName) || !isEnabled(profile, "Licence") {
				t.Errorf("scoring %s with plugins %v", scoring(profile), profile.Plugins.MultiPoint.Enabled)
			}
		})
	}
}

func TestTheFileWins(t *testing.T) {
	profile, args, err := Load(write(t, `
profiles:
- schedulerName: thrifty
  plugins: {multiPoint: {disabled: [{name: Licence}]}}
  pluginConfig:
  - {name: NodeResourcesFit, args: {scoringStrategy: {type: LeastAllocated}}}
  - {name: Mortise, args: {otherSchedulers: [default-scheduler], batchIdle: 50ms}}
`), "Licence")
	if err != nil {
		t.Fatal(err)
	}
	if profile.SchedulerName != "thrifty" || scoring(profile) != config.LeastAllocated || isEnabled(profile, "Licence") {
		t.Errorf("profile %+v", profile)
	}
	if !slices.Equal(args.OtherSchedulers, []string{"default-scheduler"}) || args.BatchIdle.Duration != 50*time.Millisecond {
		t.Errorf("args %+v", args)
	}
}

func TestBadFilesAreRefused(t *testing.T) {
	args := func(body string) string { return "profiles: [{pluginConfig: [{name: Mortise, args: {" + body + "}}]}]" }
	for body, want := range map[string]string{
		args("otherScheduler: [x]"):                                          `unknown field "otherScheduler"`,
		args("batchIdle: 0s"):                                                "batchIdle",
		args("batchIdle: 2s"):                                                "no shorter than batchIdle",
		args("otherSchedulers: [mortise]"):                                   "Mortise's own name",
		"profile: []":                                                        `unknown field "profile"`,
		"profiles: [{schedulerName: a}, {schedulerName: b}]":                 "exactly one",
		"profiles: [{pluginConfig: [{name: Mortice, args: {}}]}]":            "did you mean Mortise?",
		"profiles: [{plugins: {postFilter: {enabled: [{name: Mortise}]}}}]":  "always enabled",
		"profiles: [{plugins: {multiPoint: {disabled: [{name: Mortise}]}}}]": "always enabled",
	} {
		file := write(t, body)
		if _, _, err := Load(file); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), file) {
			t.Errorf("%s: got %v, want an error naming the file and %q", body, err, want)
		}
	}
}

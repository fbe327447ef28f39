package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/mortise-autoscaler/mortise/test/ec2emu"
	"github.com/mortise-autoscaler/mortise/test/sandbox"
)

// usualConfig has the delays of the demo, and of up without flags.
func usualConfig() sandbox.Config {
	const delay = 2 * time.Second
	return sandbox.Config{BootDelay: delay, PodStartDelay: delay, PodStopDelay: delay, Quirks: ec2emu.Quirks{ShutdownDelay: delay}}
}

func upCommand() *cobra.Command {
	config := usualConfig()
	var schedulerConfig string
	command := &cobra.Command{
		Use:   "up --dir DIR",
		Short: "Run a sandbox until interrupted",
		Long: `Run a sandbox until interrupted. It starts with no NodePool and no node, writes
DIR/kubeconfig and DIR/logs, and then prints "ready".`,
		Example: `  mortise-sandbox up --dir /tmp/mortise
  kubectl --kubeconfig /tmp/mortise/kubeconfig get mortise`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if config.BootDelay < 0 || config.ControllerQPS < 1 {
				return errors.New("--boot-delay must not be negative, and --controller-qps must be at least 1")
			}
			if config.PodStartDelay < 0 || config.PodStopDelay < 0 || config.Quirks.ShutdownDelay <= 0 {
				return errors.New("--pod-start-delay and --pod-stop-delay must not be negative, and --shutdown-delay must be above 0")
			}
			if config.MetricsPort < 0 || config.MetricsPort >= math.MaxUint16 {
				return fmt.Errorf("--metrics-port: use a port from 1 to %d", math.MaxUint16-1)
			}
			if schedulerConfig != "" {
				data, err := os.ReadFile(schedulerConfig)
				if err != nil {
					return fmt.Errorf("--scheduler-config: %w", err)
				}
				config.SchedulerConfig = string(data)
			}
			ctx := command.Context()
			s, err := start(ctx, config)
			if ctx.Err() != nil && err != nil {
				return nil
			} else if err != nil {
				return err
			}
			defer s.Stop()
			fmt.Fprintf(os.Stderr, "Use it with: export KUBECONFIG=%s\nCtrl-C stops it.\n", s.Kubeconfig())
			fmt.Println("ready")
			select {
			case <-ctx.Done():
				return nil
			case err := <-s.Failed():
				return err
			}
		},
	}
	requireDir(command, &config.Dir, "the folder for the kubeconfig and the logs")
	flags := command.Flags()
	flags.StringVar(&config.Catalog, "catalog", "", "a CSV file of instance types (default: the built-in catalog)")
	flags.DurationVar(&config.BootDelay, "boot-delay", config.BootDelay, "the time from an instance's launch until its node is Ready")
	flags.DurationVar(&config.PodStartDelay, "pod-start-delay", config.PodStartDelay, "how long a pod runs before it is Ready")
	flags.DurationVar(&config.PodStopDelay, "pod-stop-delay", config.PodStopDelay, "how long a deleted pod takes to stop")
	flags.DurationVar(&config.Quirks.ShutdownDelay, "shutdown-delay", config.Quirks.ShutdownDelay, "how long an instance takes to shut down")
	flags.IntVar(&config.ControllerQPS, "controller-qps", 200, "requests a second for each of Kubernetes' controllers; a default cluster has 20")
	flags.IntVar(&config.MetricsPort, "metrics-port", 0, "a loopback port for the scheduler's metrics; the launcher has the next (default: none)")
	flags.StringVar(&config.KubernetesVersion, "kubernetes-version", "", "an older version for the control plane to behave as, such as 1.34")
	flags.BoolVar(&config.PodGroups, "pod-groups", false, "turn on Kubernetes' own PodGroups, which a default cluster has off")
	flags.StringVar(&schedulerConfig, "scheduler-config", "", "a KubeSchedulerConfiguration file for mortise-scheduler")
	flags.StringVar(&config.Programs.Scheduler, "scheduler", "", "a scheduler program to run (default: mortise-scheduler, beside this program or on the PATH)")
	return command
}

// start starts a sandbox and waits for Mortise to be at work in it.
func start(ctx context.Context, config sandbox.Config) (_ *sandbox.Sandbox, err error) {
	if config.Dir, err = filepath.Abs(config.Dir); err != nil {
		return nil, err
	}
	programs := &config.Programs
	if programs.Sandbox, err = os.Executable(); err != nil {
		return nil, err
	}
	if programs.Scheduler == "" {
		if programs.Scheduler, err = findProgram(programs.Sandbox, "mortise-scheduler"); err != nil {
			return nil, err
		}
	}
	if programs.Launcher, err = findProgram(programs.Sandbox, "mortise-launcher"); err != nil {
		return nil, err
	}
	s, err := sandbox.Start(ctx, config)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	if err := s.AwaitLeaders(ctx); err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

func findProgram(self, name string) (string, error) {
	if resolved, err := filepath.EvalSymlinks(self); err == nil {
		self = resolved
	}
	for _, candidate := range []string{filepath.Join(filepath.Dir(self), name), name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is neither in %s nor on the PATH: build it with make build, or go install ./cmd/%[1]s", name, filepath.Dir(self))
}

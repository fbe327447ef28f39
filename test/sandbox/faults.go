package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/kubernetes/pkg/util/taints"

	"github.com/mortise-autoscaler/mortise/test/ec2emu"
	"github.com/mortise-autoscaler/mortise/test/kubelet"
)

// fault is a fault of the sandbox's own. The emulator has the others.
type fault struct {
	name string
	// parameters are shown in help. One in brackets may be left out.
	parameters string
	help       string
	inject     func(s *Sandbox, args []string) error
}

var faults = []fault{
	{"kill", "scheduler|launcher", "SIGKILL the program; the sandbox starts it again",
		func(s *Sandbox, args []string) error { return s.Kill(Program(args[0])) }},
	{"restart-control-plane", "[VERSION]", "SIGKILL the control plane and start it again, as another version if one is given", restartFault},
	{"not-ready", "NODE|INSTANCE_ID", "a running node turns NotReady",
		func(s *Sandbox, args []string) error { return s.Kubelets.SetHealthy(args[0], false) }},
	{"ready", "NODE|INSTANCE_ID", "it turns Ready again",
		func(s *Sandbox, args []string) error { return s.Kubelets.SetHealthy(args[0], true) }},
	{"never-join", "[MATCH]", "new instances register no Node",
		onNewNodes(func([]string) (kubelet.Fault, error) { return kubelet.NeverJoin(), nil })},
	{"never-ready", "[MATCH]", "new nodes stay NotReady",
		onNewNodes(func([]string) (kubelet.Fault, error) { return kubelet.NeverReady(), nil })},
	{"allocatable", "MATCH RESOURCE QUANTITY", "new nodes report this much of a resource",
		onNewNodes(func(args []string) (kubelet.Fault, error) {
			amount, err := resource.ParseQuantity(args[1])
			return kubelet.Allocatable(corev1.ResourceName(args[0]), amount), err
		})},
	{"volume-limit", "MATCH COUNT", "new nodes report this many EBS attachments",
		onNewNodes(func(args []string) (kubelet.Fault, error) {
			count, err := strconv.ParseUint(args[0], 10, 16)
			return kubelet.VolumeLimit(int32(count)), err
		})},
	{"taint", "MATCH KEY=VALUE:EFFECT [DURATION]", "new nodes have one more taint, for good or for so long", onNewNodes(taintFault)},
	{"late-gpu", "MATCH DURATION", "new nodes advertise their GPUs, or publish their slices, so long after they are Ready",
		onNewNodes(func(args []string) (kubelet.Fault, error) {
			delay, err := time.ParseDuration(args[0])
			return kubelet.LateGPU(delay), err
		})},
	{"no-gpu", "MATCH", "new nodes never advertise their GPUs or publish their slices",
		onNewNodes(func([]string) (kubelet.Fault, error) { return kubelet.NoGPU(), nil })},
	{"late-driver", "MATCH DURATION", "the EBS driver registers on new nodes so long after they are Ready",
		onNewNodes(func(args []string) (kubelet.Fault, error) {
			delay, err := time.ParseDuration(args[0])
			return kubelet.LateDriver(delay), err
		})},
	{"late-label", "MATCH KEY VALUE DURATION", "new nodes get a label so long after they are Ready",
		onNewNodes(func(args []string) (kubelet.Fault, error) {
			delay, err := time.ParseDuration(args[2])
			return kubelet.LateLabel(args[0], args[1], delay), err
		})},
	{"break-new-pods", "NAMESPACE SELECTOR", "matching pods that start from now on are not Ready until clear", breakPodsFault},
}

func breakPodsFault(s *Sandbox, args []string) error {
	selector, err := labels.Parse(args[1])
	if err == nil {
		s.Kubelets.BreakNewPods(args[0], selector)
	}
	return err
}

func restartFault(s *Sandbox, args []string) error {
	version := strings.Join(args, "")
	// The control plane would refuse to start as any other.
	if known := []string{"1.34", "1.35", "1.36", "1.37"}; version != "" && !slices.Contains(known, version) {
		return fmt.Errorf("name one of %s", strings.Join(known, ", "))
	}
	return s.RestartControlPlane(context.Background(), version)
}

// onNewNodes takes MATCH from the front of the arguments, and builds a fault from the rest.
func onNewNodes(build func(args []string) (kubelet.Fault, error)) func(*Sandbox, []string) error {
	return func(s *Sandbox, args []string) error {
		if len(args) == 0 {
			args = []string{"*"}
		}
		built, err := build(args[1:])
		if err == nil {
			s.Kubelets.Inject(args[0], built)
		}
		return err
	}
}

func taintFault(args []string) (kubelet.Fault, error) {
	parsed, _, err := taints.ParseTaints(args[:1])
	if err != nil {
		return nil, err
	}
	if len(parsed) == 0 {
		return nil, errors.New("write the taint as KEY=VALUE:EFFECT")
	}
	var length time.Duration
	if len(args) > 1 {
		length, err = time.ParseDuration(args[1])
	}
	return kubelet.Taint(parsed[0], length), err
}

// Fault injects one of the faults that FaultUsage lists.
func (s *Sandbox) Fault(name string, args ...string) error {
	i := slices.IndexFunc(faults, func(f fault) bool { return f.name == name })
	if i < 0 {
		err := s.EC2.Fault(name, args...)
		if name == "clear" && err == nil {
			s.Kubelets.Clear()
		}
		return err
	}
	f := faults[i]
	if most := len(strings.Fields(f.parameters)); len(args) > most || len(args) < most-strings.Count(f.parameters, "[") {
		return fmt.Errorf("write it as: %s %s", name, f.parameters)
	}
	if err := f.inject(s, args); err != nil {
		return fmt.Errorf("%s %s: %w", name, f.parameters, err)
	}
	return nil
}

// FaultUsage lists the faults, for people.
func FaultUsage() string {
	var text strings.Builder
	text.WriteString("Faults of programs and nodes (MATCH is an instance type, a zone or *):\n")
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, f := range faults {
		_, _ = fmt.Fprintf(table, "  %s %s\t%s\n", f.name, f.parameters, f.help)
	}
	_ = table.Flush() // A strings.Builder takes every write.
	return text.String() + "\nFaults of AWS:\n" + ec2emu.FaultUsage()
}

package launcher

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	logsapi "k8s.io/component-base/logs/api/v1"

	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/test/ec2emu"
)

func TestBadFlagsAreNamed(t *testing.T) {
	logsapi.ReapplyHandling = logsapi.ReapplyHandlingIgnoreUnchanged
	const named, own = "--cluster-name=a ", "--cluster-name=a --cluster-ca-file=command_test.go "
	for args, want := range map[string]string{
		"--v=0":                         "--cluster-name is required",
		"--cluster-name=prod*":          `--cluster-name "prod*"`,
		named + "--sweep-interval=0":    "at least 100ms",
		named + "--catalog=none.csv":    "--catalog: ",
		named + "--kubeconfig=none":     "--kubeconfig: ",
		own + "--cluster-endpoint=host": "together",
		own + "--cluster-endpoint=host --cluster-service-cidr=10.0.0.0/8":         `--cluster-endpoint "host"`,
		own + "--cluster-endpoint=https://host --cluster-service-cidr=10.0.0.0":   `--cluster-service-cidr "10.0.0.0"`,
		own + "--cluster-endpoint=https://host --cluster-service-cidr=10.0.0.0/8": "--cluster-ca-file command_test.go: ",
	} {
		command := NewCommand()
		command.SetArgs(strings.Fields(args))
		command.SetOut(io.Discard)
		command.SetErr(io.Discard)
		command.SilenceUsage = true
		if err := command.Execute(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got the error %v, want one with %q", args, err, want)
		}
	}
}

func TestAnAccountsCatalogHasTheFactsThatEC2Tells(t *testing.T) {
	var sold []instance.Type
	for _, name := range []string{"c6g.metal", "g5.12xlarge", "inf2.xlarge", "m5d.large"} {
		known, _ := instance.Lookup(instance.Builtin(), name)
		// Under another name, nothing can come from the built-in catalog.
		known.Name, known.Price, known.BranchENIs, known.CPUScore = "z"+name, known.Price+1000, 0, 0
		sold = append(sold, known)
	}
	account, err := ec2emu.Start(ec2emu.Config{Catalog: sold})
	if err != nil {
		t.Fatal(err)
	}
	defer account.Close()
	for _, setting := range account.Env() {
		key, value, _ := strings.Cut(setting, "=")
		t.Setenv(key, value)
	}
	var got, want bytes.Buffer
	if err := errors.Join(WriteAccountCatalog(t.Context(), "", &got), instance.WriteCatalog(&want, sold)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want.String(), got.String()); diff != "" {
		t.Error(diff)
	}
}

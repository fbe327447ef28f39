package commands

import (
	"strings"
	"testing"

	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/test/ec2emu"
)

func TestCommitmentsGoToStandardOutputAndNotesDoNot(t *testing.T) {
	xlarge, _ := instance.Lookup(instance.Builtin(), "m6i.xlarge")
	xlarge.Price = 192_000
	account, err := ec2emu.Start(ec2emu.Config{Catalog: []instance.Type{xlarge}})
	if err != nil {
		t.Fatal(err)
	}
	defer account.Close()
	for _, variable := range account.OperatorEnv() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	account.AddReservedInstances(ec2emu.ReservedInstances{ID: "a", Type: xlarge.Name, Count: 20})
	account.AddSavingsPlan(ec2emu.SavingsPlan{ID: "b", Type: "SageMaker"})
	for share, want := range map[string]string{"100%": "3.84", "25%": "0.96", "0.5": "1.92"} {
		var stdout, stderr strings.Builder
		code := Run([]string{"mortise", "catalog", "commitments", "--share", share}, nil, &stdout, &stderr)
		if code != 0 || !strings.Contains(stdout.String(), `hourlyListCost: "`+want+`"`) ||
			strings.Contains(stdout.String(), "SageMaker") || !strings.Contains(stderr.String(), "SageMaker") {
			t.Errorf("With a share of %s it exits with %d, and writes:\n%s\n%s", share, code, &stdout, &stderr)
		}
	}
}

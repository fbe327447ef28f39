package commitments

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/manifest"
	"github.com/mortise-autoscaler/mortise/launcher/internal/launchertest"
	"github.com/mortise-autoscaler/mortise/test/ec2emu"
)

var end = time.Date(2028, 3, 1, 0, 0, 0, 0, time.UTC)

// catalog has round prices.
func catalog() (types []instance.Type) {
	for _, name := range []string{"c6i.large", "g5.xlarge", "m6i.large", "m6i.xlarge", "r6i.large"} {
		t, _ := instance.Lookup(instance.Builtin(), name)
		t.Price = 100_000
		if t.Size() == "xlarge" {
			t.Price *= 2
		}
		types = append(types, t)
	}
	return types
}

func start(t *testing.T) *ec2emu.Server {
	account, _ := launchertest.Start(t, ec2emu.Config{Catalog: catalog(), Quirks: ec2emu.Quirks{PageSize: 3}})
	launchertest.Setenv(t, account.OperatorEnv())
	return account
}

// written reads the output as mortise plan would, which checks it against the resource's schema.
func written(t *testing.T, options Options) (objects, notes []string) {
	t.Helper()
	var out bytes.Buffer
	notes, err := Write(t.Context(), options, &out)
	if err != nil {
		t.Fatal(err)
	}
	input, err := manifest.Read([]string{manifest.Stdin}, &out)
	if err != nil {
		t.Fatal(err)
	}
	read, err := inventory.FromFiles(input, "default")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range read.Commitments {
		text := fmt.Sprintf("%s $%s", c.Name, c.Spec.HourlyListCost)
		for _, r := range c.Spec.Requirements {
			text += fmt.Sprintf(" %s=%s", r.Key[strings.Index(r.Key, "/")+1:], strings.Join(r.Values, ","))
		}
		if objects = append(objects, text); !c.Spec.Expires.Time.Equal(end) {
			t.Errorf("%s expires at %s", c.Name, c.Spec.Expires)
		}
	}
	return objects, notes
}

func TestEachPurchaseBecomesACommitmentAtListPricesOrSaysWhyNot(t *testing.T) {
	account := start(t)
	for _, r := range []ec2emu.ReservedInstances{
		{ID: "regional", Type: "m6i.xlarge", Count: 20, Platform: "Linux/UNIX (Amazon VPC)"},
		{ID: "zonal", Type: "m6i.large", Count: 2, Zone: "us-east-1b"},
		{ID: "gpu", Type: "g5.xlarge", Count: 1},
		{ID: "windows", Type: "m6i.large", Count: 1, Platform: "Windows"},
		{ID: "dedicated", Type: "m6i.large", Count: 1, Tenancy: "dedicated"},
		{ID: "retired", Type: "m6i.large", Count: 1, State: "retired"},
		{ID: "queued", Type: "m6i.large", Count: 1, State: "queued"},
		{ID: "unlisted", Type: "z9.large", Count: 1},
	} {
		r.End = end
		account.AddReservedInstances(r)
	}
	for _, plan := range []ec2emu.SavingsPlan{
		{ID: "family", Type: "EC2Instance", Family: "m6i", Region: ec2emu.Region, Discount: 0.4},
		{ID: "compute", Type: "Compute", Discount: 0.25, Discounts: map[string]float64{"c6i": 0.2, "r6i": 0.5, "g5": 0.01}},
		{ID: "elsewhere", Type: "EC2Instance", Family: "m6i", Region: "eu-west-1"},
		{ID: "ml", Type: "SageMaker"},
		{ID: "queued", Type: "Compute", State: "queued"},
		{ID: "retired", Type: "Compute", State: "retired"},
		{ID: "unlisted", Type: "EC2Instance", Family: "z9", Region: ec2emu.Region},
	} {
		plan.Commitment, plan.End = 3e6, end
		account.AddSavingsPlan(plan)
	}
	objects, notes := written(t, Options{Share: 1})
	if diff := cmp.Diff([]string{
		"ri-gpu $0.2 instance-type=g5.xlarge",
		"ri-regional $4 instance-family=m6i",
		"ri-zonal $0.2 instance-type=m6i.large zone=us-east-1b",
		"sp-compute $4",
		"sp-family $5 instance-family=m6i",
		"Left out Reserved Instances dedicated (1 x m6i.large): it is for dedicated tenancy.",
		"Left out Reserved Instances queued (1 x m6i.large): its term has not begun.",
		"Left out Reserved Instances unlisted (1 x z9.large): the list price of z9.large is not known.",
		"Left out Reserved Instances windows (1 x m6i.large): it is for Windows.",
		"Left out Savings Plan elsewhere ($3 an hour): it is for eu-west-1.",
		"Left out Savings Plan ml ($3 an hour): it is a SageMaker plan.",
		"Left out Savings Plan queued ($3 an hour): its term has not begun.",
		"Left out Savings Plan unlisted ($3 an hour): no instance type has both a rate in it and a list price.",
	}, append(objects, notes...)); diff != "" {
		t.Error(diff)
	}
}

func TestAShareAndACatalogApplyToBothKinds(t *testing.T) {
	account := start(t)
	account.AddReservedInstances(ec2emu.ReservedInstances{ID: "a", Type: "m6i.large", Count: 10, End: end})
	account.AddSavingsPlan(ec2emu.SavingsPlan{ID: "b", Type: "Compute", Commitment: 1e6, Discount: 0.5, End: end})
	launchertest.Fault(t, account, "fail", "GetProducts", "AccessDeniedException")
	objects, _ := written(t, Options{Share: 0.4, Catalog: catalog()})
	if diff := cmp.Diff([]string{"ri-a $0.4 instance-family=m6i", "sp-b $0.8"}, objects); diff != "" {
		t.Error(diff)
	}
}

func TestHalfAListingIsNeverWritten(t *testing.T) {
	account := start(t)
	var out bytes.Buffer
	if notes, err := Write(t.Context(), Options{Share: 1}, &out); err != nil || len(notes) != 1 || !strings.Contains(notes[0], "has no Savings Plan") {
		t.Errorf("An empty account gives %q and %v", notes, err)
	}
	account.AddReservedInstances(ec2emu.ReservedInstances{ID: "a", Type: "m6i.large", Count: 1, End: end})
	account.AddSavingsPlan(ec2emu.SavingsPlan{ID: "b", Type: "Compute", Commitment: 1e6, End: end})
	for _, action := range []string{"DescribeReservedInstances", "DescribeSavingsPlans", "DescribeSavingsPlanRates", "GetProducts"} {
		launchertest.Fault(t, account, "clear")
		launchertest.Fault(t, account, "fail", action, "AccessDeniedException")
		if _, err := Write(t.Context(), Options{Share: 1}, &out); err == nil || !strings.Contains(err.Error(), action) || out.Len() > 0 {
			t.Errorf("Without %s: got %q and %v", action, out.String(), err)
		}
	}
}

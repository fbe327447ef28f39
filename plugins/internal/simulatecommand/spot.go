package simulatecommand

import (
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/mortise-autoscaler/mortise/internal/spotrisk"
	"github.com/mortise-autoscaler/mortise/plugins/internal/simulation"
)

// highestRate lets an instance last about an hour.
const highestRate = 100_000

// spotOptions are the flags of the model of interruptions.
type spotOptions struct {
	rates         []float64
	seed          uint64
	risk, advisor string
}

func (o *spotOptions) addFlags(flags *pflag.FlagSet) {
	flags.Float64SliceVar(&o.rates, "interruptions", nil,
		"Interrupt spot nodes. Each instance type gets one of these `rates`, in interruptions for each 100 nodes and month")
	flags.Lookup("interruptions").DefValue = ""
	flags.Uint64Var(&o.seed, "seed", 1, "Decides which type gets which of the --interruptions, and when they come")
	flags.StringVar(&o.risk, "spot-risk", "learn", "What Mortise does about the rates: learn them, know them from the start, or ignore them")
	flags.StringVar(&o.advisor, "spot-advisor", "", "AWS's spot-advisor-data.json, a `file` with the rates that learning starts from")
}

func (o *spotOptions) model(region string) (model simulation.Spot, err error) {
	model = simulation.Spot{Rates: o.rates, Seed: o.seed, IsTold: o.risk == "know", IsBlind: o.risk == "ignore"}
	for _, rate := range o.rates {
		if !(rate >= 0 && rate <= highestRate) {
			return model, fmt.Errorf("--interruptions has %v: give rates from 0 to %d", rate, highestRate)
		}
	}
	switch isLearning := o.risk == "learn"; {
	case !isLearning && !model.IsTold && !model.IsBlind:
		return model, fmt.Errorf("--spot-risk is %q: use learn, know or ignore", o.risk)
	case !isLearning && len(o.rates) == 0:
		return model, errors.New("--spot-risk would do nothing without --interruptions")
	case !isLearning && o.advisor != "":
		return model, fmt.Errorf("--spot-advisor would do nothing with --spot-risk %s", o.risk)
	}
	if model.Advice, err = spotrisk.ReadAdvisorFile(o.advisor, region); err != nil {
		return model, fmt.Errorf("--spot-advisor: %w", err)
	}
	return model, nil
}

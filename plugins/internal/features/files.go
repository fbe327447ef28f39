package features

import (
	"github.com/mortise-autoscaler/mortise/internal/gang"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/disruption"
	"github.com/mortise-autoscaler/mortise/plugins/internal/features/buffers"
	"github.com/mortise-autoscaler/mortise/plugins/internal/features/podgroups"
	"github.com/mortise-autoscaler/mortise/plugins/internal/features/requests"
	"github.com/mortise-autoscaler/mortise/plugins/internal/loading"
)

// FromFiles is the features of a cluster that is read from files.
type FromFiles struct {
	// Demand is all that wants room beside the pending pods. Each provider sees what those before it have added.
	Demand []demand.Provider
	gangs  gang.Finder
}

// Load returns the features. An error is bad input.
func Load(files *loading.Files) (*FromFiles, error) {
	loaded := &FromFiles{Demand: []demand.Provider{fromSnapshot}, gangs: gang.Among(files.PodGroups, files.NativePodGroups)}
	for _, load := range []loading.Loader{buffers.Load, podgroups.Load, requests.Load} {
		provider, err := load(files)
		if err != nil {
			return nil, err
		}
		loaded.Demand = append(loaded.Demand, provider)
	}
	return loaded, nil
}

// Disruption returns their say in moves. scheduler is Mortise's own name.
func (l *FromFiles) Disruption(scheduler string) disruption.Hooks {
	return Disruption(scheduler, l.gangs)
}

package binding

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
	"github.com/mortise-autoscaler/mortise/plugins/internal/filters"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
)

const volumeLimitsName = "MortiseNodeVolumeLimits"

// WithPredictedVolumeLimits returns a copy of a profile whose NodeVolumeLimits holds our nodes
// to their predicted attach limits until their drivers report the real ones, and registers that.
func WithPredictedVolumeLimits(original config.KubeSchedulerProfile, registry frameworkruntime.Registry, c *cluster.Cluster) (config.KubeSchedulerProfile, error) {
	nodes := c.Informers.Core().V1().Nodes().Lister()
	predicted := filters.PredictedCSINodes(c.Informers, func(name string) (map[string]int32, bool) {
		if node, err := nodes.Get(name); err == nil {
			if claim, ours := c.Claims.Get(seats.HostOf(node).Claim); ours {
				return c.CatalogOf(claim).VolumeLimits(claim), false
			}
		}
		return nil, false
	})
	return renamed(original, names.NodeVolumeLimits, volumeLimitsName), registry.Register(volumeLimitsName,
		func(ctx context.Context, args runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
			return plugins.NewInTreeRegistry()[names.NodeVolumeLimits](ctx, args, csiHandle{handle, predicted})
		})
}

type csiHandle struct {
	fwk.Handle
	manager fwk.CSIManager
}

func (h csiHandle) SharedCSIManager() fwk.CSIManager { return h.manager }

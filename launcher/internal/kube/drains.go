package kube

import (
	"k8s.io/utils/clock"

	"github.com/mortise-autoscaler/mortise/internal/drain"
)

// ForDrains returns the cluster as a drain sees it.
func (c *Cluster) ForDrains() drain.ClusterAccess {
	return drain.ClusterAccess{
		Lookups: c, Kube: c.Kube, Events: c.Events, History: c.History, Controllers: c.Controllers, Pacer: c.Pacer,
		Volumes: c.Volumes, VolumeClaims: c.VolumeClaims, Clock: clock.RealClock{}, Workers: 8,
	}
}

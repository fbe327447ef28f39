package cache

import (
	"cmp"
	"errors"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/plugins/internal/devices"
)

// watchDevices has a node read again when its ResourceSlices, or the claims on them, change.
func (c *Cache) watchDevices() (err error) {
	api := c.Informers.Resource().V1()
	classes, published, claims := api.DeviceClasses().Informer(), api.ResourceSlices().Informer(), api.ResourceClaims().Informer()
	templates := api.ResourceClaimTemplates().Informer()
	c.Devices, err = devices.New(devices.Stores{
		Classes: classes.GetIndexer(), Slices: published.GetIndexer(), Claims: claims.GetIndexer(), Templates: templates.GetIndexer(),
	})
	classesChanged := func() { c.note(Urgent, func(n *news) { n.areDeviceClassesChanged, n.Setup = true, n.Setup+1 }) }
	return errors.Join(err,
		OnAny[resourcev1.DeviceClass](classes, classesChanged),
		OnChange(published, func(before, after *resourcev1.ResourceSlice) {
			if node := cmp.Or(after, before).Spec.NodeName; node != nil {
				c.note(Urgent, func(n *news) { n.nodes.Insert(*node); n.Nodes++; n.Slices++ })
			} else {
				classesChanged()
			}
		}),
		OnChange(claims, func(before, after *resourcev1.ResourceClaim) {
			if node := cmp.Or(devices.NodeOf(after), devices.NodeOf(before)); node != "" {
				c.note(Routine, func(n *news) { n.nodes.Insert(node); n.Changes++ })
			}
			// A claim that was made for one pod comes and goes with it.
			if owner := metav1.GetControllerOfNoCopy(cmp.Or(after, before)); owner == nil || owner.Kind != "Pod" {
				c.SetupChanged()
			}
		}),
		OnAny[resourcev1.ResourceClaimTemplate](templates, c.SetupChanged),
	)
}

// readDeviceClasses has all that counts devices made again, if the classes have changed.
func (c *Cache) readDeviceClasses(news *news) {
	if news.areDeviceClassesChanged && c.Devices.Refresh() {
		clear(c.catalogs)
		news.nodes.Insert(c.Devices.Nodes()...)
		news.arePoolsChanged = true
	}
}

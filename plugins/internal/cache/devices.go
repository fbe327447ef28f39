package cache

import (
	"cmp"
	"errors"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/kubernetes/pkg/features"

	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/devices"
)

// watchDevices has a node read again when its ResourceSlices, or the claims on them, change.
func (c *Cache) watchDevices() (err error) {
	api := c.Informers.Resource().V1()
	classes, published, claims := api.DeviceClasses().Informer(), api.ResourceSlices().Informer(), api.ResourceClaims().Informer()
	templates := api.ResourceClaimTemplates().Informer()
	stores := devices.Stores{
		Classes: classes.GetIndexer(), Slices: published.GetIndexer(), Claims: claims.GetIndexer(), Templates: templates.GetIndexer(),
	}
	var rulesErr error
	if utilfeature.DefaultFeatureGate.Enabled(features.DRADeviceTaintRules) {
		rules := api.DeviceTaintRules().Informer()
		stores.TaintRules, rulesErr = rules.GetIndexer(), OnAny[resourcev1.DeviceTaintRule](rules, func() {
			c.note(Urgent, func(n *news) { n.nodes.Insert(c.Devices.Nodes()...); n.Setup++; n.Slices++ })
		})
	}
	c.Devices, err = devices.New(stores)
	classesChanged := func() { c.note(Urgent, func(n *news) { n.areDeviceClassesChanged, n.Setup = true, n.Setup+1 }) }
	return errors.Join(err, rulesErr,
		OnAny[resourcev1.DeviceClass](classes, classesChanged),
		OnChange(published, func(before, after *resourcev1.ResourceSlice) {
			if node := cmp.Or(after, before).Spec.NodeName; node != nil {
				c.note(Urgent, func(n *news) { n.nodes.Insert(*node); n.Nodes++; n.Slices++ })
			} else {
				classesChanged()
			}
		}),
		OnChange(claims, func(before, after *resourcev1.ResourceClaim) {
			c.note(Routine, func(n *news) {
				if node := cmp.Or(devices.NodeOf(after), devices.NodeOf(before)); node != "" {
					n.nodes.Insert(node)
				}
				n.Changes++
			})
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

// claimPatience is how long a new pod keeps a seat while its resource claims are being created.
const claimPatience = 30 * time.Second

// byClaims divides some pending pods by whether they have their resource claims. Nothing is bought for those that have
// not, since nothing would try them on the node or tell that it is of no use.
func (c *Cache) byClaims(all demand.Demand, now time.Time) demand.List {
	if len(all.Pods[0].Spec.ResourceClaims) == 0 {
		return demand.List{all}
	}
	parts := demand.List{{Key: all.Key, Source: all.Source, Policy: all.Policy}, {Key: all.Key, Source: all.Source}}
	for i, pod := range all.Pods {
		part := &parts[0]
		if c.Devices.AwaitsClaims(pod) {
			if part = &parts[1]; now.Sub(pod.CreationTimestamp.Time) > claimPatience {
				continue
			}
		}
		if part.Pods = append(part.Pods, pod); all.Captures != nil {
			part.Captures = append(part.Captures, all.Captures[i])
		}
	}
	return parts.Where(func(d *demand.Demand) bool { return len(d.Pods) > 0 })
}

package publisher

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/internal/resourceslices"
)

// sightingLifetime is how long a node that is gone still speaks against the number of devices that is predicted or
// declared. It may have had a broken one, and no pod that needs them all could buy the node that would show it.
const sightingLifetime = time.Hour

// sighting is what one driver has published on some nodes of a type.
type sighting struct {
	devices []v1alpha1.DeviceGroup
	// claims are those nodes that still run. Until is when the others stop counting.
	claims sets.Set[string]
	until  time.Time
}

// sightings are by driver and number of devices.
type sightings map[sightingKey]*sighting

type sightingKey struct {
	driver string
	count  int32
}

// note takes in what a claim's node has published, and reports whether that is news. What the node had before is kept,
// since a driver withdraws its slices when it stops, and leaves out a device that breaks.
func (s sightings) note(claim string, published []v1alpha1.DeviceGroup) (isNews bool) {
	for driver, devices := range resourceslices.ByDriver(published) {
		key := sightingKey{driver, resourceslices.Count(devices)}
		if s[key] == nil || len(s[key].claims) == 0 {
			s[key], isNews = &sighting{devices: devices, claims: sets.Set[string]{}}, true
		}
		s[key].claims.Insert(claim)
	}
	return isNews
}

// restore takes in what a catalog has learned, as if from a node that counts until some time.
func (s sightings) restore(stored []v1alpha1.DeviceGroup, until time.Time) {
	for driver, devices := range resourceslices.ByDriver(stored) {
		if devices[0].Learned {
			s[sightingKey{driver, resourceslices.Count(devices)}] = &sighting{devices: devices, until: until}
		}
	}
}

func (s sightings) retire(claim string) {
	for _, each := range s {
		if each.claims.Has(claim) {
			each.claims, each.until = each.claims.Delete(claim), time.Now().Add(sightingLifetime)
		}
	}
}

// expect returns the devices of a class's next node. An old sighting still gives the attributes of the devices that are
// predicted, and is all that is known of a driver that is neither predicted nor declared.
func (s sightings) expect(predicted []v1alpha1.DeviceGroup, class *v1alpha1.EC2NodeClass) []v1alpha1.DeviceGroup {
	var recent, old [][]v1alpha1.DeviceGroup
	for key, each := range s {
		isStated := key.driver == instance.NVIDIADriver || key.driver == instance.EFADriver ||
			slices.ContainsFunc(class.Spec.Devices, func(d v1alpha1.DeclaredDevices) bool { return d.Driver == key.driver })
		if len(each.claims) > 0 || time.Now().Before(each.until) {
			recent = append(recent, each.devices)
		} else if !isStated || key.count == resourceslices.Count(resourceslices.ByDriver(predicted)[key.driver]) {
			old = append(old, each.devices)
		}
	}
	known := resourceslices.Replace(predicted, resourceslices.Likeliest(predicted, old))
	return resourceslices.Replace(known, resourceslices.Likeliest(predicted, recent))
}

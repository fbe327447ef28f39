package offline

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	toolscache "k8s.io/client-go/tools/cache"
	resourcedefaults "k8s.io/kubernetes/pkg/apis/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/resourceslices"
	"github.com/mortise-autoscaler/mortise/plugins/internal/devices"
)

// usualClasses have the selectors of the DeviceClasses that the drivers install.
var usualClasses = map[string]string{
	instance.NVIDIAClass: fmt.Sprintf("device.driver == %[1]q && device.attributes[%[1]q].type == 'gpu'", instance.NVIDIADriver),
	instance.EFAClass: fmt.Sprintf("device.driver == %[1]q && device.attributes[%[1]q].pciDevice == %q",
		instance.EFADriver, instance.EFAProduct),
}

// loadDevices does the work of the API server for claims, and of the launcher for what nodes have published.
func (c *LoadedCluster) loadDevices() (err error) {
	o := c.objects
	for _, claim := range o.ResourceClaims {
		resourcedefaults.SetObjectDefaults_ResourceClaim(claim)
		err = cmp.Or(err, c.admitClaim(claim, &claim.Spec, field.NewPath("spec")))
	}
	for _, template := range o.ResourceClaimTemplates {
		resourcedefaults.SetObjectDefaults_ResourceClaimTemplate(template)
		err = cmp.Or(err, c.admitClaim(template, &template.Spec.Spec, field.NewPath("spec", "spec")))
	}
	if err != nil {
		return err
	}
	known, err := devices.New(devices.Stores{
		Classes: indexerOf(o.DeviceClasses), Slices: indexerOf(o.ResourceSlices),
		Claims: indexerOf(o.ResourceClaims), Templates: indexerOf(o.ResourceClaimTemplates),
	})
	if c.Snapshot.Devices = known; err != nil || !known.Refresh() {
		return err
	}
	learned, equipped := c.learnDevices(), map[*v1alpha1.EC2NodeClass][]v1alpha1.InstanceType{}
	for i, pool := range c.pools {
		if equipped[pool.Class] == nil {
			catalog := slices.Clone(pool.InstanceTypes)
			for j, t := range catalog {
				seen := resourceslices.Likeliest(t.Devices, learned[typeOfClass{pool.Class, t.Name}])
				catalog[j].Devices = resourceslices.Replace(t.Devices, seen)
			}
			equipped[pool.Class] = known.Equip(catalog)
		}
		c.pools[i].InstanceTypes = equipped[pool.Class]
	}
	return nil
}

// admitClaim refuses a request that cannot be planned, and assumes the usual classes if the files lack them.
func (c *LoadedCluster) admitClaim(object metav1.Object, spec *resourcev1.ResourceClaimSpec, path *field.Path) error {
	o := c.objects
	for i, request := range spec.Devices.Requests {
		if (request.Exactly == nil) == (len(request.FirstAvailable) == 0) {
			return o.Errorf(object, "%s: set one of exactly and firstAvailable", path.Child("devices", "requests").Index(i))
		}
		for _, way := range devices.Alternatives(request) {
			name := way.DeviceClassName
			if way.Count < 0 {
				return o.Errorf(object, "%s: the count %d is negative", path.Child("devices", "requests").Index(i), way.Count)
			}
			if usualClasses[name] == "" || inventory.ByKey(o.DeviceClasses)[name] != nil {
				continue
			}
			assumed := &resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: name}}
			assumed.Spec.Selectors = []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: usualClasses[name]}}}
			if name == instance.NVIDIAClass {
				assumed.Spec.ExtendedResourceName = new(string(instance.ResourceNVIDIAGPU))
			}
			o.DeviceClasses = append(o.DeviceClasses, assumed)
			o.Notef("DeviceClass %s is not in the files, so it is taken to be as its driver installs it.", name)
		}
	}
	return nil
}

type typeOfClass struct {
	class        *v1alpha1.EC2NodeClass
	instanceType string
}

func (c *LoadedCluster) learnDevices() map[typeOfClass][][]v1alpha1.DeviceGroup {
	published, learned := map[string][]*resourcev1.ResourceSlice{}, map[typeOfClass][][]v1alpha1.DeviceGroup{}
	for _, slice := range c.objects.ResourceSlices {
		node := ptr.Deref(slice.Spec.NodeName, "")
		published[node] = append(published[node], slice)
	}
	for _, node := range c.objects.Nodes {
		if pool, err := inventory.FindPool(c.pools, inventory.PoolOf(node)); err == nil && len(published[node.Name]) > 0 {
			key := typeOfClass{pool.Class, node.Labels[corev1.LabelInstanceTypeStable]}
			learned[key] = append(learned[key], resourceslices.Learn(published[node.Name]))
		}
	}
	return learned
}

func indexerOf[T metav1.Object](objects []T) toolscache.Indexer {
	indexer := toolscache.NewIndexer(toolscache.MetaNamespaceKeyFunc, toolscache.Indexers{})
	for _, object := range objects {
		// Every object has a key.
		_ = indexer.Add(object)
	}
	return indexer
}

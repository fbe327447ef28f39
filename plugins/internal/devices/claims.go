package devices

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	resourcelisters "k8s.io/client-go/listers/resource/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	quotacore "k8s.io/kubernetes/pkg/quota/v1/evaluator/core"
	"k8s.io/utils/ptr"
)

// labelPrefix begins the label of the pods that name one ResourceClaim. Only Mortise's copies of them have it.
const labelPrefix = "resourceclaim.mortise.dev/"

// resourceClaim is one of a pod's resourceClaims.
type resourceClaim struct {
	corev1.PodResourceClaim
	spec *resourcev1.ResourceClaimSpec
	// object is nil until a claim has been made from the template.
	object *resourcev1.ResourceClaim
}

// isNamed is true for a claim that other pods may share.
func (c resourceClaim) isNamed() bool { return c.ResourceClaimName != nil }

// claimsOf returns those of a pod's claims that can be found, and an error about the first that cannot.
func (v *Inventory) claimsOf(pod *corev1.Pod) (found []resourceClaim, missing error) {
	for _, reference := range pod.Spec.ResourceClaims {
		// The error says that no claim has been made yet.
		name, _, err := resourceclaim.Name(pod, &reference)
		if name == nil && err == nil {
			continue
		}
		c := resourceClaim{PodResourceClaim: reference, object: v.claim(pod.Namespace, ptr.Deref(name, ""))}
		if c.object != nil && (c.isNamed() || metav1.IsControlledBy(c.object, pod)) {
			c.spec = &c.object.Spec
		} else if template := v.template(pod.Namespace, reference.ResourceClaimTemplateName); template != nil {
			c.spec, c.object = &template.Spec.Spec, nil
		}
		if c.spec != nil {
			found = append(found, c)
		} else if missing == nil {
			missing = fmt.Errorf("%s does not exist in namespace %s; create it", c, pod.Namespace)
		}
	}
	return found, missing
}

// Both listers fail only for a name that they lack.

func (v *Inventory) claim(namespace, name string) *resourcev1.ResourceClaim {
	if v == nil {
		return nil
	}
	found, _ := resourcelisters.NewResourceClaimLister(v.stores.Claims).ResourceClaims(namespace).Get(name)
	return found
}

func (v *Inventory) template(namespace string, name *string) *resourcev1.ResourceClaimTemplate {
	if v == nil || name == nil {
		return nil
	}
	found, _ := resourcelisters.NewResourceClaimTemplateLister(v.stores.Templates).ResourceClaimTemplates(namespace).Get(*name)
	return found
}

// Alternatives returns the ways in which a request can be met, best first.
func Alternatives(request resourcev1.DeviceRequest) []resourcev1.DeviceSubRequest {
	if exact := request.Exactly; exact != nil {
		return []resourcev1.DeviceSubRequest{{
			DeviceClassName: exact.DeviceClassName, Selectors: exact.Selectors, AllocationMode: exact.AllocationMode,
			Count: exact.Count, Capacity: exact.Capacity,
		}}
	}
	return request.FirstAvailable
}

// Named returns namespace/name of each claim that a pod may share with others.
func Named(pod *corev1.Pod) (keys []string) {
	for _, reference := range pod.Spec.ResourceClaims {
		if reference.ResourceClaimName != nil {
			keys = append(keys, pod.Namespace+"/"+*reference.ResourceClaimName)
		}
	}
	return keys
}

func labelOf(claim string) string {
	if len(claim) > content.LabelValueMaxLength {
		claim = fmt.Sprintf("%.50s-%x", claim, crc32.ChecksumIEEE([]byte(claim)))
	}
	return labelPrefix + claim
}

// Together returns a pod that Counted has returned, with an affinity to the pods that share its claims. They must
// all be where the devices are.
func (v *Inventory) Together(pod *corev1.Pod) *corev1.Pod {
	claims, _ := v.claimsOf(pod)
	for _, c := range claims {
		if !c.isNamed() || c.object.Status.Allocation != nil && NodeOf(c.object) == "" {
			continue
		}
		pod = new(*pod)
		pod.Spec.Affinity = cmp.Or(pod.Spec.Affinity.DeepCopy(), &corev1.Affinity{})
		near := cmp.Or(pod.Spec.Affinity.PodAffinity, &corev1.PodAffinity{})
		near.RequiredDuringSchedulingIgnoredDuringExecution = append(near.RequiredDuringSchedulingIgnoredDuringExecution,
			corev1.PodAffinityTerm{
				TopologyKey: corev1.LabelHostname, LabelSelector: metav1.SetAsLabelSelector(labels.Set{labelOf(c.object.Name): "used"}),
			})
		pod.Spec.Affinity.PodAffinity = near
	}
	return pod
}

// AwaitsClaims reports whether Kubernetes keeps a pod from being scheduled until a claim is created, which a
// ResourceQuota may never allow.
func (v *Inventory) AwaitsClaims(pod *corev1.Pod) bool {
	claims, missing := v.claimsOf(pod)
	return missing != nil ||
		slices.ContainsFunc(claims, func(c resourceClaim) bool { return c.object == nil || c.object.DeletionTimestamp != nil })
}

// IsStranded reports whether an unbound pod has devices from a binding that failed. Only upstream's PostFilter frees them.
func (v *Inventory) IsStranded(pod *corev1.Pod) bool {
	claims, _ := v.claimsOf(pod)
	return slices.ContainsFunc(claims, func(c resourceClaim) bool {
		return c.object != nil && c.object.Status.Allocation != nil && !slices.ContainsFunc(c.object.Status.ReservedFor,
			func(user resourcev1.ResourceClaimConsumerReference) bool { return user.UID != pod.UID })
	})
}

// QuotaUsage returns what the claims that are made for a pod count against a ResourceQuota.
func (v *Inventory) QuotaUsage(pod *corev1.Pod) corev1.ResourceList {
	usage := counts{}
	claims, _ := v.claimsOf(pod)
	for _, c := range slices.DeleteFunc(claims, resourceClaim.isNamed) {
		usage[quotacore.ClaimObjectCountName]++
		for _, request := range c.spec.Devices.Requests {
			most := map[string]int64{}
			for _, way := range Alternatives(request) {
				// A request for all devices has no count.
				most[way.DeviceClassName] = max(most[way.DeviceClassName], cmp.Or(way.Count, resourcev1.AllocationResultsMaxSize))
			}
			for name, count := range most {
				usage[quotacore.V1ResourceByDeviceClass(name)] += count
				for _, resource := range (*v.classes.Load())[name].resources() {
					usage[corev1.DefaultResourceRequestsPrefix+resource] += count
				}
			}
		}
	}
	return usage.List()
}

package offline

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	appsdefaults "k8s.io/kubernetes/pkg/apis/apps/v1"
	coredefaults "k8s.io/kubernetes/pkg/apis/core/v1"
	schedulingdefaults "k8s.io/kubernetes/pkg/apis/scheduling/v1"

	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/manifest"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
	"github.com/mortise-autoscaler/mortise/plugins/internal/admission"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
)

// admitter plays the API server for the pods of some objects. It is safe for concurrent use.
type admitter struct {
	objects         *inventory.Objects
	limitRanges     map[string][]*corev1.LimitRange
	runtimeClasses  map[string]*nodev1.RuntimeClass
	priorityClasses []*schedulingv1.PriorityClass

	mutex sync.Mutex
	noted map[string]bool
}

func newAdmitter(objects *inventory.Objects) *admitter {
	a := &admitter{
		objects:         objects,
		limitRanges:     map[string][]*corev1.LimitRange{},
		runtimeClasses:  inventory.ByKey(objects.RuntimeClasses),
		priorityClasses: slices.Concat(objects.PriorityClasses, schedulingdefaults.SystemPriorityClasses()),
		noted:           map[string]bool{},
	}
	for _, limitRange := range objects.LimitRanges {
		a.limitRanges[limitRange.Namespace] = append(a.limitRanges[limitRange.Namespace], limitRange)
	}
	return a
}

func (a *admitter) notef(format string, args ...any) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.noted[fmt.Sprintf(format, args...)] = true
}

func (a *admitter) notes() []string {
	const most = 20
	notes := slices.Sorted(maps.Keys(a.noted))
	if len(notes) > most {
		notes = append(notes[:most], fmt.Sprintf("%d more notes of this kind are left out.", len(notes)-most))
	}
	return notes
}

// admit returns the pod that creating one from an object would store. When
// admission would refuse it, refusal says why and the pod is as written. path
// leads to the object's template. An error is bad input.
func (a *admitter) admit(
	object metav1.Object, path *field.Path, pod *corev1.Pod,
) (admitted *corev1.Pod, refusal string, err error) {
	rules, size := admission.Validate(pod, path)
	if faults := append(rules, sizeFaults(&pod.Spec, path.Child("spec"))...); len(faults) > 0 {
		errs := make([]error, len(faults))
		for i, fault := range faults {
			errs[i] = a.objects.Errorf(object, "%w", fault)
		}
		return nil, "", manifest.Join(errs)
	}
	// What the pod needs is still plain, as with a GPU that is requested but has no limit.
	if len(size) > 0 {
		a.notef("%s; planned as written, but the API server would refuse it", a.objects.Errorf(object, "%w", size[0]))
	}

	var runtimeClass *nodev1.RuntimeClass
	if name := pod.Spec.RuntimeClassName; name != nil {
		if runtimeClass = a.runtimeClasses[*name]; runtimeClass == nil {
			a.notef("RuntimeClass %s is not in the files, so its pods are planned without its overhead and node selector.", *name)
		}
	}
	admitted, err = admission.Admit(pod, a.limitRanges[pod.Namespace], runtimeClass)
	if err != nil {
		return pod, "the API server would not create it: " + err.Error(), nil
	}
	if faults := sizeFaults(&admitted.Spec, path.Child("spec")); len(faults) > 0 {
		return nil, "", a.objects.Errorf(object, "with its LimitRanges and RuntimeClass applied, %w", faults[0])
	}
	a.setPriority(admitted)
	return admitted, "", nil
}

// admitStandIn is admit for a pod whose refusal is an error.
func (a *admitter) admitStandIn(owner metav1.Object, pod *corev1.Pod) (*corev1.Pod, error) {
	admitted, refusal, err := a.admit(owner, nil, pod)
	if refusal != "" {
		err = errors.New(refusal)
	}
	return admitted, err
}

func (a *admitter) setPriority(pod *corev1.Pod) {
	if pod.Spec.Priority != nil {
		return
	}
	pod.Spec.Priority = new(int32)
	if class := admission.PriorityClass(pod.Spec.PriorityClassName, a.priorityClasses); class != nil {
		*pod.Spec.Priority = class.Value
	} else if pod.Spec.PriorityClassName != "" {
		a.notef("PriorityClass %s is not in the files, so its pods are planned at priority 0.", pod.Spec.PriorityClassName)
	}
}

// sizeFaults finds the quantities that the scheduler's 64-bit sums would get wrong.
func sizeFaults(spec *corev1.PodSpec, path *field.Path) field.ErrorList {
	faults := rangeFaults(spec.Overhead, path.Child("overhead"))
	check := func(resources *corev1.ResourceRequirements, path *field.Path) {
		faults = append(faults, rangeFaults(resources.Requests, path.Child("resources", "requests"))...)
		faults = append(faults, rangeFaults(resources.Limits, path.Child("resources", "limits"))...)
	}
	check(cmp.Or(spec.Resources, &corev1.ResourceRequirements{}), path)
	for i := range spec.InitContainers {
		check(&spec.InitContainers[i].Resources, path.Child("initContainers").Index(i))
	}
	for i := range spec.Containers {
		check(&spec.Containers[i].Resources, path.Child("containers").Index(i))
	}
	return faults
}

func rangeFaults(resources corev1.ResourceList, path *field.Path) field.ErrorList {
	const largest = 1 << 50
	var faults field.ErrorList
	for name, quantity := range resources {
		if value := quantity.AsApproximateFloat64(); value < 0 || value > largest {
			faults = append(faults, field.Invalid(path.Child(string(name)), quantity.String(), "must be between 0 and 1Pi"))
		}
	}
	slices.SortFunc(faults, func(a, b *field.Error) int { return cmp.Compare(a.Field, b.Field) })
	return faults
}

// admitPods sorts the objects' own pods into existing ones and demand.
func (c *LoadedCluster) admitPods(a *admitter) error {
	pods := slices.DeleteFunc(slices.Clone(c.objects.Pods), workloads.IsFinished)
	if len(pods) > manifest.MaxPods {
		return fmt.Errorf("the files have %s; the limit is %s", printing.Count(len(pods), "pod"), printing.Number(manifest.MaxPods))
	}
	refusals := make([]string, len(pods))
	err := manifest.InParallel(len(pods), func(i int) (err error) {
		pod := pods[i]
		pod.UID = cmp.Or(pod.UID, inventory.UIDOf("Pod", pod))
		// A pod from a dump has been admitted, perhaps under other rules than today's.
		if pod.CreationTimestamp.IsZero() && pod.Spec.NodeName == "" {
			pods[i], refusals[i], err = a.admit(pod, nil, pod)
			return err
		}
		if faults := sizeFaults(&pod.Spec, field.NewPath("spec")); len(faults) > 0 {
			return c.objects.Errorf(pod, "%w", faults[0])
		}
		coredefaults.SetObjectDefaults_Pod(pod)
		a.setPriority(pod)
		return nil
	})
	if err != nil {
		return err
	}
	for i, pod := range pods {
		if refusals[i] != "" {
			c.refuse(pod, refusals[i])
			continue
		}
		c.existing = append(c.existing, pod)
		// No node is ever bought for a daemon pod: it belongs to one that exists.
		if inventory.IsPending(pod) && daemons.Of(pod) == "" {
			c.Demand = append(c.Demand, pod)
		}
	}
	return nil
}

func (c *LoadedCluster) refuse(pod *corev1.Pod, refusal string) {
	c.Refused = append(c.Refused, planner.Unplaced{Pod: pod, Reason: ReasonRefusedByAdmission, Message: refusal})
}

func (c *LoadedCluster) loadDaemons(a *admitter) error {
	running := map[string][]*corev1.Pod{}
	for _, pod := range c.existing {
		if name := daemons.Of(pod); name != "" {
			running[name] = append(running[name], pod)
		}
	}
	var errs []error
	for _, set := range c.objects.DaemonSets {
		if set.DeletionTimestamp != nil {
			continue
		}
		appsdefaults.SetDefaults_DaemonSet(set)
		pod, refusal, err := a.admit(set, field.NewPath("spec", "template"), daemons.Template(set))
		switch name := inventory.Key(set); {
		case err != nil:
			errs = append(errs, err)
		case refusal != "":
			c.objects.Notef("No room is kept for a pod of DaemonSet %s, since %s.", name, refusal)
		default:
			learned, _ := daemons.Learn(set, pod, running[name], nil, daemons.Recall(set, c.objects.Pools))
			c.Snapshot.Daemons = append(c.Snapshot.Daemons, learned...)
		}
		delete(running, inventory.Key(set))
	}
	if len(running) > 0 {
		c.objects.Notef("The files have pods of DaemonSets that they lack, so new nodes keep no room for: %s. "+
			"Add daemonsets to the dump.",
			printing.Some(slices.Sorted(maps.Keys(running)), 5))
	}
	return manifest.Join(errs)
}

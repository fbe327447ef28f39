package provreq

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/mortise-autoscaler/mortise/internal/gang"
)

// MaxPods bounds the work for a mistyped count.
const MaxPods = 10000

// SpecProblem is why a request cannot be served.
type SpecProblem struct{ Reason, Message string }

func invalid(format string, args ...any) *SpecProblem {
	return &SpecProblem{ReasonInvalidRequest, fmt.Sprintf(format, args...)}
}

// IsServed reports whether the request is of one of Mortise's classes.
func (r *ProvisioningRequest) IsServed() bool {
	return r.Spec.ProvisioningClassName == ClassAtomic || r.Spec.ProvisioningClassName == ClassCheck
}

// Is reports whether one of the request's conditions is True.
func (r *ProvisioningRequest) Is(condition string) bool {
	return meta.IsStatusConditionTrue(r.Status.Conditions, condition)
}

// IsOver reports whether the request wants no room any more.
func (r *ProvisioningRequest) IsOver() bool {
	return r.DeletionTimestamp != nil || r.Is(ConditionFailed) || r.Is(ConditionBookingExpired)
}

// Describe returns what people call the request.
func (r *ProvisioningRequest) Describe() string { return Kind + " " + r.Namespace + "/" + r.Name }

// Pods counts those of all its sets.
func (r *ProvisioningRequest) Pods() (count int64) {
	for _, set := range r.Spec.PodSets {
		count += int64(set.Count)
	}
	return count
}

// Settings are a request's parameters. The zero value is that of a request without any.
type Settings struct {
	NoRetry              bool
	ValidFor, CollectFor time.Duration
}

// Check returns the request's settings, or what is wrong with its spec. Parameters that Mortise does not know may be
// meant for another autoscaler, and pass.
func (r *ProvisioningRequest) Check() (s Settings, _ *SpecProblem) {
	if len(r.Spec.PodSets) == 0 {
		return s, invalid("spec.podSets: name at least one")
	}
	if at := slices.IndexFunc(r.Spec.PodSets, func(set PodSet) bool { return set.Count < 1 }); at >= 0 {
		return s, invalid("spec.podSets[%d].count: it must be at least 1", at)
	}
	if r.Pods() > MaxPods {
		return s, invalid("spec.podSets: they ask for room for %d pods, and the limit is %d", r.Pods(), MaxPods)
	}
	parameter := func(name string) string { return string(r.Spec.Parameters[name]) }
	var err error
	if s.NoRetry, err = strconv.ParseBool(cmp.Or(parameter(ParameterNoRetry), "false")); err != nil {
		return s, invalid("spec.parameters.%s: %.40q is neither true nor false", ParameterNoRetry, parameter(ParameterNoRetry))
	}
	seconds, err := strconv.ParseUint(cmp.Or(parameter(ParameterValidUntil), "0"), 10, 32)
	if s.ValidFor = time.Duration(seconds) * time.Second; err != nil {
		return s, invalid("spec.parameters.%s: %.40q is not a number of seconds", ParameterValidUntil, parameter(ParameterValidUntil))
	}
	if s.CollectFor, err = gang.ParseCollectFor(parameter(ParameterCollectFor)); err != nil {
		return s, invalid("spec.parameters.%s: %v", ParameterCollectFor, err)
	}
	return s, nil
}

// Templates returns that of each of the request's sets. find looks in its namespace, and may return nil.
func (r *ProvisioningRequest) Templates(find func(name string) *corev1.PodTemplate) (all []*corev1.PodTemplate, _ *SpecProblem) {
	for i, set := range r.Spec.PodSets {
		if all = append(all, find(set.PodTemplateRef.Name)); all[i] == nil {
			return nil, &SpecProblem{ReasonPodTemplateNotFound, fmt.Sprintf(
				"spec.podSets[%d].podTemplateRef: there is no PodTemplate %.253q in its namespace", i, set.PodTemplateRef.Name)}
		}
	}
	return all, nil
}

// standInMark is in no real pod's name.
const standInMark = "+request+"

// StandIns returns, set by set, a pod for each that a checked request asks room for. They have no UID. admit returns a
// pod as the API server would store it.
func (r *ProvisioningRequest) StandIns(
	templates []*corev1.PodTemplate, admit func(*corev1.Pod) (*corev1.Pod, error),
) ([][]*corev1.Pod, *SpecProblem) {
	sets, made := make([][]*corev1.Pod, len(templates)), 0
	for i, template := range templates {
		admitted, err := admit(r.pod(template.Template.DeepCopy()))
		if err != nil {
			return nil, invalid("spec.podSets[%d]: the API server would not create a pod of PodTemplate %s: %v", i, template.Name, err)
		}
		for range r.Spec.PodSets[i].Count {
			pod := *admitted
			pod.Name = r.Name + standInMark + strconv.Itoa(made)
			sets[i], made = append(sets[i], &pod), made+1
		}
	}
	return sets, nil
}

// pod returns what a template would submit, as the request's own.
func (r *ProvisioningRequest) pod(template *corev1.PodTemplateSpec) *corev1.Pod {
	pod := &corev1.Pod{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: r.Namespace, Name: r.Name, Labels: template.Labels, Annotations: template.Annotations,
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(r, GroupVersion.WithKind(Kind))},
	}}
	addControllerLabels(pod)
	pod.Spec.NodeName, pod.Spec.SchedulingGates, pod.Spec.SchedulingGroup = "", nil, nil
	for i, volume := range pod.Spec.Volumes {
		// Its claim is only made once the pod exists.
		if volume.Ephemeral != nil {
			pod.Spec.Volumes[i].VolumeSource = corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
		}
	}
	return pod
}

// controllerPrefixes begin the labels that controllers add to a template's pods.
var controllerPrefixes = []string{
	"job-name", "controller-uid", "batch.kubernetes.io/", "jobset.sigs.k8s.io/", "leaderworkerset.sigs.k8s.io/",
	"training.kubeflow.org/", "ray.io/",
}

// addControllerLabels gives a stand-in those by which its own rules find the other pods of its job.
func addControllerLabels(pod *corev1.Pod) {
	add := func(key, value string) {
		if !metav1.HasLabel(pod.ObjectMeta, key) &&
			slices.ContainsFunc(controllerPrefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
			metav1.SetMetaDataLabel(&pod.ObjectMeta, key, value)
		}
	}
	if name, isKnown := pod.Labels[batchv1.JobNameLabel]; isKnown {
		add("job-name", name)
	}
	var selectors []*metav1.LabelSelector
	for _, term := range slices.Concat(fwk.GetPodAffinityTerms(pod.Spec.Affinity), fwk.GetPodAntiAffinityTerms(pod.Spec.Affinity)) {
		selectors = append(selectors, term.LabelSelector)
	}
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		selectors = append(selectors, constraint.LabelSelector)
	}
	for _, selector := range selectors {
		// A selector that is missing or does not parse asks for no label.
		parsed, err := metav1.LabelSelectorAsSelector(selector)
		if err != nil {
			continue
		}
		requirements, _ := parsed.Requirements()
		for _, each := range requirements {
			if value, isExact := parsed.RequiresExactMatch(each.Key()); isExact {
				add(each.Key(), value)
			}
		}
	}
}

// ConsumedBy returns namespace/name of the request whose room a pod is to take, or "".
func ConsumedBy(pod *corev1.Pod) string {
	if name := cmp.Or(pod.Annotations[AnnotationConsume], pod.Annotations[annotationConsumeBeta]); name != "" {
		return pod.Namespace + "/" + name
	}
	return ""
}

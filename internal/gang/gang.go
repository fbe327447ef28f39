package gang

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	coscheduling "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/optional"
)

// Label names a pod's PodGroup of scheduler-plugins.
const Label = coscheduling.PodGroupLabel

// nativeSuffix tells Kubernetes' own PodGroup from the other of its name. No name can end in it.
const nativeSuffix = "+native"

var (
	// Resource is that of the PodGroups of scheduler-plugins.
	Resource = optional.Resource{
		GroupVersionResource: coscheduling.SchemeGroupVersion.WithResource("podgroups"),
		Object:               &coscheduling.PodGroup{}, List: &coscheduling.PodGroupList{},
	}
	// NativeResource is that of Kubernetes' own, which a cluster serves only with a feature gate.
	NativeResource = optional.Resource{
		GroupVersionResource: schedulingv1beta1.SchemeGroupVersion.WithResource("podgroups"),
		Object:               &schedulingv1beta1.PodGroup{}, List: &schedulingv1beta1.PodGroupList{},
	}
)

// Of returns the ID of a pod's group, or "" if it has none.
func Of(pod *corev1.Pod) string {
	if name := pod.Labels[Label]; name != "" {
		return pod.Namespace + "/" + name
	}
	if group := pod.Spec.SchedulingGroup; group != nil && group.PodGroupName != nil {
		return pod.Namespace + "/" + *group.PodGroupName + nativeSuffix
	}
	return ""
}

// Key returns namespace/name of the group with an ID, and whether that is one of Kubernetes' own.
func Key(id string) (key string, isNative bool) { return strings.CutSuffix(id, nativeSuffix) }

// Name returns what people call the group with an ID.
func Name(id string) string { return "PodGroup " + strings.TrimSuffix(id, nativeSuffix) }

// PodGroup is a PodGroup of either API.
type PodGroup struct {
	*metav1.ObjectMeta
	ID, APIVersion string
	// IsBasic is true for one whose pods are scheduled one by one, which is no gang.
	IsBasic bool
	// Least is how many members must start together, and LeastField the field that says so.
	Least      int
	LeastField string
	// Timeout, if set, is how long the members that have been given a node wait for the rest.
	Timeout    time.Duration
	CollectFor time.Duration
	// Ignored says which of its settings have no effect, and why.
	Ignored []string
}

// Finder returns the group with an ID, or nil.
type Finder func(id string) *PodGroup

// Among returns a Finder of some groups.
func Among(groups []*coscheduling.PodGroup, native []*schedulingv1beta1.PodGroup) Finder {
	byID := map[string]*PodGroup{}
	add := func(g *PodGroup) { byID[g.ID] = g }
	for _, group := range groups {
		add(Read(group))
	}
	for _, group := range native {
		add(ReadNative(group))
	}
	return func(id string) *PodGroup { return byID[id] }
}

// Read returns a PodGroup of scheduler-plugins in our own form.
func Read(group *coscheduling.PodGroup) *PodGroup {
	g := newGroup(&group.ObjectMeta, Resource)
	g.Least, g.LeastField = int(group.Spec.MinMember), "minMember"
	g.Timeout = time.Duration(max(ptr.Deref(group.Spec.ScheduleTimeoutSeconds, 0), 0)) * time.Second
	return g
}

// ReadNative returns one of Kubernetes' own PodGroups in our own form.
func ReadNative(group *schedulingv1beta1.PodGroup) *PodGroup {
	g, spec := newGroup(&group.ObjectMeta, NativeResource), &group.Spec
	g.ID, g.IsBasic, g.LeastField = g.ID+nativeSuffix, spec.SchedulingPolicy.Gang == nil, "minCount"
	if !g.IsBasic {
		g.Least = int(spec.SchedulingPolicy.Gang.MinCount)
	}
	if spec.SchedulingConstraints != nil && len(spec.SchedulingConstraints.Topology) > 0 {
		g.Ignored = append(g.Ignored, "spec.schedulingConstraints is not read: give the pods a required podAffinity instead")
	}
	if spec.ParentCompositePodGroupName != nil {
		g.Ignored = append(g.Ignored, "spec.parentCompositePodGroupName is not read, so the group starts without its siblings")
	}
	return g
}

func newGroup(object *metav1.ObjectMeta, resource optional.Resource) *PodGroup {
	g := &PodGroup{ObjectMeta: object, ID: object.Namespace + "/" + object.Name, APIVersion: resource.GroupVersion().String()}
	var err error
	if g.CollectFor, err = ParseCollectFor(object.Annotations[v1alpha1.AnnotationCollectFor]); err != nil {
		g.Ignored = append(g.Ignored, fmt.Sprintf("the annotation %s is ignored: %v", v1alpha1.AnnotationCollectFor, err))
	}
	return g
}

// longestCollection bounds what a slip of the unit can cost.
const longestCollection = 7 * 24 * time.Hour

// ParseCollectFor reads how long a group keeps the nodes that it has won. The empty text means not at all.
func ParseCollectFor(text string) (time.Duration, error) {
	length, err := time.ParseDuration(text)
	if text != "" && (err != nil || length < 0 || length > longestCollection) {
		return 0, fmt.Errorf("%.40q is not a duration between 0s and 168h, such as 2h", text)
	}
	return length, nil
}

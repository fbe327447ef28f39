package simulation

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	ec2 "github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/internal/timeline"
)

var (
	poolNames     = []string{"first", "second"}
	zones         = []string{"us-east-1a", "us-east-1b", "us-east-1c"}
	instanceTypes = []string{"m5.large", "m5.xlarge", "c5.xlarge", "m5.2xlarge", "g4dn.xlarge"}
	dedicated     = corev1.Taint{Key: "dedicated", Effect: corev1.TaintEffectNoSchedule}
)

// trait is a setting of a pool or of an app.
type trait struct {
	text string
	pool func(*v1alpha1.NodePoolSpec)
	app  func(*app)
	// mayMend is true if it changes what a pool launches.
	mayMend bool
}

func limit(name corev1.ResourceName, amount int) trait {
	return trait{text: fmt.Sprintf("at most %d %s", amount, name), pool: func(p *v1alpha1.NodePoolSpec) {
		limits := corev1.ResourceList{}
		maps.Copy(limits, p.Limits)
		limits[name], p.Limits = *resource.NewQuantity(int64(amount), resource.DecimalSI), limits
	}}
}

func static(replicas int64) trait {
	return trait{text: fmt.Sprint("static with ", replicas), pool: func(p *v1alpha1.NodePoolSpec) { p.Replicas = &replicas }}
}

func budgetOf(nodes string) trait {
	return trait{text: "a budget of " + nodes, pool: func(p *v1alpha1.NodePoolSpec) {
		p.Disruption.Budgets = []v1alpha1.Budget{{Nodes: nodes}}
	}}
}

func requirement(key string, minValues int32, values ...string) trait {
	wanted := v1alpha1.Requirement{Key: key, Operator: v1alpha1.OperatorIn, Values: values, MinValues: minValues}
	return trait{text: fmt.Sprintf("%s in %v (minValues %d)", key, values, minValues), mayMend: true, pool: func(p *v1alpha1.NodePoolSpec) {
		others := slices.DeleteFunc(p.Template.Spec.Requirements, func(r v1alpha1.Requirement) bool { return r.Key == key })
		p.Template.Spec.Requirements = append(others, wanted)
	}}
}

func poolSetting[T any](name string, value T, field func(*v1alpha1.NodePoolSpec) *T) trait {
	return trait{text: fmt.Sprint(name, " ", value), pool: func(p *v1alpha1.NodePoolSpec) { *field(p) = value }}
}

var poolTraits = []func(*author) trait{
	func(a *author) trait { return limit(v1alpha1.ResourceNodes, 1+a.IntN(4)) },
	func(*author) trait { return limit(v1alpha1.ResourceNodes, 2) },
	func(a *author) trait { return limit(corev1.ResourceCPU, pick(a, 4, 8, 12, 16)) },
	func(a *author) trait { return limit(ec2.ResourceNVIDIAGPU, a.IntN(3)) },
	func(a *author) trait { return static(1 + a.Int64N(3)) },
	func(*author) trait { return requirement(v1alpha1.LabelCapacityType, 0, "spot", "on-demand") },
	func(a *author) trait {
		return requirement(corev1.LabelInstanceTypeStable, 0, pick(a, instanceTypes[:4]...))
	},
	func(*author) trait { return requirement(corev1.LabelInstanceTypeStable, 2, instanceTypes...) },
	func(a *author) trait { return requirement(corev1.LabelTopologyZone, 0, zones[a.IntN(3):]...) },
	func(*author) trait { return requirement(corev1.LabelTopologyZone, 2, zones...) },
	func(a *author) trait { return budgetOf(pick(a, "0", "1", "50%")) },
	func(a *author) trait {
		return poolSetting("consolidateAfter", pick(a, "5m", v1alpha1.Never),
			func(p *v1alpha1.NodePoolSpec) *v1alpha1.Duration { return &p.Disruption.ConsolidateAfter })
	},
	func(*author) trait {
		return poolSetting("terminationGracePeriod", "10m",
			func(p *v1alpha1.NodePoolSpec) *v1alpha1.Duration { return &p.Template.Spec.TerminationGracePeriod })
	},
	func(a *author) trait {
		return poolSetting("weight", 1+a.Int32N(100), func(p *v1alpha1.NodePoolSpec) *int32 { return &p.Weight })
	},
	func(*author) trait {
		return poolSetting("minOnDemand", new(intstr.FromString("50%")),
			func(p *v1alpha1.NodePoolSpec) **intstr.IntOrString { return &p.MinOnDemand })
	},
	func(*author) trait {
		return trait{text: "tainted", mayMend: true, pool: func(p *v1alpha1.NodePoolSpec) { p.Template.Spec.Taints = []corev1.Taint{dedicated} }}
	},
}

func selectorOf(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{timeline.LabelApp: app}}
}

func spread(key string, how corev1.UnsatisfiableConstraintAction) trait {
	return trait{text: fmt.Sprintf("spread by %s (%s)", key, how), app: func(a *app) {
		a.template.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
			{MaxSkew: 1, TopologyKey: key, WhenUnsatisfiable: how, LabelSelector: selectorOf(a.name)},
		}
	}}
}

// apart keeps an app's pods from those of another, or from each other if that is "".
func apart(key, other string) trait {
	return trait{text: fmt.Sprintf("apart from %s by %s", cmp.Or(other, "each other"), key), app: func(a *app) {
		terms := []corev1.PodAffinityTerm{{TopologyKey: key, LabelSelector: selectorOf(cmp.Or(other, a.name))}}
		a.template.Spec.Affinity = &corev1.Affinity{
			PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms},
		}
	}}
}

var together = trait{text: "together in a zone", app: func(a *app) {
	terms := []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelTopologyZone, LabelSelector: selectorOf(a.name)}}
	a.template.Spec.Affinity = &corev1.Affinity{
		PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms},
	}
}}

func selects(key, value string) trait {
	return trait{text: "in " + value, app: func(a *app) { a.template.Spec.NodeSelector = map[string]string{key: value} }}
}

func annotated(key, value string) trait {
	return trait{text: key + "=" + value, app: func(a *app) { metav1.SetMetaDataAnnotation(&a.template.ObjectMeta, key, value) }}
}

func guarded(maxUnavailable int) trait {
	return trait{text: fmt.Sprint("a PodDisruptionBudget of maxUnavailable ", maxUnavailable), app: func(a *app) {
		a.maxUnavailable = &maxUnavailable
	}}
}

func gangOf(members int32) trait {
	return trait{text: fmt.Sprint("a gang of ", members), app: func(a *app) { a.minMember = min(members, a.replicas) }}
}

func priority(value int32) trait {
	return trait{text: fmt.Sprint("priority ", value), app: func(a *app) { a.template.Spec.Priority = &value }}
}

func withHeadroom(replicas int32) trait {
	return trait{text: fmt.Sprint("headroom for ", replicas), app: func(a *app) { a.headroom = replicas }}
}

var withGPU = trait{text: "with a GPU", app: func(a *app) {
	a.template.Spec.Containers[0].Resources.Requests[ec2.ResourceNVIDIAGPU] = resource.MustParse("1")
}}

var appTraits = []func(*author) trait{
	func(*author) trait { return spread(corev1.LabelTopologyZone, corev1.DoNotSchedule) },
	func(*author) trait { return spread(corev1.LabelTopologyZone, corev1.ScheduleAnyway) },
	func(*author) trait { return spread(corev1.LabelHostname, corev1.DoNotSchedule) },
	func(*author) trait { return apart(corev1.LabelHostname, "") },
	func(a *author) trait {
		return apart(pick(a, corev1.LabelHostname, corev1.LabelTopologyZone), pick(a, a.apps...))
	},
	func(*author) trait { return together },
	func(a *author) trait { return selects(corev1.LabelTopologyZone, pick(a, zones...)) },
	func(a *author) trait { return selects(v1alpha1.LabelNodePool, pick(a, poolNames...)) },
	func(*author) trait {
		return trait{text: "tolerant", app: func(a *app) {
			a.template.Spec.Tolerations = []corev1.Toleration{{Key: dedicated.Key, Operator: corev1.TolerationOpExists}}
		}}
	},
	func(a *author) trait { return priority(pick[int32](a, 1000, 100000)) },
	func(a *author) trait { return priority(pick[int32](a, 1000, 100000)) },
	func(*author) trait { return withGPU },
	func(a *author) trait { return withHeadroom(pick[int32](a, 1, 3, 12)) },
	func(a *author) trait { return guarded(pick(a, 0, 1, 1, 1)) },
	func(*author) trait { return guarded(1) },
	func(*author) trait { return annotated(v1alpha1.AnnotationDoNotDisrupt, "true") },
	func(*author) trait { return annotated(v1alpha1.AnnotationMinOnDemand, "1") },
	func(a *author) trait { return gangOf(2 + a.Int32N(3)) },
	func(a *author) trait { return gangOf(2 + a.Int32N(3)) },
	func(*author) trait {
		return trait{text: "slow", app: func(a *app) {
			container := &a.template.Spec.Containers[0]
			container.ReadinessProbe = &corev1.Probe{InitialDelaySeconds: 70}
			container.ReadinessProbe.Exec = &corev1.ExecAction{Command: []string{"true"}}
			container.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 28}}}
		}}
	},
}

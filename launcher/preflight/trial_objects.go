package preflight

import (
	"errors"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/internal/spelling"
	"github.com/mortise-autoscaler/mortise/launcher/internal/launch"
)

const (
	// labelTrial has the trial's name, on its objects and as its node's taint.
	labelTrial = "mortise.dev/trial"
	// drainLimit and then the call to EC2 fit well within endingTime, for which the cap allows too.
	drainLimit v1alpha1.Duration = "1m"
	endingTime                   = 5 * time.Minute
)

// What a node costs beside its instance, at well above any region's prices.
const (
	dollarsPerGiBMonth   = 0.25
	dollarsPerIOPSMonth  = 0.13
	dollarsPerMiBpsMonth = 0.1
	// freeIOPS come with a gp3 volume.
	freeIOPS = 3000
	// unsizedGiB stands for a disk that has its snapshot's size.
	unsizedGiB = 100
	// otherDollarsPerHour is for a public address and detailed monitoring.
	otherDollarsPerHour = 0.01
)

// TrialOptions say how a trial may go.
type TrialOptions struct {
	// NodePool is the pool whose class and requirements the node gets. When empty, the first by name.
	NodePool         string
	Namespace, Image string
	MaxCost          v1alpha1.Price
	Timeout          time.Duration
}

// PlanTrial returns the trial of one node, and creates nothing.
func (p *Preflight) PlanTrial(options TrialOptions) (*Trial, error) {
	model, class, err := p.modelOf(options.NodePool)
	if err != nil {
		return nil, err
	}
	t := &Trial{
		Preflight: p, TrialOptions: options, name: "mortise-preflight-" + rand.String(6),
		poll: time.Second, patience: endingTime / 2, cleanupLimit: 3 * endingTime, original: class.Name,
	}
	// The launcher buys an offering whose price has risen somewhat since the plan.
	hourly := float64(options.MaxCost) / (options.Timeout + endingTime).Hours()
	t.hourlyLimit = v1alpha1.Price(hourly * 100 / (100 + launch.MaxRisePercent))
	t.class = t.classLike(class)
	t.pool = t.poolLike(model)
	if extras := t.pool.Spec.NodeCost; extras >= t.hourlyLimit {
		return nil, fmt.Errorf("--max-cost %s allows %s an hour, and the disks and address of a node of EC2NodeClass %s may cost %s: raise it",
			options.MaxCost, printing.Hourly(t.hourlyLimit), class.Name, printing.Hourly(extras))
	}
	return t, nil
}

// modelOf returns the pool and the class that the trial copies. In a cluster without pools, the pool is an empty one.
func (p *Preflight) modelOf(name string) (*v1alpha1.NodePool, *v1alpha1.EC2NodeClass, error) {
	if name == "" && len(p.pools) == 0 && len(p.classes) > 0 {
		return &v1alpha1.NodePool{}, p.classes[0], nil
	}
	var names []string
	for _, pool := range p.pools {
		if names = append(names, pool.Name); name != "" && name != pool.Name {
			continue
		}
		for _, class := range p.classes {
			if class.Name == pool.Spec.Template.Spec.NodeClassRef.Name {
				return pool, class, nil
			}
		}
	}
	if name != "" && !slices.Contains(names, name) {
		return nil, nil, fmt.Errorf("--nodepool: there is no NodePool %q%s", name, spelling.DidYouMean(name, names))
	}
	return nil, nil, errors.New("the NodePool's EC2NodeClass does not exist")
}

func (t *Trial) meta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: t.name, Labels: map[string]string{labelTrial: t.name}}
}

// classLike copies a class, so that its launch templates go with it.
func (t *Trial) classLike(original *v1alpha1.EC2NodeClass) *v1alpha1.EC2NodeClass {
	class := &v1alpha1.EC2NodeClass{ObjectMeta: t.meta(), Spec: *original.Spec.DeepCopy()}
	// The cap holds at AWS's own prices, and the node takes no room that was set aside for others.
	class.Spec.Overlays, class.Spec.CapacityReservationSelectorTerms, class.Spec.PlacementGroupSelector = nil, nil, nil
	for i := range class.Spec.BlockDeviceMappings {
		class.Spec.BlockDeviceMappings[i].EBS.DeleteOnTermination = new(true)
	}
	return class
}

func (t *Trial) poolLike(model *v1alpha1.NodePool) *v1alpha1.NodePool {
	capacityType := v1alpha1.CapacityTypeOnDemand
	if !allows(model, capacityType) && allows(model, v1alpha1.CapacityTypeSpot) {
		capacityType = v1alpha1.CapacityTypeSpot
	}
	requirements := []v1alpha1.Requirement{{Key: v1alpha1.LabelCapacityType, Operator: v1alpha1.OperatorIn,
		Values: []string{string(capacityType)}}}
	// The pool's types and zones are those that the company's policies allow.
	for _, r := range nodepool.Requirements(model) {
		isPlace := r.Key == corev1.LabelTopologyZone || r.Key == v1alpha1.LabelZoneID
		if r.MinValues = 0; isPlace || nodepool.IsTypeKey(r.Key) && r.Key != v1alpha1.LabelPlacementGroupID {
			requirements = append(requirements, r)
		}
	}
	pool := &v1alpha1.NodePool{ObjectMeta: t.meta(), Spec: v1alpha1.NodePoolSpec{
		Template: v1alpha1.NodeTemplate{Spec: v1alpha1.NodeTemplateSpec{
			NodeClassRef: v1alpha1.NodeClassReference{Name: t.name}, Requirements: requirements,
			Taints:                 []corev1.Taint{{Key: labelTrial, Value: t.name, Effect: corev1.TaintEffectNoSchedule}},
			TerminationGracePeriod: drainLimit,
		}},
		Disruption: v1alpha1.Disruption{ConsolidationPolicy: v1alpha1.ConsolidateWhenEmpty},
		Limits: corev1.ResourceList{
			v1alpha1.ResourceNodes:      resource.MustParse("1"),
			v1alpha1.ResourceHourlyCost: resource.MustParse(t.hourlyLimit.String()),
		},
		NodeCost: extrasOf(&t.class.Spec),
	}}
	pool.Annotations = map[string]string{v1alpha1.AnnotationTrialLength: t.Timeout.String()}
	return pool
}

// extrasOf is a generous price, by the hour, of what a node has beside its instance.
func extrasOf(class *v1alpha1.EC2NodeClassSpec) v1alpha1.Price {
	monthly := 0.0
	for _, disk := range instance.Disks(class, []instance.ImageDisk{{DeviceName: "/dev/xvda"}}) {
		size, iops := int64(unsizedGiB), ptr.Deref(disk.EBS.IOPS, 0)
		if disk.EBS.VolumeSize != nil {
			size = instance.VolumeGiB(*disk.EBS.VolumeSize)
		}
		if disk.EBS.VolumeType == "gp3" {
			iops = max(0, iops-freeIOPS)
		}
		monthly += float64(size)*dollarsPerGiBMonth + float64(iops)*dollarsPerIOPSMonth +
			float64(ptr.Deref(disk.EBS.Throughput, 0))*dollarsPerMiBpsMonth
	}
	price, _ := v1alpha1.ParsePrice(fmt.Sprintf("%.4f", monthly/printing.HoursPerMonth+otherDollarsPerHour)) // It is a plain number.
	return price
}

// job returns the node's workload, which Kubernetes ends and deletes by itself once the time is up.
func (t *Trial) job(left time.Duration) *batchv1.Job {
	job := &batchv1.Job{ObjectMeta: t.meta(), Spec: batchv1.JobSpec{
		ActiveDeadlineSeconds: new(max(1, int64(left.Seconds()))), BackoffLimit: new(int32(0)), TTLSecondsAfterFinished: new(int32(0)),
	}}
	// The smallest types have too little memory to tell anything of a real node.
	size := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("1Gi")}
	job.Spec.Template.Labels = t.meta().Labels
	job.Spec.Template.Spec = corev1.PodSpec{
		SchedulerName: v1alpha1.SchedulerName, RestartPolicy: corev1.RestartPolicyNever,
		NodeSelector:                 map[string]string{v1alpha1.LabelNodePool: t.name},
		Tolerations:                  []corev1.Toleration{{Key: labelTrial, Value: t.name}},
		AutomountServiceAccountToken: new(false), TerminationGracePeriodSeconds: new(int64(5)),
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot: new(true), RunAsUser: new(int64(65535)),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		Containers: []corev1.Container{{
			Name: "pause", Image: t.Image, Resources: corev1.ResourceRequirements{Requests: size, Limits: size},
			SecurityContext: &corev1.SecurityContext{
				AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
				Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			},
		}},
	}
	return job
}

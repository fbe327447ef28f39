package planner_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/plugins/internal/admission"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/hypothetical"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

const (
	zoneKey = corev1.LabelTopologyZone
	hostKey = corev1.LabelHostname
	ebs     = "ebs.csi.aws.com"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func resources(pairs ...string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for pair := range slices.Chunk(pairs, 2) {
		list[corev1.ResourceName(pair[0])] = resource.MustParse(pair[1])
	}
	return list
}

// catalogOf returns built-in types in the zones a, b and c. A name that ends in a dot is a whole family.
func catalogOf(class *v1alpha1.EC2NodeClassSpec, names ...string) []v1alpha1.InstanceType {
	chosen := slices.DeleteFunc(slices.Clone(instance.Builtin()), func(t instance.Type) bool {
		return !slices.Contains(names, t.Name) && !slices.Contains(names, t.Family()+".")
	})
	return must(instance.NewProfile(class)).Offline(chosen, "us-east-1", []string{"a", "b", "c"})
}

type poolOption func(*snapshot.Pool)

// pool buys on demand unless an option asks for a capacity type.
func pool(name, typeNames string, options ...poolOption) snapshot.Pool {
	p := snapshot.Pool{NodePool: &v1alpha1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: name}}, InstanceTypes: catalogOf(nil, strings.Fields(typeNames)...)}
	for _, option := range options {
		option(&p)
	}
	if !slices.ContainsFunc(p.NodePool.Spec.Template.Spec.Requirements, func(r v1alpha1.Requirement) bool { return r.Key == v1alpha1.LabelCapacityType }) {
		allowing(v1alpha1.LabelCapacityType, "on-demand")(&p)
	}
	return p
}

func requiring(requirement v1alpha1.Requirement) poolOption {
	return func(p *snapshot.Pool) {
		spec := &p.NodePool.Spec.Template.Spec
		spec.Requirements = append(spec.Requirements, requirement)
	}
}

func allowing(key string, values ...string) poolOption {
	return requiring(v1alpha1.Requirement{Key: key, Operator: v1alpha1.OperatorIn, Values: values})
}

func minValues(key string, count int32) poolOption {
	return requiring(v1alpha1.Requirement{Key: key, Operator: v1alpha1.OperatorExists, MinValues: count})
}

func notReady(p *snapshot.Pool) { p.NotReady = "no subnet matches" }

func inZones(zones ...string) poolOption { return allowing(zoneKey, zones...) }

func weighing(weight int32) poolOption {
	return func(p *snapshot.Pool) { p.NodePool.Spec.Weight = weight }
}

func limited(pairs ...string) poolOption {
	return func(p *snapshot.Pool) { p.NodePool.Spec.Limits = resources(pairs...) }
}

func using(pairs ...string) poolOption {
	return func(p *snapshot.Pool) { p.Used = resources(pairs...) }
}

func tainted(key string, effect corev1.TaintEffect) poolOption {
	return func(p *snapshot.Pool) {
		p.NodePool.Spec.Template.Spec.Taints = []corev1.Taint{{Key: key, Effect: effect}}
	}
}

func blocked(block snapshot.Block) poolOption {
	return func(p *snapshot.Pool) { p.Blocks = append(p.Blocks, block) }
}

func eachOffering(change func(instanceType string, offering *v1alpha1.Offering)) poolOption {
	return func(p *snapshot.Pool) {
		for _, t := range p.InstanceTypes {
			for i := range t.Offerings {
				change(t.Name, &t.Offerings[i])
			}
		}
	}
}

type podOption func(*corev1.Pod)

// replicas returns pods of a ReplicaSet, labelled app=name.
func replicas(name string, count int, cpu string, options ...podOption) []*corev1.Pod {
	pods := make([]*corev1.Pod, count)
	for i := range pods {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: "default", Name: fmt.Sprint(name, "-", i), Labels: map[string]string{"app": name},
				OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: name, Controller: new(true)}},
			},
			Spec: corev1.PodSpec{
				SchedulerName: v1alpha1.SchedulerName, Affinity: &corev1.Affinity{},
				Containers: []corev1.Container{{Name: "main", Resources: corev1.ResourceRequirements{Requests: resources("cpu", cpu, "memory", "64Mi")}}},
			},
		}
		for _, option := range options {
			option(pod)
		}
		pod.UID = types.UID(pod.Namespace + "/" + pod.Name)
		pods[i] = pod
	}
	return pods
}

func all(pods ...[]*corev1.Pod) []*corev1.Pod { return slices.Concat(pods...) }

func requesting(pairs ...string) podOption {
	return func(p *corev1.Pod) { maps.Copy(p.Spec.Containers[0].Resources.Requests, resources(pairs...)) }
}

func labelled(key, value string) podOption { return func(p *corev1.Pod) { p.Labels[key] = value } }

func inNamespace(name string) podOption { return func(p *corev1.Pod) { p.Namespace = name } }

func withPriority(priority int32) podOption {
	return func(p *corev1.Pod) { p.Spec.Priority = &priority }
}

func selecting(key, value string) podOption {
	return func(p *corev1.Pod) {
		if p.Spec.NodeSelector == nil {
			p.Spec.NodeSelector = map[string]string{}
		}
		p.Spec.NodeSelector[key] = value
	}
}

func tolerating(key string) podOption {
	return func(p *corev1.Pod) {
		p.Spec.Tolerations = append(p.Spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	}
}

func onPort(port int32) podOption {
	return func(p *corev1.Pod) {
		p.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: port, ContainerPort: port, Protocol: corev1.ProtocolTCP}}
	}
}

func nodeTerm(key string, operator corev1.NodeSelectorOperator, values ...string) corev1.NodeSelectorTerm {
	return corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: operator, Values: values}}}
}

func nodeAffinityOf(p *corev1.Pod) *corev1.NodeAffinity {
	if p.Spec.Affinity.NodeAffinity == nil {
		p.Spec.Affinity.NodeAffinity = &corev1.NodeAffinity{}
	}
	return p.Spec.Affinity.NodeAffinity
}

func needingNode(key string, operator corev1.NodeSelectorOperator, values ...string) podOption {
	return func(p *corev1.Pod) {
		nodeAffinityOf(p).RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{nodeTerm(key, operator, values...)}}
	}
}

func preferringNode(weight int32, key, value string) podOption {
	return func(p *corev1.Pod) {
		terms := &nodeAffinityOf(p).PreferredDuringSchedulingIgnoredDuringExecution
		*terms = append(*terms, corev1.PreferredSchedulingTerm{Weight: weight, Preference: nodeTerm(key, corev1.NodeSelectorOpIn, value)})
	}
}

func app(name string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}
}

type spreadOption func(*corev1.TopologySpreadConstraint)

func softly(c *corev1.TopologySpreadConstraint) { c.WhenUnsatisfiable = corev1.ScheduleAnyway }

func minDomains(count int32) spreadOption {
	return func(c *corev1.TopologySpreadConstraint) { c.MinDomains = &count }
}

// spreadBy spreads the pods with the pod's own app label, with a maxSkew of 1.
func spreadBy(key string, options ...spreadOption) podOption {
	return func(p *corev1.Pod) {
		constraint := corev1.TopologySpreadConstraint{MaxSkew: 1, TopologyKey: key, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: app(p.Labels["app"])}
		for _, option := range options {
			option(&constraint)
		}
		p.Spec.TopologySpreadConstraints = append(p.Spec.TopologySpreadConstraints, constraint)
	}
}

func podTerm(name, key string) corev1.PodAffinityTerm {
	return corev1.PodAffinityTerm{LabelSelector: app(name), TopologyKey: key}
}

func near(name, key string) podOption { return nearTerm(podTerm(name, key), 0) }

func avoiding(name, key string) podOption { return avoidingTerm(podTerm(name, key), 0) }

// nearTerm adds a preferred term, or a required one if the weight is 0.
func nearTerm(term corev1.PodAffinityTerm, weight int32) podOption {
	return func(p *corev1.Pod) {
		if p.Spec.Affinity.PodAffinity == nil {
			p.Spec.Affinity.PodAffinity = &corev1.PodAffinity{}
		}
		a := p.Spec.Affinity.PodAffinity
		addTerm(&a.RequiredDuringSchedulingIgnoredDuringExecution, &a.PreferredDuringSchedulingIgnoredDuringExecution, term, weight)
	}
}

func avoidingTerm(term corev1.PodAffinityTerm, weight int32) podOption {
	return func(p *corev1.Pod) {
		if p.Spec.Affinity.PodAntiAffinity == nil {
			p.Spec.Affinity.PodAntiAffinity = &corev1.PodAntiAffinity{}
		}
		a := p.Spec.Affinity.PodAntiAffinity
		addTerm(&a.RequiredDuringSchedulingIgnoredDuringExecution, &a.PreferredDuringSchedulingIgnoredDuringExecution, term, weight)
	}
}

func addTerm(required *[]corev1.PodAffinityTerm, preferred *[]corev1.WeightedPodAffinityTerm, term corev1.PodAffinityTerm, weight int32) {
	if weight == 0 {
		*required = append(*required, term)
	} else {
		*preferred = append(*preferred, corev1.WeightedPodAffinityTerm{Weight: weight, PodAffinityTerm: term})
	}
}

// mounting mounts a claim, or one named after the pod if the name is "".
func mounting(claim string) podOption {
	return func(p *corev1.Pod) {
		source := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}
		if claim == "" {
			source.ClaimName = p.Name
		}
		p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: source.ClaimName, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: source}})
	}
}

func daemon(name, cpu string, options ...podOption) daemons.Daemon {
	return daemonOf(replicas(name, 1, cpu, options...)[0])
}

func daemonOf(pod *corev1.Pod, limitRanges ...*corev1.LimitRange) daemons.Daemon {
	set := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Labels["app"]}}
	set.Spec.Template = corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec}
	return daemons.New(must(admission.Admit(daemons.Template(set), limitRanges, nil)))
}

// node returns a node of the pool "default".
func node(name, typeName, zone string, pods ...[]*corev1.Pod) snapshot.Node {
	t := catalogOf(nil, typeName)[0]
	labels := nodepool.Labels(&v1alpha1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "default"}})
	maps.Copy(labels, t.Labels)
	maps.Copy(labels, nodepool.OfferingLabels(v1alpha1.Offering{Zone: zone, CapacityType: v1alpha1.CapacityTypeOnDemand}))
	return nodeWith(hypothetical.Node(name, labels, nil, t.Allocatable), all(pods...))
}

func nodeWith(object *corev1.Node, pods []*corev1.Pod) snapshot.Node {
	info := framework.NewNodeInfo()
	info.SetNode(object)
	for _, pod := range pods {
		info.AddPod(boundTo(pod, object.Name))
	}
	return snapshot.Node{Info: info}
}

func boundTo(pod *corev1.Pod, node string) *corev1.Pod {
	bound := *pod
	bound.Spec.NodeName = node
	return &bound
}

func storageClass(name, provisioner string, zones ...string) *storagev1.StorageClass {
	class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: provisioner, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer)}
	if len(zones) > 0 {
		class.AllowedTopologies = []corev1.TopologySelectorTerm{{MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: nodepool.LabelEBSZone, Values: zones}}}}
	}
	return class
}

func unboundClaim(name, class string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, ResourceVersion: "1"},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: &class, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources: corev1.VolumeResourceRequirements{Requests: resources("storage", "1Gi")},
		},
	}
}

// claimsFor returns an unbound claim named after each pod.
func claimsFor(pods []*corev1.Pod, class string) []runtime.Object {
	var claims []runtime.Object
	for _, pod := range pods {
		claims = append(claims, unboundClaim(pod.Name, class))
	}
	return claims
}

// volume is reachable from some zones, with a term for each.
func volume(name, class string, zones ...string) *corev1.PersistentVolume {
	reach := &corev1.NodeSelector{}
	for _, zone := range zones {
		reach.NodeSelectorTerms = append(reach.NodeSelectorTerms, nodeTerm(nodepool.LabelEBSZone, corev1.NodeSelectorOpIn, zone))
	}
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: "1"},
		Spec: corev1.PersistentVolumeSpec{
			StorageClassName: class, Capacity: resources("storage", "1Gi"), AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			NodeAffinity:           &corev1.VolumeNodeAffinity{Required: reach},
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: ebs, VolumeHandle: name}},
		},
		Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeAvailable},
	}
}

// boundClaim returns a claim and its volume, pv-NAME.
func boundClaim(name string, mode corev1.PersistentVolumeAccessMode, zones ...string) []runtime.Object {
	claim := unboundClaim(name, "")
	claim.Spec.VolumeName, claim.Spec.AccessModes[0] = "pv-"+name, mode
	claim.Annotations = map[string]string{storagehelpers.AnnBindCompleted: "yes"}
	return []runtime.Object{claim, volume("pv-"+name, "", zones...)}
}

func csiNode(name string, limits map[string]int32) *storagev1.CSINode {
	object := &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: name}}
	for driver, limit := range limits {
		object.Spec.Drivers = append(object.Spec.Drivers, storagev1.CSINodeDriver{Name: driver, Allocatable: &storagev1.VolumeNodeResources{Count: &limit}})
	}
	return object
}

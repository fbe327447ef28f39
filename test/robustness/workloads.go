package robustness

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/gang"
	"github.com/mortise-autoscaler/mortise/internal/provreq"
	"github.com/mortise-autoscaler/mortise/test/ec2emu"
	"github.com/mortise-autoscaler/mortise/test/kubelet"
	"github.com/mortise-autoscaler/mortise/test/robustness/promises"
	"github.com/mortise-autoscaler/mortise/test/sandbox"
	"github.com/mortise-autoscaler/mortise/test/scenario"
)

const (
	budgetedApp = "api"
	gangApp     = "ring"
	gangSize    = 3
	ebsClass    = "gp3"
	urgentClass = "urgent"
)

type kind int

const (
	deploymentKind kind = iota
	statefulSetKind
	jobKind
)

// app is a workload. Its pods fit either the smallest type or none, which lets the history judge their reasons.
type app struct {
	name, pool, cpu string
	kind            kind
	// least and most bound its replicas. One that never scales is held to its promises all the time.
	least, most int
	option      scenario.PodOption
}

var apps = []app{
	{name: "web", pool: "steady", cpu: "500m", most: 18},
	{name: budgetedApp, pool: "steady", cpu: "700m", most: 8},
	{name: "db", pool: "steady", cpu: "900m", most: 4, kind: statefulSetKind},
	{name: "spread", pool: "steady", cpu: "300m", most: 6, option: scenario.SpreadOver(corev1.LabelTopologyZone)},
	{name: "protected", pool: "steady", cpu: "400m", most: 2, option: scenario.Annotated(v1alpha1.AnnotationDoNotDisrupt, "true")},
	{name: "single", pool: "steady", cpu: "100m", least: 1, most: 1},
	{name: "quorum", pool: "steady", cpu: "100m", least: 2, most: 2, kind: statefulSetKind},
	{name: "ledger", pool: "steady", cpu: "100m", least: 1, most: 1, option: scenario.Mounting("ledger")},
	{name: "batch", pool: "spot", cpu: "1200m", most: 10, option: scenario.Annotated(kubelet.AnnotationStopAfter, "2s")},
	{name: "loner", pool: "spot", cpu: "200m", most: 4, option: scenario.OnePerNode()},
	{name: "cache", pool: "spot", cpu: "200m", most: 1, option: scenario.HostPath("/var/cache")},
	{name: "report", pool: "spot", cpu: "300m", least: 1, most: 2, kind: jobKind, option: scenario.Annotated(kubelet.AnnotationCompleteAfter, "12s")},
	{name: "urgent", pool: "spot", cpu: "800m", most: 3, option: func(pod *corev1.PodTemplateSpec) { pod.Spec.PriorityClassName = urgentClass }},
	{name: gangApp, pool: "spot", cpu: "600m", least: gangSize - 1, most: gangSize + 1, option: func(pod *corev1.PodTemplateSpec) { pod.Labels[gang.Label] = gangApp }},
	{name: "model", pool: "gpu", cpu: "1", most: 3, option: scenario.GPUs(1)},
	{name: "trainer", pool: "claims", cpu: "1", most: 3, option: scenario.Claiming("gpu")},
	{name: "tenant", pool: "static", cpu: "700m", most: 3},
	{name: "giant", pool: "spot", cpu: "64", most: 1},
	{name: "lost", pool: "absent", cpu: "100m", most: 1},
}

func inPool(name string) scenario.PodOption { return scenario.Selecting(v1alpha1.LabelNodePool, name) }

func (a app) object(replicas int) runtime.Object {
	count, options := int32(replicas), []scenario.PodOption{inPool(a.pool)}
	if a.option != nil {
		options = append(options, a.option)
	}
	switch a.kind {
	case statefulSetKind:
		return scenario.WithVolumes(scenario.StatefulSet(a.name, count, a.cpu, "64Mi", options...), ebsClass)
	case jobKind:
		return scenario.Job(a.name, count, a.cpu, "64Mi", options...)
	}
	return scenario.Deployment(a.name, count, a.cpu, "64Mi", options...)
}

// setUp applies what every run has, and returns the pools.
func (r *run) setUp() []*v1alpha1.NodePool {
	ours := scenario.Selecting(v1alpha1.LabelManaged, "true")
	pools := []*v1alpha1.NodePool{newPool("steady"), newPool("spot")}
	r.Apply(scenario.Class("default"), pools[0], pools[1],
		scenario.DaemonSet("network", "100m", "32Mi", ours, scenario.Tolerating("")), scenario.DaemonSet("logs", "250m", "32Mi", ours),
		&policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Name: budgetedApp},
			Spec: policyv1.PodDisruptionBudgetSpec{
				MaxUnavailable: new(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": budgetedApp}},
			},
		})
	return pools
}

// setUpAll adds what only the random runs have, starts every app, and returns the pools.
func (r *run) setUpAll() []*v1alpha1.NodePool {
	r.InstallComponent("gangs")
	r.InstallComponent("headroom")
	gpu, claims, static := newPool("gpu"), newPool("claims"), newPool("static")
	pools := append(r.setUp(), gpu, claims, static)
	r.Apply(claims, scenario.GPUClass(), scenario.GPUTemplate("gpu", 1),
		scenario.DaemonSet("nvidia-dra-driver", "50m", "32Mi", inPool(claims.Name)))
	r.Apply(gpu, static, scenario.DaemonSet("nvidia-device-plugin", "50m", "32Mi", inPool(gpu.Name)),
		scenario.StorageClass(ebsClass), scenario.VolumeClaim("ledger", ebsClass),
		&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: urgentClass}, Value: 1000})
	r.ApplyYAML(fmt.Sprintf(`{apiVersion: scheduling.x-k8s.io/v1alpha1, kind: PodGroup, metadata: {name: %s},
  spec: {minMember: %d}}`, gangApp, gangSize))
	r.keepHeadroom(2)
	r.addForeigners()
	r.book(2)
	for _, a := range apps {
		r.scale(a, (a.least+a.most+1)/2)
	}
	return pools
}

// tearDown takes away every reason for which a node may stay.
func (r *run) tearDown() {
	r.keepHeadroom(0)
	r.dropLocalVolumes(0)
	for _, a := range apps {
		if a.kind != jobKind {
			r.Delete(a.object(0))
		}
	}
	withPods := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
	r.Must(r.Kube.BatchV1().Jobs(metav1.NamespaceDefault).DeleteCollection(r.T.Context(), withPods, metav1.ListOptions{}))
	static := newPool("static")
	static.Spec.Replicas = new(int64(0))
	r.Apply(static)
}

func (r *run) keepHeadroom(pods int) {
	r.note(promises.Step{Name: "headroom", Detail: fmt.Sprint(pods, " pods")})
	r.ApplyYAML(fmt.Sprintf(`{apiVersion: autoscaling.x-k8s.io/v1beta1, kind: CapacityBuffer,
  metadata: {name: spare}, spec: {scalableRef: {apiGroup: apps, kind: Deployment, name: web}, replicas: %d}}`, pods))
}

// book runs a Job through a ProvisioningRequest. Its pods come at once, and so wait for the booking.
func (r *run) book(pods int) {
	r.made++
	name := fmt.Sprint("booked-", r.made)
	r.note(promises.Step{Name: "request", Detail: fmt.Sprint(name, " for ", pods, " pods")})
	r.Apply(scenario.PodTemplate(name, "900m", "64Mi", inPool("spot")))
	r.ApplyYAML(scenario.Request(name, pods))
	r.Apply(scenario.Job(name, int32(pods), "900m", "64Mi", inPool("spot"),
		scenario.Annotated(provreq.AnnotationConsume, name), scenario.Annotated(kubelet.AnnotationCompleteAfter, "12s")))
	r.requests = append(r.requests, name)
	r.withdrawRequests(2)
}

// withdrawRequests deletes all but the newest ones. The history knows no request as a reason for a pod to wait.
func (r *run) withdrawRequests(keep int) {
	client, err := provreq.Resource.Connect(r.Config, metav1.NamespaceDefault)
	r.Must(err)
	for ; len(r.requests) > keep; r.requests = r.requests[1:] {
		r.Must(client.Delete().Namespace(metav1.NamespaceDefault).Resource(provreq.Resource.Resource).Name(r.requests[0]).Do(r.T.Context()).Error())
	}
}

// addLocalVolume leaves data on a node with no pod to show for it, as a StatefulSet that has been scaled down does.
func (r *run) addLocalVolume(node string) {
	r.made++
	name := fmt.Sprint("local-", r.made)
	r.note(promises.Step{Name: "store", Detail: name + " on " + node})
	claim := scenario.VolumeClaim(name, "local")
	claim.Spec.VolumeName = name
	r.Apply(scenario.LocalVolume(name, "local", node), claim)
	r.localVolumes = append(r.localVolumes, name)
}

// dropLocalVolumes deletes all but the newest ones.
func (r *run) dropLocalVolumes(keep int) {
	for ; len(r.localVolumes) > keep; r.localVolumes = r.localVolumes[1:] {
		r.Delete(scenario.VolumeClaim(r.localVolumes[0], ""), scenario.LocalVolume(r.localVolumes[0], "", ""))
	}
}

// addForeigners adds what looks most like Mortise's own: a node of Karpenter's with a pod, and an instance of another cluster's Mortise.
func (r *run) addForeigners() {
	add := func(userData string, tags map[string]string) ec2emu.Instance {
		added, err := r.EC2.AddInstance(ec2emu.Instance{Type: "m5.large", Zone: "us-east-1a", Tags: tags, UserData: []byte(userData)})
		r.Must(err)
		r.foreign = append(r.foreign, added.ID)
		return added
	}
	add("", map[string]string{"kubernetes.io/cluster/other": "owned", "mortise.dev/cluster": "other", v1alpha1.LabelNodePool: "steady"})
	node := add(fmt.Sprintf(`{apiVersion: node.eks.aws/v1alpha1, kind: NodeConfig, spec: {
  cluster: {name: %q, apiServerEndpoint: %q, certificateAuthority: %q, cidr: 10.100.0.0/16},
  kubelet: {flags: ["--node-labels=karpenter.sh/nodepool=steady"]}}}`, sandbox.ClusterName, r.Config.Host, base64.StdEncoding.EncodeToString(r.Config.CAData)),
		map[string]string{"kubernetes.io/cluster/" + sandbox.ClusterName: "owned", v1alpha1.LabelKarpenterNodePool: "steady"})
	resident := scenario.Pod("resident", "100m", "32Mi", scenario.ScheduledBy(corev1.DefaultSchedulerName))
	resident.Spec.NodeName = node.PrivateDNSName
	r.Apply(resident)
	r.AwaitRunning("resident", 1)
}

// scale sets an app's replicas, or runs one more Job of so many pods.
func (r *run) scale(a app, replicas int) {
	if a.kind == jobKind {
		r.made++
		a.name = fmt.Sprint(a.name, "-", r.made)
	}
	r.note(promises.Step{Name: "scale", Detail: fmt.Sprint(a.name, " to ", replicas)})
	r.Apply(a.object(replicas))
}

// change does what a user might: it scales a workload or, less often, books room or edits a pool, the headroom or the local volumes.
func (r *run) change(random *rand.Rand, pools []*v1alpha1.NodePool) {
	switch roll := random.IntN(30); {
	case roll < 2:
		r.book(1 + random.IntN(3))
	case roll < 22:
		a := pick(random, apps...)
		r.scale(a, a.least+random.IntN(a.most-a.least+1))
	case roll < 26:
		r.editPool(random, pick(random, pools[:2]...))
	case roll < 28:
		r.editPool(random, pick(random, pools[2:]...))
	case roll < 29:
		r.keepHeadroom(random.IntN(4))
	default:
		// The number is drawn in any case, so that the cluster's state cannot change what a seed deals next.
		number, claims := random.Int(), r.Claims()
		if len(claims) > 0 && claims[number%len(claims)].Status.NodeName != "" {
			r.addLocalVolume(claims[number%len(claims)].Status.NodeName)
			r.dropLocalVolumes(2)
		}
	}
}

package offline

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
)

// workload is a controller of any kind, as the pods that it wants.
type workload struct {
	object   metav1.Object
	kind     schema.GroupVersionKind
	template *corev1.PodTemplateSpec
	// wanted is how many pods it runs at once.
	wanted int32
	// The paths name its fields in errors.
	templatePath, countPath *field.Path
	// pods are its own among the existing ones, as far as they count towards wanted.
	pods []*corev1.Pod
}

var (
	templatePath = field.NewPath("spec", "template")
	replicasPath = field.NewPath("spec", "replicas")
)

func (w *workload) name() workloads.Name {
	return workloads.Name{Kind: w.kind.Kind, Namespace: w.object.GetNamespace(), Name: w.object.GetName()}
}

func (w *workload) lacks() int { return max(0, int(w.wanted)-len(w.pods)) }

// wants is false for the pod of an ordinal that a StatefulSet no longer has.
func (w *workload) wants(pod *corev1.Pod) bool {
	if _, isStateful := w.object.(*appsv1.StatefulSet); !isStateful {
		return true
	}
	ordinal, err := strconv.Atoi(strings.TrimPrefix(pod.Name, w.object.GetName()+"-"))
	return err == nil && ordinal >= w.firstOrdinal() && ordinal < w.firstOrdinal()+int(w.wanted)
}

func (w *workload) firstOrdinal() int {
	if set, isStateful := w.object.(*appsv1.StatefulSet); isStateful && set.Spec.Ordinals != nil {
		return int(set.Spec.Ordinals.Start)
	}
	return 0
}

// workloads returns the controllers that answer to no other in the files, each with its pods.
// StatefulSets come first, since their pods' names are not a matter of choice.
func (c *Cluster) workloads() []*workload {
	o := c.objects
	var all []*workload
	replicated := func(object metav1.Object, kind schema.GroupVersionKind, template *corev1.PodTemplateSpec, replicas *int32) {
		all = append(all, &workload{object: object, kind: kind, template: template, wanted: ptr.Deref(replicas, 1), templatePath: templatePath, countPath: replicasPath})
	}
	apps := appsv1.SchemeGroupVersion.WithKind
	for _, set := range o.StatefulSets {
		replicated(set, apps("StatefulSet"), &set.Spec.Template, set.Spec.Replicas)
	}
	for _, deployment := range o.Deployments {
		replicated(deployment, apps("Deployment"), &deployment.Spec.Template, deployment.Spec.Replicas)
	}
	owners := newOwners(o)
	for _, set := range o.ReplicaSets {
		if owners.deploymentOf(set) == nil {
			replicated(set, apps("ReplicaSet"), &set.Spec.Template, set.Spec.Replicas)
		}
	}
	for _, controller := range o.ReplicationControllers {
		template := ptr.Deref(controller.Spec.Template, corev1.PodTemplateSpec{})
		replicated(controller, corev1.SchemeGroupVersion.WithKind("ReplicationController"), &template, controller.Spec.Replicas)
	}
	all = append(all, c.jobs()...)
	all = slices.DeleteFunc(all, func(w *workload) bool { return w.object.GetDeletionTimestamp() != nil })

	byName := map[workloads.Name]*workload{}
	for _, w := range all {
		byName[w.name()] = w
	}
	nodes := inventory.ByKey(o.Nodes)
	for _, pod := range c.existing {
		if w := byName[owners.of(pod)]; w != nil && isLive(pod, nodes) && w.wants(pod) {
			w.pods = append(w.pods, pod)
		}
	}
	return all
}

// isLive reports whether a pod counts as a replica: it is not going, and not on a missing node.
func isLive(pod *corev1.Pod, nodes map[string]*corev1.Node) bool {
	return pod.DeletionTimestamp == nil && (pod.Spec.NodeName == "" || nodes[pod.Spec.NodeName] != nil)
}

// jobs returns the Jobs that are running, and one run of each CronJob that has none.
func (c *Cluster) jobs() []*workload {
	var all []*workload
	var suspended []string
	add := func(object metav1.Object, kind string, spec *batchv1.JobSpec, path *field.Path, succeeded int32, isSuspended bool) {
		w := &workload{
			object: object, kind: batchv1.SchemeGroupVersion.WithKind(kind), template: &spec.Template,
			wanted: ptr.Deref(spec.Parallelism, 1), templatePath: path.Child("template"), countPath: path.Child("parallelism"),
		}
		if spec.Completions != nil {
			w.wanted = min(w.wanted, max(0, *spec.Completions-succeeded))
		} else if succeeded > 0 {
			w.wanted = 0 // A work queue starts no pod after its first success.
		}
		if isSuspended || ptr.Deref(spec.Suspend, false) {
			suspended = append(suspended, w.name().String())
		} else {
			all = append(all, w)
		}
	}
	running := map[string]bool{}
	for _, job := range c.objects.Jobs {
		if slices.ContainsFunc(job.Status.Conditions, endsJob) {
			continue
		}
		if owner := metav1.GetControllerOfNoCopy(job); owner != nil && owner.Kind == "CronJob" {
			running[job.Namespace+"/"+owner.Name] = true
		}
		add(job, "Job", &job.Spec, field.NewPath("spec"), job.Status.Succeeded, false)
	}
	for _, cron := range c.objects.CronJobs {
		if !running[inventory.Key(cron)] {
			add(cron, "CronJob", &cron.Spec.JobTemplate.Spec, field.NewPath("spec", "jobTemplate", "spec"), 0, ptr.Deref(cron.Spec.Suspend, false))
		}
	}
	if len(suspended) > 0 {
		c.objects.Notef("Suspended, and so not planned: %s.", printing.Some(suspended, 5))
	}
	return all
}

func endsJob(condition batchv1.JobCondition) bool {
	ends := []batchv1.JobConditionType{batchv1.JobComplete, batchv1.JobFailed, batchv1.JobSuccessCriteriaMet, batchv1.JobFailureTarget}
	return condition.Status == corev1.ConditionTrue && slices.Contains(ends, condition.Type)
}

// owners traces pods to their Deployments. It goes by name, since files written by hand have no UIDs.
type owners struct {
	deployments map[string]*appsv1.Deployment
	replicaSets map[string]*appsv1.ReplicaSet
}

func newOwners(o *inventory.Objects) owners {
	return owners{deployments: inventory.ByKey(o.Deployments), replicaSets: inventory.ByKey(o.ReplicaSets)}
}

func (o owners) deploymentOf(set *appsv1.ReplicaSet) *appsv1.Deployment {
	if owner := metav1.GetControllerOfNoCopy(set); owner != nil && owner.Kind == "Deployment" {
		return o.deployments[set.Namespace+"/"+owner.Name]
	}
	return nil
}

func (o owners) of(pod *corev1.Pod) workloads.Name {
	if len(pod.OwnerReferences) == 0 {
		return workloads.Name{}
	}
	owner := cmp.Or(metav1.GetControllerOfNoCopy(pod), &pod.OwnerReferences[0])
	direct := workloads.Name{Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name}
	if owner.Kind != "ReplicaSet" {
		return direct
	}
	var deployment *appsv1.Deployment
	if set := o.replicaSets[pod.Namespace+"/"+owner.Name]; set != nil {
		deployment = o.deploymentOf(set)
	} else if cut := strings.LastIndexByte(owner.Name, '-'); cut > 0 {
		// A Deployment's ReplicaSets are named NAME-HASH.
		deployment = o.deployments[pod.Namespace+"/"+owner.Name[:cut]]
	}
	if deployment == nil {
		return direct
	}
	return workloads.Name{Kind: "Deployment", Namespace: pod.Namespace, Name: deployment.Name}
}

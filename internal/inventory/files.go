package inventory

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/convert"
	"github.com/mortise-autoscaler/mortise/internal/gang"
	"github.com/mortise-autoscaler/mortise/internal/headroom"
	"github.com/mortise-autoscaler/mortise/internal/manifest"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/internal/provreq"
	"github.com/mortise-autoscaler/mortise/internal/schema"
	"github.com/mortise-autoscaler/mortise/internal/spelling"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
)

// kind says how to read one kind from a document.
type kind struct {
	apiVersion string
	// olderVersions are read in the same way.
	olderVersions []string
	namespaced    bool
	decode        func(*manifest.Document) (object metav1.Object, unknownFields []string, err error)
	add           func(metav1.Object)
}

const (
	namespaced    = true
	clusterScoped = false
)

// nativePodGroup is the name here of Kubernetes' own PodGroup, since another API has a kind of that name too.
const nativePodGroup = "PodGroup.scheduling.k8s.io"

// kindOf returns the name by which a document's kind is known here.
func kindOf(doc *manifest.Document) string {
	if doc.Kind == "PodGroup" && doc.GroupVersionKind().Group == gang.NativeResource.Group {
		return nativePodGroup
	}
	return doc.Kind
}

func (o *Objects) kinds() map[string]kind {
	const storage, devices = "storage.k8s.io/v1", "resource.k8s.io/v1"
	return map[string]kind{
		"NodePool":              own(&o.Pools, schema.NodePool),
		"EC2NodeClass":          own(&o.Classes, schema.NodeClass),
		"Commitment":            own(&o.Commitments, schema.Commitment),
		"Node":                  builtIn(&o.Nodes, "v1", clusterScoped),
		"Pod":                   builtIn(&o.Pods, "v1", namespaced),
		"Namespace":             builtIn(&o.Namespaces, "v1", clusterScoped),
		"Service":               builtIn(&o.Services, "v1", namespaced),
		"Deployment":            builtIn(&o.Deployments, "apps/v1", namespaced),
		"ReplicaSet":            builtIn(&o.ReplicaSets, "apps/v1", namespaced),
		"StatefulSet":           builtIn(&o.StatefulSets, "apps/v1", namespaced),
		"DaemonSet":             builtIn(&o.DaemonSets, "apps/v1", namespaced),
		"ReplicationController": builtIn(&o.ReplicationControllers, "v1", namespaced),
		"Job":                   builtIn(&o.Jobs, "batch/v1", namespaced),
		"CronJob":               builtIn(&o.CronJobs, "batch/v1", namespaced),
		"PodDisruptionBudget":   builtIn(&o.PodDisruptionBudgets, "policy/v1", namespaced),
		"PodTemplate":           builtIn(&o.PodTemplates, "v1", namespaced),
		headroom.Kind:           builtIn(&o.Buffers, headroom.GroupVersion.String(), namespaced),
		"PodGroup":              builtIn(&o.PodGroups, gang.Resource.GroupVersion().String(), namespaced),
		nativePodGroup:          builtIn(&o.NativePodGroups, gang.NativeResource.GroupVersion().String(), namespaced),
		provreq.Kind:            builtIn(&o.Requests, provreq.GroupVersion.String(), namespaced),
		"LimitRange":            builtIn(&o.LimitRanges, "v1", namespaced),
		"ResourceQuota":         builtIn(&o.ResourceQuotas, "v1", namespaced),
		"PriorityClass":         builtIn(&o.PriorityClasses, "scheduling.k8s.io/v1", clusterScoped),
		"RuntimeClass":          builtIn(&o.RuntimeClasses, "node.k8s.io/v1", clusterScoped),
		"PersistentVolume":      builtIn(&o.Volumes, "v1", clusterScoped),
		"PersistentVolumeClaim": builtIn(&o.VolumeClaims, "v1", namespaced),
		"StorageClass":          builtIn(&o.StorageClasses, storage, clusterScoped),
		"CSINode":               builtIn(&o.CSINodes, storage, clusterScoped),
		"CSIDriver":             builtIn(&o.CSIDrivers, storage, clusterScoped),
		"CSIStorageCapacity":    builtIn(&o.StorageCapacities, storage, namespaced),
		"VolumeAttachment":      builtIn(&o.VolumeAttachments, storage, clusterScoped),
		"DeviceClass":           builtIn(&o.DeviceClasses, devices, clusterScoped),
		"ResourceSlice":         builtIn(&o.ResourceSlices, devices, clusterScoped),
		"ResourceClaim":         builtIn(&o.ResourceClaims, devices, namespaced),
		"ResourceClaimTemplate": builtIn(&o.ResourceClaimTemplates, devices, namespaced),

		"Rollout":      partial(&o.Rollouts, "argoproj.io/v1alpha1"),
		"ScaledObject": partial(&o.ScaledObjects, "keda.sh/v1alpha1"),
		"ScaledJob":    partial(&o.ScaledJobs, "keda.sh/v1alpha1"),
		"HorizontalPodAutoscaler": partial(&o.HorizontalPodAutoscalers,
			"autoscaling/v2", "autoscaling/v2beta2", "autoscaling/v2beta1", "autoscaling/v1"),
	}
}

// pointerTo is the pointer type of an API object.
type pointerTo[T any] interface {
	*T
	metav1.Object
}

// builtIn lets an unknown field pass with a note: the cluster may be newer than this program.
func builtIn[T any, P pointerTo[T]](list *[]P, apiVersion string, namespaced bool) kind {
	return kind{
		apiVersion: apiVersion,
		namespaced: namespaced,
		decode: func(doc *manifest.Document) (metav1.Object, []string, error) {
			object := P(new(T))
			unknownFields, err := doc.Decode(object)
			object.SetManagedFields(nil)
			return object, unknownFields, err
		},
		add: func(object metav1.Object) { *list = append(*list, object.(P)) },
	}
}

func own[P metav1.Object](list *[]P, admit func(*manifest.Document) (P, error)) kind {
	return kind{
		apiVersion: v1alpha1.SchemeGroupVersion.String(),
		decode: func(doc *manifest.Document) (metav1.Object, []string, error) {
			object, err := admit(doc)
			return object, nil, err
		},
		add: func(object metav1.Object) { *list = append(*list, object.(P)) },
	}
}

// entry is one document on its way to becoming an object.
type entry struct {
	doc           *manifest.Document
	object        metav1.Object
	unknownFields []string
}

// FromFiles decodes an input, with Karpenter's objects converted. Objects that
// name no namespace get the one given.
func FromFiles(input *manifest.Input, namespace string) (*Objects, error) {
	converted, err := convert.Documents(input.Documents)
	if err != nil {
		return nil, err
	}
	o := &Objects{
		refusedClasses: converted.Refused, poolKubelets: converted.Kubelets, Notes: slices.Clone(input.Notes),
		sources: map[metav1.Object]*manifest.Document{},
	}
	for _, note := range converted.Notes {
		if note.ShapesPlan {
			o.Notes = append(o.Notes, note.String())
		}
	}
	kinds := o.kinds()
	entries := make([]entry, len(converted.Documents))
	err = manifest.InParallel(len(entries), func(i int) error {
		entries[i].doc = converted.Documents[i]
		return entries[i].decode(kinds, namespace)
	})
	if err != nil {
		return nil, err
	}
	o.accountForUnread(input)
	o.accountForSkipped(entries, namespace)
	entries = o.withoutIdleHooks(slices.DeleteFunc(entries, func(e entry) bool { return e.object == nil }))
	if err := refuseRivals(entries); err != nil {
		return nil, err
	}
	o.noteUnknownFields(entries)
	for _, e := range o.lastOfEachName(entries) {
		kinds[kindOf(e.doc)].add(e.object)
		o.sources[e.object] = &manifest.Document{TypeMeta: e.doc.TypeMeta, Namespace: e.object.GetNamespace(), Name: e.object.GetName(), Source: e.doc.Source}
	}
	return o, nil
}

func (e *entry) decode(kinds map[string]kind, namespace string) (err error) {
	k := kinds[kindOf(e.doc)]
	if k.decode == nil || k.apiVersion != e.doc.APIVersion && !slices.Contains(k.olderVersions, e.doc.APIVersion) {
		return refuseSlip(e.doc, kinds)
	}
	if e.object, e.unknownFields, err = k.decode(e.doc); err != nil {
		return err
	}
	if e.object.GetName() == "" {
		// Each such document makes an object of its own.
		if e.object.GetGenerateName() == "" {
			return e.doc.Errorf("metadata.name: required")
		}
		e.object.SetName(strings.TrimRight(e.object.GetGenerateName(), "-."))
	} else {
		e.object.SetGenerateName("")
	}
	if k.namespaced {
		e.object.SetNamespace(cmp.Or(e.object.GetNamespace(), namespace))
		if problems := validation.IsDNS1123Label(e.object.GetNamespace()); len(problems) > 0 {
			return e.doc.Errorf("metadata.namespace: %q: use at most 63 lower-case letters, digits and hyphens", e.object.GetNamespace())
		}
	} else {
		e.object.SetNamespace("")
	}
	if len(validation.IsDNS1123Subdomain(e.object.GetName())) > 0 {
		return e.doc.Errorf("metadata.name: %q: use at most 253 lower-case letters, digits, hyphens and dots", e.object.GetName())
	}
	return nil
}

// refuseSlip keeps an object that matters from being skipped for a slip in its kind or version.
func refuseSlip(doc *manifest.Document, kinds map[string]kind) error {
	group, _, _ := strings.Cut(doc.APIVersion, "/")
	isOurs := group == v1alpha1.GroupName
	if isOurs && (doc.Kind == "NodeClaim" || doc.Kind == "CatalogSlice") {
		return nil
	}
	meant := spelling.Closest(doc.Kind, slices.Collect(maps.Keys(kinds)))
	knownGroup, _, _ := strings.Cut(kinds[meant].apiVersion, "/")
	// Any other group has a dot, and may well have a Job or a NodePool of its own.
	switch {
	case meant != "" && (isOurs || group == knownGroup || !strings.Contains(group, ".") && doc.Kind == meant):
		return doc.Errorf("%s has no kind %s: use kind %s with apiVersion %s", doc.APIVersion, doc.Kind, meant, kinds[meant].apiVersion)
	case isOurs:
		return doc.Errorf("%s has no kind %s", doc.APIVersion, doc.Kind)
	}
	return nil
}

// noteUnknownFields tells of each field once, however many objects have it.
func (o *Objects) noteUnknownFields(entries []entry) {
	type place struct{ kind, path string }
	var order []place
	found := map[place][]entry{}
	for _, e := range entries {
		for _, path := range e.unknownFields {
			at := place{e.doc.Kind, path}
			if found[at] = append(found[at], e); len(found[at]) == 1 {
				order = append(order, at)
			}
		}
	}
	const mostNotes = 20
	for _, at := range order[:min(len(order), mostNotes)] {
		first := found[at][0]
		note := first.doc.Errorf("%s: unknown field, ignored%s", at.path, manifest.Suggest(first.object, at.path)).Error()
		if more := len(found[at]) - 1; more > 0 {
			note += "; likewise in " + printing.Count(more, "more object")
		}
		o.Notes = append(o.Notes, note)
	}
	if len(order) > mostNotes {
		o.Notes = append(o.Notes, "Ignored "+printing.Count(len(order)-mostNotes, "more unknown field")+".")
	}
}

// lastOfEachName sorts the entries. Of two with one name the later counts, as with kubectl apply.
func (o *Objects) lastOfEachName(entries []entry) []entry {
	latest := make(map[workloads.Name]entry, len(entries))
	var repeated []string
	for _, e := range entries {
		key := workloads.Name{Kind: kindOf(e.doc), Namespace: e.object.GetNamespace(), Name: e.object.GetName()}
		if earlier, taken := latest[key]; taken && e.object.GetGenerateName() == "" {
			repeated = append(repeated, fmt.Sprintf("%s (%s and %s)", e.doc.Object(), earlier.doc.Source, e.doc.Source))
		} else if taken {
			key.Name = fmt.Sprintf("%s-%d", key.Name, len(latest))
			e.object.SetName(key.Name)
		}
		latest[key] = e
	}
	if len(repeated) > 0 {
		o.Notes = append(o.Notes, "Defined more than once, and the last definition counts: "+printing.Some(repeated, 3)+".")
	}
	return slices.SortedFunc(maps.Values(latest), func(a, b entry) int { return byName(a.object, b.object) })
}

func byName[T metav1.Object](a, b T) int {
	return cmp.Or(strings.Compare(a.GetNamespace(), b.GetNamespace()), strings.Compare(a.GetName(), b.GetName()))
}

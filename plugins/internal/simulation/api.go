package simulation

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	mortisefake "github.com/mortise-autoscaler/mortise/api/v1alpha1/client/clientset/fake"
	"github.com/mortise-autoscaler/mortise/internal/fakeclient"
	"github.com/mortise-autoscaler/mortise/internal/timeline"
	"github.com/mortise-autoscaler/mortise/plugins/internal/features/prepaid"
)

const indexNode = "simulation/node"

// API is the objects of a simulated cluster.
type API struct {
	Pods         *Table[corev1.Pod, *corev1.Pod]
	Nodes        *Table[corev1.Node, *corev1.Node]
	Namespaces   *Table[corev1.Namespace, *corev1.Namespace]
	Volumes      *Table[corev1.PersistentVolume, *corev1.PersistentVolume]
	VolumeClaims *Table[corev1.PersistentVolumeClaim, *corev1.PersistentVolumeClaim]
	Budgets      *Table[policyv1.PodDisruptionBudget, *policyv1.PodDisruptionBudget]
	Deployments  *Table[appsv1.Deployment, *appsv1.Deployment]
	ReplicaSets  *Table[appsv1.ReplicaSet, *appsv1.ReplicaSet]
	StatefulSets *Table[appsv1.StatefulSet, *appsv1.StatefulSet]
	DaemonSets   *Table[appsv1.DaemonSet, *appsv1.DaemonSet]
	NodePools    *Table[v1alpha1.NodePool, *v1alpha1.NodePool]
	Claims       *Table[v1alpha1.NodeClaim, *v1alpha1.NodeClaim]
	Classes      *Table[v1alpha1.EC2NodeClass, *v1alpha1.EC2NodeClass]
	Slices       *Table[v1alpha1.CatalogSlice, *v1alpha1.CatalogSlice]
	Commitments  *Table[v1alpha1.Commitment, *v1alpha1.Commitment]

	// watches are the launcher's.
	watches
	tables     []anyTable
	byResource map[schema.GroupVersionResource]anyTable
	clock      clock.PassiveClock
	version    int
	// stopPod is for each pod that the API server is asked to evict or to delete.
	stopPod func(pod *corev1.Pod, isEviction bool) error
}

// newAPI returns an empty cluster.
func newAPI(clock clock.PassiveClock) *API {
	a := &API{clock: clock, watches: newWatches(nil), byResource: map[schema.GroupVersionResource]anyTable{}}
	core, apps := corev1.SchemeGroupVersion.WithResource, appsv1.SchemeGroupVersion.WithResource
	own := v1alpha1.SchemeGroupVersion.WithResource
	a.Namespaces, a.Nodes = newTable[corev1.Namespace](a, core("namespaces")), newTable[corev1.Node](a, core("nodes"))
	a.Volumes = newTable[corev1.PersistentVolume](a, core("persistentvolumes"))
	a.VolumeClaims = newTable[corev1.PersistentVolumeClaim](a, core("persistentvolumeclaims"))
	a.Budgets = newTable[policyv1.PodDisruptionBudget](a, policyv1.SchemeGroupVersion.WithResource("poddisruptionbudgets"))
	a.Deployments = newTable[appsv1.Deployment](a, apps("deployments"))
	a.ReplicaSets = newTable[appsv1.ReplicaSet](a, apps("replicasets"))
	a.StatefulSets = newTable[appsv1.StatefulSet](a, apps("statefulsets"))
	a.DaemonSets, a.Pods = newTable[appsv1.DaemonSet](a, apps("daemonsets")), newTable[corev1.Pod](a, core("pods"))
	a.NodePools, a.Claims = newTable[v1alpha1.NodePool](a, own("nodepools")), newTable[v1alpha1.NodeClaim](a, own("nodeclaims"))
	a.Classes = newTable[v1alpha1.EC2NodeClass](a, own("ec2nodeclasses"))
	a.Slices = newTable[v1alpha1.CatalogSlice](a, own("catalogslices"))
	a.Commitments = newTable[v1alpha1.Commitment](a, prepaid.Resource.GroupVersionResource)
	// An informer that has not started takes any new index.
	_ = a.Pods.AddIndexers(toolscache.Indexers{
		indexNode:         func(pod any) ([]string, error) { return []string{pod.(*corev1.Pod).Spec.NodeName}, nil },
		timeline.LabelApp: func(pod any) ([]string, error) { return []string{pod.(*corev1.Pod).Labels[timeline.LabelApp]}, nil },
	})
	return a
}

// clients are one program's.
type clients struct {
	kube    fakeclient.Clientset
	mortise *mortisefake.Clientset
}

// server answers a request.
type server func(clienttesting.Action) (runtime.Object, error)

func newClients(serve server) clients {
	c := clients{fakeclient.Clientset{Clientset: &fake.Clientset{}}, &mortisefake.Clientset{}}
	react := func(action clienttesting.Action) (bool, runtime.Object, error) {
		object, err := serve(action)
		return true, object, err
	}
	c.kube.AddReactor("*", "*", react)
	c.mortise.AddReactor("*", "*", react)
	return c
}

// forgetCalls drops the record that a fake client keeps of every call.
func (c clients) forgetCalls() {
	c.kube.ClearActions()
	c.mortise.ClearActions()
}

func (a *API) serve(action clienttesting.Action) (runtime.Object, error) {
	switch action.GetVerb() + " " + action.GetResource().Resource {
	case "list pods":
		return a.listPods(action.(clienttesting.ListAction).GetListRestrictions()), nil
	case "list nodeclaims":
		return &v1alpha1.NodeClaimList{Items: values(a.Claims.All())}, nil
	case "list nodepools":
		return &v1alpha1.NodePoolList{Items: values(a.NodePools.All())}, nil
	case "patch nodeclaims":
		return a.patchClaim(action.(clienttesting.PatchAction))
	case "create pods":
		if binding, isBinding := action.(clienttesting.CreateAction).GetObject().(*corev1.Binding); isBinding {
			return nil, a.bindPod(binding)
		}
		eviction := action.(clienttesting.CreateAction).GetObject().(*policyv1.Eviction)
		return nil, a.removePod(keyOf(eviction), eviction.DeleteOptions, true)
	case "delete pods":
		deletion := action.(clienttesting.DeleteAction)
		return nil, a.removePod(deletion.GetNamespace()+"/"+deletion.GetName(), new(deletion.GetDeleteOptions()), false)
	}
	_, object, err := clienttesting.ObjectReaction(tracker{API: a})(action)
	return object, err
}

func (a *API) bindPod(binding *corev1.Binding) error {
	if pod := a.Pods.Get(keyOf(binding)); pod == nil || pod.UID != binding.UID || pod.Spec.NodeName != "" {
		return apierrors.NewConflict(corev1.Resource("pods"), binding.Name, errors.New("it has gone, or has a node"))
	}
	a.Pods.change(a.Pods.Get(keyOf(binding)), func(pod *corev1.Pod) {
		pod.Spec.NodeName = binding.Target.Name
		pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, StartTime: &metav1.Time{Time: a.clock.Now()}}
	})
	return nil
}

// removePod is given the pod's UID, since a StatefulSet's successor has the same name.
func (a *API) removePod(key string, options *metav1.DeleteOptions, isEviction bool) error {
	if pod := a.Pods.Get(key); pod != nil && pod.UID == *options.Preconditions.UID {
		return a.stopPod(pod, isEviction)
	}
	return nil
}

func values[T any](pointers []*T) []T {
	all := make([]T, len(pointers))
	for i, each := range pointers {
		all[i] = *each
	}
	return all
}

// listPods serves the two lists that Mortise asks for: a node's, and a workload's.
func (a *API) listPods(restrictions clienttesting.ListRestrictions) *corev1.PodList {
	index := indexNode
	value, isByNode := restrictions.Fields.RequiresExactMatch("spec.nodeName")
	if !isByNode {
		index = timeline.LabelApp
		value, _ = restrictions.Labels.RequiresExactMatch(timeline.LabelApp)
	}
	return &corev1.PodList{Items: values(a.podsBy(index, value))}
}

// patchClaim spares a patch the claim's offerings and status, which would be most of a simulation's work.
func (a *API) patchClaim(patch clienttesting.PatchAction) (runtime.Object, error) {
	claim := a.Claims.Get(patch.GetName())
	if claim == nil {
		return nil, apierrors.NewNotFound(patch.GetResource().GroupResource(), patch.GetName())
	}
	type mutable struct {
		Spec struct {
			Seats                  []v1alpha1.Seat   `json:"seats"`
			Move                   *v1alpha1.Move    `json:"move"`
			TerminationGracePeriod v1alpha1.Duration `json:"terminationGracePeriod"`
		} `json:"spec"`
	}
	var before, after mutable
	before.Spec.Seats, before.Spec.Move = claim.Spec.Seats, claim.Spec.Move
	before.Spec.TerminationGracePeriod = claim.Spec.TerminationGracePeriod
	data, err := json.Marshal(before)
	if err == nil {
		data, err = jsonpatch.MergePatch(data, patch.GetPatch())
	}
	if err = cmp.Or(err, json.Unmarshal(data, &after)); err != nil {
		return nil, err
	}
	return a.Claims.change(claim, func(claim *v1alpha1.NodeClaim) {
		claim.Generation++
		claim.Spec.Seats, claim.Spec.Move = after.Spec.Seats, after.Spec.Move
		claim.Spec.TerminationGracePeriod = after.Spec.TerminationGracePeriod
	}), nil
}

// podsBy returns those that an index has under a value, in the order of their names.
func (a *API) podsBy(index, value string) []*corev1.Pod {
	// The only error is an unknown index.
	items, _ := a.Pods.GetIndexer().ByIndex(index, value)
	pods := make([]*corev1.Pod, len(items))
	for i, item := range items {
		pods[i] = item.(*corev1.Pod)
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	return pods
}

// tracker lets client-go's reactions, which apply patches, work on the tables. It has no lists or watches.
type tracker struct {
	clienttesting.ObjectTracker
	*API
}

func (t tracker) Get(
	resource schema.GroupVersionResource, namespace, name string, _ ...metav1.GetOptions,
) (runtime.Object, error) {
	return t.byResource[resource].get(toolscache.NewObjectName(namespace, name).String())
}

func (t tracker) Create(resource schema.GroupVersionResource, object runtime.Object, _ string, _ ...metav1.CreateOptions) error {
	return t.byResource[resource].add(object)
}

func (t tracker) Update(resource schema.GroupVersionResource, object runtime.Object, _ string, _ ...metav1.UpdateOptions) error {
	return t.byResource[resource].update(object)
}

func (t tracker) Patch(resource schema.GroupVersionResource, object runtime.Object, _ string, _ ...metav1.PatchOptions) error {
	return t.byResource[resource].update(object)
}

func (t tracker) Delete(resource schema.GroupVersionResource, namespace, name string, _ ...metav1.DeleteOptions) error {
	return t.byResource[resource].delete(toolscache.NewObjectName(namespace, name).String())
}

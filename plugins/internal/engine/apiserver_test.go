package engine_test

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	_ "k8s.io/kubernetes/pkg/apis/apps/install"
	_ "k8s.io/kubernetes/pkg/apis/core/install"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1/client/clientset"
	mortisefake "github.com/mortise-autoscaler/mortise/api/v1alpha1/client/clientset/fake"
	"github.com/mortise-autoscaler/mortise/internal/fakeclient"
)

// A fake watch panics when it is full.
func init() { watch.DefaultChanSize = 10_000 }

// apiServer is client-go's fakes, with what the engine needs of a real server: versions, finalizers, admission,
// bindings, evictions and pods that take time to stop.
type apiServer struct {
	kube     *fake.Clientset
	mortise  *mortisefake.Clientset
	optional *optionalAPI
	// builtIn and own are the stores of the two clientsets.
	builtIn, own *versioned

	mu sync.Mutex
	// refusesBindings fails each of them.
	refusesBindings bool
	// These are how long it takes to create a claim, to create a pod and to bind one.
	createTakes, podTakes, bindTakes time.Duration
	// admit may change or refuse an object that is being created.
	admit func(runtime.Object) error
	// evictions counts those of all pods, and evicted has the app of each pod that was evicted or preempted.
	evictions int
	evicted   []string
}

var podResource = corev1.SchemeGroupVersion.WithResource("pods")

func newAPIServer() *apiServer {
	s := &apiServer{kube: fake.NewSimpleClientset(), mortise: mortisefake.NewSimpleClientset(), optional: newOptionalAPI()}
	s.builtIn = &versioned{ObjectTracker: s.kube.Tracker(), admit: s.admitted}
	s.own = &versioned{ObjectTracker: s.mortise.Tracker(), admit: s.admitted}
	s.mortise.PrependReactor("*", "*", clienttesting.ObjectReaction(s.own))
	s.kube.PrependReactor("*", "*", clienttesting.ObjectReaction(s.builtIn))
	s.kube.PrependReactor("create", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		switch request := action.(clienttesting.CreateAction).GetObject().(type) {
		case *policyv1.Eviction:
			return true, nil, s.stop(request.Namespace, request.Name, true)
		case *corev1.Binding:
			return true, request, s.bind(request)
		}
		return false, nil, nil
	})
	s.kube.PrependReactor("delete", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, s.stop(action.GetNamespace(), action.(clienttesting.DeleteAction).GetName(), false)
	})
	s.kube.PrependReactor("list", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		node, isSelected := action.(clienttesting.ListAction).GetListRestrictions().Fields.RequiresExactMatch("spec.nodeName")
		_, list, err := clienttesting.ObjectReaction(s.builtIn)(action)
		if pods, ok := list.(*corev1.PodList); ok && isSelected {
			pods.Items = slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.Spec.NodeName != node })
		}
		return true, list, err
	})
	return s
}

func (s *apiServer) admitted(object runtime.Object) (err error) {
	if pod, isPod := object.(*corev1.Pod); isPod {
		pod.Status.Phase = corev1.PodPending
		classes := schedulingv1.SchemeGroupVersion.WithResource("priorityclasses")
		if class, err := s.builtIn.Get(classes, "", pod.Spec.PriorityClassName); err == nil {
			pod.Spec.Priority = &class.(*schedulingv1.PriorityClass).Value
		}
	}
	s.set(func() {
		if s.admit != nil {
			err = s.admit(object)
		}
	})
	return err
}

func (s *apiServer) bind(binding *corev1.Binding) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	object, err := s.builtIn.Get(podResource, binding.Namespace, binding.Name)
	if s.refusesBindings || err != nil {
		return cmp.Or[error](err, apierrors.NewTooManyRequests("try later", 1))
	}
	pod := object.(*corev1.Pod)
	pod.Spec.NodeName, pod.Status.NominatedNodeName = binding.Target.Name, ""
	podutil.UpdatePodCondition(&pod.Status, &corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue})
	return s.builtIn.Update(podResource, pod, pod.Namespace)
}

// stop deletes or evicts a pod. One that has a node is left for its kubelet to remove.
func (s *apiServer) stop(namespace, name string, isEviction bool) error {
	object, err := s.builtIn.Get(podResource, namespace, name)
	if err != nil || object.(*corev1.Pod).DeletionTimestamp != nil {
		return err
	}
	pod := object.(*corev1.Pod)
	if _, preempted := podutil.GetPodCondition(&pod.Status, corev1.DisruptionTarget); isEviction || preempted != nil {
		s.set(func() { s.evictions, s.evicted = s.evictions+1, append(s.evicted, pod.Labels["app"]) })
	}
	if pod.Spec.NodeName == "" {
		return s.builtIn.Delete(podResource, namespace, name)
	}
	pod.DeletionGracePeriodSeconds = pod.Spec.TerminationGracePeriodSeconds
	pod.DeletionTimestamp = &metav1.Time{Time: time.Now().Add(time.Duration(*pod.DeletionGracePeriodSeconds) * time.Second)}
	return s.builtIn.Update(podResource, pod, namespace)
}

func (s *apiServer) set(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

// clients returns the scheduler's and the controllers'. They dial nothing.
func (s *apiServer) clients() (kubernetes.Interface, clientset.Interface, *rest.Config) {
	kube := fakeclient.Clientset{Clientset: s.kube}
	config := kube.Config()
	config.Transport = s.optional
	return slowKube{kube, s}, slowClient{s.mortise, s}, config
}

// versioned gives objects the metadata that a server would, and refuses a write that is out of date.
type versioned struct {
	clienttesting.ObjectTracker
	admit func(runtime.Object) error

	mu      sync.Mutex
	version int
}

func (v *versioned) Create(resource schema.GroupVersionResource, object runtime.Object, namespace string, _ ...metav1.CreateOptions) error {
	if err := v.admit(object); err != nil {
		return err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.version++
	legacyscheme.Scheme.Default(object)
	created := object.(metav1.Object)
	created.SetName(cmp.Or(created.GetName(), fmt.Sprint(created.GetGenerateName(), v.version)))
	created.SetUID(types.UID(fmt.Sprint(created.GetName(), "-", v.version)))
	created.SetResourceVersion(strconv.Itoa(v.version))
	created.SetCreationTimestamp(metav1.Now().Rfc3339Copy())
	created.SetGeneration(1)
	return v.ObjectTracker.Create(resource, object, namespace)
}

func (v *versioned) Update(resource schema.GroupVersionResource, object runtime.Object, namespace string, _ ...metav1.UpdateOptions) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	after := object.(metav1.Object)
	stored, err := v.Get(resource, namespace, after.GetName())
	if err != nil {
		return err
	}
	if after.GetResourceVersion() != stored.(metav1.Object).GetResourceVersion() {
		return apierrors.NewConflict(resource.GroupResource(), after.GetName(), errors.New("it has changed"))
	}
	v.version++
	after.SetResourceVersion(strconv.Itoa(v.version))
	// Binding, which is all that changes a pod's spec here, does not count.
	if spec := reflect.ValueOf(object).Elem().FieldByName("Spec"); spec.IsValid() && resource.Resource != "pods" &&
		!equality.Semantic.DeepEqual(spec.Interface(), reflect.ValueOf(stored).Elem().FieldByName("Spec").Interface()) {
		after.SetGeneration(after.GetGeneration() + 1)
	}
	if after.GetDeletionTimestamp() != nil && len(after.GetFinalizers()) == 0 && resource != podResource {
		return v.ObjectTracker.Delete(resource, namespace, after.GetName())
	}
	return v.ObjectTracker.Update(resource, object, namespace)
}

func (v *versioned) Delete(resource schema.GroupVersionResource, namespace, name string, _ ...metav1.DeleteOptions) error {
	stored, err := v.Get(resource, namespace, name)
	if err != nil || len(stored.(metav1.Object).GetFinalizers()) == 0 {
		return v.ObjectTracker.Delete(resource, namespace, name)
	}
	object := stored.(metav1.Object)
	object.SetDeletionTimestamp(cmp.Or(object.GetDeletionTimestamp(), new(metav1.Now().Rfc3339Copy())))
	return v.Update(resource, stored, namespace)
}

func (v *versioned) Patch(resource schema.GroupVersionResource, object runtime.Object, namespace string, _ ...metav1.PatchOptions) error {
	return v.Update(resource, object, namespace)
}

func (v *versioned) Apply(resource schema.GroupVersionResource, patch runtime.Object, namespace string, _ ...metav1.PatchOptions) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.version++
	patch.(metav1.Object).SetResourceVersion(strconv.Itoa(v.version))
	return v.ObjectTracker.Apply(resource, patch, namespace)
}

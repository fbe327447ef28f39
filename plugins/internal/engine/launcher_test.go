package engine_test

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	mortiseinformers "github.com/mortise-autoscaler/mortise/api/v1alpha1/client/informers"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cache"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
	"github.com/mortise-autoscaler/mortise/test/kubelet"
	"github.com/mortise-autoscaler/mortise/test/scenario"
)

var zones = []string{"us-east-1a", "us-east-1b", "us-east-1c"}

// catalog is the m5 family and a few other types.
var catalog = sync.OnceValue(func() snapshot.Catalog {
	others := []string{"c5.large", "g4dn.xlarge", "g5.xlarge", "m6g.large", "m6i.large", "r5.large", "t3.large"}
	types := slices.DeleteFunc(slices.Clone(instance.Builtin()), func(t instance.Type) bool {
		return t.Family() != "m5" && !slices.Contains(others, t.Name)
	})
	return must(instance.NewProfile(nil)).Offline(types, instance.BuiltinRegion, zones)
})

// machine is an instance, whose node has its claim's name. A fault may change how it is to boot.
type machine struct {
	v1alpha1.ClaimOffering
	node     *corev1.Node
	bootTime time.Duration
	// failure is the reason that its claim gets at the deadline, if it is never to open.
	failure         string
	launched, ended time.Time
	isRegistered    bool
}

// launcher is the state of what plays the launcher and EC2. The API server's lock guards it.
type launcher struct {
	machines []*machine
	// fault is applied to each new machine, and lacks says what EC2 has no capacity for.
	fault                   func(*machine)
	lacks                   func(offering v1alpha1.ClaimOffering, running int) bool
	isHalted, forbidsDrains bool
}

// inject replaces the fault of the machines that are launched from now on.
func (w *world) inject(fault func(*machine)) { w.set(func() { w.launcher.fault = fault }) }

func (w *world) haltLauncher(isHalted bool) { w.set(func() { w.launcher.isHalted = isHalted }) }

func (w *world) startLauncher(factory informers.SharedInformerFactory) {
	own, named := w.mortise.MortiseV1alpha1(), metav1.ObjectMeta{Name: "default"}
	class := scenario.Class("default")
	class.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, ObservedGeneration: 1}}
	class.Status.Catalog = &v1alpha1.CatalogStatus{NodePools: map[string]int64{}, Slices: 1}
	w.apply(class, &v1alpha1.CatalogSlice{ObjectMeta: named, Spec: v1alpha1.CatalogSliceSpec{NodeClass: "default", InstanceTypes: catalog()}})

	ownFactory := mortiseinformers.NewSharedInformerFactory(w.mortise, 0)
	watched := ownFactory.Mortise().V1alpha1()
	must(w, errors.Join(
		cache.OnChange(factory.Core().V1().Pods().Informer(), w.runPod),
		cache.OnChange(watched.NodePools().Informer(), func(before, after *v1alpha1.NodePool) {
			if after != nil && (before == nil || before.Generation != after.Generation) {
				update(w, own.EC2NodeClasses(), "default", func(class *v1alpha1.EC2NodeClass) {
					class.Status.Catalog.NodePools[after.Name] = after.Generation
				})
			}
		}),
		cache.OnChange(watched.NodeClaims().Informer(), func(before, _ *v1alpha1.NodeClaim) {
			if before == nil {
				w.launches.Add(1)
			}
		}),
	))
	ownFactory.Start(w.ctx.Done())
	go wait.UntilWithContext(w.ctx, func(context.Context) {
		claims := must(watched.NodeClaims().Lister().List(labels.Everything()))
		slices.SortFunc(claims, func(a, b *v1alpha1.NodeClaim) int { return strings.Compare(a.Name, b.Name) })
		for _, claim := range claims {
			w.tend(claim)
		}
	}, time.Second/2)
}

// tend takes a claim one step further.
func (w *world) tend(claim *v1alpha1.NodeClaim) {
	var l launcher
	w.set(func() { l = w.launcher })
	m := w.machineOf(claim.Name)
	timeout, _ := claim.Spec.StartupTimeout.Or(v1alpha1.DefaultStartupTimeout).Finite()
	// Daemons have this long on the cordoned node.
	const opening = 2 * time.Second
	switch {
	case l.isHalted:
	case claim.DeletionTimestamp != nil:
		w.drain(claim, l.forbidsDrains)
	case snapshot.Failure(claim) != nil || meta.IsStatusConditionTrue(claim.Status.Conditions, v1alpha1.ConditionOpened):
	case m == nil:
		w.launch(claim, l)
	case m.failure != "":
		if time.Since(claim.CreationTimestamp.Time) >= timeout {
			w.setCondition(claim.Name, v1alpha1.ConditionLaunchFailed, m.failure)
		}
	case !m.isRegistered && time.Since(m.launched) >= m.bootTime-opening:
		w.set(func() { m.isRegistered = true })
		must(w.kube.CoreV1().Nodes().Create(w.ctx, m.node, metav1.CreateOptions{}))
		w.changeClaim(claim.Name, func(claim *v1alpha1.NodeClaim) { claim.Status.NodeName = claim.Name })
		w.setCondition(claim.Name, v1alpha1.ConditionRegistered, "")
	case time.Since(m.launched) >= m.bootTime:
		w.changeNode(claim.Name, func(node *corev1.Node) { node.Spec.Unschedulable, node.Annotations = false, nil })
		w.setCondition(claim.Name, v1alpha1.ConditionOpened, "")
	}
}

// launch starts the first of a claim's offerings that EC2 has.
func (w *world) launch(claim *v1alpha1.NodeClaim, l launcher) {
	isLacking := func(o v1alpha1.ClaimOffering) bool { return l.lacks != nil && l.lacks(o, len(w.running())) }
	stocked := slices.DeleteFunc(slices.Clone(claim.Spec.Offerings), isLacking)
	if len(stocked) == 0 {
		w.changeOfferings(func(instanceType string, o *v1alpha1.Offering) {
			if isLacking(v1alpha1.ClaimOffering{InstanceType: instanceType, Zone: o.Zone, CapacityType: o.CapacityType}) {
				o.Available, o.Reason = false, v1alpha1.ReasonNoCapacity
			}
		})
		w.setCondition(claim.Name, v1alpha1.ConditionLaunchFailed, v1alpha1.ReasonNoCapacity)
		return
	}
	got := stocked[0]
	published := must(w.mortise.MortiseV1alpha1().CatalogSlices().Get(w.ctx, "default", metav1.GetOptions{}))
	claim = w.changeClaim(claim.Name, func(claim *v1alpha1.NodeClaim) {
		s := &claim.Status
		if offering := snapshot.Catalog(published.Spec.InstanceTypes).Offering(got); offering != nil {
			s.ReclaimTime = offering.ReclaimTime
		}
		s.InstanceType, s.Zone, s.CapacityType, s.Price = got.InstanceType, got.Zone, got.CapacityType, got.Price
		s.InstanceID, s.ReservationID = "i-"+claim.Name, got.ReservationID
		meta.SetStatusCondition(&s.Conditions, metav1.Condition{Type: v1alpha1.ConditionLaunched, Status: metav1.ConditionTrue})
	})
	node := snapshot.Expected(claim, published.Spec.InstanceTypes, nil).Info.Node().DeepCopy()
	maps.Copy(node.Labels, claim.Labels)
	maps.Copy(node.Labels, map[string]string{
		v1alpha1.LabelNodeClaim: claim.Name, v1alpha1.LabelNodePool: claim.Spec.NodePool, v1alpha1.LabelManaged: "true",
	})
	node.Spec.ProviderID, node.Spec.Unschedulable = "aws:///"+got.Zone+"/i-"+claim.Name, true
	node.Annotations = map[string]string{v1alpha1.AnnotationOpening: "true"}
	node.Spec.Taints = append(node.Spec.Taints, claim.Spec.StartupTaints...)
	m := &machine{ClaimOffering: got, node: node, bootTime: bootTime, launched: time.Now()}
	if l.fault != nil {
		l.fault(m)
	}
	w.set(func() { w.launcher.machines = append(w.launcher.machines, m) })
}

// drain evicts all of a node's pods at once, and then terminates it. The real drain has tests of its own.
func (w *world) drain(claim *v1alpha1.NodeClaim, isForbidden bool) {
	isEmpty := true
	for _, pod := range w.pods() {
		if pod.Spec.NodeName != claim.Name || daemons.Is(&pod) {
			continue
		}
		if isEmpty = false; pod.DeletionTimestamp == nil {
			if isForbidden {
				w.Errorf("node %s was taken away with pod %s on it", claim.Name, pod.Name)
			}
			w.taint(claim.Name, v1alpha1.TaintLeaving)
			// It fails if the pod has just changed, and is then tried again.
			_ = w.stop(pod.Namespace, pod.Name, true)
		}
	}
	if isEmpty {
		w.terminate(claim.Name)
	}
}

// terminate ends a claim's instance at once, and whatever ran on it.
func (w *world) terminate(name string) {
	if m := w.machineOf(name); m != nil {
		w.set(func() { m.ended = time.Now() })
	}
	// Each of these may have gone, and a claim that was cancelled has no node.
	_ = w.kube.CoreV1().Nodes().Delete(w.ctx, name, metav1.DeleteOptions{})
	for _, pod := range w.pods() {
		if pod.Spec.NodeName == name {
			_ = w.builtIn.Delete(podResource, pod.Namespace, pod.Name)
		}
	}
	_ = w.mortise.MortiseV1alpha1().NodeClaims().Delete(w.ctx, name, metav1.DeleteOptions{})
	w.changeClaim(name, func(claim *v1alpha1.NodeClaim) { claim.Finalizers = nil })
}

// runPod is the kubelet. It knows two of the sandbox's annotations.
func (w *world) runPod(before, after *corev1.Pod) {
	if after == nil || after.Spec.NodeName == "" {
		return
	}
	later := func(annotation string, length time.Duration, do func()) {
		if text := after.Annotations[annotation]; text != "never" {
			time.AfterFunc(must(time.ParseDuration(cmp.Or(text, length.String()))), do)
		}
	}
	if before == nil || before.Spec.NodeName == "" {
		later(kubelet.AnnotationReadyAfter, readyTime, func() { w.makeReady(after) })
	}
	if after.DeletionTimestamp != nil && before.DeletionTimestamp == nil {
		// Its node may have gone first.
		later(kubelet.AnnotationStopAfter, stopTime, func() { _ = w.builtIn.Delete(podResource, after.Namespace, after.Name) })
	}
}

func (w *world) makeReady(pod *corev1.Pod) {
	update(w, w.kube.CoreV1().Pods(pod.Namespace), pod.Name, func(pod *corev1.Pod) {
		pod.Status.Phase, pod.Status.StartTime = corev1.PodRunning, new(metav1.Now())
		podutil.UpdatePodCondition(&pod.Status, &corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue})
	})
}

func (w *world) changeClaim(name string, change func(*v1alpha1.NodeClaim)) *v1alpha1.NodeClaim {
	return update(w, w.mortise.MortiseV1alpha1().NodeClaims(), name, change)
}

// setCondition makes one of the launcher's conditions True.
func (w *world) setCondition(claim, kind, reason string) {
	w.changeClaim(claim, func(claim *v1alpha1.NodeClaim) {
		meta.SetStatusCondition(&claim.Status.Conditions, metav1.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: reason})
	})
}

func (w *world) changeOfferings(change func(instanceType string, offering *v1alpha1.Offering)) {
	update(w, w.mortise.MortiseV1alpha1().CatalogSlices(), "default", func(slice *v1alpha1.CatalogSlice) {
		for _, listed := range slice.Spec.InstanceTypes {
			for i := range listed.Offerings {
				change(listed.Name, &listed.Offerings[i])
			}
		}
	})
}

func (w *world) changeNode(name string, change func(*corev1.Node)) {
	update(w, w.kube.CoreV1().Nodes(), name, change)
}

func noSchedule(key string) corev1.Taint {
	return corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule}
}

func (w *world) taint(name, key string) {
	w.untaint(name, key, noSchedule(key))
}

// untaint takes a taint off a node, and puts any others in its place.
func (w *world) untaint(name, key string, others ...corev1.Taint) {
	w.changeNode(name, func(node *corev1.Node) {
		node.Spec.Taints = append(slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key }), others...)
	})
}

// setHealthy does what a kubelet and the node controller do when a node breaks or recovers.
func (w *world) setHealthy(name string, isHealthy bool) {
	ready, taints := corev1.ConditionTrue, []corev1.Taint(nil)
	if !isHealthy {
		ready, taints = corev1.ConditionFalse, append(taints, noSchedule(corev1.TaintNodeNotReady))
	}
	w.changeNode(name, func(node *corev1.Node) {
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready, LastTransitionTime: metav1.Now()}}
	})
	w.untaint(name, corev1.TaintNodeNotReady, taints...)
}

func (w *world) machineOf(claim string) (found *machine) {
	w.set(func() {
		if i := slices.IndexFunc(w.launcher.machines, func(m *machine) bool { return m.node.Name == claim }); i >= 0 {
			found = w.launcher.machines[i]
		}
	})
	return found
}

// machines returns all that there have been, oldest first.
func (w *world) machines() (all []machine) {
	w.set(func() {
		for _, m := range w.launcher.machines {
			all = append(all, *m)
		}
	})
	return all
}

// running returns the machines that are on the bill.
func (w *world) running() []machine {
	return slices.DeleteFunc(w.machines(), func(m machine) bool { return !m.ended.IsZero() })
}

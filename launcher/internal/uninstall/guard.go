// Package uninstall keeps the admission policy that refuses Mortise's own deletion for as long as there may be instances.
package uninstall

import (
	"context"
	"errors"
	"slices"
	"sync"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/informers"
	admissioninformers "k8s.io/client-go/informers/admissionregistration/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
)

// guardName is that of the policy and of its binding in manifests/base/uninstall-guard.yaml.
const guardName = "mortise-uninstall-classes"

// Guard has a finalizer on the policy and its binding while a class exists. No policy
// can refuse the deletion of a policy, but one that waits for a finalizer stays in force.
type Guard struct {
	cluster  *kube.Cluster
	queue    *kube.Queue
	factory  informers.SharedInformerFactory
	policies admissioninformers.ValidatingAdmissionPolicyInformer
	bindings admissioninformers.ValidatingAdmissionPolicyBindingInformer

	// mu makes a caller of Sync wait for the writes that another has begun.
	mu sync.Mutex
}

// NewGuard returns a guard that follows the classes, the policy and its binding.
func NewGuard(cluster *kube.Cluster) (*Guard, error) {
	factory := informers.NewSharedInformerFactoryWithOptions(cluster.Kube, 0,
		informers.WithTweakListOptions(func(options *metav1.ListOptions) {
			options.FieldSelector = fields.OneTermEqualSelector(metav1.ObjectNameField, guardName).String()
		}))
	admission := factory.Admissionregistration().V1()
	g := &Guard{
		cluster: cluster, queue: kube.NewQueue("uninstall-guard"), factory: factory,
		policies: admission.ValidatingAdmissionPolicies(), bindings: admission.ValidatingAdmissionPolicyBindings(),
	}
	wake := func() { g.queue.Add(guardName) }
	return g, errors.Join(
		kube.Watch(cluster.Classes, func(_, _ *v1alpha1.EC2NodeClass) { wake() }),
		kube.Watch(g.policies.Informer(), func(_, _ *admissionv1.ValidatingAdmissionPolicy) { wake() }),
		kube.Watch(g.bindings.Informer(), func(_, _ *admissionv1.ValidatingAdmissionPolicyBinding) { wake() }),
	)
}

// Run keeps the finalizers right until the context ends.
func (g *Guard) Run(ctx context.Context) {
	g.factory.StartWithContext(ctx)
	g.queue.Run(ctx, 1, func(ctx context.Context, _ string) error { return g.Sync(ctx) })
}

// Sync adds or removes the finalizers. Call it before a class goes: after the last, the launcher may be deleted at once.
func (g *Guard) Sync(ctx context.Context) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	needed := slices.ContainsFunc(g.cluster.AllClasses(), func(class *v1alpha1.EC2NodeClass) bool {
		return !g.cluster.CanGo(class)
	})
	policy, err := g.policies.Lister().Get(guardName)
	if err != nil {
		return kube.IgnoreGone(err)
	}
	client := g.cluster.Kube.AdmissionregistrationV1()
	// The API server lets us change a binding only while its policy exists, so the policy is held first and let go last.
	if needed {
		if held, err := settle(ctx, client.ValidatingAdmissionPolicies(), policy, true); !held {
			return err
		}
	}
	if binding, err := g.bindings.Lister().Get(guardName); err == nil {
		if settled, err := settle(ctx, client.ValidatingAdmissionPolicyBindings(), binding, needed); !settled {
			return err
		}
	}
	if needed {
		return nil
	}
	return kube.SetFinalizer(ctx, client.ValidatingAdmissionPolicies(), policy, false)
}

// settle reports whether the finalizer is as wanted. If the object has changed, its informer brings Sync back.
func settle[T metav1.Object](ctx context.Context, client kube.Patcher[T], object T, wanted bool) (bool, error) {
	if slices.Contains(object.GetFinalizers(), v1alpha1.Finalizer) == wanted {
		return true, nil
	}
	// Nothing can be added to an object that is being deleted.
	if wanted && object.GetDeletionTimestamp() != nil {
		return false, nil
	}
	return kube.ChangeFinalizer(ctx, client, object, wanted)
}

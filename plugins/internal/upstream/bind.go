package upstream

import (
	"context"
	"errors"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"
)

// WithDefiniteBindings returns a client whose bindings have a definite result, which is nil or a BindError.
func WithDefiniteBindings(client kubernetes.Interface) kubernetes.Interface {
	return definiteClient{client}
}

// BindError is a call to bind a pod that has failed. It says nothing against the node.
type BindError struct{ Err error }

func (e BindError) Error() string { return e.Err.Error() }

func (e BindError) Unwrap() error { return e.Err }

// These three lead to Bind.
type (
	definiteClient struct{ kubernetes.Interface }
	definiteCore   struct{ typedcorev1.CoreV1Interface }
	definitePods   struct{ typedcorev1.PodInterface }
)

func (c definiteClient) CoreV1() typedcorev1.CoreV1Interface {
	return definiteCore{c.Interface.CoreV1()}
}

func (c definiteCore) Pods(namespace string) typedcorev1.PodInterface {
	return definitePods{c.CoreV1Interface.Pods(namespace)}
}

func (p definitePods) Bind(ctx context.Context, binding *corev1.Binding, options metav1.CreateOptions) error {
	if err := p.bind(ctx, binding, options); err != nil {
		return BindError{err}
	}
	return nil
}

// bind finds out what became of a binding that got no clear answer. On an error the
// scheduler frees the pod's room, and until its watch says otherwise would give that to another.
func (p definitePods) bind(ctx context.Context, binding *corev1.Binding, options metav1.CreateOptions) error {
	err := p.PodInterface.Bind(ctx, binding, options)
	// A conflict can be client-go's own repeat meeting the first try.
	status, isAnswer := errors.AsType[*apierrors.StatusError](err)
	if err == nil || (isAnswer && status.Status().Code < http.StatusInternalServerError && !apierrors.IsConflict(err)) {
		return err
	}
	// The first pause lets a call that is still under way arrive. If the context ends, the error stands.
	_ = wait.PollUntilContextCancel(ctx, 500*time.Millisecond, false, func(ctx context.Context) (bool, error) {
		pod, readErr := p.Get(ctx, binding.Name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(readErr):
		case readErr != nil:
			klog.FromContext(ctx).Error(readErr, "Could not find out yet whether a pod was bound", "pod", klog.KObj(binding))
			return false, nil
		case pod.UID == binding.UID && pod.Spec.NodeName == binding.Target.Name:
			err = nil
		}
		return true, nil
	})
	return err
}

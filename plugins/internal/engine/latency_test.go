package engine_test

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	mortisefake "github.com/mortise-autoscaler/mortise/api/v1alpha1/client/clientset/fake"
	typedmortise "github.com/mortise-autoscaler/mortise/api/v1alpha1/client/clientset/typed/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/fakeclient"
)

// These types lead to the calls that a test can slow down, which cannot wait in a reactor since that holds a lock.
type (
	slowClient struct {
		*mortisefake.Clientset
		server *apiServer
	}
	slowGroup struct {
		typedmortise.MortiseV1alpha1Interface
		server *apiServer
	}
	slowClaims struct {
		typedmortise.NodeClaimInterface
		server *apiServer
	}
	slowKube struct {
		fakeclient.Clientset
		server *apiServer
	}
	slowCore struct {
		typedcorev1.CoreV1Interface
		server *apiServer
	}
	slowPods struct {
		typedcorev1.PodInterface
		server *apiServer
	}
)

func (s *apiServer) sleep(takes *time.Duration) {
	var length time.Duration
	s.set(func() { length = *takes })
	time.Sleep(length)
}

func (c slowClient) MortiseV1alpha1() typedmortise.MortiseV1alpha1Interface {
	return slowGroup{c.Clientset.MortiseV1alpha1(), c.server}
}

func (g slowGroup) NodeClaims() typedmortise.NodeClaimInterface {
	return slowClaims{g.MortiseV1alpha1Interface.NodeClaims(), g.server}
}

func (c slowClaims) Create(ctx context.Context, claim *v1alpha1.NodeClaim, options metav1.CreateOptions) (*v1alpha1.NodeClaim, error) {
	c.server.sleep(&c.server.createTakes)
	return c.NodeClaimInterface.Create(ctx, claim, options)
}

func (k slowKube) CoreV1() typedcorev1.CoreV1Interface {
	return slowCore{k.Clientset.CoreV1(), k.server}
}

func (c slowCore) Pods(namespace string) typedcorev1.PodInterface {
	return slowPods{c.CoreV1Interface.Pods(namespace), c.server}
}

func (p slowPods) Create(ctx context.Context, pod *corev1.Pod, options metav1.CreateOptions) (*corev1.Pod, error) {
	p.server.sleep(&p.server.podTakes)
	return p.PodInterface.Create(ctx, pod, options)
}

func (p slowPods) Bind(ctx context.Context, binding *corev1.Binding, options metav1.CreateOptions) error {
	p.server.sleep(&p.server.bindTakes)
	return p.PodInterface.Bind(ctx, binding, options)
}

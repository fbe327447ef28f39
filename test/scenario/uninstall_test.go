package scenario

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

const (
	definitionsPath = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	classGuard      = "mortise-uninstall-classes"
)

// The steps are those of docs/install.md for pods that do not matter.
func TestUninstallingLeavesNoInstanceAndNoFinalizer(t *testing.T) {
	c := Start(t, Options{})
	ctx, everything, rest := t.Context(), metav1.ListOptions{}, c.Kube.CoreV1().RESTClient()
	installation := kustomize(t, exampleOverlay, allWorkloads)
	c.ApplyYAML(installation)
	budget := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: selectApp("web"), MinAvailable: new(intstr.FromInt32(1))},
	}
	c.Apply(Class("default"), Pool("default", "m5.large"), DaemonSet("logs", "10m", "8Mi"), Deployment("web", 2, "1", "1Gi", OnePerNode()), budget)
	c.AwaitRunning("web", 2)
	c.Must(c.Fault("never-join", "*"))
	c.Scale("web", 3)
	c.Eventually("a third instance is starting", func() error { return Expect(len(c.LiveInstances()) == 3, "it is not") })

	guarded := []string{
		"/api/v1/namespaces/mortise-system",
		"/api/v1/namespaces/mortise-system/serviceaccounts/mortise-launcher",
		"/apis/apps/v1/namespaces/mortise-system/deployments/mortise-launcher",
		"/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/mortise-scheduler",
		definitionsPath + "/nodeclaims.mortise.dev",
	}
	for name := range ofKind[corev1.ConfigMap](t, installation, "ConfigMap") {
		guarded = append(guarded, "/api/v1/namespaces/mortise-system/configmaps/"+name)
	}
	guards := func(blocker string) func() error {
		return func() error {
			for _, path := range guarded {
				err := rest.Delete().AbsPath(path).Param("dryRun", metav1.DryRunAll).Do(ctx).Error()
				if refused := apierrors.IsForbidden(err) && strings.Contains(err.Error(), blocker+" still exists"); blocker == "" && err != nil || blocker != "" && !refused {
					return fmt.Errorf("deleting %s gives the error %w", path, err)
				}
			}
			return nil
		}
	}
	c.Eventually("the installation cannot be deleted first", guards(" default"))

	t.Log("However often the whole installation is deleted, what ends instances stays.")
	c.Eventually("the launcher holds the guard", func() error {
		admission := c.Kube.AdmissionregistrationV1()
		policy, policyErr := admission.ValidatingAdmissionPolicies().Get(ctx, classGuard, metav1.GetOptions{})
		binding, bindingErr := admission.ValidatingAdmissionPolicyBindings().Get(ctx, classGuard, metav1.GetOptions{})
		c.Must(errors.Join(policyErr, bindingErr))
		return Expect(len(policy.Finalizers) > 0 && len(binding.Finalizers) > 0, "it does not")
	})
	objects := decodeAll(t, installation)
	deleteAll := func() {
		for _, object := range objects {
			if err := c.Applier.Delete(ctx, object); !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
				c.Must(err)
			}
		}
	}
	deleteAll()
	// The API server reads its policies once a second.
	c.Consistently("the installation is guarded", 2*time.Second, func() error {
		deleteAll()
		return guards(" default")()
	})
	c.ApplyYAML(installation)

	c.Must(c.Mortise.NodePools().DeleteCollection(ctx, metav1.DeleteOptions{}, everything))
	c.Eventually("the scheduler has seen that", func() error {
		return checkCondition(c.NodePool("default").Status.Conditions, v1alpha1.ConditionReady, metav1.ConditionFalse, []string{"Deleting"})
	})
	c.Must(c.Mortise.NodeClaims().DeleteCollection(ctx, metav1.DeleteOptions{}, everything))
	c.Must(c.Mortise.EC2NodeClasses().DeleteCollection(ctx, metav1.DeleteOptions{}, everything))
	c.Eventually("only the node that the budget keeps is left", func() error { return Expect(len(c.Claims()) == 1, "%d are", len(c.Claims())) })
	awaitCLI(c, "explain", "PodDisruptionBudget", "default/web")
	c.Must(guards(" default")())

	c.Delete(budget)
	c.AwaitEmpty()
	c.Eventually("the installation can be deleted", guards(""))
	c.Must(c.CheckLaunched("m5.large", "m5.large", "m5.large"))
	c.Must(c.Halt(Scheduler))
	c.Must(c.Halt(Launcher))
	deleteAll()
	// An object of Mortise's that had kept a finalizer would keep its definition.
	c.Eventually("nothing of the installation is left", func() error {
		for _, object := range objects {
			if err := c.Applier.Delete(ctx, object); !apierrors.IsNotFound(err) {
				return errors.Join(fmt.Errorf("%s is", object.(metav1.Object).GetName()), err)
			}
		}
		return nil
	})
}

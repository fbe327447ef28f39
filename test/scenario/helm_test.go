package scenario

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/manual"
)

const chartDir = manifestsDir + "/helm/mortise"

// startWithHelm returns a cluster, and a function that runs Helm on it.
func startWithHelm(t *testing.T, options Options) (*Cluster, func(args ...string) error) {
	program := os.Getenv("MORTISE_TEST_HELM")
	if program == "" {
		t.Skip("make test-helm installs Helm for this test")
	}
	c, home := Start(t, options), t.TempDir()
	return c, func(args ...string) error {
		command := exec.CommandContext(t.Context(), program, append(args, "--namespace", systemName)...)
		command.Env = []string{"HOME=" + home, "KUBECONFIG=" + c.Kubeconfig()}
		output, err := command.CombinedOutput()
		if err != nil {
			return fmt.Errorf("helm %s: %w: %s", args[0], err, output)
		}
		return nil
	}
}

// installArgs install or upgrade a chart with the values of docs/install.md.
func installArgs(t *testing.T, chart string, flags ...string) []string {
	values := filepath.Join(t.TempDir(), "values.yaml")
	if err := os.WriteFile(values, []byte(manual.YAML(t, "docs/install.md", "clusterName:")), 0o600); err != nil {
		t.Fatal(err)
	}
	return append([]string{"upgrade", "--install", "mortise", chart, "--create-namespace", "--values", values}, flags...)
}

func (c *Cluster) definition(name string) (string, error) {
	text, err := c.Kube.CoreV1().RESTClient().Get().AbsPath(definitionsPath, name).DoRaw(c.T.Context())
	return string(text), err
}

func TestHelmInstallsOnAnEmptyClusterAndUpgradesTheCRDs(t *testing.T) {
	c, helm := startWithHelm(t, Options{NoScheduler: true, NoLauncher: true})
	definePrometheusKinds(c)
	base := append(decodeAll(t, kustomize(t, "base")),
		decodeAll(t, manual.Read(t, "manifests/components/requests/autoscaling.x-k8s.io_provisioningrequests.yaml"))...)
	c.Eventually("what the sandbox installs has gone", func() (left error) {
		for _, object := range base {
			if err := c.Applier.Delete(t.Context(), object); !apierrors.IsNotFound(err) {
				left = fmt.Errorf("deleting %s gives the error %w", object.(metav1.Object).GetName(), err)
			}
		}
		return left
	})

	const newName, oldName = "mpool", "oldpool"
	older := t.TempDir()
	c.Must(os.CopyFS(older, os.DirFS(chartDir)))
	const pools = "base/crds/mortise.dev_nodepools.yaml"
	oldDefinition := strings.Replace(manual.Read(t, "manifests/"+pools), "- "+newName+"\n", "- "+oldName+"\n", 1)
	c.Must(os.WriteFile(filepath.Join(older, "files", pools), []byte(oldDefinition), 0o600))
	c.Must(helm(installArgs(t, older)...))
	got, err := c.definition("nodepools.mortise.dev")
	c.Must(Expect(err == nil && strings.Contains(got, oldName), "The older chart's CRD is not there: %v", err))

	everything := "components.allWorkloads=true,components.karpenterFence=true,components.gangs=true," +
		"components.headroom=true,components.requests=true,components.largeCluster=true,components.monitoring=true,scheduler.config.parallelism=4"
	c.Must(helm(installArgs(t, chartDir, "--set", everything)...))
	c.Eventually("the CRD is the newer chart's", func() error {
		got, err := c.definition("nodepools.mortise.dev")
		return Expect(err == nil && !strings.Contains(got, oldName), "it is not: %v", err)
	})
	for _, name := range []string{"mortise-scheduler", "mortise-launcher"} {
		c.Eventually(name+" has pods of its new template", func() error {
			got, err := c.Kube.AppsV1().Deployments(systemName).Get(t.Context(), name, metav1.GetOptions{})
			c.Must(err)
			return Expect(got.Status.ObservedGeneration > 1 && got.Status.UpdatedReplicas > 0, "its status is %+v", got.Status)
		})
	}
	optIn(c, metav1.NamespaceDefault)
	c.awaitAdmission(Pod("probe", "1", "1Gi", namesNoScheduler), v1alpha1.SchedulerName, true)

	t.Log("Uninstalling keeps the CRDs, and the next installation takes them over.")
	c.Must(helm("uninstall", "mortise"))
	for _, name := range []string{"nodepools.mortise.dev", "nodeclaims.mortise.dev", "podgroups.scheduling.x-k8s.io"} {
		got, err := c.definition(name)
		c.Must(Expect(err == nil && !strings.Contains(got, `"deletionTimestamp":"`), "%s has gone: %v", name, err))
	}
	c.Must(helm(installArgs(t, chartDir)...))
}

func TestHelmUninstallsOnlyOnceNoInstanceIsLeft(t *testing.T) {
	c, helm := startWithHelm(t, Options{})
	ctx, everything := t.Context(), metav1.ListOptions{}
	// The sandbox has applied the CRDs and roles. Helm 4 must take their fields over too.
	adopt := []string{"--take-ownership"}
	if helm("upgrade", "--force-conflicts", "--help") == nil {
		adopt = append(adopt, "--force-conflicts")
	}
	c.Must(helm(installArgs(t, chartDir, adopt...)...))
	c.Apply(Class("default"), Pool("default", "m5.large"), Deployment("web", 1, "1", "1Gi"))
	c.AwaitRunning("web", 1)

	inventory := func() (ids []types.UID) {
		selector := metav1.ListOptions{LabelSelector: "app.kubernetes.io/part-of=mortise"}
		budgets, err := c.Kube.PolicyV1().PodDisruptionBudgets(systemName).List(ctx, selector)
		c.Must(err)
		roles, err := c.Kube.RbacV1().ClusterRoles().List(ctx, selector)
		c.Must(err)
		for _, budget := range budgets.Items {
			ids = append(ids, budget.UID)
		}
		for _, role := range roles.Items {
			ids = append(ids, role.UID)
		}
		return ids
	}
	installed := inventory()
	isRefused := func() {
		t.Helper()
		c.Eventually("the API server enforces the check", func() error {
			check := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "mortise-uninstall-check"}}
			_, err := c.Kube.CoreV1().ConfigMaps(systemName).Create(ctx, check, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			return Expect(apierrors.IsForbidden(err), "the check gives the error %v", err)
		})
		err := helm("uninstall", "mortise")
		c.Must(Expect(err != nil && strings.Contains(err.Error(), " default still exists"), "Uninstalling gives the error %v", err))
		c.Must(Expect(len(installed) > 0 && slices.Equal(inventory(), installed), "A refused uninstallation deleted something"))
	}
	isRefused()

	t.Log("The release can be kept, and upgraded, with its node untouched.")
	c.Must(helm("rollback", "mortise", "1"))
	c.Must(helm(installArgs(t, chartDir, "--set", "image.tag=v0.2.0")...))
	c.Must(c.CheckRunning("web", 1))

	c.Scale("web", 0)
	c.Must(c.Mortise.NodePools().DeleteCollection(ctx, metav1.DeleteOptions{}, everything))
	c.Must(c.Mortise.NodeClaims().DeleteCollection(ctx, metav1.DeleteOptions{}, everything))
	c.AwaitEmpty()
	isRefused()
	c.Must(c.Mortise.EC2NodeClasses().DeleteCollection(ctx, metav1.DeleteOptions{}, everything))
	c.Eventually("the launcher has let the guard go", func() error {
		policy, err := c.Kube.AdmissionregistrationV1().ValidatingAdmissionPolicies().Get(ctx, classGuard, metav1.GetOptions{})
		c.Must(err)
		classes, err := c.Mortise.EC2NodeClasses().List(ctx, everything)
		c.Must(err)
		return Expect(len(policy.Finalizers)+len(classes.Items) == 0, "it has not")
	})
	c.Must(c.Halt(Scheduler))
	c.Must(c.Halt(Launcher))
	c.Eventually("Helm uninstalls", func() error { return helm("uninstall", "mortise") })
	c.Must(c.CheckLaunched("m5.large"))
	policies, err := c.Kube.AdmissionregistrationV1().ValidatingAdmissionPolicies().List(ctx, everything)
	c.Must(err)
	c.Must(Expect(len(inventory())+len(policies.Items) == 0, "%d objects and %d policies are left", len(inventory()), len(policies.Items)))
}

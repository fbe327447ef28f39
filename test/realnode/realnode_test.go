//go:build realnode

package realnode

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/scenario"
)

const namespace = "mortise-system"

var programs = []string{"mortise-scheduler", "mortise-launcher"}

func TestMortiseRunsOnRealKubeletsAndBuysThem(t *testing.T) {
	c := startCluster(t)
	ended := c.watchEndings()

	t.Log("Two kubelets run the images.")
	c.Apply(networkDaemon(), agentDaemon())
	c.bootSystemNode(1)
	c.bootSystemNode(2)
	c.install()
	c.awaitPrograms()

	t.Log("A pending pod gets a kubelet that is configured by the launcher's user data.")
	deployment, service := web()
	pool := scenario.Pool("default", instanceType)
	pool.Spec.Template.Metadata.Labels = map[string]string{"example.com/team": "007", "node-role.kubernetes.io/worker": ""}
	c.Apply(scenario.Class("default"), pool, deployment, service, stubborn())
	first := c.awaitWorkloads()
	c.checkNode(first)
	oldWeb, oldStubborn := c.Pods("web")[0].Name, c.Pods("stubborn")[0].Name
	calls := c.startTraffic("web")

	t.Log("Leaders that get SIGTERM end cleanly, and others take over.")
	for _, program := range programs {
		leader := c.leaderOf(program)
		c.Must(c.Kube.CoreV1().Pods(namespace).Delete(t.Context(), leader, metav1.DeleteOptions{}))
		end := ended(leader)
		c.Must(scenario.Expect(end.ExitCode == 0, "%s ended with %+v", leader, end))
	}
	c.awaitPrograms()

	t.Log("New kubelet settings replace the node, and no call fails.")
	c.Apply(classWithKubeletSettings())
	c.Eventually("the first node has gone", func() error {
		return scenario.Expect(!slices.ContainsFunc(c.Claims(), func(claim v1alpha1.NodeClaim) bool { return claim.Name == first.Name }), "it has not")
	})
	c.checkNode(c.awaitWorkloads())
	newWeb := c.Pods("web")[0].Name
	c.Eventually("the new pod answers", func() error { return scenario.Expect(calls.answersOf(newWeb) > 0, "it has not") })
	calls.stop()
	t.Logf("The calls were answered by %v.", calls.answers)
	c.Must(errors.Join(append(calls.failures, scenario.Expect(calls.answers[oldWeb] > 0, "the old pod answered no call"))...))

	// Only a kubelet that is still running can report these.
	t.Log("The instance outlived its pods' grace periods.")
	finished, killed := ended(oldWeb), ended(oldStubborn)
	c.Must(scenario.Expect(finished.ExitCode == 0 && finished.Message == "finished after SIGTERM\n", "%s ended with %+v", oldWeb, finished))
	// Both times are rounded down to seconds.
	c.Must(scenario.Expect(killed.ExitCode == 137 && killed.afterDeletion >= (stubbornGrace-1)*time.Second, "%s ended with %+v", oldStubborn, killed))

	t.Log("Scaling to zero ends the instance, and leaves the other nodes alone.")
	c.Scale("web", 0)
	c.Scale("stubborn", 0)
	c.Eventually("only the two system nodes remain", func() error {
		instances, claims, nodes := len(c.LiveInstances()), len(c.Claims()), len(c.Nodes())
		return scenario.Expect(instances == 0 && claims == 0 && nodes == 2, "there are %d instances, %d claims and %d nodes", instances, claims, nodes)
	})
	c.Must(c.CheckLaunched(instanceType, instanceType))
	c.awaitPrograms()
	c.checkProgramLogs()
}

// classWithKubeletSettings has settings in each of the places that the launcher must reconcile.
func classWithKubeletSettings() *v1alpha1.EC2NodeClass {
	class := scenario.Class("default")
	class.Spec.Kubelet = &v1alpha1.Kubelet{
		MaxPods:                     new(int32(20)),
		KubeReserved:                map[string]string{"memory": "700Mi"},
		EvictionSoft:                map[string]string{"memory.available": "200Mi"},
		EvictionSoftGracePeriod:     map[string]string{"memory.available": "1m"},
		ImageGCHighThresholdPercent: new(int32(70)),
	}
	class.Spec.UserData = `
apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  kubelet:
    config:
      kubeReserved: {cpu: 150m, memory: 2Gi}
      systemReserved: {cpu: 500m, ephemeral-storage: 2Gi}
    flags:
    - --max-pods=50 --system-reserved=memory=300Mi
    - --eviction-hard=memory.available<150Mi
    - --register-with-taints=example.com/own=yes:PreferNoSchedule
`
	return class
}

// awaitPrograms waits until each program has two ready replicas and a leader. None may have been restarted.
func (c *cluster) awaitPrograms() {
	c.T.Helper()
	for _, program := range programs {
		c.Eventually(program+" has two ready pods, and one leads", func() error {
			pods, err := c.Kube.CoreV1().Pods(namespace).List(c.T.Context(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=" + program})
			c.Must(err)
			var ready []string
			for _, pod := range pods.Items {
				for _, status := range pod.Status.ContainerStatuses {
					c.Must(scenario.Expect(status.RestartCount == 0, "%s was restarted after %v", pod.Name, status.LastTerminationState.Terminated))
				}
				if podutil.IsPodReady(&pod) && pod.DeletionTimestamp == nil {
					ready = append(ready, pod.Name)
				}
			}
			leader := c.leaderOf(program)
			return scenario.Expect(len(ready) == 2 && slices.Contains(ready, leader), "%q are ready, and %q leads", ready, leader)
		})
	}
}

// leaderOf names the pod that holds a program's lease, if one does.
func (c *cluster) leaderOf(program string) string {
	lease, err := c.Kube.CoordinationV1().Leases(namespace).Get(c.T.Context(), program, metav1.GetOptions{})
	if err != nil {
		return ""
	}
	pod, _, _ := strings.Cut(*lease.Spec.HolderIdentity, "_")
	return pod
}

// awaitWorkloads returns the one claim, once its node runs the workloads and the daemons.
func (c *cluster) awaitWorkloads() v1alpha1.NodeClaim {
	c.T.Helper()
	c.AwaitReady("web", 1)
	c.AwaitReady("stubborn", 1)
	c.AwaitDaemons()
	var claims []v1alpha1.NodeClaim
	c.Eventually("one claim names its node", func() error {
		claims = c.Claims()
		return scenario.Expect(len(claims) == 1 && claims[0].Status.NodeName != "", "there are %d claims", len(claims))
	})
	return claims[0]
}

// checkProgramLogs looks for a right or a file that the manifests do not give.
func (c *cluster) checkProgramLogs() {
	logs, err := filepath.Glob(filepath.Join(c.dir, "machines/*/log/pods", namespace+"_*/*/*.log"))
	c.Must(errors.Join(err, scenario.Expect(len(logs) >= 2*len(programs), "the programs have only the logs %q", logs)))
	for _, log := range logs {
		text, err := os.ReadFile(log)
		c.Must(err)
		for line := range strings.Lines(string(text)) {
			if strings.Contains(line, "is forbidden") || strings.Contains(line, "read-only file system") {
				c.T.Errorf("%s: %s", log, line)
			}
		}
	}
}

// ending is how a deleted pod's container ended.
type ending struct {
	corev1.ContainerStateTerminated
	afterDeletion time.Duration
}

// watchEndings returns a function that waits for a kubelet to report the end of a deleted pod.
func (c *cluster) watchEndings() func(pod string) ending {
	var mutex sync.Mutex
	deleted, endings := map[string]time.Time{}, map[string]ending{}
	informer := coreinformers.NewPodInformer(c.Kube, metav1.NamespaceAll, 0, nil)
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: func(_, object any) {
		pod := object.(*corev1.Pod)
		if pod.DeletionTimestamp == nil {
			return
		}
		mutex.Lock()
		defer mutex.Unlock()
		if deleted[pod.Name].IsZero() {
			deleted[pod.Name] = pod.DeletionTimestamp.Add(-time.Duration(*pod.DeletionGracePeriodSeconds) * time.Second)
		}
		for _, status := range pod.Status.ContainerStatuses {
			if end := status.State.Terminated; end != nil {
				endings[pod.Name] = ending{*end, end.FinishedAt.Sub(deleted[pod.Name])}
			}
		}
	}})
	c.Must(err)
	go informer.RunWithContext(c.T.Context())
	return func(pod string) (end ending) {
		c.T.Helper()
		c.Eventually(fmt.Sprint(pod, " has ended"), func() error {
			mutex.Lock()
			defer mutex.Unlock()
			var hasEnded bool
			end, hasEnded = endings[pod]
			return scenario.Expect(hasEnded, "no kubelet has said so")
		})
		return end
	}
}

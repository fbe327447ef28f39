package scenario

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

func TestPendingPodsGetNodesAndEmptyNodesGo(t *testing.T) {
	c := Start(t, Options{})
	history := c.WatchPods()
	c.Apply(
		Class("default"), Require(Pool("default"), v1alpha1.LabelInstanceFamily, "c6i", "m6i", "r6i"),
		DaemonSet("network", "50m", "0", Tolerating("")), DaemonSet("logs", "100m", "200Mi"),
		DaemonSet("metrics", "200m", "256Mi", ScheduledBy(v1alpha1.SchedulerName)),
		Deployment("web", 9, "500m", "1Gi", SpreadOver(corev1.LabelTopologyZone)),
		Deployment("cache", 3, "1", "12Gi", OnePerNode()),
		Deployment("encoder", 5, "3", "2Gi"),
		Pod("huge", "900", "1Gi"),
		Pod("foreign", "100", "1Gi", ScheduledBy(corev1.DefaultSchedulerName)),
	)
	c.AwaitRunning("web", 9)
	c.AwaitRunning("cache", 3)
	c.AwaitRunning("encoder", 5)
	c.AwaitDaemons()
	c.AwaitEvent("huge", v1alpha1.ReasonNoInstanceTypeFits, "900")
	c.Eventually("every instance has been used", func() error { return history.CheckAllUsed(c.EC2.Instances()) })
	c.Must(c.CheckRunning("foreign", 0))
	c.Eventually("kubectl shows each claim's type, zone, price, node and state", c.checkClaimColumns)

	for _, name := range []string{"web", "cache", "encoder"} {
		c.Scale(name, 0)
	}
	c.AwaitEmpty()
	c.Must(history.CheckAllUsed(c.EC2.Instances()))
	c.Eventually("each termination is logged once", func() error {
		logged, want := strings.Count(c.LogTail(string(Launcher), math.MaxInt), "Terminated an instance"), len(c.EC2.Instances())
		return Expect(logged == want, "%d are logged for %d instances", logged, want)
	})
}

func (c *Cluster) checkClaimColumns() error {
	body, err := c.Mortise.RESTClient().Get().Resource("nodeclaims").
		SetHeader("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io").DoRaw(c.T.Context())
	var table metav1.Table
	if err := errors.Join(err, json.Unmarshal(body, &table)); err != nil {
		return err
	}
	for _, i := range c.LiveInstances() {
		want := fmt.Sprintln(i.Type, i.CapacityType, i.Zone, i.Price, i.PrivateDNSName, "Running")
		if !slices.ContainsFunc(table.Rows, func(row metav1.TableRow) bool {
			return strings.Contains(fmt.Sprintln(row.Cells...), strings.TrimSpace(want))
		}) {
			return fmt.Errorf("no row has %q", want)
		}
	}
	return nil
}

func TestKillsInMidLaunchAndLostNodesCostNoExtraInstance(t *testing.T) {
	options := Options{}
	options.Quirks.InstanceDelay = 8 * time.Second
	c := Start(t, options)
	pool := Pool("default", "m5.large")
	pool.Spec.Template.Metadata.Labels = map[string]string{"team": "web"}
	c.Must(c.Fault("hold-replies", "CreateFleet"))
	c.Apply(Class("default"), pool, Deployment("web", 3, "1500m", "1Gi", Selecting("team", "web")))
	c.Eventually("EC2 has taken the launches", func() error { return c.CheckLaunched("m5.large", "m5.large", "m5.large") })
	c.Must(c.Halt(Launcher))
	for _, claim := range c.Claims() {
		c.Must(Expect(claim.Status.InstanceID == "", "the launcher had recorded %s before it was killed", claim.Status.InstanceID))
	}
	c.Must(c.Kill(Scheduler))
	c.Must(c.Fault("clear"))
	c.Must(c.Resume(Launcher))

	c.AwaitRunning("web", 3)
	c.Eventually("the pool counts all three", func() error {
		used := c.NodePool("default").Status.Resources
		return Expect(used.Cpu().Value() == 6, "it counts %s CPU", used.Cpu())
	})
	c.Must(c.CheckLaunched("m5.large", "m5.large", "m5.large"))

	t.Log("Pods outlive a dead instance and a deleted Node.")
	lost := c.Claims()[:2]
	c.Must(c.Fault("terminate", lost[0].Status.InstanceID))
	c.Must(c.Kube.CoreV1().Nodes().Delete(t.Context(), lost[1].Status.NodeName, metav1.DeleteOptions{}))
	c.AwaitGone(&lost[0])
	c.AwaitGone(&lost[1])
	c.AwaitInstances(3)
	c.AwaitRunning("web", 3)
	c.Scale("web", 0)
	c.AwaitEmpty()
	c.Must(c.CheckLaunched(slices.Repeat([]string{"m5.large"}, 5)...))
}

func TestTheSchedulerNeedsNoFlagOnTheOldestAPIServer(t *testing.T) {
	c := Start(t, Options{Config: Config{KubernetesVersion: "1.34"}})
	c.Apply(Class("default"), Pool("default", "m5.large"), Deployment("web", 1, "1", "1Gi"))
	c.AwaitRunning("web", 1)
}

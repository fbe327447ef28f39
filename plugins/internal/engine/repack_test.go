package engine_test

import (
	"bytes"
	"encoding/json"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/plancommand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// plan runs mortise plan on a dump of the world and some more objects, and decodes its JSON.
func plan[Report any](w *world, more []runtime.Object, args ...string) (report Report) {
	w.Helper()
	own, apps, all := w.mortise.MortiseV1alpha1(), w.kube.AppsV1(), metav1.ListOptions{}
	for _, list := range []runtime.Object{
		must(own.NodePools().List(w.ctx, all)), must(own.EC2NodeClasses().List(w.ctx, all)),
		must(w.kube.CoreV1().Nodes().List(w.ctx, all)), must(w.kube.CoreV1().Pods("").List(w.ctx, all)),
		must(apps.Deployments("").List(w.ctx, all)), must(apps.ReplicaSets("").List(w.ctx, all)), must(apps.DaemonSets("").List(w.ctx, all)),
		must(w.kube.PolicyV1().PodDisruptionBudgets("").List(w.ctx, all)),
	} {
		more = append(more, must(meta.ExtractList(list))...)
	}
	for _, object := range more {
		_, kind := w.storeOf(object)
		object.GetObjectKind().SetGroupVersionKind(kind.GroupVersion().WithKind(reflect.TypeOf(object).Elem().Name()))
	}
	command, out := plancommand.New(func() (frameworkruntime.Registry, error) { return nil, nil }), &bytes.Buffer{}
	command.SetArgs(append(args, "-f", "-", "-o", "json"))
	command.SetIn(bytes.NewReader(must(json.Marshal(more))))
	command.SetOut(out)
	command.SetErr(io.Discard)
	err := command.ExecuteContext(w.ctx)
	w.expect(err == nil && json.Unmarshal(out.Bytes(), &report) == nil, "mortise plan: %v\n%s", err, out)
	return report
}

type purchase struct{ InstanceType, CapacityType string }

// outcome is what some moves come to.
type outcome struct {
	Removed   []string
	Bought    []purchase
	Evictions int
}

// repacking returns the outcome that plan --repack promises.
func (w *world) repacking() (promised outcome) {
	w.Helper()
	report := plan[struct {
		Evictions int
		Moves     []struct {
			Nodes        []string
			Replacements []purchase
		}
	}](w, nil, "--repack")
	for _, move := range report.Moves {
		promised.Removed, promised.Bought = append(promised.Removed, move.Nodes...), append(promised.Bought, move.Replacements...)
	}
	slices.Sort(promised.Removed)
	promised.Evictions = report.Evictions
	return promised
}

// outcomeSince returns what has become of the machines that there were.
func (w *world) outcomeSince(machines int) (live outcome) {
	for i, m := range w.machines() {
		if i >= machines {
			live.Bought = append(live.Bought, purchase{m.InstanceType, string(m.CapacityType)})
		} else if !m.ended.IsZero() {
			live.Removed = append(live.Removed, m.node.Name)
		}
	}
	slices.Sort(live.Removed)
	w.set(func() { live.Evictions = w.evictions })
	return live
}

// reserve adds a capacity reservation of m5.large.
func (w *world) reserve(count int32) {
	update(w, w.mortise.MortiseV1alpha1().CatalogSlices(), "default", func(slice *v1alpha1.CatalogSlice) {
		listed := snapshot.Catalog(slice.Spec.InstanceTypes).Find("m5.large")
		listed.Offerings = append(listed.Offerings, v1alpha1.Offering{
			Zone: zones[0], CapacityType: v1alpha1.CapacityTypeReserved, ReservationID: "cr-1", ReservedCount: count, Available: true,
		})
	})
}

func surging(set *appsv1.DaemonSet) *appsv1.DaemonSet {
	set.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateDaemonSet{
		MaxSurge: new(intstr.FromInt32(1)), MaxUnavailable: new(intstr.FromInt32(0)),
	}
	return set
}

func TestRepackingPromisesTheMovesThatAreThenMade(t *testing.T) {
	t.Parallel()
	web := func(replicas int32, cpu string) runtime.Object { return Deployment("web", replicas, cpu, "100Mi") }
	shrunk := []purchase{{"m5.large", "on-demand"}}
	for name, c := range map[string]struct {
		// The objects start on nodes of this type.
		instanceType string
		objects      []runtime.Object
		reserved     int32
		removed      int
		bought       []purchase
	}{
		"a node shrinks":          {instanceType: "m5.xlarge", objects: []runtime.Object{web(2, "500m")}, removed: 1, bought: shrunk},
		"a full node stays":       {instanceType: "m5.xlarge", objects: []runtime.Object{web(3, "1")}},
		"a PDB keeps its node":    {instanceType: "m5.xlarge", objects: []runtime.Object{web(1, "1"), guard("web", "web", 0)}},
		"a reservation is full":   {instanceType: "m5.large", objects: []runtime.Object{web(2, "1500m")}, reserved: 1},
		"a daemon fits beside it": {instanceType: "m5.xlarge", objects: []runtime.Object{DaemonSet("logs", "600m", "10Mi"), web(1, "1")}, removed: 1, bought: shrunk},
		"its surge does not":      {instanceType: "m5.xlarge", objects: []runtime.Object{surging(DaemonSet("logs", "600m", "10Mi")), web(1, "1")}},
	} {
		t.Run(name, func(t *testing.T) {
			start(t, "", func(w *world) {
				if c.reserved > 0 {
					w.reserve(c.reserved)
				}
				pool := Require(Pool("default", c.instanceType), v1alpha1.LabelCapacityType, "reserved", "on-demand")
				w.switchDisruption(v1alpha1.DisruptionPaused)
				w.apply(pool)
				w.apply(c.objects...)
				w.pass(time.Minute)
				w.expect(w.ready("web") > 0 && w.ready("web") == len(w.podsOf("web")), "the pods do not run")
				w.apply(consolidating(ofTypes(pool, "m5.large", "m5.xlarge"), "100%"))
				w.pass(time.Second)
				promised, machines := w.repacking(), len(w.machines())
				w.switchDisruption("")
				w.pass(3 * time.Minute)
				live := w.outcomeSince(machines)
				w.expect(reflect.DeepEqual(promised, live), "it promised %+v, and did %+v", promised, live)
				w.expect(len(live.Removed) == c.removed && slices.Equal(live.Bought, c.bought), "it did %+v", live)
			})
		})
	}
}

func TestAPlanBuysWhatIsThenBought(t *testing.T) {
	t.Parallel()
	for want, set := range map[string]*appsv1.DaemonSet{
		"m5.large beside a daemon":                DaemonSet("logs", "600m", "10Mi"),
		"m5.xlarge beside a daemon and its surge": surging(DaemonSet("logs", "600m", "10Mi")),
	} {
		t.Run(want, func(t *testing.T) {
			start(t, "", func(w *world) {
				web, instanceType := Deployment("web", 1, "1", "100Mi"), strings.Fields(want)[0]
				w.apply(Pool("default", "m5.large", "m5.xlarge"), set)
				planned := plan[struct{ Nodes []purchase }](w, []runtime.Object{web}).Nodes
				w.expect(len(planned) == 1 && planned[0].InstanceType == instanceType, "the plan has %v", planned)
				w.apply(web)
				w.awaitReady("web", 1)
				w.expectLaunched(instanceType)
			})
		})
	}
}

func TestADaemonThatNeverFitsKeepsNoPodOffANodeInPlansOrLive(t *testing.T) {
	start(t, "", func(w *world) {
		w.apply(Pool("default", "m5.large"), Deployment("web", 1, "500m", "10Mi"))
		w.awaitReady("web", 1)
		w.apply(DaemonSet("huge", "900", "10Mi"))
		w.pass(time.Minute)

		late := Deployment("late", 2, "500m", "10Mi")
		planned := plan[struct{ Nodes, ExistingNodes []purchase }](w, []runtime.Object{late})
		w.expect(len(planned.Nodes) == 0 && len(planned.ExistingNodes) == 1, "the plan is %+v", planned)
		w.apply(late)
		w.awaitReady("late", 2)
		w.expectLaunched("m5.large")
	})
}

func TestADaemonThatNeverFitsTakesNoRoomInPlansOrLive(t *testing.T) {
	start(t, "", func(w *world) {
		pool := Pool("default", "m5.large")
		w.switchDisruption(v1alpha1.DisruptionPaused)
		w.apply(pool, Deployment("wedge", 2, "1200m", "10Mi"))
		w.awaitReady("wedge", 2)
		w.apply(Deployment("web", 2, "500m", "10Mi"))
		w.awaitReady("web", 2)
		w.scale("wedge", 0)
		w.apply(DaemonSet("huge", "900", "10Mi"), consolidating(pool, "1"))
		w.pass(time.Minute)

		late := Deployment("late", 2, "100m", "10Mi")
		planned := plan[struct{ Nodes, ExistingNodes []purchase }](w, []runtime.Object{late})
		w.expect(len(planned.Nodes) == 0 && len(planned.ExistingNodes) > 0, "the plan is %+v", planned)
		promised := w.repacking()
		w.switchDisruption("")
		w.pass(2 * time.Minute)
		live := w.outcomeSince(2)
		w.expect(reflect.DeepEqual(promised, live) && len(live.Removed) == 1, "it promised %+v, and did %+v", promised, live)
		w.apply(late)
		w.awaitReady("late", 2)
		w.expectLaunched(large(2)...)
	})
}

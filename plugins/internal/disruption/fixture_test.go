package disruption_test

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/gang"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/disruption"
	"github.com/mortise-autoscaler/mortise/plugins/internal/features"
	"github.com/mortise-autoscaler/mortise/plugins/internal/offline"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/profile"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
	"github.com/mortise-autoscaler/mortise/plugins/internal/successors"
)

// start is a Wednesday.
var start = time.Date(2026, time.July, 1, 12, 0, 0, 0, time.UTC)

var zones = []string{"us-east-1a", "us-east-1b", "us-east-1c"}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var realPlanner = sync.OnceValue(func() *planner.Planner {
	schedulerProfile, _, err := profile.Load("")
	empty := must(offline.Load(&inventory.Objects{}, nil))
	return must(empty.NewPlanner(context.Background(), planner.Config{Profile: must(schedulerProfile, err)}))
})

var catalog = sync.OnceValue(func() []v1alpha1.InstanceType {
	return must(instance.NewProfile(nil)).Offline(instance.Builtin(), instance.BuiltinRegion, zones)
})

// world is a cluster under test. Its nodes are named new-1, new-2 and so on.
type world struct {
	testing.TB
	disruption.Rehearsal
	// Nodes hides the snapshot's, which are values, so that a test can keep a node and change it later.
	Nodes   []*snapshot.Node
	decider disruption.Decider
	// hasDecided is true once the decider has seen the pools.
	hasDecided bool
	made       int
	// objects are informers that never run.
	objects informers.SharedInformerFactory
}

// newWorld has one on-demand pool of some types, named default, with no budget to speak of.
func newWorld(t testing.TB, instanceTypes ...string) *world {
	w := &world{TB: t}
	w.objects = informers.NewSharedInformerFactory(nil, 0)
	claims := w.objects.Core().V1().PersistentVolumeClaims()
	w.Now, w.decider.Config = start, disruption.Config{
		Planner: realPlanner(), Hooks: features.Disruption(v1alpha1.SchedulerName, gang.Among(nil, nil)),
		Scheduler: v1alpha1.SchedulerName, Successors: successors.New(w.objects), VolumeClaims: claims.Lister(),
		Seats: func(pod *corev1.Pod) bool { return pod.Spec.SchedulerName != "volcano" },
	}
	// A volume claim is named after its access mode.
	for _, mode := range []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce, corev1.ReadWriteMany} {
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: string(mode)}}
		claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{mode}
		stored(claims.Informer(), claim)
	}
	w.addPool("default", instanceTypes...)
	return w
}

func (w *world) addPool(name string, instanceTypes ...string) *v1alpha1.NodePool {
	pool := &v1alpha1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: name}}
	pool.Spec.Template.Spec.NodeClassRef.Name = "default"
	pool.Spec.Template.Spec.Requirements = []v1alpha1.Requirement{in(v1alpha1.LabelCapacityType, "on-demand")}
	pool.Spec.Disruption.Budgets = []v1alpha1.Budget{{Nodes: "100%"}}
	offered := slices.DeleteFunc(slices.Clone(catalog()), func(t v1alpha1.InstanceType) bool { return !slices.Contains(instanceTypes, t.Name) })
	class := &v1alpha1.EC2NodeClass{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
	w.Pools = append(w.Pools, snapshot.Pool{NodePool: pool, InstanceTypes: offered, Class: class})
	return pool
}

func in(key string, values ...string) v1alpha1.Requirement {
	return v1alpha1.Requirement{Key: key, Operator: v1alpha1.OperatorIn, Values: values}
}

// spec returns the first pool's, to be changed. The planner keeps what it derives from a pool, so this makes a new one.
func (w *world) spec() *v1alpha1.NodePoolSpec {
	w.Pools[0].NodePool = w.Pools[0].NodePool.DeepCopy()
	w.changed()
	return &w.Pools[0].NodePool.Spec
}

// node adds a node of the first pool. Its shape is a type, then perhaps "/b" for a zone and "/spot".
func (w *world) node(shape string, pods ...[]*corev1.Pod) *snapshot.Node {
	parts := strings.Split(shape, "/")
	chosen := v1alpha1.ClaimOffering{InstanceType: parts[0], Zone: zones[0], CapacityType: v1alpha1.CapacityTypeOnDemand}
	for _, part := range parts[1:] {
		if part == "spot" {
			chosen.CapacityType = v1alpha1.CapacityTypeSpot
		} else {
			chosen.Zone = instance.BuiltinRegion + part
		}
	}
	pool := w.Pools[0]
	listed := pool.InstanceTypes[slices.IndexFunc(pool.InstanceTypes, func(t v1alpha1.InstanceType) bool { return t.Name == parts[0] })]
	for _, offering := range listed.Offerings {
		if offering.Zone == chosen.Zone && offering.CapacityType == chosen.CapacityType {
			chosen.Price = offering.Price
		}
	}
	bought := planner.NewNode{Pool: pool.NodePool, Offerings: []v1alpha1.ClaimOffering{chosen}, Labels: nodepool.Labels(pool.NodePool), Pods: slices.Concat(pods...)}
	for _, daemon := range w.Daemons {
		bought.DaemonSets = append(bought.DaemonSets, daemon.Name)
	}
	w.carry(planner.Result{NewNodes: []planner.NewNode{bought}})
	return w.Nodes[len(w.Nodes)-1]
}

// foreignNode adds a node that Mortise did not launch.
func (w *world) foreignNode(shape string, pods ...[]*corev1.Pod) *snapshot.Node {
	node := w.node(shape, pods...)
	node.Claim = nil
	for key := range nodepool.Labels(w.Pools[0].NodePool) {
		delete(node.Real.Labels, key)
	}
	return node
}

func (w *world) changed() {
	w.Version.Changes++
	w.Version.Edits++
}

// cluster returns a snapshot of the nodes as the test has left them.
func (w *world) cluster() snapshot.Snapshot {
	s := w.Without(func(snapshot.Node) bool { return true })
	for i := range s.Pools {
		s.Pools[i].Usage = snapshot.Usage{}
	}
	for _, node := range w.Nodes {
		s.Prepare(node)
		s.Nodes = append(s.Nodes, *node)
		for i := 0; node.Claim != nil && i < len(s.Pools); i++ {
			s.Pools[i].Add(node)
		}
	}
	return s
}

// after returns what a decision would lead to.
func (w *world) after(decision disruption.Decision) disruption.Rehearsal {
	after := w.Rehearsal
	after.Snapshot = w.cluster()
	after.Apply(decision)
	return after
}

// apply carries a decision out. The nodes that stay keep their addresses.
func (w *world) apply(decision disruption.Decision) {
	known := map[string]*snapshot.Node{}
	for _, node := range w.Nodes {
		known[node.Name()] = node
	}
	w.Rehearsal, w.Nodes = w.after(decision), nil
	for node := range w.AllNodes {
		kept := cmp.Or(known[node.Name()], &snapshot.Node{})
		*kept, w.Nodes = *node, append(w.Nodes, kept)
	}
}

func (w *world) carry(plan planner.Result) {
	w.apply(disruption.Decision{Moves: []disruption.Move{{Plan: plan}}})
}

// plan plans some pending pods as buying would.
func (w *world) plan(pods []*corev1.Pod) planner.Result {
	return must(realPlanner().Plan(w.Context(), w.cluster(), demand.Of(pods)))
}

type podOption func(*corev1.Pod)

// pods returns Ready pods, labelled app=name, of a Deployment that wants them all and has the default strategy.
func (w *world) pods(app string, count int, cpu string, options ...podOption) (pods []*corev1.Pod) {
	for range count {
		w.made++
		name := fmt.Sprintf("%s-%d", app, w.made)
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, UID: types.UID(name), Generation: 1, Labels: map[string]string{"app": app}},
			Spec: corev1.PodSpec{SchedulerName: v1alpha1.SchedulerName, Containers: []corev1.Container{{
				Name:      "main",
				Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}},
			}}},
			Status: corev1.PodStatus{
				Phase: corev1.PodRunning, StartTime: &metav1.Time{Time: start},
				Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
			},
		}
		for _, option := range append([]podOption{deployed}, options...) {
			option(pod)
		}
		w.control(pod)
		pods = append(pods, pod)
	}
	return pods
}

// stored adds an object to an informer, unless that has one of its name, and returns the informer's.
func stored[T metav1.Object](informer cache.SharedIndexInformer, object T) T {
	if known, exists, _ := informer.GetStore().Get(object); exists {
		return known.(T)
	}
	return must(object, informer.GetStore().Add(object))
}

// control raises the replicas of a pod's controller, which is made from the first of its pods.
func (w *world) control(pod *corev1.Pod) {
	if !workloads.IsReplicated(pod) {
		return
	}
	owner, apps := workloads.ControllerOf(pod), w.objects.Apps().V1()
	named := metav1.ObjectMeta{Namespace: pod.Namespace, Name: owner.Name, UID: owner.UID, Generation: 1}
	template := corev1.PodTemplateSpec{Spec: *pod.Spec.DeepCopy()}
	if owner.Kind == "StatefulSet" {
		*stored(apps.StatefulSets().Informer(), &appsv1.StatefulSet{ObjectMeta: named, Spec: appsv1.StatefulSetSpec{Replicas: new(int32), Template: template}}).Spec.Replicas++
		return
	}
	*stored(apps.ReplicaSets().Informer(), &appsv1.ReplicaSet{ObjectMeta: named, Spec: appsv1.ReplicaSetSpec{Replicas: new(int32), Template: template}}).Spec.Replicas++
	if name := workloads.NameOf(pod); name.Kind == "Deployment" {
		*w.deployment(name.Name).Spec.Replicas++
	}
}

func (w *world) deployment(name string) *appsv1.Deployment {
	return stored(w.objects.Apps().V1().Deployments().Informer(),
		&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}, Spec: appsv1.DeploymentSpec{Replicas: new(int32)}})
}

func deployed(pod *corev1.Pod) {
	ownedBy("apps/v1", "ReplicaSet")(pod)
	pod.OwnerReferences[0].Name += "-hash"
	pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = "hash"
}

func (w *world) daemon(name, cpu string, options ...podOption) *corev1.Pod {
	set := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: name}}
	set.Spec.Template.Spec = w.pods(name, 1, cpu, options...)[0].Spec
	pod := daemons.Template(set)
	w.Daemons = append(slices.Clone(w.Daemons), daemons.New(pod))
	return pod
}

func ownedBy(apiVersion, kind string) podOption {
	return func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: pod.Labels["app"], UID: types.UID(pod.Labels["app"]), Controller: new(true)}}
	}
}

func bare(pod *corev1.Pod) { pod.OwnerReferences = nil }

func unready(pod *corev1.Pod) {
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse}}
}

func memory(amount string) podOption {
	return func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Resources.Requests[corev1.ResourceMemory] = resource.MustParse(amount)
	}
}

func annotated(key, value string) podOption {
	return func(pod *corev1.Pod) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value) }
}

var pinned = annotated(v1alpha1.AnnotationDoNotDisrupt, "true")

func app(name string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}
}

func spread(key string, action corev1.UnsatisfiableConstraintAction) podOption {
	return func(pod *corev1.Pod) {
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
			{MaxSkew: 1, TopologyKey: key, WhenUnsatisfiable: action, LabelSelector: app(pod.Labels["app"])},
		}
	}
}

func onePerNode(pod *corev1.Pod) {
	pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: app(pod.Labels["app"])}},
	}}
}

func (w *world) pdb(name, of string, allowed int32) *policyv1.PodDisruptionBudget {
	pdb := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: app(of)},
		Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: allowed, DesiredHealthy: 1},
	}
	w.PDBs = append(w.PDBs, pdb)
	return pdb
}

func drifted(node *snapshot.Node) *snapshot.Node {
	node.Claim.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionClassDrifted, Status: metav1.ConditionTrue, Message: "the image is newer"}}
	return node
}

func (w *world) breakNode(node *snapshot.Node, kind corev1.NodeConditionType, ago time.Duration) {
	node.Real.Status.Conditions = []corev1.NodeCondition{{Type: kind, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(w.Now.Add(-ago))}}
}

func (w *world) pause() {
	w.Namespace = &corev1.Namespace{}
	w.Namespace.Annotations = map[string]string{v1alpha1.AnnotationDisruption: v1alpha1.DisruptionPaused}
}

// leader returns the decider, which has watched the pools since the start.
func (w *world) leader() *disruption.Decider {
	if !w.hasDecided {
		must(w.decider.Decide(w.Context(), snapshot.Snapshot{Now: start, Pools: w.Pools}))
		w.hasDecided = true
	}
	return &w.decider
}

// forget leaves the decider with nothing remembered.
func (w *world) forget() {
	w.decider, w.hasDecided = disruption.Decider{Config: w.decider.Config}, false
}

func (w *world) decide() disruption.Decision {
	return must(w.leader().Decide(w.Context(), w.cluster()))
}

// settle makes moves, a minute apart, until there is none. watch sees each decision before it is carried out.
func (w *world) settle(watch ...func(disruption.Decision)) (made []disruption.Move) {
	w.Helper()
	for range 2000 {
		decision := w.decide()
		for _, see := range watch {
			see(decision)
		}
		if len(decision.Moves) == 0 && !decision.Next.Equal(w.Now) {
			return made
		}
		if len(decision.Moves) > 0 {
			made = append(made, decision.Moves...)
			w.apply(decision)
			w.Now = w.Now.Add(time.Minute)
		}
	}
	w.Fatal("the moves never end")
	return nil
}

// summary writes a move as "Reason: new-1 new-2 -> m5.large".
func summary(move disruption.Move) string {
	var leaving, bought []string
	for _, node := range move.Nodes {
		leaving = append(leaving, node.Name())
	}
	for _, node := range move.Plan.NewNodes {
		bought = append(bought, node.Offerings[0].InstanceType)
	}
	slices.Sort(leaving)
	slices.Sort(bought)
	if move.Force != disruption.Unforced {
		bought = []string{"forced"}
	}
	return strings.TrimSuffix(fmt.Sprintf("%s: %s -> %s", move.Reason, strings.Join(leaving, " "), strings.Join(bought, " ")), " -> ")
}

// outcome is what a decision should hold.
type outcome struct {
	moves []string
	// stays is the reason for which new-1 stays, and says some of the message.
	stays, says string
	// tells is some of the first move's message.
	tells string
}

func (w *world) expect(want outcome) disruption.Decision {
	w.Helper()
	decision := w.decide()
	var got []string
	for _, move := range decision.Moves {
		got = append(got, summary(move))
	}
	if !slices.Equal(got, want.moves) {
		w.Errorf("moves %q, want %q; the verdicts are %v", got, want.moves, decision.Stays)
	}
	if want.tells != "" && len(got) > 0 && !strings.Contains(decision.Moves[0].Message, want.tells) {
		w.Errorf("the move says %q, want %q", decision.Moves[0].Message, want.tells)
	}
	if verdict := decision.Stays["new-1"]; want.stays != "" && (verdict.Reason != want.stays || !strings.Contains(verdict.Message, want.says)) {
		w.Errorf("new-1 stays for %v, want %s with %q", verdict, want.stays, want.says)
	}
	return decision
}

func moved(summaries ...string) outcome { return outcome{moves: summaries} }

func stays(reason, says string) outcome { return outcome{stays: reason, says: says} }

type testCase struct {
	given func(*world)
	want  outcome
}

func runCases(t *testing.T, cases map[string]testCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "m5.large", "m5.xlarge", "m5.2xlarge")
			c.given(w)
			w.expect(c.want)
		})
	}
}

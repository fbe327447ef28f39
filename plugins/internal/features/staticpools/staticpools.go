// Package staticpools keeps a NodePool that sets replicas at that many nodes, pods or no pods.
package staticpools

import (
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/conditions"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/provisioning"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// Source is that of the stand-ins for the nodes that a static pool lacks.
const Source demand.Source = "StaticNode"

func keyOf(pool string) snapshot.Key { return snapshot.Key{Owner: "NodePool/" + pool} }

// Demand provides the nodes that static pools lack. In a move it replaces only those that the move takes away.
func Demand(all *demand.Collection) {
	for _, pool := range all.Pools {
		name := pool.NodePool.Name
		lacks := -pool.Spare()
		if all.IsTrial {
			vacated := len(slices.DeleteFunc(slices.Clone(all.Vacated), func(from string) bool { return from != name }))
			lacks = min(lacks, vacated)
		}
		if lacks > 0 && pool.HasFixedSize() {
			all.List = append(all.List, demand.Demand{
				Key: keyOf(name), Source: Source, Pods: occupants(pool, lacks, all.Nodes), Policy: demand.Policy{Buys: true, NodesOf: name},
			})
		}
	}
}

// Status says on a static pool whether it has its replicas.
func Status(chart *seats.Chart, pool *snapshot.Pool, status *v1alpha1.NodePoolStatus) {
	met := metav1.Condition{
		Type: v1alpha1.ConditionReplicasMet, Status: metav1.ConditionTrue, Reason: provisioning.ReasonHealthy,
		ObservedGeneration: pool.NodePool.Generation, LastTransitionTime: metav1.NewTime(chart.Now),
	}
	if short, isShort := chart.Refused[keyOf(pool.NodePool.Name)]; isShort && pool.Spare() < 0 {
		met.Status, met.Reason = metav1.ConditionFalse, short.Reason
		met.Message = "The NodePool has fewer nodes than its replicas: " + short.Message
	} else if pool.Spare() < 0 || pool.NodePool.Spec.Replicas == nil {
		return
	}
	conditions.Set(&status.Conditions, met)
}

// occupants returns a pod for each node that a static pool lacks. Their preferences even the pool out over its zones.
func occupants(pool snapshot.Pool, count int, existing []snapshot.Node) []*corev1.Pod {
	nodesByZone := map[string]int{}
	for _, offering := range nodepool.Admitted(pool.NodePool, pool.InstanceTypes) {
		if offering.Available {
			nodesByZone[offering.Zone] = 0
		}
	}
	for _, n := range existing {
		labels := n.Info.Node().Labels
		_, isOffered := nodesByZone[labels[corev1.LabelTopologyZone]]
		if isOffered && !n.Leaving && labels[v1alpha1.LabelNodePool] == pool.NodePool.Name {
			nodesByZone[labels[corev1.LabelTopologyZone]]++
		}
	}
	zones, own := slices.Sorted(maps.Keys(nodesByZone)), map[string]string{v1alpha1.LabelNodePool: pool.NodePool.Name}
	pods := make([]*corev1.Pod, count)
	for i := range pods {
		affinity := &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
				{TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: own}},
			},
		}}
		if len(zones) > 0 {
			zone := slices.MinFunc(zones, func(a, b string) int { return nodesByZone[a] - nodesByZone[b] })
			nodesByZone[zone]++
			inZone := corev1.NodeSelectorRequirement{
				Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{zone},
			}
			affinity.NodeAffinity = &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{
				{Weight: 1, Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{inZone}}},
			}}
		}
		pods[i] = &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: metav1.NamespaceSystem, Name: pool.NodePool.Name + "+" + strconv.Itoa(i), Labels: own,
			},
			Spec: corev1.PodSpec{
				SchedulerName: v1alpha1.SchedulerName, Affinity: affinity, Containers: []corev1.Container{{Name: "none"}},
				Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			},
		}
	}
	return pods
}

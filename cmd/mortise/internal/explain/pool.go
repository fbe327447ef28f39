package explain

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/diagnose"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/printing"
)

// poolReport explains a NodePool.
type poolReport struct {
	Name       string              `json:"name"`
	NodeClass  string              `json:"nodeClass"`
	Weight     int32               `json:"weight"`
	Ready      bool                `json:"ready"`
	State      Statement           `json:"state"`
	Nodes      int32               `json:"nodes"`
	HourlyCost float64             `json:"hourlyCost"`
	Limits     corev1.ResourceList `json:"limits,omitempty"`
	Used       corev1.ResourceList `json:"used,omitempty"`
	CanBuy     choice              `json:"canBuy"`
	Breakers   []v1alpha1.Breaker  `json:"breakers"`
	Conditions []metav1.Condition  `json:"conditions,omitempty"`
	fromClass
	// Images has the names of the nodes that run each.
	Images map[string][]string `json:"images"`
	Rolls  []Roll              `json:"rolls"`
	// NodeClaims are those that are starting, leaving or in trouble.
	NodeClaims []Claim            `json:"nodeClaims"`
	Findings   []diagnose.Finding `json:"findings"`

	pool inventory.Pool
	now  time.Time
}

// choice is what a pool's requirements admit.
type choice struct {
	InstanceTypes []string                `json:"instanceTypes"`
	Zones         []string                `json:"zones"`
	CapacityTypes []v1alpha1.CapacityType `json:"capacityTypes"`
	Offerings     int                     `json:"offerings"`
	Unavailable   []shortage              `json:"unavailable"`

	cheapest, largest string
}

// shortage is the offerings that cannot be launched for one reason. Message is the first one's.
type shortage struct {
	Reason    string   `json:"reason"`
	Message   string   `json:"message"`
	Offerings []string `json:"offerings"`
}

// NodePool explains a pool.
func (e Explainer) NodePool(ctx context.Context, name string) (printing.Report, error) {
	objects, err := e.Client.Read(ctx, "", "NodePool", "EC2NodeClass", "CatalogSlice", "NodeClaim", "Node", "DaemonSet", "Pod")
	if err != nil {
		return nil, err
	}
	cluster := checked(objects)
	pool, err := inventory.FindPool(cluster.Pools, name)
	if err != nil {
		return nil, err
	}
	stopped, err := e.Stopped(ctx)
	status := pool.Status
	claims := slices.DeleteFunc(slices.Clone(objects.Claims), func(claim *v1alpha1.NodeClaim) bool { return claim.Spec.NodePool != name })
	return &poolReport{
		Name: name, NodeClass: pool.Spec.Template.Spec.NodeClassRef.Name, Weight: pool.Spec.Weight,
		Ready: meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady), State: poolState(pool),
		Nodes: status.Nodes, HourlyCost: status.HourlyCost.Dollars(), Limits: pool.Spec.Limits, Used: status.Resources,
		CanBuy: choiceOf(pool), Breakers: append([]v1alpha1.Breaker{}, status.Breakers...), Conditions: status.Conditions,
		NodeClaims: Unsettled(claims), Images: nodesByImage(claims), Rolls: Rolls([]*v1alpha1.NodePool{pool.NodePool}, objects.Claims),
		Findings:  append(stopped, slices.Concat(Unhealthy(claims, e.Now), cluster.CheckPool(pool), cluster.SharedPoolName(e.karpenter(ctx), name))...),
		fromClass: classSettings(pool),
		pool:      pool, now: e.Now,
	}, err
}

func poolState(pool inventory.Pool) Statement {
	return statementOf(pool.Status.Conditions, v1alpha1.ConditionReady, Statement{Reason: ReasonNotJudgedYet, Message: "The scheduler has not looked at it yet"})
}

func choiceOf(pool inventory.Pool) choice {
	c := choice{InstanceTypes: []string{}, Unavailable: []shortage{}}
	zones, capacityTypes := sets.New[string](), sets.New[v1alpha1.CapacityType]()
	var lowest v1alpha1.Price
	var most corev1.ResourceList
	for _, t := range pool.Admitted() {
		c.InstanceTypes = append(c.InstanceTypes, t.Name)
		if most == nil || cmp.Or(t.Allocatable.Cpu().Cmp(*most.Cpu()), t.Allocatable.Memory().Cmp(*most.Memory())) > 0 {
			most = t.Allocatable
			c.largest = fmt.Sprintf("%s, with %s CPU and %s for pods", t.Name, printing.Amount(corev1.ResourceCPU, *most.Cpu()), printing.Amount(corev1.ResourceMemory, *most.Memory()))
		}
		for _, offering := range t.Offerings {
			c.Offerings++
			zones.Insert(offering.Zone)
			capacityTypes.Insert(offering.CapacityType)
			if !offering.Available {
				c.addShortage(t.Name, offering)
			} else if c.cheapest == "" || offering.Price < lowest {
				lowest, c.cheapest = offering.Price, fmt.Sprintf("%s, %s, at %s an hour", t.Name, offering.CapacityType, printing.Hourly(offering.Price))
			}
		}
	}
	c.Zones, c.CapacityTypes = sets.List(zones), sets.List(capacityTypes)
	return c
}

func (c *choice) addShortage(instanceType string, offering v1alpha1.Offering) {
	i := slices.IndexFunc(c.Unavailable, func(s shortage) bool { return s.Reason == offering.Reason })
	if i < 0 {
		i, c.Unavailable = len(c.Unavailable), append(c.Unavailable, shortage{Reason: offering.Reason, Message: offering.Message})
	}
	c.Unavailable[i].Offerings = append(c.Unavailable[i].Offerings, fmt.Sprintf("%s %s %s", instanceType, offering.Zone, offering.CapacityType))
}

// Print implements printing.Report.
func (r *poolReport) Print(page *printing.Page) {
	page.Linef(printing.Strong, "NodePool %s: %s, %s", r.Name, printing.Count(r.Nodes, "node"), printing.Cost(r.pool.Status.HourlyCost))
	field(page, "State", r.State.line(r.now))
	field(page, "Class", r.NodeClass)
	if replicas := r.pool.Spec.Replicas; replicas != nil {
		field(page, "Static", "keeps "+printing.Count(int(*replicas), "node")+", and buys none for pending pods")
	}
	if meta.IsStatusConditionFalse(r.Conditions, v1alpha1.ConditionReplicasMet) {
		field(page, "Short", statementOf(r.Conditions, v1alpha1.ConditionReplicasMet, Statement{}).line(r.now))
	}
	if least := r.pool.Spec.MinOnDemand; least != nil {
		field(page, "Spot share", "a workload uses its spot nodes once "+least.String()+" of its replicas are on demand")
	}
	r.printChoice(page)
	r.printSettings(page)
	field(page, "Images", describeImages(r.Images))
	if len(r.Limits) == 0 {
		field(page, "Limits", "none")
	}
	for _, name := range slices.Sorted(maps.Keys(r.Limits)) {
		field(page, "Limit", usage(name, r.Used, r.Limits)+" "+string(name))
	}
	for _, breaker := range r.Breakers {
		field(page, "Failing", describeBreaker(breaker, r.now))
	}
	if meta.IsStatusConditionFalse(r.Conditions, v1alpha1.ConditionDisruptible) {
		field(page, "Moves held", statementOf(r.Conditions, v1alpha1.ConditionDisruptible, Statement{}).line(r.now))
	}
	if meta.IsStatusConditionTrue(r.Conditions, v1alpha1.ConditionRolling) {
		field(page, "Rolling", statementOf(r.Conditions, v1alpha1.ConditionRolling, Statement{}).line(r.now))
	}
	if len(r.Rolls) > 0 {
		page.Gap()
		PrintRolls(page, r.Rolls, waitingShown, r.now)
	}
	PrintClaims(page, "Under way", r.NodeClaims, r.now)
	PrintFindings(page, r.Findings)
}

func (r *poolReport) printChoice(page *printing.Page) {
	c := r.CanBuy
	if len(c.InstanceTypes) == 0 {
		field(page, "Can buy", "nothing: "+cmp.Or(r.pool.NoClass, "its requirements match no instance type"))
		return
	}
	field(page, "Can buy", fmt.Sprintf("%s, %s, in %s", someTypes(c.InstanceTypes), join(c.CapacityTypes, " or "), printing.Zones(c.Zones)))
	field(page, "Cheapest", c.cheapest)
	field(page, "Largest", c.largest)
	for _, s := range c.Unavailable {
		field(page, "Unavailable", fmt.Sprintf("%d of %s (%s): %s: %s", len(s.Offerings), printing.Count(c.Offerings, "offering"), printing.Some(s.Offerings, 3), s.Reason, s.Message))
	}
}

func join[S ~string](values []S, separator string) string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = string(value)
	}
	return strings.Join(texts, separator)
}

func describeBreaker(b v1alpha1.Breaker, now time.Time) string {
	held := "every launch"
	if of := slices.DeleteFunc([]string{printing.Some(b.InstanceTypes, 3), join(b.CapacityTypes, ", "), printing.Zones(b.Zones)}, func(s string) bool { return s == "" }); len(of) > 0 {
		held = "the launches that match " + strings.Join(of, " and ")
	}
	if b.Resource != "" {
		held += " for pods that request " + string(b.Resource)
	}
	if len(b.Owners) > 0 {
		held += " for " + printing.Some(b.Owners, 3)
	}
	next := "It now tries one node or gang at a time"
	if b.RetryTime.After(now) {
		next = "It tries one node in " + Age(metav1.NewTime(now), b.RetryTime.Time)
	}
	return fmt.Sprintf("%s, %s in a row, last %s ago: %s. This holds back %s. %s; a change to the pool, its class or a DaemonSet ends the pause.",
		b.Reason, printing.Count(b.Failures, "time"), Age(b.LastFailureTime, now), strings.TrimSuffix(b.Message, "."), held, next)
}

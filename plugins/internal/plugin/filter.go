package plugin

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/mortise-autoscaler/mortise/internal/protection"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/devices"
	"github.com/mortise-autoscaler/mortise/plugins/internal/profile"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
)

const stateKey fwk.StateKey = profile.PluginName

// cycle is what PreFilter works out for Filter.
type cycle struct {
	board    *seats.Board
	needs    room.Amounts
	isDaemon bool
	// isSeated is true when the pod's owner has a seat free, and open holds the
	// nodes on which such a seat can be taken now.
	isSeated bool
	open     sets.Set[string]
	// isRefused is true when no node can be bought for the pod.
	isRefused bool
	// architectures, if there are any, are those that the pod keeps to.
	architectures []string
	// avoided is the zone that holds all the other replicas.
	avoided string
	// cleared are the domains that preemption is clearing for more important pods, beside which the pod cannot run.
	cleared []domain
	Restriction
}

// Clone shares the state, which nothing changes.
func (c *cycle) Clone() fwk.StateData { return c }

func cycleIn(state fwk.CycleState) (*cycle, error) {
	data, err := state.Read(stateKey)
	c, _ := data.(*cycle)
	return c, err
}

// PreFilter sends a pod to its owner's free seats, if there are any.
func (p *Plugin) PreFilter(
	_ context.Context, state fwk.CycleState, pod *corev1.Pod, nodes []fwk.NodeInfo,
) (*fwk.PreFilterResult, *fwk.Status) {
	c := &cycle{board: p.Board(), open: sets.Set[string]{}, isDaemon: daemons.Is(pod)}
	c.needs, c.Restriction = c.board.Snapshot.Needs(pod), p.restrict(pod, c.board)
	state.Write(stateKey, c)

	key, tied := p.Keys.Of(pod), false
	c.architectures, c.isRefused = c.board.Architectures[key], c.board.Refused[key] != seats.Condition{}
	for _, place := range c.board.ByKey[key] {
		if node, err := p.handle.SnapshotSharedLister().NodeInfos().Get(place.Node); err == nil {
			if p.of(pod, node, c.board).present()[key] >= place.Count {
				continue
			}
			c.open.Insert(place.Node)
		}
		c.isSeated, tied = true, tied || place.Tied
	}
	isGated, isPatient := c.OnlySeats != "", p.Cluster.Patience(pod) > 0
	if isPatient && len(c.open) == 0 && (c.board.Impatient.Has(pod.UID) || pod.Status.NominatedNodeName != "") {
		c.isSeated, tied, isPatient = false, false, false
	}
	if concrete, ok := state.(*framework.CycleState); ok && (c.isSeated || isPatient || isGated) &&
		!c.board.Snapshot.Devices.IsStranded(pod) {
		// Its room is paid for, or may be, so it evicts nobody.
		concrete.SetSkipAllPostFilterPlugins(true)
	}
	switch {
	case len(c.open) > 0:
		return &fwk.PreFilterResult{NodeNames: c.open}, nil
	case isGated:
		return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, c.OnlySeats)
	case tied:
		return nil, waitsForNode()
	default:
		c.avoided, c.cleared = p.soleDomain(pod, nodes, c.board), clearedOf(pod, &c.board.Snapshot)
		return nil, nil
	}
}

// PreFilterExtensions returns nil: Filter reads the node that it is given.
func (*Plugin) PreFilterExtensions() fwk.PreFilterExtensions { return nil }

// Filter refuses nodes that are unopened or leaving, and room that is held for others.
func (p *Plugin) Filter(_ context.Context, state fwk.CycleState, pod *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	c, err := cycleIn(state)
	if err != nil {
		return fwk.AsStatus(err)
	}
	// Daemon pods are what an unopened node waits for.
	if c.isDaemon {
		return nil
	}
	facts := p.of(pod, node, c.board)
	if status := closed(facts.isOpen, facts.isLeavingOn(c.board)); status != nil {
		return status
	}
	// Its cordon would not stop a pod that tolerates everything.
	if protection.AwaitsJobs(facts.node) {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "node(s) are due to go once their Jobs have ended")
	}
	// A nominated node is tried before PreFilter's choice applies.
	isOwnSeat := c.open.Has(node.Node().Name)
	if len(c.open) > 0 && !isOwnSeat {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "the pod has a seat on another node")
	}

	if !isOwnSeat && len(c.architectures) > 0 && !slices.Contains(c.architectures, node.Node().Labels[corev1.LabelArchStable]) {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable,
			"node(s) have another CPU architecture than the pod that this one replaces")
	}
	if c.avoided != "" && c.avoided == domainOf(node.Node()) {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "node(s) are in the zone that has all the other replicas")
	}

	if !isOwnSeat && c.board.Snapshot.Precedence.KeepsOff(pod, node.Node().Name) ||
		slices.ContainsFunc(c.cleared, func(d domain) bool { return d.has(node.Node()) }) {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "node(s) keep their room for pods of a higher priority")
	}
	if !isOwnSeat && c.Refuses != nil {
		if why := c.Refuses(node.Node()); why != "" {
			return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, why)
		}
	}
	unused, free := facts.room(node, c.board)
	isShort := free.Holds(c.needs) == 0
	if isShort && unused.Holds(c.needs) > 0 {
		return fwk.NewStatus(fwk.Unschedulable, "node(s) keep their free room for DaemonSets or the NodePool's reserve")
	}
	held := c.board.ByHost[facts.host]
	if isOwnSeat || len(held) == 0 || isShort {
		return nil
	}
	free = maps.Clone(free)
	for _, seat := range held {
		if c.isSeated || seat.IsFirm && !c.isRefused || seat.Priority >= corehelpers.PodPriority(pod) {
			present := facts.present()[seat.Key]
			if free.Take(seat.Each, max(seat.Count-present, 0)); present == 0 {
				free.Take(devices.Shared(seat.Each), 1)
			}
		}
	}
	if free.Holds(c.needs) == 0 {
		return fwk.NewStatus(fwk.Unschedulable, "node(s) hold their free room as seats for other pods")
	}
	return nil
}

// closed refuses a node whatever the pod tolerates.
func closed(isOpen, isLeaving bool) *fwk.Status {
	switch {
	case !isOpen:
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "node(s) are not open yet")
	case isLeaving:
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "node(s) are leaving")
	default:
		return nil
	}
}

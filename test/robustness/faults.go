package robustness

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/ec2emu"
	"github.com/mortise-autoscaler/mortise/test/robustness/promises"
)

// fault is one kind of thing that goes wrong. inject returns what it did, or nothing if it found no victim.
// It has a source of its own, so that the cluster's state cannot change what a seed deals next.
type fault struct {
	name   string
	inject func(random *rand.Rand) (detail string)
}

// deck returns every kind of fault but the control plane's restart. Those of EC2 are
// in it twice, or Mortise would be without a leader for too much of the time to get work done.
func (r *run) deck() []fault {
	return slices.Concat(r.programFaults(r.schedulers), r.programFaults(r.launchers), slices.Repeat(r.ec2Faults(), 2))
}

func (r *run) ec2Faults() []fault {
	return append(r.instanceFaults(),
		r.awsFault("throttle", func(random *rand.Rand) []string { return []string{pickAction(random), pick(random, "0", "1")} }),
		r.awsFault("outage", func(random *rand.Rand) []string { return []string{pickAction(random)} }),
		r.awsFault("lose-replies", func(random *rand.Rand) []string {
			return []string{pick(random, "CreateFleet", "CreateFleet", "TerminateInstances", "*"), pick(random, "1", "5")}
		}),
		r.awsFault("hold-replies", func(random *rand.Rand) []string { return []string{pick(random, "CreateFleet", "TerminateInstances")} }),
		r.awsFault("list-late", func(random *rand.Rand) []string {
			return []string{between(random, 2*time.Second, 8*time.Second).String()}
		}),
		r.awsFault("no-capacity", func(random *rand.Rand) []string {
			return pick(random, []string{"*", "*", "spot"}, []string{pick(random, instanceTypes[1:3]...), "*", "*"}, []string{"m5.*", pick(random, ec2emu.Zones()...), "spot"})
		}),
	)
}

func pickAction(random *rand.Rand) string {
	return pick(random, "*", "CreateFleet", "DescribeInstances", "TerminateInstances")
}

func faultLength(random *rand.Rand) time.Duration { return between(random, time.Second, 6*time.Second) }

// hold keeps the run from ending until a time has passed and a fault has been undone.
func (r *run) hold(length time.Duration, undo func()) {
	r.lasting.Go(func() {
		time.Sleep(length)
		undo()
	})
}

// awsFault lasts until it or another ends, since the emulator clears all at once.
func (r *run) awsFault(name string, arguments func(*rand.Rand) []string) fault {
	return fault{"aws-" + name, func(random *rand.Rand) string {
		args := arguments(random)
		r.Must(r.EC2.Fault(name, args...))
		r.hold(faultLength(random), func() { _ = r.EC2.Fault("clear") }) // It takes no argument that could be wrong.
		return strings.Join(args, " ")
	}}
}

func (r *run) programFaults(program replicas) []fault {
	// signalled gives the leader's process to one fault at a time.
	signalled := func(name string, strike func(victim *replica)) fault {
		return fault{name, func(*rand.Rand) string {
			victim := program.leader()
			if !victim.busy.TryLock() {
				return ""
			}
			r.lasting.Go(func() {
				defer victim.busy.Unlock()
				strike(victim)
			})
			return victim.name
		}}
	}
	network := func(name string, begin func(random *rand.Rand, victim *replica, length time.Duration) string) fault {
		return fault{name, func(random *rand.Rand) string {
			victim, length := pick(random, program.leader(), program.leader(), program.standby()), faultLength(random)
			r.hold(length, func() {})
			return fmt.Sprint(victim.name, begin(random, victim, length), " for ", length)
		}}
	}
	lag := network("lag", func(random *rand.Rand, victim *replica, length time.Duration) string {
		resource := pick(random, "*", "pods", "nodes", "nodeclaims", "nodepools")
		victim.lag(resource, length)
		return ", " + resource
	})
	return []fault{
		signalled("kill", func(victim *replica) { victim.atNextWrite(2*time.Second, func() { victim.signal(syscall.SIGKILL) }) }),
		signalled("hand-over", func(victim *replica) { victim.signal(syscall.SIGTERM) }),
		signalled("pause", func(victim *replica) {
			victim.atNextWrite(2*time.Second, func() { victim.signal(syscall.SIGSTOP) })
			time.Sleep(leaseDuration + 2*time.Second)
			victim.signal(syscall.SIGCONT)
		}),
		lag, lag,
		network("cut", func(_ *rand.Rand, victim *replica, length time.Duration) string {
			victim.cut(length)
			return ""
		}),
		network("lose-replies", func(_ *rand.Rand, victim *replica, length time.Duration) string {
			victim.loseReplies(length)
			return ""
		}),
	}
}

func (r *run) instanceFaults() []fault {
	onClaim := func(name string, strike func(random *rand.Rand, claim v1alpha1.NodeClaim) error) fault {
		return fault{name, func(random *rand.Rand) string {
			claims := slices.DeleteFunc(r.Claims(), func(claim v1alpha1.NodeClaim) bool {
				return claim.Status.InstanceID == "" || claim.DeletionTimestamp != nil
			})
			if len(claims) == 0 {
				return ""
			}
			claim := pick(random, claims...)
			// It fails if Mortise has just ended the instance or the claim.
			if strike(random, claim) != nil {
				return ""
			}
			return claim.Name + ", " + claim.Status.InstanceID
		}}
	}
	// The history must know of a doom before any of its effects.
	doom := func(name string, claim v1alpha1.NodeClaim, args ...string) error {
		r.note(promises.Step{Name: "doom", Dooms: claim.Status.InstanceID})
		return r.EC2.Fault(name, append([]string{claim.Status.InstanceID}, args...)...)
	}
	return []fault{
		onClaim("interrupt", func(random *rand.Rand, claim v1alpha1.NodeClaim) error {
			notice := faultLength(random)
			r.hold(notice, func() {})
			return doom("interrupt", claim, notice.String())
		}),
		onClaim("terminate", func(_ *rand.Rand, claim v1alpha1.NodeClaim) error { return doom("terminate", claim) }),
		onClaim("rebalance", func(_ *rand.Rand, claim v1alpha1.NodeClaim) error {
			return r.EC2.Fault("rebalance", claim.Status.InstanceID)
		}),
		onClaim("not-ready", func(random *rand.Rand, claim v1alpha1.NodeClaim) error {
			// Mending fails if the node has been replaced by then.
			r.hold(2*faultLength(random), func() { _ = r.Kubelets.SetHealthy(claim.Status.InstanceID, true) })
			return r.Kubelets.SetHealthy(claim.Status.InstanceID, false)
		}),
		onClaim("delete-claim", func(_ *rand.Rand, claim v1alpha1.NodeClaim) error {
			r.note(promises.Step{Name: "delete", Deletes: claim.Name})
			return r.Mortise.NodeClaims().Delete(r.T.Context(), claim.Name, metav1.DeleteOptions{})
		}),
	}
}

// shake changes the cluster and injects so many faults, about one a second. Faults are dealt
// from a shuffled deck, so that even a short run has every kind. Every second deck has a restart.
func (r *run) shake(pools []*v1alpha1.NodePool, faults int) {
	var deck []fault
	for decks := 0; faults > 0; deck = deck[1:] {
		if len(deck) == 0 {
			if deck, decks = r.deck(), decks+1; decks%2 == 1 {
				deck = append(deck, fault{"restart", func(*rand.Rand) string {
					r.restartControlPlane()
					return "the control plane"
				}})
			}
			r.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		r.change(r.random, pools)
		time.Sleep(between(r.random, 0, time.Second))
		began := time.Now()
		if detail := deck[0].inject(rand.New(rand.NewPCG(r.random.Uint64(), 0))); detail != "" {
			r.recorder.add(promises.Event{At: began, Step: &promises.Step{Name: deck[0].name, Detail: detail, Fault: true}})
			faults--
		}
		r.change(r.random, pools)
		time.Sleep(between(r.random, 0, time.Second))
	}
	r.lasting.Wait()
}

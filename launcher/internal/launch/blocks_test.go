package launch

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/launchertest"
	"github.com/mortise-autoscaler/mortise/launcher/internal/nodeclass"
	"github.com/mortise-autoscaler/mortise/test/ec2emu"
)

// selectAll has the class select every targeted reservation, and returns it as it is then looked up.
func (r rig) selectAll(t *testing.T) *nodeclass.Resolved {
	t.Helper()
	edited := r.Cluster.Class("default").DeepCopy()
	edited.Generation++
	edited.Spec.CapacityReservationSelectorTerms = []v1alpha1.CapacityReservationSelectorTerm{{InstanceMatchCriteria: "targeted"}}
	if _, err := r.Cluster.Mortise.MortiseV1alpha1().EC2NodeClasses().Update(t.Context(), edited, metav1.UpdateOptions{}); err != nil {
		t.Fatal(err)
	}
	var class *nodeclass.Resolved
	launchertest.Await(t, "the class is looked up", func() bool {
		class = r.Classes.Get("default")
		return class != nil && class.Class.Generation == edited.Generation
	})
	return class
}

func claimIn(offerings ...v1alpha1.ClaimOffering) []*v1alpha1.NodeClaim {
	return []*v1alpha1.NodeClaim{{Spec: v1alpha1.NodeClaimSpec{NodePool: "default", NodeClass: "default", Offerings: offerings}}}
}

func offeringOf(r ec2emu.Reservation) v1alpha1.ClaimOffering {
	return v1alpha1.ClaimOffering{InstanceType: r.Type, Zone: r.Zone, CapacityType: v1alpha1.CapacityTypeReserved, ReservationID: r.ID}
}

func TestACapacityBlockIsLaunchedIntoOnlyWithinItsWindow(t *testing.T) {
	r, now := newRig(t, nil), time.Now().Truncate(time.Second)
	in := func(length time.Duration) time.Time { return now.Add(length) }
	cases := map[string]struct {
		block ec2emu.Reservation
		// refusal is empty if the launch succeeds, and then the instance is reclaimed so long before the end.
		refusal string
		lead    time.Duration
	}{
		"cr-active":      {ec2emu.Reservation{End: in(65 * time.Minute)}, "", 30 * time.Minute},
		"cr-ultra":       {ec2emu.Reservation{UltraServer: true, End: in(95 * time.Minute)}, "", time.Hour},
		"cr-coming":      {ec2emu.Reservation{Start: in(time.Hour)}, "begins at " + in(time.Hour).UTC().Format(time.RFC3339), 0},
		"cr-unpaid":      {ec2emu.Reservation{Payment: "payment-pending", Start: in(-time.Minute)}, "still shows it as payment-pending", 0},
		"cr-ending":      {ec2emu.Reservation{End: in(55 * time.Minute)}, "is ending", 0},
		"cr-ultraending": {ec2emu.Reservation{UltraServer: true, End: in(85 * time.Minute)}, "is ending", 0},
		"cr-over":        {ec2emu.Reservation{Start: in(-48 * time.Hour)}, "has ended", 0},
	}
	for id, test := range cases {
		block := &test.block
		block.ID, block.Type, block.Zone, block.Count, block.CapacityBlock = id, "m5.large", "us-east-1a", 1, true
		r.account.AddReservation(*block)
		cases[id] = test
	}
	r.selectAll(t)
	for id, test := range cases {
		launch, problem := r.prepare(t.Context(), claimIn(offeringOf(test.block)))
		if test.refusal != "" {
			// With any other reason the scheduler would hold back the pool's other reservations too.
			if problem == nil || problem.reason != v1alpha1.ReasonNoCapacity || !strings.Contains(problem.message, test.refusal) {
				t.Errorf("%s: got %+v", id, problem)
			}
			continue
		}
		if problem != nil {
			t.Fatalf("%s: %+v", id, problem)
		}
		result, err := r.Cloud.Launch(t.Context(), launch)
		if err != nil || len(result.Instances) != 1 {
			t.Fatalf("%s: got %+v, %v", id, result, err)
		}
		claim := &v1alpha1.NodeClaim{}
		r.fill(claim, launch, result.Instances[0])
		if s := claim.Status; s.ReservationID != id || s.Price != 0 || !s.ReclaimTime.Equal(&metav1.Time{Time: test.block.End.Add(-test.lead)}) {
			t.Errorf("%s: the claim has the status %+v", id, s)
		}
	}
}

func TestACapacityBlockHasALaunchToItself(t *testing.T) {
	r := newRig(t, nil)
	block := ec2emu.Reservation{ID: "cr-1", Type: "m5.large", Zone: "us-east-1a", Count: 1, CapacityBlock: true}
	plain := ec2emu.Reservation{ID: "cr-2", Type: "c6i.large", Zone: "us-east-1a", Count: 1, Targeted: true}
	r.account.AddReservation(block)
	r.account.AddReservation(plain)
	r.selectAll(t)
	for _, order := range [][]ec2emu.Reservation{{block, plain}, {plain, block}} {
		launch, problem := r.prepare(t.Context(), claimIn(offeringOf(order[0]), offeringOf(order[1])))
		if problem != nil || len(launch.Options) != 1 {
			t.Fatalf("Got %+v, %+v", launch, problem)
		}
		// EC2 refuses a fleet whose market is not its template's.
		mismatched := launch.DeepCopy()
		if mismatched.Token, mismatched.Options[0].ReclaimTime = "other"+launch.Token, nil; order[0].ID == plain.ID {
			mismatched.Options[0].ReclaimTime = new(metav1.Now())
		}
		if result, _ := r.Cloud.Launch(t.Context(), mismatched); len(result.Errors) != 1 || !strings.Contains(result.Errors[0].Message, "market") {
			t.Errorf("The wrong market gave %+v", result)
		}
		if result, err := r.Cloud.Launch(t.Context(), launch); len(result.Instances) != 1 || result.Instances[0].Type != order[0].Type {
			t.Errorf("Got %+v, %v", result, err)
		}
	}
}

func TestEC2TakesACapacityBlocksInstancesBack(t *testing.T) {
	r := newRig(t, nil)
	block := ec2emu.Reservation{ID: "cr-1", Type: "m5.large", Zone: "us-east-1a", Count: 1, CapacityBlock: true}
	r.account.AddReservation(block)
	r.selectAll(t)
	launch, _ := r.prepare(t.Context(), claimIn(offeringOf(block)))
	if result, err := r.Cloud.Launch(t.Context(), launch); len(result.Instances) != 1 {
		t.Fatalf("Got %+v, %v", result, err)
	}
	r.account.EndBlock(block.ID, time.Now().Add(30*time.Minute))
	launchertest.Await(t, "the instance has ended", func() bool { return cloud.InstanceState(r.account.Instances()[0].State).IsEnding() })

	launch, _ = r.prepare(t.Context(), claimIn(offeringOf(block)))
	result, err := r.Cloud.Launch(t.Context(), launch)
	if problem := r.react(launch, result); err != nil || len(result.Instances) > 0 || problem != nil {
		t.Errorf("A launch that had not heard of the end gave %+v, %+v, %v", result, problem, err)
	}
}

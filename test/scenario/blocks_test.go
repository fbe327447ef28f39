package scenario

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/ec2emu"
)

func capacityBlocks(t *testing.T, c *Cluster) {
	block := ec2emu.Reservation{Type: "c6i.large", Zone: "us-east-1b", Count: 1, CapacityBlock: true, Start: time.Now().Add(48 * time.Hour)}
	block.ID = c.EC2.AddReservation(block)
	class, pool := Class("block"), Require(Pool("block", block.Type), v1alpha1.LabelCapacityType, "reserved")
	class.Spec.CapacityReservationSelectorTerms = []v1alpha1.CapacityReservationSelectorTerm{{ID: block.ID}}
	pool.Spec.Template.Spec.NodeClassRef.Name = class.Name
	c.Apply(class, pool, Deployment("learn", 1, "1", "100Mi", inPool("block"), withGrace(1),
		Selecting(v1alpha1.LabelReservationType, v1alpha1.ReservationTypeCapacityBlock), Annotated(v1alpha1.AnnotationDoNotDisrupt, "true")))
	c.AwaitReason("learn", v1alpha1.ReasonNoOfferingInStock, block.ID+" begins at "+block.Start.UTC().Format(time.RFC3339))

	c.EC2.StartBlock(block.ID)
	c.AwaitRunning("learn", 1)
	claim := claimUnder(c, "learn")

	t.Log("The drain begins half an hour ahead, and a protected pod stays until its grace period must begin.")
	c.EC2.EndBlock(block.ID, time.Now().Add(59*time.Minute))
	c.AwaitClaim(claim.Name, v1alpha1.ConditionDrained, metav1.ConditionFalse, "do-not-disrupt", "the deadline is")
	c.EC2.EndBlock(block.ID, time.Now().Add(30*time.Minute+5*time.Second))
	c.AwaitGone(claim)
	c.AwaitReason("learn", v1alpha1.ReasonNoOfferingInStock, block.ID+" is ending")
}

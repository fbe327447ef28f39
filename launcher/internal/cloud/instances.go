package cloud

import (
	"context"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

// ConsistencyWindow is how long EC2 may deny knowing of a new instance.
const ConsistencyWindow = 5 * time.Minute

// InstanceState is an instance's state in EC2.
type InstanceState string

// The states in which an instance is ending or has ended.
const (
	StateStopping     InstanceState = "stopping"
	StateStopped      InstanceState = "stopped"
	StateShuttingDown InstanceState = "shutting-down"
	StateTerminated   InstanceState = "terminated"
)

// IsEnding reports whether the instance has stopped being a node, or is about to.
func (s InstanceState) IsEnding() bool {
	return s == StateStopping || s == StateStopped || s.IsTerminating()
}

// IsTerminating reports whether nothing more is needed to get the instance off the bill.
func (s InstanceState) IsTerminating() bool { return s == StateShuttingDown || s == StateTerminated }

// Instance is an EC2 instance. CreateFleet tells only the first four fields.
type Instance struct {
	ID, Type, Zone, SubnetID string

	State InstanceState
	// StateReason is EC2's word on why the instance stopped.
	StateReason      string
	CapacityType     v1alpha1.CapacityType
	ReservationID    string
	PlacementGroupID string
	ImageID          string
	InstanceProfile  string
	SecurityGroups   []string
	Tags             map[string]string
}

// Instances lists all of this cluster's instances, those that ended lately too.
func (c *Client) Instances(ctx context.Context) ([]Instance, error) { return c.instances(ctx) }

// EndingInstances lists those of this cluster's instances whose state IsEnding.
func (c *Client) EndingInstances(ctx context.Context) ([]Instance, error) {
	return c.instances(ctx, filter("instance-state-name", string(StateStopping), string(StateStopped), string(StateShuttingDown), string(StateTerminated)))
}

// InstancesOfLaunch lists the instances that a launch has produced, as far as EC2 shows them yet.
func (c *Client) InstancesOfLaunch(ctx context.Context, token string) ([]Instance, error) {
	return c.instances(ctx, filter("tag:"+TagLaunch, token))
}

// InstancesOfPool lists the instances that were launched for a NodePool.
func (c *Client) InstancesOfPool(ctx context.Context, pool string) ([]Instance, error) {
	return c.instances(ctx, filter("tag:"+TagNodePool, pool))
}

// RunningInstances lists the region's instances that count against its quotas, whoever owns them.
func (c *Client) RunningInstances(ctx context.Context) ([]Instance, error) {
	return c.listInstances(ctx, func([]ec2types.Tag) bool { return true }, filter("instance-state-name", "pending", "running"))
}

// InstancesByID returns those of the instances that EC2 shows and that are this cluster's.
func (c *Client) InstancesByID(ctx context.Context, ids ...string) ([]Instance, error) {
	var all []Instance
	// A filter leaves out an unknown id, where InstanceIds would fail the call.
	for some := range slices.Chunk(ids, maxFilterValues-len(c.OwnerTags())) {
		found, err := c.instances(ctx, filter("instance-id", some...))
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

func (c *Client) instances(ctx context.Context, filters ...ec2types.Filter) ([]Instance, error) {
	return c.listInstances(ctx, c.owns, append(filters, tagFilters(c.OwnerTags())...)...)
}

func (c *Client) listInstances(ctx context.Context, wanted func([]ec2types.Tag) bool,
	filters ...ec2types.Filter) ([]Instance, error) {
	var all []Instance
	pages := ec2.NewDescribeInstancesPaginator(c.ec2, &ec2.DescribeInstancesInput{
		Filters:    filters,
		MaxResults: aws.Int32(pageSize),
	})
	err := eachPage(ctx, pages, func(page *ec2.DescribeInstancesOutput) {
		for _, reservation := range page.Reservations {
			for _, described := range reservation.Instances {
				if wanted(described.Tags) {
					all = append(all, instanceOf(described))
				}
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

func instanceOf(described ec2types.Instance) Instance {
	found := Instance{
		ID:               aws.ToString(described.InstanceId),
		Type:             string(described.InstanceType),
		Zone:             aws.ToString(orZero(described.Placement).AvailabilityZone),
		SubnetID:         aws.ToString(described.SubnetId),
		State:            InstanceState(orZero(described.State).Name),
		StateReason:      aws.ToString(orZero(described.StateReason).Message),
		CapacityType:     v1alpha1.CapacityTypeOnDemand,
		ReservationID:    aws.ToString(described.CapacityReservationId),
		PlacementGroupID: aws.ToString(orZero(described.Placement).GroupId),
		ImageID:          aws.ToString(described.ImageId),
		InstanceProfile:  lastSegment(aws.ToString(orZero(described.IamInstanceProfile).Arn)),
		Tags:             tagMap(described.Tags),
	}
	for _, group := range described.SecurityGroups {
		found.SecurityGroups = append(found.SecurityGroups, aws.ToString(group.GroupId))
	}
	switch described.InstanceLifecycle {
	case ec2types.InstanceLifecycleTypeSpot:
		found.CapacityType = v1alpha1.CapacityTypeSpot
	case ec2types.InstanceLifecycleTypeCapacityBlock:
		found.CapacityType = v1alpha1.CapacityTypeReserved
	}
	return found
}

// Terminate ends instances and returns their new states. One id that EC2 refuses fails the whole call.
func (c *Client) Terminate(ctx context.Context, ids []string) (map[string]InstanceState, error) {
	out, err := c.ec2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: ids})
	if err != nil {
		return nil, wrap(err)
	}
	states := map[string]InstanceState{}
	for _, change := range out.TerminatingInstances {
		states[aws.ToString(change.InstanceId)] = InstanceState(orZero(change.CurrentState).Name)
	}
	return states, nil
}

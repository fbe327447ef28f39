package cloud

import (
	"context"
	"math"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/mortise-autoscaler/mortise/internal/instance"
)

const instanceTypesPageSize = 100

// InstanceType is a type as the region sells it.
type InstanceType struct {
	instance.Type
	OnDemand, Spot bool
}

// TypeInZone is an instance type in a zone.
type TypeInZone struct {
	InstanceType, Zone string
}

// InstanceTypes lists the region's types that can run a Linux node. They have no price.
func (c *Client) InstanceTypes(ctx context.Context) ([]InstanceType, error) {
	var all []InstanceType
	pages := ec2.NewDescribeInstanceTypesPaginator(c.ec2, &ec2.DescribeInstanceTypesInput{MaxResults: aws.Int32(instanceTypesPageSize)})
	err := eachPage(ctx, pages, func(page *ec2.DescribeInstanceTypesOutput) {
		for _, info := range page.InstanceTypes {
			if facts := factsOf(info); facts.Arch != "" && facts.VCPUs > 0 && facts.MemoryMiB > 0 {
				all = append(all, InstanceType{
					Type:     facts,
					OnDemand: slices.Contains(info.SupportedUsageClasses, ec2types.UsageClassTypeOnDemand),
					Spot:     slices.Contains(info.SupportedUsageClasses, ec2types.UsageClassTypeSpot),
				})
			}
		}
	})
	return all, err
}

// Places lists where each type is sold, which is not to say in stock.
func (c *Client) Places(ctx context.Context) (map[TypeInZone]bool, error) {
	places := map[TypeInZone]bool{}
	pages := ec2.NewDescribeInstanceTypeOfferingsPaginator(c.ec2, &ec2.DescribeInstanceTypeOfferingsInput{
		LocationType: ec2types.LocationTypeAvailabilityZone,
		MaxResults:   aws.Int32(pageSize),
	})
	err := eachPage(ctx, pages, func(page *ec2.DescribeInstanceTypeOfferingsOutput) {
		for _, offering := range page.InstanceTypeOfferings {
			places[TypeInZone{string(offering.InstanceType), aws.ToString(offering.Location)}] = true
		}
	})
	return places, err
}

func factsOf(info ec2types.InstanceTypeInfo) instance.Type {
	processor := orZero(info.ProcessorInfo)
	ebs := orZero(info.EbsInfo)
	facts := instance.Type{
		Name:            string(info.InstanceType),
		CPUManufacturer: instance.LabelValue(aws.ToString(processor.Manufacturer)),
		Hypervisor:      string(info.Hypervisor),
		VCPUs:           count(orZero(info.VCpuInfo).DefaultVCpus),
		MemoryMiB:       aws.ToInt64(orZero(info.MemoryInfo).SizeInMiB),
		ClockMHz:        int64(math.Round(aws.ToFloat64(processor.SustainedClockSpeedInGhz) * 1000)),
		EBSMbps:         count(orZero(ebs.EbsOptimizedInfo).MaximumBandwidthInMbps),
		EBSAttachments:  count(ebs.MaximumEbsAttachments),
		EBSDedicated:    ebs.AttachmentLimitType == ec2types.AttachmentLimitTypeDedicated,
	}
	for _, architecture := range processor.SupportedArchitectures {
		if arch := kubernetesArch(string(architecture)); arch != "" {
			facts.Arch = arch
		}
	}
	if storage := orZero(info.InstanceStorageInfo); storage.NvmeSupport != ec2types.EphemeralNvmeSupportUnsupported {
		facts.LocalNVMeGB = aws.ToInt64(storage.TotalSizeInGB)
	}
	addNetwork(&facts, orZero(info.NetworkInfo))
	if groups := info.PlacementGroupInfo; groups != nil {
		facts.NoClusterGroup = !slices.Contains(groups.SupportedStrategies, ec2types.PlacementGroupStrategyCluster)
	}
	addAccelerators(&facts, info)
	return facts
}

func addNetwork(facts *instance.Type, network ec2types.NetworkInfo) {
	facts.ENIs = count(network.MaximumNetworkInterfaces)
	facts.IPv4PerENI = count(network.Ipv4AddressesPerInterface)
	facts.EncryptionInTransit = aws.ToBool(network.EncryptionInTransitSupported)
	facts.NetworkCards, facts.EFAs = int64(len(network.NetworkCards)), count(orZero(network.EfaInfo).MaximumEfaInterfaces)
	for _, card := range network.NetworkCards {
		facts.NetworkMbps += int64(math.Round(aws.ToFloat64(card.BaselineBandwidthInGbps) * 1000))
		// The VPC CNI gives pods addresses from the default card only.
		if count(card.NetworkCardIndex) == count(network.DefaultNetworkCardIndex) && card.MaximumNetworkInterfaces != nil {
			facts.ENIs = count(card.MaximumNetworkInterfaces)
		}
	}
}

func addAccelerators(facts *instance.Type, info ec2types.InstanceTypeInfo) {
	for _, gpu := range orZero(info.GpuInfo).Gpus {
		// A fraction of a GPU has the count 0, as in catalog files: a pod that asks for one GPU expects a whole one.
		facts.GPU.Count += count(gpu.Count)
		facts.GPU.Manufacturer = instance.LabelValue(aws.ToString(gpu.Manufacturer))
		facts.GPU.Name = instance.LabelValue(aws.ToString(gpu.Name))
		facts.GPU.MemoryMiB = count(orZero(gpu.MemoryInfo).SizeInMiB)
	}
	for _, device := range orZero(info.NeuronInfo).NeuronDevices {
		facts.Neuron.Count += count(device.Count)
		facts.Neuron.Cores += count(device.Count) * count(orZero(device.CoreInfo).Count)
		facts.Neuron.Name = instance.LabelValue(aws.ToString(device.Name))
	}
}

func kubernetesArch(architecture string) string {
	switch architecture {
	case "x86_64":
		return "amd64"
	case "arm64":
		return "arm64"
	}
	return ""
}

func count(n *int32) int64 { return int64(aws.ToInt32(n)) }

func orZero[T any](value *T) T {
	if value == nil {
		return *new(T)
	}
	return *value
}

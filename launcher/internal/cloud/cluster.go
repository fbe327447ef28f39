package cloud

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"net/netip"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/arczonalshift"
	shifttypes "github.com/aws/aws-sdk-go-v2/service/arczonalshift/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
)

// EKSCluster is what a node must know to join.
type EKSCluster struct {
	Name, Endpoint string
	// CA is in PEM.
	CA          []byte
	ServiceCIDR netip.Prefix
	// Version is such as 1.37.
	Version string
	// ZonalShiftARN is set when the cluster takes part in ARC zonal shifts.
	ZonalShiftARN string

	VPC string
	// SecurityGroups are on the API server's interfaces, EKS's own first.
	SecurityGroups []string
	// AuthenticationMode is API, API_AND_CONFIG_MAP or CONFIG_MAP.
	AuthenticationMode string
}

// Cluster describes the EKS cluster.
func (c *Client) Cluster(ctx context.Context) (EKSCluster, error) {
	out, err := c.eks.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &c.cluster})
	if err != nil {
		return EKSCluster{}, wrap(err)
	}
	described := orZero(out.Cluster)
	network := orZero(described.KubernetesNetworkConfig)
	cluster := EKSCluster{Name: c.cluster, Endpoint: aws.ToString(described.Endpoint), Version: aws.ToString(described.Version)}
	cluster.ServiceCIDR, err = netip.ParsePrefix(cmp.Or(aws.ToString(network.ServiceIpv6Cidr), aws.ToString(network.ServiceIpv4Cidr)))
	if err != nil {
		return EKSCluster{}, fmt.Errorf("reading the service range of EKS cluster %s: %w", c.cluster, err)
	}
	cluster.CA, err = base64.StdEncoding.DecodeString(aws.ToString(orZero(described.CertificateAuthority).Data))
	if err != nil {
		return EKSCluster{}, fmt.Errorf("reading the certificate authority of EKS cluster %s: %w", c.cluster, err)
	}
	vpc := orZero(described.ResourcesVpcConfig)
	cluster.VPC, cluster.AuthenticationMode = aws.ToString(vpc.VpcId), string(orZero(described.AccessConfig).AuthenticationMode)
	cluster.SecurityGroups = append([]string{aws.ToString(vpc.ClusterSecurityGroupId)}, vpc.SecurityGroupIds...)
	if aws.ToBool(orZero(described.ZonalShiftConfig).Enabled) {
		cluster.ZonalShiftARN = aws.ToString(described.Arn)
	}
	return cluster, nil
}

// ShiftedZones returns the ids of the zones that ARC has shifted a resource away from.
func (c *Client) ShiftedZones(ctx context.Context, arn string) ([]string, error) {
	out, err := c.shifts.GetManagedResource(ctx, &arczonalshift.GetManagedResourceInput{ResourceIdentifier: &arn})
	if err != nil {
		return nil, wrap(err)
	}
	var zones []string
	for _, shift := range out.ZonalShifts {
		if shift.AppliedStatus == shifttypes.AppliedStatusApplied {
			zones = append(zones, aws.ToString(shift.AwayFrom))
		}
	}
	for _, shift := range out.Autoshifts {
		if shift.AppliedStatus == shifttypes.AutoshiftAppliedStatusApplied {
			zones = append(zones, aws.ToString(shift.AwayFrom))
		}
	}
	return zones, nil
}

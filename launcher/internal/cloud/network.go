package cloud

import (
	"context"
	"maps"
	"net/netip"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

// Subnet is a subnet with its free addresses at the time of the look-up.
type Subnet struct {
	v1alpha1.Subnet
	VPC           string
	FreeAddresses int32
	// Range is invalid for a subnet without IPv4.
	Range netip.Prefix
}

// SecurityGroup is a security group and its VPC and rules.
type SecurityGroup struct {
	v1alpha1.SecurityGroup
	VPC             string
	Ingress, Egress []SecurityGroupRule
}

// SecurityGroupRule lets traffic on some ports come from, or go to, groups and ranges.
type SecurityGroupRule struct {
	// Protocol is -1 for all traffic.
	Protocol         string
	FromPort, ToPort int32
	Groups           []string
	Ranges           []netip.Prefix
	// HasPrefixList is true if it also covers ranges that are listed elsewhere.
	HasPrefixList bool
}

func rulesOf(permissions []ec2types.IpPermission) []SecurityGroupRule {
	rules := make([]SecurityGroupRule, len(permissions))
	for i, p := range permissions {
		rule := SecurityGroupRule{
			Protocol: aws.ToString(p.IpProtocol), FromPort: aws.ToInt32(p.FromPort), ToPort: aws.ToInt32(p.ToPort),
			HasPrefixList: len(p.PrefixListIds) > 0,
		}
		for _, pair := range p.UserIdGroupPairs {
			rule.Groups = append(rule.Groups, aws.ToString(pair.GroupId))
		}
		for _, r := range p.IpRanges {
			rule.Ranges = append(rule.Ranges, parseRange(r.CidrIp))
		}
		for _, r := range p.Ipv6Ranges {
			rule.Ranges = append(rule.Ranges, parseRange(r.CidrIpv6))
		}
		rules[i] = rule
	}
	return rules
}

// parseRange returns a range that holds no address for one that is absent.
func parseRange(text *string) netip.Prefix {
	parsed, _ := netip.ParsePrefix(aws.ToString(text))
	return parsed
}

// Subnets returns those that any term selects, by id.
func (c *Client) Subnets(ctx context.Context, terms []v1alpha1.SubnetSelectorTerm) ([]Subnet, error) {
	var selection selection
	for _, term := range terms {
		selection.add(term.ID, tagFilters(term.Tags))
	}
	found := map[string]Subnet{}
	for _, filters := range selection.queries("subnet-id") {
		pages := ec2.NewDescribeSubnetsPaginator(c.ec2, &ec2.DescribeSubnetsInput{Filters: filters, MaxResults: aws.Int32(pageSize)})
		err := eachPage(ctx, pages, func(page *ec2.DescribeSubnetsOutput) {
			for _, subnet := range page.Subnets {
				id := aws.ToString(subnet.SubnetId)
				free := aws.ToInt32(subnet.AvailableIpAddressCount)
				found[id] = Subnet{
					Subnet:        v1alpha1.Subnet{ID: id, Zone: aws.ToString(subnet.AvailabilityZone), ZoneID: aws.ToString(subnet.AvailabilityZoneId)},
					VPC:           aws.ToString(subnet.VpcId),
					FreeAddresses: free,
					Range:         parseRange(subnet.CidrBlock),
				}
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return valuesByKey(found), nil
}

// SecurityGroups returns those that any term selects, by id.
func (c *Client) SecurityGroups(ctx context.Context, terms []v1alpha1.SecurityGroupSelectorTerm) ([]SecurityGroup, error) {
	var selection selection
	for _, term := range terms {
		filters := tagFilters(term.Tags)
		if term.Name != "" {
			filters = append(filters, filter("group-name", term.Name))
		}
		selection.add(term.ID, filters)
	}
	found := map[string]SecurityGroup{}
	for _, filters := range selection.queries("group-id") {
		pages := ec2.NewDescribeSecurityGroupsPaginator(c.ec2, &ec2.DescribeSecurityGroupsInput{Filters: filters, MaxResults: aws.Int32(pageSize)})
		err := eachPage(ctx, pages, func(page *ec2.DescribeSecurityGroupsOutput) {
			for _, group := range page.SecurityGroups {
				id := aws.ToString(group.GroupId)
				found[id] = SecurityGroup{
					SecurityGroup: v1alpha1.SecurityGroup{ID: id, Name: aws.ToString(group.GroupName)}, VPC: aws.ToString(group.VpcId),
					Ingress: rulesOf(group.IpPermissions), Egress: rulesOf(group.IpPermissionsEgress),
				}
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return valuesByKey(found), nil
}

// selection turns selector terms into few queries: one for all the ids, and one for each other term.
type selection struct {
	ids      []string
	searches [][]ec2types.Filter
}

// add drops an empty term, which would select the whole account.
func (s *selection) add(id string, filters []ec2types.Filter) {
	if id != "" {
		s.ids = append(s.ids, id)
	} else if len(filters) > 0 {
		s.searches = append(s.searches, filters)
	}
}

func (s *selection) queries(idFilter string) [][]ec2types.Filter {
	if len(s.ids) == 0 {
		return s.searches
	}
	return append(s.searches, []ec2types.Filter{filter(idFilter, s.ids...)})
}

func valuesByKey[V any](byKey map[string]V) []V {
	var values []V
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		values = append(values, byKey[key])
	}
	return values
}

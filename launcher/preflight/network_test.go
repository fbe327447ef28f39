package preflight

import (
	"net/netip"
	"testing"

	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
)

func TestARuleMustCoverThePortAndEverySubnet(t *testing.T) {
	nodes := source{groups: []string{"sg-nodes"}, subnets: []cloud.Subnet{
		{Range: netip.MustParsePrefix("10.0.0.0/24")}, {Range: netip.MustParsePrefix("10.0.1.0/24")},
	}}
	from := func(ranges ...string) cloud.SecurityGroupRule {
		rule := cloud.SecurityGroupRule{Protocol: "tcp", FromPort: 443, ToPort: 443}
		for _, text := range ranges {
			rule.Ranges = append(rule.Ranges, netip.MustParsePrefix(text))
		}
		return rule
	}
	for name, test := range map[string]struct {
		rule cloud.SecurityGroupRule
		want bool
	}{
		"the VPC":          {from("10.0.0.0/16"), true},
		"each subnet":      {from("10.0.0.0/24", "10.0.1.0/24"), true},
		"one subnet":       {from("10.0.0.0/24"), false},
		"part of a subnet": {from("10.0.0.0/25", "10.0.1.0/24"), false},
		"only IPv6":        {from("::/0"), false},
		"a span of ports":  {cloud.SecurityGroupRule{Protocol: "tcp", ToPort: 1024, Groups: nodes.groups}, true},
		"higher ports":     {cloud.SecurityGroupRule{Protocol: "tcp", FromPort: 1025, ToPort: 65535, Groups: nodes.groups}, false},
		"UDP":              {cloud.SecurityGroupRule{Protocol: "udp", ToPort: 1024, Groups: nodes.groups}, false},
		"another group":    {cloud.SecurityGroupRule{Protocol: "-1", Groups: []string{"sg-other"}}, false},
	} {
		if got := nodes.isAdmitted(toAPIServer, []cloud.SecurityGroup{{Ingress: []cloud.SecurityGroupRule{test.rule}}}); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

package preflight

import (
	"context"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
)

// tagLikePeers returns the command that makes a selector match what the cluster's other nodes use.
// Where no tag would do that, the class must be edited.
func (p *Preflight) tagLikePeers(class *v1alpha1.EC2NodeClass, tags map[string]string, ids []string) string {
	type tag struct{ Key, Value string }
	var list []tag
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		list = append(list, tag{key, tags[key]})
	}
	// A name is one resource's own, and a pattern is no value.
	if len(list) == 0 || len(ids) == 0 || tags["Name"] != "" || strings.ContainsAny(asJSON(list), "*?") {
		return p.edit(class)
	}
	return p.aws(append([]string{"ec2", "create-tags", "--tags", asJSON(list), "--resources"},
		slices.Compact(slices.Sorted(slices.Values(ids)))...)...)
}

func (p *Preflight) checkSubnets(ctx context.Context, class *v1alpha1.EC2NodeClass) ([]cloud.Subnet, Check) {
	terms := class.Spec.SubnetSelectorTerms
	subnets, err := p.cloud.Subnets(ctx, terms)
	if err != nil {
		return nil, unknown(err)
	}
	if len(subnets) == 0 {
		var used []string
		for _, peer := range p.peers {
			used = append(used, peer.SubnetID)
		}
		return nil, failed(p.tagLikePeers(class, terms[0].Tags, used), "no subnet matches spec.subnetSelectorTerms %s", asJSON(terms))
	}
	sizes, err := instance.NewProfile(&class.Spec)
	if err != nil {
		return subnets, failed(p.edit(class), "%v", err)
	}
	types, needed := p.typesOf(class), int32(math.MaxInt32)
	for _, t := range types {
		needed = min(needed, sizes.AddressesAtStart(t.Type, p.eks.ServiceCIDR.Addr().Is6()))
	}
	if len(types) == 0 {
		needed = 1
	}
	free, hasRoom := 0, map[string]bool{}
	for _, subnet := range subnets {
		if p.launcher.isEKS && subnet.VPC != p.eks.VPC {
			return subnets, warning(p.edit(class),
				"%s is in %s and the cluster is in %s, so nodes join only if the two are connected", subnet.ID, subnet.VPC, p.eks.VPC)
		}
		free, hasRoom[subnet.Zone] = free+int(subnet.FreeAddresses), hasRoom[subnet.Zone] || subnet.FreeAddresses >= needed
	}
	full := slices.DeleteFunc(slices.Sorted(maps.Keys(hasRoom)), func(zone string) bool { return hasRoom[zone] })
	const lacking = "no subnet in %s has the %d free addresses that the smallest node takes. Select a subnet with more"
	switch {
	case len(full) == len(hasRoom):
		return subnets, failed(p.edit(class), lacking, printing.Zones(full), needed)
	case len(full) > 0:
		return subnets, warning(p.edit(class), lacking, printing.Zones(full), needed)
	}
	return subnets, passed("%s in %s, with %s free addresses", printing.Count(len(subnets), "subnet"),
		printing.Count(len(hasRoom), "zone"), printing.Number(free))
}

// flow is traffic to one port.
type flow struct {
	protocol string
	port     int32
}

var toAPIServer, toDNS = flow{"tcp", 443}, flow{"udp", 53}

func (f flow) isCoveredBy(rule cloud.SecurityGroupRule) bool {
	return rule.Protocol == "-1" || rule.Protocol == f.protocol && rule.FromPort <= f.port && f.port <= rule.ToPort
}

// source is where a class's nodes send from.
type source struct {
	groups  []string
	subnets []cloud.Subnet
	isIPv6  bool
}

func namesAny(rule cloud.SecurityGroupRule, groups []string) bool {
	return slices.ContainsFunc(rule.Groups, func(id string) bool { return slices.Contains(groups, id) })
}

// isAdmitted gives the benefit of the doubt to ranges that it cannot compare: those of a prefix list, and IPv6's.
func (s source) isAdmitted(f flow, by []cloud.SecurityGroup) bool {
	var ranges []netip.Prefix
	for _, group := range by {
		for _, rule := range group.Ingress {
			if !f.isCoveredBy(rule) {
				continue
			}
			if ranges = append(ranges, rule.Ranges...); rule.HasPrefixList || namesAny(rule, s.groups) {
				return true
			}
		}
	}
	return len(ranges) > 0 && !slices.ContainsFunc(s.subnets, func(subnet cloud.Subnet) bool {
		return !slices.ContainsFunc(ranges, func(r netip.Prefix) bool {
			return s.isIPv6 && r.Addr().Is6() || r.Bits() <= subnet.Range.Bits() && r.Contains(subnet.Range.Addr())
		})
	})
}

// maySend takes any range to hold the API server, whose addresses change.
func maySend(f flow, from []cloud.SecurityGroup, to []string) bool {
	return slices.ContainsFunc(from, func(group cloud.SecurityGroup) bool {
		return slices.ContainsFunc(group.Egress, func(rule cloud.SecurityGroupRule) bool {
			return f.isCoveredBy(rule) && (len(rule.Ranges) > 0 || rule.HasPrefixList || namesAny(rule, to))
		})
	})
}

func (p *Preflight) authorize(direction, group string, f flow, other string) string {
	return p.aws("ec2", "authorize-security-group-"+direction, "--group-id", group,
		"--protocol", f.protocol, "--port", strconv.Itoa(int(f.port)), "--source-group", other)
}

func (p *Preflight) groupsByID(ctx context.Context, ids []string) ([]cloud.SecurityGroup, error) {
	terms := make([]v1alpha1.SecurityGroupSelectorTerm, len(ids))
	for i, id := range ids {
		terms[i].ID = id
	}
	return p.cloud.SecurityGroups(ctx, terms)
}

func (p *Preflight) checkGroups(ctx context.Context, class *v1alpha1.EC2NodeClass, subnets []cloud.Subnet) Check {
	terms := class.Spec.SecurityGroupSelectorTerms
	groups, err := p.cloud.SecurityGroups(ctx, terms)
	if err != nil {
		return unknown(err)
	}
	if len(groups) == 0 {
		var used []string
		if len(p.peers) > 0 {
			used = p.peers[0].SecurityGroups
		}
		return failed(p.tagLikePeers(class, terms[0].Tags, used),
			"no security group matches spec.securityGroupSelectorTerms %s", asJSON(terms))
	}
	nodes := source{subnets: subnets, isIPv6: p.eks.ServiceCIDR.Addr().Is6()}
	for _, group := range groups {
		nodes.groups = append(nodes.groups, group.ID)
	}
	ours := strings.Join(nodes.groups, ", ")
	if !p.launcher.isEKS {
		return warning("", "it selects %s. Outside EKS, only --launch shows whether that reaches the API server", ours)
	}
	servers, err := p.groupsByID(ctx, p.eks.SecurityGroups)
	switch server := p.eks.SecurityGroups[0]; {
	case err != nil:
		return unknown(err)
	case !maySend(toAPIServer, groups, p.eks.SecurityGroups):
		return failed(p.authorize("egress", nodes.groups[0], toAPIServer, server),
			"no rule of %s lets nodes send to the API server's port 443", ours)
	case !nodes.isAdmitted(toAPIServer, servers):
		return failed(p.authorize("ingress", server, toAPIServer, nodes.groups[0]),
			"the API server's groups do not admit %s on port 443. Select the group of your other nodes, or add a rule", ours)
	}
	return p.checkDNS(ctx, class, nodes)
}

// checkDNS finds nodes that would join and whose pods could resolve no name, as with the wrong one of a cluster's two groups.
func (p *Preflight) checkDNS(ctx context.Context, class *v1alpha1.EC2NodeClass, nodes source) Check {
	ours := strings.Join(nodes.groups, ", ")
	pods, err := p.options.Kube.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: "k8s-app=kube-dns"})
	if err != nil {
		return unknown(err)
	}
	// An overlay wraps the queries in traffic of its own.
	if network := class.Spec.PodNetwork; network != nil && network.Mode == v1alpha1.PodNetworkOverlay {
		pods.Items = nil
	}
	for _, pod := range pods.Items {
		i := slices.IndexFunc(p.running, func(host cloud.Instance) bool { return host.ID == p.instanceOf[pod.Spec.NodeName] })
		if i < 0 {
			continue
		}
		hosts, err := p.groupsByID(ctx, p.running[i].SecurityGroups)
		if err != nil {
			return unknown(err)
		}
		if len(hosts) > 0 && !nodes.isAdmitted(toDNS, hosts) {
			selector := `{"spec":{"securityGroupSelectorTerms":[{"id":"` +
				strings.Join(p.running[i].SecurityGroups, `"},{"id":"`) + `"}]}}`
			return failed(p.kubectl("patch", "ec2nodeclasses.mortise.dev", class.Name, "--type", "merge", "-p", selector),
				"node %s runs CoreDNS and does not admit %s on port 53, so new pods could resolve no name. "+
					"Admit it there, or select that node's groups in place of the class's, which replaces the class's running nodes",
				pod.Spec.NodeName, ours)
		}
	}
	return passed("%s may reach the API server", ours)
}

package preflight

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/pricing"
)

const eventBridge = "events.amazonaws.com"

func (p *Preflight) checkQueue(ctx context.Context) Check {
	if p.launcher.queue == "" {
		return warning("", "the launcher has no --interruption-queue, so interrupted nodes are not drained")
	}
	queue, err := p.cloud.Queue(ctx, p.launcher.queue)
	switch {
	case err != nil:
		return unknown(err)
	case queue == nil:
		return failed(p.deployStack(),
			"the queue %s does not exist. The stack and the module create mortise-%s, with its rules", p.launcher.queue, p.Cluster)
	}
	if p.queueARN = queue.ARN; queue.Policy.Names("sqs:SendMessage", eventBridge, "*") {
		return passed("%s takes events from EventBridge", queue.ARN)
	}
	policy := policyDocument{policyVersion, []statement{{
		Effect: "Allow", Action: "sqs:SendMessage", Resource: queue.ARN, Principal: map[string]string{"Service": eventBridge},
		// Whoever can write to the queue can have nodes drained.
		Condition: map[string]map[string]string{"ArnLike": {
			"aws:SourceArn": strings.Replace(queue.ARN[:strings.LastIndex(queue.ARN, ":")], ":sqs:", ":events:", 1) + ":rule/*",
		}},
	}}}
	return failed(p.aws("sqs", "set-queue-attributes", "--queue-url", queue.URL, "--attributes",
		asJSON(map[string]string{"Policy": asJSON(policy)})),
		"the policy of %s does not let EventBridge send to it, so no warning would arrive. This command replaces that policy", queue.ARN)
}

// allows reports whether a pool may buy a capacity type in some zone.
func allows(pool *v1alpha1.NodePool, capacityType v1alpha1.CapacityType) bool {
	return !slices.ContainsFunc(nodepool.Requirements(pool), func(r v1alpha1.Requirement) bool {
		return r.Key == v1alpha1.LabelCapacityType && !nodepool.Allows(r, string(capacityType), true)
	})
}

func (p *Preflight) checkSpotRole(ctx context.Context) Check {
	if !slices.ContainsFunc(p.pools, func(pool *v1alpha1.NodePool) bool { return allows(pool, v1alpha1.CapacityTypeSpot) }) {
		return passed("no pool allows spot")
	}
	switch role, err := p.cloud.RoleARN(ctx, "AWSServiceRoleForEC2Spot"); {
	case err != nil:
		return unknown(err)
	case role == "":
		return failed(p.aws("iam", "create-service-linked-role", "--aws-service-name", "spot.amazonaws.com"),
			"the account lacks the service-linked role for spot")
	}
	return passed("the account has the service-linked role for spot")
}

// quotaCodes are Service Quotas' codes of the vCPU quotas, by the names of pricing.QuotaOf.
var quotaCodes = map[v1alpha1.CapacityType]map[string]string{
	v1alpha1.CapacityTypeOnDemand: {
		pricing.StandardQuota: "L-1216C47A", "G and VT": "L-DB2E81BA", "P": "L-417A185B", "F": "L-74FC7D96", "X": "L-7295265B",
		"DL": "L-6E869C2A", "INF": "L-1945791B", "TRN": "L-2C3B7624", "HPC": "L-F7808C92", "High Memory": "L-43DA4232",
	},
	v1alpha1.CapacityTypeSpot: {
		pricing.StandardQuota: "L-34B43A08", "G and VT": "L-3819A6DF", "P": "L-7212CCBC", "F": "L-88CF9481", "X": "L-E3A00192",
		"DL": "L-85EED4F7", "INF": "L-B5D1601B", "TRN": "L-6B0D517C",
	},
}

// checkQuotas fails if a pool can buy no node at all, and warns if it can with only one of its capacity types.
func (p *Preflight) checkQuotas(ctx context.Context, pool *v1alpha1.NodePool) Check {
	types := p.admittedBy(pool)
	slices.SortFunc(types, func(a, b cloud.InstanceType) int {
		return cmp.Or(cmp.Compare(a.VCPUs, b.VCPUs), cmp.Compare(a.Price, b.Price))
	})
	var messages []string
	var fix string
	hasRoom := false
	for _, capacityType := range []v1alpha1.CapacityType{v1alpha1.CapacityTypeOnDemand, v1alpha1.CapacityTypeSpot} {
		if !allows(pool, capacityType) {
			continue
		}
		check := p.checkQuotaOf(ctx, capacityType, types)
		if check.Status == Unknown {
			return check
		} else if check.Status != "" {
			messages, fix, hasRoom = append(messages, check.Message), cmp.Or(fix, check.Fix), hasRoom || check.Status == Passed
		}
	}
	if block := p.blockOf[pool.Name]; block != "" {
		messages, hasRoom = append(messages, "capacity block "+block+" needs no quota"), true
	}
	switch message := strings.Join(messages, "; "); {
	case message == "":
		return warning("", "the pool allows no type that has a vCPU quota, on demand or as spot")
	case fix == "":
		return passed("%s", message)
	case hasRoom:
		return warning(fix, "%s", message)
	default:
		return failed(fix, "%s", message)
	}
}

// checkQuotaOf tries the first type under each quota, until one fits. It returns no status if none has a quota.
func (p *Preflight) checkQuotaOf(ctx context.Context, capacityType v1alpha1.CapacityType,
	types []cloud.InstanceType) (first Check) {
	tried := map[string]bool{"": true}
	for _, t := range types {
		group := pricing.QuotaOf(t.Type)
		code := quotaCodes[capacityType][group]
		if tried[code] {
			continue
		}
		tried[code] = true
		quota, err := p.cloud.Quota(ctx, code)
		if err != nil {
			return unknown(err)
		}
		used := p.vCPUsInUse(capacityType, group)
		usage := fmt.Sprintf("%d of %d %s %s vCPUs are in use", used, quota, capacityType, group)
		if used+t.VCPUs <= quota {
			return passed("%s", usage)
		}
		// A node is replaced before it goes, which takes room for two.
		raise := p.aws("service-quotas", "request-service-quota-increase", "--service-code", "ec2", "--quota-code", code,
			"--desired-value", strconv.FormatInt(2*(used+t.VCPUs), 10))
		first = cmp.Or(first, failed(raise, "%s, and %s needs %d", usage, t.Name, t.VCPUs))
	}
	return first
}

func (p *Preflight) vCPUsInUse(capacityType v1alpha1.CapacityType, group string) (used int64) {
	region := pricing.MarketSnapshot{Types: p.types}
	for _, running := range p.running {
		if t, ok := region.Type(running.Type); ok && running.CapacityType == capacityType && pricing.QuotaOf(t.Type) == group {
			used += t.VCPUs
		}
	}
	return used
}

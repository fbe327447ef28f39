package preflight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
	"github.com/mortise-autoscaler/mortise/launcher/internal/nodeclass"
)

func (p *Preflight) checkClass(ctx context.Context, class *v1alpha1.EC2NodeClass) {
	object := "EC2NodeClass " + class.Name
	subnets, check := p.checkSubnets(ctx, class)
	p.add("subnets", object, check)
	p.add("security-groups", object, p.checkGroups(ctx, class, subnets))
	images, check := p.checkImages(ctx, class)
	p.add("image", object, check)
	role, check := p.checkNodeRole(ctx, class)
	if p.add("node-role", object, check); role != "" {
		if p.nodeRoles = append(p.nodeRoles, role); p.launcher.isEKS {
			p.add("access-entry", object, p.checkAccessEntry(ctx, class, role))
		}
	}
	for _, key := range diskKeys(class, images) {
		p.add("disk-key", object, p.checkKey(ctx, class, key))
	}
	if len(class.Spec.CapacityReservationSelectorTerms) > 0 {
		p.add("reservations", object, p.checkReservations(ctx, class, subnets))
	}
	p.add("dry-run", object, p.checkVerdict(class))
}

func (p *Preflight) edit(class *v1alpha1.EC2NodeClass) string {
	return p.kubectl("edit", "ec2nodeclasses.mortise.dev", class.Name)
}

func (p *Preflight) checkImages(ctx context.Context, class *v1alpha1.EC2NodeClass) ([]cloud.Image, Check) {
	images, err := nodeclass.FindImages(ctx, p.cloud, class.Spec.AMISelectorTerms, p.eks.Version, nil)
	switch {
	case cloud.KindOf(err) != "":
		return nil, unknown(err)
	case err != nil:
		return nil, failed(p.edit(class), "%v", err)
	}
	resolved := &nodeclass.Resolved{Class: class, Images: images}
	if types := p.typesOf(class); len(types) > 0 && !slices.ContainsFunc(types, func(t cloud.InstanceType) bool {
		_, suits := resolved.ImageFor(t.Type)
		return suits
	}) {
		return images, failed(p.edit(class), "the image %s is for %s, and suits no type that the class's pools allow",
			images[0].ID, images[0].Architecture)
	}
	ids := make([]string, len(images))
	for i, image := range images {
		ids[i] = image.ID
	}
	return images, passed("it selects %s", strings.Join(ids, ", "))
}

// typesOf returns the types that a class's pools allow, or all for a class that has no pool.
func (p *Preflight) typesOf(class *v1alpha1.EC2NodeClass) []cloud.InstanceType {
	pools := slices.DeleteFunc(slices.Clone(p.pools), func(pool *v1alpha1.NodePool) bool {
		return pool.Spec.Template.Spec.NodeClassRef.Name != class.Name
	})
	if len(pools) == 0 {
		return p.types
	}
	return p.admittedBy(pools...)
}

func (p *Preflight) admittedBy(pools ...*v1alpha1.NodePool) []cloud.InstanceType {
	admits := nodeclass.Admission(pools)
	return slices.DeleteFunc(slices.Clone(p.types), func(t cloud.InstanceType) bool { return !admits(t.Labels(p.Region)) })
}

// checkNodeRole also returns the role's ARN, if it exists.
func (p *Preflight) checkNodeRole(ctx context.Context, class *v1alpha1.EC2NodeClass) (string, Check) {
	role := class.Spec.Role
	if role == "" {
		// The status has the launcher's default.
		name := cmp.Or(class.Spec.InstanceProfile, class.Status.InstanceProfile)
		if name == "" {
			return "", failed(p.edit(class), "set spec.role or spec.instanceProfile")
		}
		switch profile, err := p.cloud.Profile(ctx, name); {
		case err != nil:
			return "", unknown(err)
		case profile == nil || len(profile.Roles) == 0:
			return "", failed(p.edit(class), "the instance profile %s does not exist, or has no role. Set spec.role instead", name)
		default:
			role = profile.Roles[0]
		}
	}
	switch arn, err := p.cloud.RoleARN(ctx, role); {
	case err != nil:
		return "", unknown(err)
	case arn == "":
		return "", failed(p.edit(class), "the role %s does not exist. Set spec.role to the stack's output NodeRoleName", role)
	default:
		return arn, passed("nodes are %s", arn)
	}
}

func (p *Preflight) checkAccessEntry(ctx context.Context, class *v1alpha1.EC2NodeClass, role string) Check {
	create := p.aws("eks", "create-access-entry", "--cluster-name", p.Cluster, "--principal-arn", role, "--type", "EC2_LINUX")
	if p.eks.AuthenticationMode == "CONFIG_MAP" {
		create = p.aws("eks", "update-cluster-config", "--name", p.Cluster, "--access-config", "authenticationMode=API_AND_CONFIG_MAP")
	} else {
		switch kind, err := p.cloud.AccessEntryType(ctx, role); {
		case err != nil:
			return unknown(err)
		case kind == "EC2_LINUX":
			return passed("the node role has an access entry for nodes")
		case kind != "":
			// Replacing the entry would lock out whoever uses it.
			return failed(p.edit(class),
				"the access entry of %s has the type %s, and nodes need EC2_LINUX. Give the class a role of its own", role, kind)
		}
	}
	if p.eks.AuthenticationMode != "API" {
		if isMapped, err := p.isInAWSAuth(ctx, role); err != nil {
			return unknown(err)
		} else if isMapped {
			return passed("the ConfigMap aws-auth lets the node role join")
		}
	}
	return failed(create, "%s has no access entry, so instances would run and never join. The cluster's authentication mode is %s",
		role, p.eks.AuthenticationMode)
}

func (p *Preflight) isInAWSAuth(ctx context.Context, role string) (bool, error) {
	auth, err := p.options.Kube.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, "aws-auth", metav1.GetOptions{})
	if err != nil {
		return false, kube.IgnoreGone(err)
	}
	var mappings []struct {
		RoleARN string   `json:"rolearn"`
		Groups  []string `json:"groups"`
	}
	if err := yaml.Unmarshal([]byte(auth.Data["mapRoles"]), &mappings); err != nil {
		return false, fmt.Errorf("reading mapRoles of the ConfigMap aws-auth: %w", err)
	}
	// There a role is written without its path.
	prefix, _, _ := strings.Cut(role, "/")
	for _, mapping := range mappings {
		if strings.EqualFold(mapping.RoleARN, prefix+"/"+path.Base(role)) && slices.Contains(mapping.Groups, "system:nodes") {
			return true, nil
		}
	}
	return false, nil
}

// checkVerdict repeats what the launcher has found. Only its own dry runs meet the policies that its launches will.
func (p *Preflight) checkVerdict(class *v1alpha1.EC2NodeClass) Check {
	ready := meta.FindStatusCondition(class.Status.Conditions, v1alpha1.ConditionReady)
	validated := meta.FindStatusCondition(class.Status.Conditions, v1alpha1.ConditionValidationSucceeded)
	switch {
	case ready == nil || validated == nil || ready.ObservedGeneration != class.Generation:
		return unknown(errors.New("the launcher has not looked at the class yet"))
	case ready.Status != metav1.ConditionTrue:
		return failed(p.edit(class), "the launcher finds the class not ready: %s. Mend any other failure first",
			strings.TrimSuffix(ready.Message, "."))
	case validated.Status == metav1.ConditionTrue:
		return passed("EC2 has allowed the launcher's dry run")
	case validated.Reason == v1alpha1.ReasonNotPermitted:
		return failed(p.kubectl("edit", "nodepools.mortise.dev"),
			"%s Name the types and zones that the policy allows in the pools, or add the tags that it requires to the class",
			strings.TrimSuffix(validated.Message, ".")+".")
	}
	return unknown(errors.New(validated.Message))
}

// diskKeys returns the keys of a class's encrypted disks, with "" for the account's default.
func diskKeys(class *v1alpha1.EC2NodeClass, images []cloud.Image) []string {
	var keys []string
	for _, image := range append([]cloud.Image{{}}, images...) {
		for _, disk := range instance.Disks(&class.Spec, image.Disks) {
			if *disk.EBS.Encrypted {
				keys = append(keys, disk.EBS.KMSKeyID)
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

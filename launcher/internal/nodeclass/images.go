package nodeclass

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
)

const (
	variantStandard = "standard"
	variantNVIDIA   = "nvidia"
	variantNeuron   = "neuron"
)

// ImageFor returns the image that a type is launched with, and false if none suits it.
func (r *Resolved) ImageFor(t instance.Type) (cloud.Image, bool) {
	variant := variantStandard
	switch {
	case t.GPU.Manufacturer == "nvidia":
		variant = variantNVIDIA
	// Bottlerocket's standard image has the Neuron driver.
	case t.Neuron.Count > 0 && instance.Family(&r.Class.Spec) != v1alpha1.AMIFamilyBottlerocket && !r.hasAlias("bottlerocket"):
		variant = variantNeuron
	}
	for _, image := range r.Images {
		if image.Architecture == t.Arch && (image.Variant == "" || image.Variant == variant) {
			// The kernel of AL2023 does not run on the first Graviton.
			return image, t.Family() != "a1" || !r.hasAlias("al2023")
		}
	}
	return cloud.Image{}, false
}

func (r *Resolved) hasAlias(family string) bool {
	return slices.ContainsFunc(r.Class.Spec.AMISelectorTerms, func(term v1alpha1.AMISelectorTerm) bool {
		return strings.HasPrefix(term.Alias, family+"@")
	})
}

// aliasParameters returns the SSM parameters of an alias's images, each with its variant.
func aliasParameters(alias, kubernetes string) map[string]string {
	family, version, _ := strings.Cut(alias, "@")
	parameters := map[string]string{}
	for _, arch := range []string{"x86_64", "arm64"} {
		if family == "bottlerocket" {
			const format = "/aws/service/bottlerocket/aws-k8s-%s/%s/%s/image_id"
			parameters[fmt.Sprintf(format, kubernetes, arch, strings.TrimPrefix(version, "v"))] = variantStandard
			parameters[fmt.Sprintf(format, kubernetes+"-nvidia", arch, strings.TrimPrefix(version, "v"))] = variantNVIDIA
			continue
		}
		for _, variant := range []string{variantStandard, variantNVIDIA, variantNeuron} {
			release := "recommended"
			if version != "latest" {
				release = fmt.Sprintf("amazon-eks-node-al2023-%s-%s-%s-%s", arch, variant, kubernetes, version)
			}
			if variant != variantNeuron || arch == "x86_64" {
				parameters[fmt.Sprintf("/aws/service/eks/optimized-ami/%s/amazon-linux-2023/%s/%s/%s/image_id", kubernetes, arch, variant, release)] = variant
			}
		}
	}
	return parameters
}

// FindImages returns the best images that the terms select. Last are those that they selected before, if any.
func FindImages(ctx context.Context, client *cloud.Client, terms []v1alpha1.AMISelectorTerm, kubernetes string,
	last []cloud.Image) ([]cloud.Image, error) {
	var images []cloud.Image
	variants, parameters := map[string]string{}, map[string]string{}
	for _, term := range terms {
		switch {
		case term.Alias != "":
			maps.Copy(parameters, aliasParameters(term.Alias, kubernetes))
		case term.SSMParameter != "":
			parameters[term.SSMParameter] = ""
		case term.ID != "":
			variants[term.ID] = ""
		default:
			found, err := client.SearchImages(ctx, term)
			if err != nil {
				return nil, err
			}
			images = append(images, found...)
		}
	}
	for parameter, variant := range parameters {
		id, err := client.Parameter(ctx, parameter)
		if err != nil {
			return nil, err
		}
		if id != "" {
			variants[id] = variant
		}
	}
	named, err := client.ImagesByID(ctx, slices.Sorted(maps.Keys(variants)))
	if err != nil {
		return nil, err
	}
	for _, image := range named {
		image.Variant = variants[image.ID]
		images = append(images, image)
	}
	// A parameter can name an image that EC2 does not show yet. Until it does, the last one stands, and no node drifts.
	if len(parameters) > 0 && len(named) < len(variants) {
		images = append(images, last...)
	}
	if best := bestImages(images); len(best) > 0 {
		return best, nil
	}
	if i := slices.IndexFunc(images, func(image cloud.Image) bool { return image.Windows }); i >= 0 {
		return nil, problemf(reasonUnsupported, "spec.amiSelectorTerms select the Windows image %s, and Windows is not supported", images[i].ID)
	}
	if len(terms) == 1 && terms[0].Alias != "" {
		return nil, problemf(reasonNotFound, "the alias %s has no image for Kubernetes %s in %s: choose a release that has one",
			terms[0].Alias, kubernetes, client.Region())
	}
	return nil, problemf(reasonNotFound, "no available image in %s matches spec.amiSelectorTerms %s", client.Region(), asJSON(terms))
}

// bestImages keeps the newest Linux image of each architecture and variant, a deprecated one only for want of another.
func bestImages(images []cloud.Image) []cloud.Image {
	rank := map[bool]int{true: 1}
	images = slices.DeleteFunc(slices.Clone(images), func(image cloud.Image) bool { return image.Windows || image.Architecture == "" })
	slices.SortFunc(images, func(a, b cloud.Image) int {
		return cmp.Or(cmp.Compare(a.Architecture, b.Architecture), cmp.Compare(a.Variant, b.Variant),
			cmp.Compare(rank[a.Deprecated], rank[b.Deprecated]), b.Created.Compare(a.Created), cmp.Compare(a.ID, b.ID))
	})
	return slices.CompactFunc(images, func(a, b cloud.Image) bool { return a.Architecture == b.Architecture && a.Variant == b.Variant })
}

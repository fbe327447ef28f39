package controlplane

import (
	"context"
	"fmt"
	"io/fs"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/manifests"
	"github.com/mortise-autoscaler/mortise/test/apply"
)

// install applies the kustomize base but for its Deployments, whose programs
// the sandbox runs itself, and the ProvisioningRequest resource.
func install(ctx context.Context, admin *rest.Config) error {
	applier, err := apply.New(admin)
	if err != nil {
		return err
	}
	for _, pattern := range []string{
		"components/requests/autoscaling*.yaml", "base/crds/*.yaml",
		"base/namespace.yaml", "base/*-rbac.yaml", "base/node-guard.yaml", "base/flow-schemas.yaml",
	} {
		files, err := fs.Glob(manifests.Files, pattern)
		if err != nil {
			return err
		}
		for _, file := range files {
			data, err := manifests.Files.ReadFile(file)
			if err != nil {
				return err
			}
			if err := applier.YAML(ctx, string(data)); err != nil {
				return fmt.Errorf("%s: %w", file, err)
			}
		}
	}
	return awaitKinds(ctx, admin)
}

func awaitKinds(ctx context.Context, admin *rest.Config) error {
	client, err := discovery.NewDiscoveryClientForConfig(admin)
	if err != nil {
		return err
	}
	return poll(ctx, func(ctx context.Context) error {
		for _, resource := range []string{"catalogslices", "commitments", "ec2nodeclasses", "nodeclaims", "nodepools"} {
			list := client.RESTClient().Get().AbsPath("/apis", v1alpha1.SchemeGroupVersion.String(), resource)
			// While its cache fills, the server asks for a whole second's patience.
			if err := list.MaxRetries(0).Do(ctx).Error(); err != nil {
				return err
			}
		}
		return nil
	})
}

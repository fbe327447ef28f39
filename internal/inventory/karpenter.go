package inventory

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/mortise-autoscaler/mortise/internal/manifest"
)

// karpenterKinds gives, for each of Karpenter's kinds, its paths from the newest version to the oldest.
var karpenterKinds = [][]string{
	{"karpenter.sh/v1/nodepools", "karpenter.sh/v1beta1/nodepools"},
	{"karpenter.k8s.aws/v1/ec2nodeclasses", "karpenter.k8s.aws/v1beta1/ec2nodeclasses"},
	{"karpenter.sh/v1alpha1/nodeoverlays"},
	{"karpenter.sh/v1alpha5/provisioners"},
	{"karpenter.k8s.aws/v1alpha1/awsnodetemplates"},
}

// ReadKarpenter returns the cluster's Karpenter pools and classes, converted. It never writes.
func (c *Client) ReadKarpenter(ctx context.Context) (*Objects, error) {
	all := &manifest.Input{}
	for _, paths := range karpenterKinds {
		for _, path := range paths {
			list, err := c.Kube.Discovery().RESTClient().Get().AbsPath("/apis", path).SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
			if apierrors.IsNotFound(err) {
				continue
			}
			if err != nil {
				return nil, fmt.Errorf("listing %s: %w", path, err)
			}
			var listed metav1.PartialObjectMetadataList
			if err := json.Unmarshal(list, &listed); err == nil && len(listed.Items) == 0 {
				break
			}
			input, err := manifest.Read([]string{"-"}, bytes.NewReader(list))
			if err != nil {
				return nil, fmt.Errorf("reading %s: %w", path, err)
			}
			for _, doc := range input.Documents {
				doc.Source.File = path
			}
			all.Documents = append(all.Documents, input.Documents...)
			break
		}
	}
	return FromFiles(all, metav1.NamespaceDefault)
}

// TakeOwnResources adds another's pools, classes and commitments, in place of any of the same name.
// A pool keeps what was learned of its daemons, as it would if the other were applied to the cluster.
func (o *Objects) TakeOwnResources(other *Objects) {
	replaced := ByKey(o.Pools)
	for _, pool := range other.Pools {
		if old := replaced[Key(pool)]; old != nil && len(pool.Status.Daemons) == 0 {
			pool.Status.Daemons = old.Status.Daemons
		}
	}
	o.Commitments = overlaid(o.Commitments, other.Commitments)
	o.Pools, o.Classes = overlaid(o.Pools, other.Pools), overlaid(o.Classes, other.Classes)
	o.refusedClasses, o.poolKubelets = merged(o.refusedClasses, other.refusedClasses), merged(o.poolKubelets, other.poolKubelets)
	o.sources, o.Notes = merged(o.sources, other.sources), append(o.Notes, other.Notes...)
}

func overlaid[T metav1.Object](under, over []T) []T {
	return slices.SortedFunc(maps.Values(ByKey(slices.Concat(under, over))), byName)
}

func merged[K comparable, V any](under, over map[K]V) map[K]V {
	all := maps.Collect(maps.All(under))
	maps.Copy(all, over)
	return all
}

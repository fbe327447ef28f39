package costreport

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coredefaults "k8s.io/kubernetes/pkg/apis/core/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/manifest"
)

// ReadCluster lists what a report needs. The cluster need not have Mortise.
func ReadCluster(ctx context.Context, client *inventory.Client, by By) (*inventory.Objects, error) {
	objects, err := client.Read(ctx, "", by.kinds()...)
	if err != nil {
		return nil, err
	}
	// A cluster forbids a reader even the kinds that it does not have.
	ours, err := client.Read(ctx, "", "NodeClaim", "CatalogSlice", "Commitment")
	if apierrors.IsForbidden(err) {
		objects.Notef("If Mortise is installed, its prices and commitments may be missing here: %v.", err)
	} else if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	objects.Claims, objects.Slices, objects.Commitments = ours.Claims, ours.Slices, ours.Commitments
	return objects, nil
}

// ReadDump decodes what a report needs. It leaves the rest alone, so that no fault of a pool stops it.
func ReadDump(input *manifest.Input, by By) (*inventory.Objects, error) {
	needed, kinds := &manifest.Input{Notes: input.Notes}, append(by.kinds(), "Commitment")
	claims, catalog := map[string]*v1alpha1.NodeClaim{}, map[string]*v1alpha1.CatalogSlice{}
	for _, doc := range input.Documents {
		var err error
		switch doc.GroupVersionKind() {
		case v1alpha1.SchemeGroupVersion.WithKind("NodeClaim"):
			err = decodeInto(claims, doc)
		case v1alpha1.SchemeGroupVersion.WithKind("CatalogSlice"):
			err = decodeInto(catalog, doc)
		default:
			// FromFiles refuses a slip in a kind, so it must see those too.
			if slices.ContainsFunc(kinds, func(kind string) bool { return strings.EqualFold(kind, doc.Kind) }) ||
				doc.GroupVersionKind().Group == v1alpha1.GroupName && doc.Kind != "NodePool" && doc.Kind != "EC2NodeClass" {
				needed.Documents = append(needed.Documents, doc)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	objects, err := inventory.FromFiles(needed, metav1.NamespaceDefault)
	if err != nil {
		return nil, err
	}
	if len(objects.Nodes) == 0 {
		return nil, errors.New("the files have no Node: dump a cluster with kubectl get nodes,pods -A -o yaml, " +
			"or price workloads that do not run yet with mortise plan")
	}
	if len(objects.Pods) == 0 {
		objects.Notef("The files have no Pod, so all room counts as idle.")
	}
	// A dump that was written by hand may have limits without requests, or a capacity alone.
	for _, pod := range objects.Pods {
		coredefaults.SetDefaults_Pod(pod)
	}
	for _, node := range objects.Nodes {
		coredefaults.SetDefaults_NodeStatus(&node.Status)
	}
	isOurs := func(node *corev1.Node) bool { return node.Labels[v1alpha1.LabelManaged] != "" }
	if len(claims) == 0 && slices.ContainsFunc(objects.Nodes, isOurs) {
		objects.Notef("The files have Mortise's nodes but not their prices. " +
			"Add what kubectl get mclaim,mslice,mcommit -o yaml prints.")
	}
	objects.Claims, objects.Slices = sortedValues(claims), sortedValues(catalog)
	return objects, nil
}

// decodeInto keeps the last object of each name.
func decodeInto[T any](objects map[string]*T, doc *manifest.Document) error {
	objects[doc.Name] = new(T)
	_, err := doc.Decode(objects[doc.Name])
	return err
}

func sortedValues[T metav1.Object](objects map[string]T) []T {
	return slices.SortedFunc(maps.Values(objects), func(a, b T) int { return strings.Compare(a.GetName(), b.GetName()) })
}

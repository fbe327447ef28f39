package launchertest

import (
	"context"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
	"github.com/mortise-autoscaler/mortise/launcher/internal/pricing"
	"github.com/mortise-autoscaler/mortise/test/ec2emu"
)

// Catalog returns some of the built-in types, which an account lists far sooner than all.
func Catalog(t *testing.T, names ...string) []instance.Type {
	t.Helper()
	types := make([]instance.Type, len(names))
	for i, name := range names {
		var known bool
		if types[i], known = instance.Lookup(instance.Builtin(), name); !known {
			t.Fatalf("The catalog has no %s", name)
		}
	}
	return types
}

// Class returns a class that works in the emulated account.
func Class(name string) *v1alpha1.EC2NodeClass {
	tags := map[string]string{ec2emu.DiscoveryTag: ec2emu.DiscoveryValue}
	return &v1alpha1.EC2NodeClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.EC2NodeClassSpec{
		InstanceProfile:            ec2emu.InstanceProfile,
		AMISelectorTerms:           []v1alpha1.AMISelectorTerm{{Alias: "al2023@latest"}},
		SubnetSelectorTerms:        []v1alpha1.SubnetSelectorTerm{{Tags: tags}},
		SecurityGroupSelectorTerms: []v1alpha1.SecurityGroupSelectorTerm{{Tags: tags}},
	}}
}

// Pool returns a pool of the class of the same name.
func Pool(name string, requirements ...v1alpha1.Requirement) *v1alpha1.NodePool {
	pool := &v1alpha1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: name}}
	pool.Spec.Template.Spec.NodeClassRef.Name, pool.Spec.Template.Spec.Requirements = name, requirements
	return pool
}

// Market returns a market that has read the account's types and prices.
func Market(t *testing.T, client *cloud.Client) *pricing.Market {
	t.Helper()
	market := pricing.New(client, instance.Builtin(), func() {})
	go market.Run(t.Context())
	Await(t, "the market has loaded", func() bool {
		_, loaded := market.Snapshot()
		return loaded
	})
	return market
}

// Await waits until something holds.
func Await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	poll := func(context.Context) (bool, error) { return holds(), nil }
	if err := wait.PollUntilContextTimeout(t.Context(), 2*time.Millisecond, wait.ForeverTestTimeout, true, poll); err != nil {
		t.Fatalf("Waiting until %s: %v", what, err)
	}
}

// Claim returns a claim once the cluster's cache has caught up with it. Fake clients give no resource versions, so
// the cache cannot tell that its own write is newer.
func Claim(t *testing.T, cluster *kube.Cluster, name string) *v1alpha1.NodeClaim {
	t.Helper()
	stored, err := cluster.Mortise.MortiseV1alpha1().NodeClaims().Get(t.Context(), name, metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	Await(t, "the cache shows NodeClaim "+name, func() bool { return equality.Semantic.DeepEqual(cluster.Claim(name), stored) })
	return stored
}

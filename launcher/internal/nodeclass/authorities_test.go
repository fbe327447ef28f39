package nodeclass

import (
	"testing"
	"time"

	"k8s.io/client-go/util/cert"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/launcher/internal/launchertest"
	"github.com/mortise-autoscaler/mortise/test/stored"
)

func TestANodeDriftsWhenTheClusterGainsAnAuthority(t *testing.T) {
	r := newRig(t, nil)
	facts, _ := instance.Lookup(instance.Builtin(), "m5.large")
	launchertest.Fault(t, r.account, "add-authority")
	before := r.look(t, nil)
	launchertest.Fault(t, r.account, "add-authority")
	during := r.look(t, before)
	after := *during
	after.authorities = after.authorities[1:]

	image, _ := before.ImageFor(facts)
	for name, test := range map[string]struct {
		trusted []string
		now     *Resolved
		drifts  bool
	}{
		"no rotation":                           {before.Authorities(), before, false},
		"a node from before the successor":      {before.Authorities(), during, true},
		"a node from after it":                  {during.Authorities(), during, false},
		"the old authority has gone":            {during.Authorities(), &after, false},
		"no record, and older than a successor": {during.AuthoritiesAt(time.Now().Add(-time.Hour)), during, true},
		"no record, and newer":                  {during.AuthoritiesAt(time.Now()), during, false},
	} {
		status := &v1alpha1.NodeClaimStatus{ImageID: image.ID, SubnetID: before.Subnets[0].ID, CertificateAuthorities: test.trusted}
		if reason, _ := test.now.Drift(status, facts); (reason == "CertificateAuthorityChanged") != test.drifts ||
			reason != "" && !test.drifts {
			t.Errorf("%s: the reason is %q", name, reason)
		}
	}
}

func TestAnUpgradeFindsNoNewAuthorityForAStoredNode(t *testing.T) {
	// The authority is newer than every stored node, as after a rotation that has ended.
	authority, _, err := cert.GenerateSelfSignedCertKey("kubernetes", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	classes := stored.ByName[*v1alpha1.EC2NodeClass](t)
	for _, claim := range stored.ByName[*v1alpha1.NodeClaim](t) {
		if claim.Status.NodeName == "" || len(claim.Status.CertificateAuthorities) > 0 {
			continue
		}
		class := resolvedAsStored(classes[claim.Spec.NodeClass])
		class.Cluster.CA = authority
		class.authorities = authoritiesOf(class)
		class.authorities = class.authorities[:min(1, len(class.authorities))]
		facts, _ := instance.Lookup(instance.Builtin(), claim.Status.InstanceType)
		first, _ := class.Drift(&claim.Status, facts)
		claim.Status.CertificateAuthorities = class.AuthoritiesAt(claim.CreationTimestamp.Time)
		if recorded, _ := class.Drift(&claim.Status, facts); first != "" || recorded != "" {
			t.Errorf("NodeClaim %s has drifted: %q, and once its authorities are recorded %q", claim.Name, first, recorded)
		}
	}
}

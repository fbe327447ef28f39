package nodeclass

import (
	"crypto/x509"
	"slices"
	"time"

	"k8s.io/client-go/util/cert"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
)

// Authorities returns a digest of each certificate authority that a node launched now trusts.
func (r *Resolved) Authorities() []string {
	var digests []string
	for _, authority := range r.authorities {
		digests = append(digests, digest(string(authority.RawSubjectPublicKeyInfo)))
	}
	return digests
}

// AuthoritiesAt is for a node that has no record of them. It trusts the oldest, and any that existed at its launch.
func (r *Resolved) AuthoritiesAt(launched time.Time) []string {
	trusted := len(r.authorities)
	for trusted > 1 && r.authorities[trusted-1].NotBefore.After(launched) {
		trusted--
	}
	return r.Authorities()[:trusted]
}

// hasNewAuthority reports whether a node would lose the API server once a rotation completes.
// An authority that has left the bundle harms no node.
func (r *Resolved) hasNewAuthority(status *v1alpha1.NodeClaimStatus) bool {
	return len(status.CertificateAuthorities) > 0 && slices.ContainsFunc(r.Authorities(), func(authority string) bool {
		return !slices.Contains(status.CertificateAuthorities, authority)
	})
}

// authoritiesOf returns those in the user data, oldest first. A Custom image finds its own.
func authoritiesOf(r *Resolved) []*x509.Certificate {
	if instance.Family(&r.Class.Spec) == v1alpha1.AMIFamilyCustom {
		return nil
	}
	// A bundle that cannot be read is no reason to replace a node.
	bundle, _ := cert.ParseCertsPEM(r.Cluster.CA)
	slices.SortStableFunc(bundle, func(a, b *x509.Certificate) int { return a.NotBefore.Compare(b.NotBefore) })
	return bundle
}

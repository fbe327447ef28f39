//go:build realnode

package realnode

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/pkg/apis/clientauthentication/v1beta1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// authority gives each kubelet the identity that EKS would derive from its instance's role.
type authority struct {
	key         *ecdsa.PrivateKey
	certificate *x509.Certificate
}

func newAuthority() (authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return authority{}, err
	}
	certificate, err := cert.NewSelfSignedCACert(cert.Config{CommonName: "nodes"}, key)
	return authority{key, certificate}, err
}

// nodeCredential is what a kubeconfig's command prints. All certificates share the authority's key.
func (a authority) nodeCredential(name string) ([]byte, error) {
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject:     pkix.Name{CommonName: "system:node:" + name, Organization: []string{"system:nodes"}},
		NotBefore:   a.certificate.NotBefore,
		NotAfter:    a.certificate.NotAfter,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, a.certificate, a.key.Public(), a.key)
	if err != nil {
		return nil, err
	}
	certificate, certificateErr := cert.EncodeCertificates(&x509.Certificate{Raw: der})
	key, keyErr := keyutil.MarshalPrivateKeyToPEM(a.key)
	if err := errors.Join(certificateErr, keyErr); err != nil {
		return nil, err
	}
	return json.Marshal(v1beta1.ExecCredential{
		TypeMeta: metav1.TypeMeta{APIVersion: v1beta1.SchemeGroupVersion.String(), Kind: "ExecCredential"},
		Status:   &v1beta1.ExecCredentialStatus{ClientCertificateData: string(certificate), ClientKeyData: string(key)},
	})
}

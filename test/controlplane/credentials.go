package controlplane

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const (
	keyFile         = "apiserver.key"
	certificateFile = "apiserver.crt"
	tokenFile       = "tokens.csv"
)

// writeCredentials makes one key, which both serves TLS and signs service
// account tokens, and an administrator's token and kubeconfig.
func writeCredentials(config Config, server string) error {
	// Upstream would make RSA keys, which take far longer.
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	if err != nil {
		return err
	}
	// Pods know the API server by the first address of this range.
	services, err := netip.ParsePrefix(config.ServiceCIDR)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "mortise-sandbox"},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().AddDate(1, 0, 0),
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1), services.Masked().Addr().Next().AsSlice()},
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	certificate := pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: der})
	token := rand.Text()

	const name = "mortise-sandbox"
	kubeconfig := clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: server, CertificateAuthorityData: certificate}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}
	return errors.Join(
		os.WriteFile(filepath.Join(config.Dir, keyFile), keyPEM, 0o600),
		os.WriteFile(filepath.Join(config.Dir, certificateFile), certificate, 0o600),
		os.WriteFile(filepath.Join(config.Dir, tokenFile), []byte(token+",admin,admin,system:masters\n"), 0o600),
		clientcmd.WriteToFile(kubeconfig, config.Kubeconfig),
	)
}

package scenario

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/ec2emu"
	"github.com/mortise-autoscaler/mortise/test/kubelet"
)

func TestTheLauncherOutsideEKSWithItsMetrics(t *testing.T) {
	certificate, key, err := cert.GenerateSelfSignedCertKey("api.example.com", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	caFile := filepath.Join(t.TempDir(), "ca-and-key.pem")
	if err := os.WriteFile(caFile, slices.Concat(key, certificate), 0o600); err != nil {
		t.Fatal(err)
	}
	// Below the ephemeral range, no other test's socket can take the port before the launcher does.
	// The tests that scrape metrics have the ports on either side of these.
	port := 25000 + os.Getpid()%5000
	c := Start(t, Options{NoScheduler: true, AllowKubeletErrors: true, Config: Config{LauncherArgs: []string{
		"--cluster-endpoint=https://api.example.com", "--cluster-ca-file=" + caFile, "--cluster-service-cidr=10.96.0.0/12",
		"--bind-address=127.0.0.1", fmt.Sprint("--secure-port=", port), "--authentication-skip-lookup",
	}}})
	c.Kubelets.Inject("*", kubelet.NeverJoin())
	dear := Claim("dear", "m5.4xlarge")
	dear.Spec.Offerings[0].Price = 100_000
	c.Apply(Class("default"), Claim("new", "m5.large"), dear)
	userData := string(c.Instance(c.AwaitClaim("new", v1alpha1.ConditionLaunched, metav1.ConditionTrue).Status.InstanceID).UserData)
	if !containsAll(userData, []string{"https://api.example.com", "10.96.0.0/12", ": " + base64.StdEncoding.EncodeToString(certificate) + "\n"}) {
		t.Errorf("The user data is:\n%s", userData)
	}
	if slices.ContainsFunc(c.EC2.Calls(), func(call ec2emu.Call) bool { return call.Action == "DescribeCluster" }) {
		t.Error("EKS was asked")
	}
	c.AwaitClaim("dear", v1alpha1.ConditionLaunchFailed, metav1.ConditionTrue, "not the $0.1 that was planned")

	c.Apply(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "scraper", Namespace: metav1.NamespaceDefault}},
		&rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: "scraper"},
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "system:monitoring"},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Name: "scraper", Namespace: metav1.NamespaceDefault}},
		})
	token, err := c.Kube.CoreV1().ServiceAccounts(metav1.NamespaceDefault).CreateToken(t.Context(), "scraper", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	c.Must(err)
	// The launcher signs its own certificate.
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	answers := func(path, bearer string, status int, phrase string) {
		t.Helper()
		c.Eventually(fmt.Sprintf("%s answers %d", path, status), func() error {
			request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+net.JoinHostPort("127.0.0.1", fmt.Sprint(port))+path, nil)
			c.Must(err)
			if bearer != "" {
				request.Header.Set("Authorization", "Bearer "+bearer)
			}
			response, err := client.Do(request)
			if err != nil {
				return err
			}
			defer func() { c.Must(response.Body.Close()) }()
			body, _ := io.ReadAll(response.Body)
			return Expect(response.StatusCode == status && strings.Contains(string(body), phrase), "%s: %.200s", response.Status, body)
		})
	}
	answers("/livez", "", http.StatusOK, "ok")
	answers("/readyz", "", http.StatusOK, "ok")
	answers("/metrics", "", http.StatusForbidden, "")
	answers("/metrics", token.Status.Token, http.StatusOK, `mortise_launcher_instances_launched_total{capacity_type="on-demand",nodepool="default"} 1`)
}

// Package launchertest gives the launcher's unit tests a cluster of fake clients and an emulated account.
package launchertest

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	kubefake "k8s.io/client-go/kubernetes/fake"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	mortisefake "github.com/mortise-autoscaler/mortise/api/v1alpha1/client/clientset/fake"
	"github.com/mortise-autoscaler/mortise/internal/fakeclient"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
	"github.com/mortise-autoscaler/mortise/test/ec2emu"
)

// Cluster returns a cluster whose caches hold the objects.
func Cluster(t *testing.T, objects ...runtime.Object) *kube.Cluster {
	t.Helper()
	var builtIn, ours []runtime.Object
	for _, object := range objects {
		switch object.(type) {
		case *v1alpha1.NodeClaim, *v1alpha1.NodePool, *v1alpha1.EC2NodeClass, *v1alpha1.CatalogSlice:
			ours = append(ours, object)
		default:
			builtIn = append(builtIn, object)
		}
	}
	client := fakeclient.Clientset{Clientset: kubefake.NewSimpleClientset(builtIn...)}
	cluster, err := kube.NewForClients(t.Context(), client, mortisefake.NewSimpleClientset(ours...), nil)
	if err == nil {
		err = cluster.Start(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	return cluster
}

// Account returns an emulated account with no delays, and a client for its cluster.
func Account(t *testing.T) (*ec2emu.Server, *cloud.Client) {
	t.Helper()
	// Small pages make every listing take several calls.
	return Start(t, ec2emu.Config{Quirks: ec2emu.Quirks{PageSize: 5}})
}

// Start is Account for an account that differs from the usual one.
func Start(t *testing.T, config ec2emu.Config) (*ec2emu.Server, *cloud.Client) {
	t.Helper()
	config.Quirks.InstanceDelay, config.Quirks.ProfileDelay, config.Quirks.TransitionDelay = -1, -1, -1
	config.Cluster.Endpoint = "https://127.0.0.1:6443"
	account, err := ec2emu.Start(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(account.Close)
	Setenv(t, account.Env())
	client, err := cloud.New(t.Context(), "", "sandbox")
	if err != nil {
		t.Fatal(err)
	}
	return account, client
}

// Setenv sets variables that are written as NAME=value, until the test ends.
func Setenv(t *testing.T, variables []string) {
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

// Instance starts an instance with the tags, and returns its id.
func Instance(t *testing.T, account *ec2emu.Server, tags map[string]string) string {
	t.Helper()
	started, err := account.AddInstance(ec2emu.Instance{Type: "m5.large", Zone: "us-east-1a", Tags: tags})
	if err != nil {
		t.Fatal(err)
	}
	return started.ID
}

// Fault injects one of the emulator's faults.
func Fault(t *testing.T, account *ec2emu.Server, name string, args ...string) {
	t.Helper()
	if err := account.Fault(name, args...); err != nil {
		t.Fatal(err)
	}
}

package server

import (
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	appconfig "k8s.io/kubernetes/cmd/kube-scheduler/app/config"

	"github.com/mortise-autoscaler/mortise/internal/leader"
	"github.com/mortise-autoscaler/mortise/plugins/internal/upstream"
)

// replaceClient gives the scheduler a client that writes only while it leads, and whose bindings have a definite result.
func replaceClient(config *appconfig.Config) error {
	if election := config.LeaderElection; election != nil {
		term := leader.NewTermLock(election.Lock, election.RenewDeadline)
		election.Lock, config.KubeConfig = term, rest.CopyConfig(config.KubeConfig)
		config.KubeConfig.Wrap(term.Guard)
	}
	client, err := kubernetes.NewForConfig(rest.AddUserAgent(config.KubeConfig, "scheduler"))
	config.Client = upstream.WithDefiniteBindings(client)
	return err
}

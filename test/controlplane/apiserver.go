package controlplane

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	cliflag "k8s.io/component-base/cli/flag"
	baseversion "k8s.io/component-base/version"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"
	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"
)

const pollInterval = 50 * time.Millisecond

func startAPIServer(ctx context.Context, config Config, etcdURL string, background runner) error {
	listener, err := net.FileListener(config.Socket)
	if err := errors.Join(err, config.Socket.Close()); err != nil {
		return err
	}
	key := filepath.Join(config.Dir, keyFile)
	if _, err := os.Stat(key); err != nil {
		if err := writeCredentials(config, "https://"+listener.Addr().String()); err != nil {
			return fmt.Errorf("writing credentials: %w", err)
		}
	}
	args := []string{
		"--etcd-servers=" + etcdURL,
		"--bind-address=127.0.0.1",
		fmt.Sprint("--secure-port=", listener.Addr().(*net.TCPAddr).Port),
		// The default reconciler refuses a loopback address.
		"--advertise-address=127.0.0.1",
		"--endpoint-reconciler-type=none",
		"--tls-cert-file=" + filepath.Join(config.Dir, certificateFile),
		"--tls-private-key-file=" + key,
		"--token-auth-file=" + filepath.Join(config.Dir, tokenFile),
		"--authorization-mode=RBAC",
		"--service-cluster-ip-range=" + config.ServiceCIDR,
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + key,
		"--service-account-signing-key-file=" + key,
		"--allow-privileged=true",
		// As on EKS.
		"--enable-admission-plugins=ExtendedResourceToleration",
	}
	if config.PodGroups {
		args = append(args, "--feature-gates=GenericWorkload=true", "--runtime-config=scheduling.k8s.io/v1beta1=true")
	}
	audit, err := auditFlags(config)
	if err != nil {
		return err
	}
	args = append(args, audit...)
	if config.APIServer != "" {
		if err := listener.Close(); err != nil {
			return err
		}
		server := exec.CommandContext(ctx, config.APIServer, args...)
		server.Stdout, server.Stderr = os.Stderr, os.Stderr
		background("kube-apiserver", server.Run)
		return nil
	}

	// A plain build has a placeholder for a version, which controllers such as Kueue's cannot parse.
	if err := baseversion.SetDynamicVersion("v0.0.0-sandbox"); err != nil {
		return err
	}
	opts := options.NewServerRunOptions()
	if err := parseFlags(opts.Flags(), append(args, versionFlags(config)...)); err != nil {
		return err
	}
	if err := opts.GenericServerRunOptions.ComponentGlobalsRegistry.Set(); err != nil {
		return err
	}
	opts.SecureServing.Listener = listener
	completed, err := opts.Complete(ctx)
	if err != nil {
		return err
	}
	if err := errors.Join(completed.Validate()...); err != nil {
		return err
	}
	background("kube-apiserver", func() error { return app.Run(ctx, completed) })
	return nil
}

func versionFlags(config Config) []string {
	if config.Version == "" {
		return nil
	}
	return []string{"--emulated-version=" + config.Version}
}

func parseFlags(sets cliflag.NamedFlagSets, args []string) error {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	for _, set := range sets.FlagSets {
		flags.AddFlagSet(set)
	}
	return flags.Parse(args)
}

func awaitAPIServer(ctx context.Context, admin *rest.Config) error {
	client, err := discovery.NewDiscoveryClientForConfig(admin)
	if err != nil {
		return err
	}
	return poll(ctx, func(ctx context.Context) error {
		return client.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	})
}

// poll calls check until it succeeds, and returns its last error if it never does.
func poll(ctx context.Context, check func(context.Context) error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, pollInterval, 3*time.Minute, true, func(ctx context.Context) (bool, error) {
		last = check(ctx)
		return last == nil, nil
	})
	return errors.Join(err, last)
}

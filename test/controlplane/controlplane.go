// Package controlplane runs etcd, kube-apiserver, the workload controllers and a
// default scheduler in one process, on loopback. Upstream keeps process-wide
// state, so a process can run only one, and stops it by exiting.
package controlplane

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"runtime/debug"

	"go.etcd.io/etcd/server/v3/embed"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Config says how to run a control plane.
type Config struct {
	// Dir holds keys and data, and etcd's address in the file etcd-url. A second run in it serves the same cluster.
	Dir string
	// Socket is a listening one, for the API server.
	Socket *os.File
	// Kubeconfig is where the administrator's kubeconfig is written.
	Kubeconfig string
	// ServiceCIDR is the range of Service addresses.
	ServiceCIDR string
	// ControllerQPS is how many requests a second each controller may make.
	ControllerQPS int
	// WritesLog, if set, is a file for an audit log of what Mortise's programs write.
	WritesLog string
	// Version is the Kubernetes version to behave as, such as 1.34. When empty, the one built in.
	Version string
	// APIServer is a kube-apiserver program of that Version, to run instead of the built-in one.
	APIServer string
	// PodGroups turns on Kubernetes' own PodGroups.
	PodGroups bool
}

// Run starts the control plane, installs Mortise's CRDs and RBAC, calls ready,
// and returns once ctx ends or a part fails.
func Run(ctx context.Context, config Config, ready func()) error {
	// Start-up is mostly allocation; this trades some memory for less collecting.
	debug.SetGCPercent(300)
	rest.SetDefaultWarningHandler(rest.NoWarnings{})

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	background := func(name string, run func() error) {
		go func() { fail(errors.Join(fmt.Errorf("%s stopped", name), run())) }()
	}
	if err := start(ctx, config, background); err != nil {
		return errors.Join(err, context.Cause(ctx))
	}
	ready()
	<-ctx.Done()
	return context.Cause(ctx)
}

// runner starts a part that should run for as long as the process does.
type runner func(name string, run func() error)

func start(ctx context.Context, config Config, background runner) error {
	etcdURL, err := startEtcd(ctx, filepath.Join(config.Dir, "etcd"))
	if err != nil {
		return fmt.Errorf("starting etcd: %w", err)
	}
	if err := os.WriteFile(filepath.Join(config.Dir, "etcd-url"), []byte(etcdURL), 0o600); err != nil {
		return err
	}
	if err := startAPIServer(ctx, config, etcdURL, background); err != nil {
		return fmt.Errorf("starting the API server: %w", err)
	}
	admin, err := clientcmd.BuildConfigFromFlags("", config.Kubeconfig)
	if err != nil {
		return fmt.Errorf("reading the kubeconfig: %w", err)
	}
	admin.QPS = -1
	if err := awaitAPIServer(ctx, admin); err != nil {
		return fmt.Errorf("waiting for the API server: %w", err)
	}
	// The garbage collector looks for new kinds only every 30 s, so ours go in before it starts.
	if err := install(ctx, admin); err != nil {
		return fmt.Errorf("installing Mortise's manifests: %w", err)
	}
	if err := startControllers(ctx, config, background); err != nil {
		return fmt.Errorf("starting the controllers: %w", err)
	}
	if err := startScheduler(ctx, admin, background); err != nil {
		return fmt.Errorf("starting the default scheduler: %w", err)
	}
	if err := awaitControllers(ctx, admin); err != nil {
		return fmt.Errorf("waiting for the controllers: %w", err)
	}
	return nil
}

func startEtcd(ctx context.Context, dir string) (string, error) {
	anyPort := []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}
	config := embed.NewConfig()
	config.Dir = dir
	config.ListenClientUrls, config.AdvertiseClientUrls = anyPort, anyPort
	config.ListenPeerUrls, config.AdvertisePeerUrls = nil, anyPort
	config.InitialCluster = config.InitialClusterFromName(config.Name)
	config.UnsafeNoFsync = true
	config.EnableGRPCGateway = false
	config.LogLevel = "error"
	// A lone member still waits out one election before it serves.
	config.TickMs, config.ElectionMs = 50, 250
	etcd, err := embed.StartEtcd(config)
	if err != nil {
		return "", err
	}
	select {
	case <-etcd.Server.ReadyNotify():
		return "http://" + etcd.Clients[0].Addr().String(), nil
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

package sandbox

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

const (
	registry = "/registry/"
	// ownLease is in the keys of the leases that the API server keeps renewing.
	ownLease = "/apiserver-"
	// undoPause lets the controllers see one layer go before the next does.
	undoPause = 250 * time.Millisecond
)

// undoable lists the folders of etcd whose objects leave no trace in the API server or the controllers once they are
// gone. Volumes, admission and new kinds do leave one. Owners are in an earlier layer than what they would create again.
var undoable = [][]string{
	{"cronjobs", "deployments"},
	{"daemonsets", "jobs", "replicasets", "statefulsets"},
	{
		"mortise.dev", "autoscaling.x-k8s.io", "clusterrolebindings", "clusterroles", "configmaps", "controllerrevisions",
		"csidrivers", "csinodes", "deviceclasses", "events", "leases", "minions", "namespaces", "poddisruptionbudgets", "pods",
		"podtemplates", "priorityclasses", "resourceclaims", "resourceclaimtemplates", "resourceslices", "rolebindings", "roles",
		"secrets", "serviceaccounts", "storageclasses",
	},
}

// Host is a control plane that serves one sandbox after another, since starting it costs more than most tests do.
type Host struct {
	own  *Sandbox
	etcd *clientv3.Client
	// original is what etcd held at the start.
	original map[string]*entry
}

type entry struct {
	value    string
	revision int64
}

// CanUseHost reports whether a control plane with the default settings will do.
func (c Config) CanUseHost() bool {
	return c.ControllerQPS == 0 && !c.PodGroups && c.WritesLog+c.ServiceCIDR+c.KubernetesVersion+c.Programs.APIServer == ""
}

// StartHost starts a control plane for a sandbox that can use one, and for others like it.
func StartHost(ctx context.Context, config Config) (*Host, error) {
	dir, err := os.MkdirTemp("", "mortise-control-plane-")
	if err != nil {
		return nil, err
	}
	own := Config{Dir: dir, Programs: Programs{Sandbox: config.Programs.Sandbox}, ControlPlaneThreads: config.ControlPlaneThreads}
	h := &Host{own: newSandbox(own), original: map[string]*entry{}}
	h.own.onStop(func() { _ = os.RemoveAll(dir) })
	if err := h.start(ctx); err != nil {
		h.Stop()
		return nil, err
	}
	return h, nil
}

func (h *Host) start(ctx context.Context) error {
	if err := h.own.startKubernetes(ctx); err != nil {
		return err
	}
	url, err := h.own.EtcdURL()
	if err != nil {
		return err
	}
	if h.etcd, err = clientv3.New(clientv3.Config{Endpoints: []string{url}, Logger: zap.NewNop()}); err != nil {
		return fmt.Errorf("connecting to etcd: %w", err)
	}
	h.own.onStop(func() { _ = h.etcd.Close() })
	stored, err := h.etcd.Get(ctx, registry, clientv3.WithPrefix())
	if err != nil {
		return fmt.Errorf("reading etcd: %w", err)
	}
	for _, object := range stored.Kvs {
		h.original[string(object.Key)] = &entry{string(object.Value), object.ModRevision}
	}
	return nil
}

// Stop ends the control plane and removes its files.
func (h *Host) Stop() { h.own.Stop() }

// lend makes the control plane a sandbox's.
func (h *Host) lend(s *Sandbox) error {
	s.failed = h.own.failed
	return os.Symlink(h.own.Kubeconfig(), s.Kubeconfig())
}

// Reset puts every object back as it was at the start, once a sandbox has stopped. After an error, the host is of no more use.
func (h *Host) Reset(ctx context.Context) (err error) {
	all := slices.Concat(undoable...)
	var changed []string
	for _, layer := range slices.Concat(undoable, slices.Repeat([][]string{all}, 5)) {
		if changed, err = h.changed(ctx); err != nil || len(changed) == 0 {
			return err
		}
		pause := time.Duration(0)
		for _, key := range changed {
			folder, _, _ := strings.Cut(strings.TrimPrefix(key, registry), "/")
			if !slices.Contains(all, folder) {
				return fmt.Errorf("the change of %s cannot be undone", key)
			}
			if slices.Contains(layer, folder) {
				if err := h.undo(ctx, key); err != nil {
					return fmt.Errorf("undoing the change of %s: %w", key, err)
				}
				pause = undoPause
			}
		}
		time.Sleep(pause)
	}
	return fmt.Errorf("%s keeps changing", changed[0])
}

// changed lists the keys that have been created, changed or deleted.
func (h *Host) changed(ctx context.Context) (keys []string, _ error) {
	stored, err := h.etcd.Get(ctx, registry, clientv3.WithPrefix(), clientv3.WithKeysOnly())
	if err != nil {
		return nil, fmt.Errorf("reading etcd: %w", err)
	}
	revisions := map[string]int64{}
	for _, object := range stored.Kvs {
		revisions[string(object.Key)] = object.ModRevision
		if h.original[string(object.Key)] == nil {
			keys = append(keys, string(object.Key))
		}
	}
	for key, object := range h.original {
		if revisions[key] != object.revision {
			keys = append(keys, key)
		}
	}
	return slices.DeleteFunc(keys, func(key string) bool { return strings.Contains(key, ownLease) }), nil
}

// undo goes to etcd, where no finalizer or admission policy stands in the way.
func (h *Host) undo(ctx context.Context, key string) error {
	original := h.original[key]
	if original == nil {
		_, err := h.etcd.Delete(ctx, key)
		return err
	}
	put, err := h.etcd.Put(ctx, key, original.value)
	if err == nil {
		original.revision = put.Header.Revision
	}
	return err
}

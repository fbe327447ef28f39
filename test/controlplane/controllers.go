package controlplane

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"k8s.io/kubernetes/cmd/kube-controller-manager/app"
	"k8s.io/kubernetes/cmd/kube-controller-manager/app/options"
	"k8s.io/kubernetes/cmd/kube-controller-manager/names"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/profile"
)

// controllers are those that bear on pods and nodes.
var controllers = []string{
	names.CronJobController,
	names.DaemonSetController,
	names.DeploymentController,
	names.DisruptionController,
	names.EphemeralVolumeController,
	names.GarbageCollectorController,
	names.JobController,
	names.NamespaceController,
	names.NodeLifecycleController,
	names.PersistentVolumeAttachDetachController,
	names.PersistentVolumeBinderController,
	names.PersistentVolumeClaimProtectionController,
	names.PersistentVolumeProtectionController,
	names.PodGarbageCollectorController,
	names.PodGroupProtectionController,
	names.ReplicaSetController,
	names.ReplicationControllerController,
	names.ResourceClaimController,
	names.ResourceQuotaController,
	names.ServiceAccountController,
	names.StatefulSetController,
	names.TaintEvictionController,
}

func startControllers(ctx context.Context, config Config, background runner) error {
	opts, err := options.NewKubeControllerManagerOptions()
	if err != nil {
		return err
	}
	known, disabled, aliases := app.KnownControllers(), app.ControllersDisabledByDefault(), app.ControllerAliases()
	args := []string{
		"--kubeconfig=" + config.Kubeconfig,
		"--leader-elect=false",
		"--secure-port=0",
		"--controllers=" + strings.Join(controllers, ","),
		fmt.Sprint("--kube-api-qps=", config.ControllerQPS),
		fmt.Sprint("--kube-api-burst=", config.ControllerQPS*3/2),
		// By default the volume controller creates this folder under /usr.
		"--flex-volume-plugin-dir=" + filepath.Join(config.Dir, "flexvolume"),
	}
	external := config.APIServer != ""
	if external {
		// Otherwise the built-in API server has set the process's version already.
		args = append(args, versionFlags(config)...)
	}
	flags := opts.Flags(known, disabled, aliases)
	opts.ParsedFlags = &flags
	if err := parseFlags(flags, args); err != nil {
		return err
	}
	if external {
		if err := opts.ComponentGlobalsRegistry.Set(); err != nil {
			return err
		}
	}
	manager, err := opts.Config(ctx, known, disabled, aliases)
	if err != nil {
		return err
	}
	background("kube-controller-manager", func() error { return app.Run(ctx, manager.Complete()) })
	return nil
}

func startScheduler(ctx context.Context, admin *rest.Config, background runner) error {
	config := rest.CopyConfig(admin)
	config.ContentType = runtime.ContentTypeProtobuf
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	informers := scheduler.NewInformerFactory(client, 0, nil)
	broadcaster := events.NewBroadcaster(&events.EventSinkImpl{Interface: client.EventsV1()})
	defaultScheduler, err := scheduler.New(ctx, client, informers, nil, profile.NewRecorderFactory(broadcaster))
	if err != nil {
		return err
	}
	if err := broadcaster.StartRecordingToSinkWithContext(ctx); err != nil {
		return err
	}
	informers.Start(ctx.Done())
	background("kube-scheduler", func() error {
		informers.WaitForCacheSync(ctx.Done())
		if err := defaultScheduler.WaitForHandlersSync(ctx); err != nil {
			return err
		}
		defaultScheduler.Run(ctx)
		return nil
	})
	return nil
}

// awaitControllers waits for the service accounts without which no pod is admitted.
func awaitControllers(ctx context.Context, admin *rest.Config) error {
	client, err := kubernetes.NewForConfig(admin)
	if err != nil {
		return err
	}
	return poll(ctx, func(ctx context.Context) error {
		for _, namespace := range []string{
			metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease, "mortise-system",
		} {
			if _, err := client.CoreV1().ServiceAccounts(namespace).Get(ctx, "default", metav1.GetOptions{}); err != nil {
				return err
			}
		}
		return nil
	})
}

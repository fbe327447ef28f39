package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2/textlogger"

	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/test/ebsdriver"
	"github.com/mortise-autoscaler/mortise/test/ec2emu"
	"github.com/mortise-autoscaler/mortise/test/kubelet"
)

// ClusterName is the sandbox's name in the emulated EKS.
const ClusterName = "sandbox"

// Config says how to run a sandbox. Only Dir and Programs.Sandbox are required.
type Config struct {
	// Dir receives the kubeconfig and the logs.
	Dir      string
	Programs Programs
	// Host, if set, is used in place of a control plane of the sandbox's own. See CanUseHost.
	Host *Host

	// Catalog is a CSV file of instance types. When empty, the built-in one.
	Catalog string
	// BootDelay is the time from an instance's launch until its Node is Ready.
	BootDelay time.Duration
	// PodStartDelay is how long a pod runs before it is Ready, and PodStopDelay how long it runs on once deleted.
	// Neither holds for a DaemonSet's pods, or for a pod whose annotations say otherwise.
	PodStartDelay, PodStopDelay time.Duration
	// Quirks are the emulator's. They include the time that an instance takes to shut down.
	Quirks ec2emu.Quirks

	// ControllerQPS is how many requests a second each of Kubernetes' controllers
	// may make. When 0, 200. A default controller manager makes 20.
	ControllerQPS int
	// ControlPlaneThreads, if not 0, is its GOMAXPROCS. On a busy machine more threads only spin in search of work.
	ControlPlaneThreads int
	// WritesLog, if set, is a file to which the API server adds an audit event for each write by Mortise's programs.
	WritesLog string
	// ServiceCIDR may be IPv4 or IPv6. When empty, 10.100.0.0/16.
	ServiceCIDR string
	// KubernetesVersion is the version that the control plane behaves as, such as 1.34.
	KubernetesVersion string
	// PodGroups turns on Kubernetes' own PodGroups, which are off in a default cluster.
	PodGroups bool

	// SchedulerConfig is a KubeSchedulerConfiguration in YAML. The sandbox adds its kubeconfig.
	SchedulerConfig string
	// MetricsPort is where the scheduler serves its metrics, and the launcher has the next. When 0, neither does.
	MetricsPort int
	// SchedulerArgs and LauncherArgs follow the sandbox's own flags, and so win.
	SchedulerArgs, LauncherArgs []string
}

// Programs are the paths of what a sandbox runs.
type Programs struct {
	// Sandbox is mortise-sandbox, which runs the control plane.
	Sandbox string
	// Scheduler and Launcher are not run when empty.
	Scheduler, Launcher string
	// APIServer is a kube-apiserver of Config.KubernetesVersion, to run instead of the built-in one.
	APIServer string
}

// Sandbox is a running sandbox.
type Sandbox struct {
	*Client
	// EC2 is the emulated account.
	EC2 *ec2emu.Server
	// Kubelets are the stand-ins on its instances.
	Kubelets *kubelet.Fleet

	config Config
	// group is the process group of all children.
	group        int
	controlPlane controlPlane
	children     map[Program]*child
	failed       chan error
	closers      []func()
	stop         sync.Once
}

// Start starts a sandbox with no NodePool and no node. It returns once the API
// server takes workloads; the scheduler and the launcher may still be starting.
// ctx bounds only the start. Call Stop to end the sandbox.
func Start(ctx context.Context, config Config) (*Sandbox, error) {
	s := newSandbox(config)
	if err := s.start(ctx); err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

func newSandbox(config Config) *Sandbox {
	config.ControllerQPS = cmp.Or(config.ControllerQPS, 200)
	config.ServiceCIDR = cmp.Or(config.ServiceCIDR, "10.100.0.0/16")
	config.addMetricsFlags()
	return &Sandbox{config: config, children: map[Program]*child{}, failed: make(chan error, 1)}
}

func (s *Sandbox) startKubernetes(ctx context.Context) error {
	if err := s.claimDir(); err != nil {
		return err
	}
	if err := s.startGroup(); err != nil {
		return err
	}
	if s.config.Host != nil {
		return s.config.Host.lend(s)
	}
	return s.startControlPlane(ctx)
}

func (s *Sandbox) start(ctx context.Context) error {
	catalog, err := instance.ReadCatalogFile(s.config.Catalog)
	if err != nil {
		return err
	}
	if err := s.startKubernetes(ctx); err != nil {
		return err
	}
	admin, err := clientcmd.BuildConfigFromFlags("", s.Kubeconfig())
	if err != nil {
		return fmt.Errorf("reading the kubeconfig: %w", err)
	}
	if s.Client, err = NewClient(admin); err != nil {
		return err
	}
	if err := ebsdriver.Install(ctx, s.Kube); err != nil {
		return fmt.Errorf("installing the EBS driver: %w", err)
	}
	if err := s.startCloud(catalog); err != nil {
		return err
	}
	if err := s.startMortise(ctx); err != nil {
		return err
	}
	return s.serveControl()
}

// Stop ends every process of the sandbox and removes its data. The logs stay.
func (s *Sandbox) Stop() {
	s.stop.Do(func() {
		for _, closer := range slices.Backward(s.closers) {
			closer()
		}
	})
}

func (s *Sandbox) onStop(closer func()) { s.closers = append(s.closers, closer) }

// Failed receives an error if the sandbox cannot go on.
func (s *Sandbox) Failed() <-chan error { return s.failed }

func (s *Sandbox) fail(err error) {
	select {
	case s.failed <- err:
	default:
	}
}

// Kubeconfig is the path of the administrator's kubeconfig.
func (s *Sandbox) Kubeconfig() string { return filepath.Join(s.config.Dir, "kubeconfig") }

// stateDir holds what lasts only as long as the sandbox in dir does.
func stateDir(dir string) string { return filepath.Join(dir, ".mortise-sandbox") }

// claimDir makes sure that no other sandbox uses the folder, and clears what an earlier one left.
func (s *Sandbox) claimDir() error {
	dir := s.config.Dir
	if err := os.MkdirAll(filepath.Join(dir, "logs"), 0o750); err != nil {
		return err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return err
	}
	s.onStop(func() { _ = lock.Close() })
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		return fmt.Errorf("a sandbox is already running in %s: stop it, or choose another folder", dir)
	} else if err != nil {
		return fmt.Errorf("locking %s: %w", dir, err)
	}
	sweep := func() error { return errors.Join(os.RemoveAll(stateDir(dir)), os.RemoveAll(s.Kubeconfig())) }
	s.onStop(func() { _ = sweep() })
	return errors.Join(sweep(), os.Mkdir(stateDir(dir), 0o700))
}

// startCloud starts the emulator, the EBS driver, and a kubelet for each instance that is launched.
func (s *Sandbox) startCloud(catalog []instance.Type) error {
	served, err := s.Kube.Discovery().ServerVersion()
	if err != nil {
		return fmt.Errorf("asking the API server's version: %w", err)
	}
	version := cmp.Or(s.config.KubernetesVersion, served.Major+"."+served.Minor)
	log, err := s.createLog("kubelets")
	if err != nil {
		return err
	}
	cluster := kubelet.Cluster{Name: ClusterName, Endpoint: s.Config.Host, CA: s.Config.CAData, Version: "v" + version + ".0"}
	delays := kubelet.Delays{Boot: s.config.BootDelay, PodStart: s.config.PodStartDelay, PodStop: s.config.PodStopDelay}
	logger := textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(log)))
	s.Kubelets = kubelet.NewFleet(s.Kube, cluster, delays, logger)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { ebsdriver.Run(ctx, s.Kube, logger) })
	running.Go(func() {
		if err := s.Kubelets.Run(ctx); err != nil {
			s.fail(fmt.Errorf("running the kubelets: %w", err))
		}
	})
	s.onStop(func() {
		cancel()
		running.Wait()
	})

	s.EC2, err = ec2emu.Start(ec2emu.Config{
		Catalog:     catalog,
		Cluster:     ec2emu.Cluster{Name: ClusterName, Endpoint: cluster.Endpoint, CA: cluster.CA, Version: version, ServiceCIDR: s.config.ServiceCIDR},
		Quirks:      s.config.Quirks,
		OnLaunch:    func(launched ec2emu.Instance) { s.Kubelets.Boot(machineOf(launched)) },
		OnTerminate: func(ended ec2emu.Instance) { s.Kubelets.Halt(ended.ID) },
	})
	if err != nil {
		return fmt.Errorf("starting the EC2 emulator: %w", err)
	}
	s.onStop(s.EC2.Close)
	return nil
}

func machineOf(i ec2emu.Instance) kubelet.Machine {
	disks := map[string]int64{}
	for _, disk := range i.Disks {
		disks[disk.Device] = disk.SizeGiB
	}
	return kubelet.Machine{
		ID: i.ID, Region: ec2emu.Region, Zone: i.Zone, ZoneID: i.ZoneID,
		Hostname: i.PrivateDNSName, Address: i.PrivateIP, Type: i.Facts,
		ImageFamily: i.Image.Family, NVIDIAImage: i.Image.Variant == "nvidia",
		UserData: i.UserData, DiskGiB: disks, EFAs: i.Settings.EFAs,
	}
}

// LiveInstances are the instances that are on the bill: those not yet told to end.
func (s *Sandbox) LiveInstances() []ec2emu.Instance {
	return slices.DeleteFunc(s.EC2.Instances(), func(i ec2emu.Instance) bool { return i.State != "pending" && i.State != "running" })
}

package sandbox

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
)

// startGroup starts the leader of a new process group, which all children join. It kills
// that group when its standard input closes, so no child outlives this process however it ends.
func (s *Sandbox) startGroup() error {
	command := exec.Command("/bin/sh", "-c", "read line; kill -s KILL 0")
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := command.StdinPipe()
	if err != nil {
		return err
	}
	if err := command.Start(); err != nil {
		return fmt.Errorf("starting a process group: %w", err)
	}
	s.group = command.Process.Pid
	s.onStop(func() {
		_ = lifeline.Close()
		_ = command.Wait()
	})
	return nil
}

// command returns a process that ends with the sandbox.
func (s *Sandbox) command(args, env []string, log io.Writer) *exec.Cmd {
	command := exec.Command(args[0], args[1:]...)
	command.Env, command.Stdout, command.Stderr = append(baseEnvironment(), env...), log, log
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: s.group}
	return command
}

// controlPlane is the child that runs `mortise-sandbox control-plane`.
type controlPlane struct {
	log *os.File
	// socket is the API server's. Held here, its port cannot go to another program during a restart.
	socket *os.File

	mutex   sync.Mutex
	version string
	kill    func()
}

func (s *Sandbox) startControlPlane(ctx context.Context) (err error) {
	p := &s.controlPlane
	if p.log, err = s.createLog("control-plane"); err != nil {
		return err
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return err
	}
	p.socket, err = listener.File()
	if err := errors.Join(err, listener.Close()); err != nil {
		return err
	}
	p.version, p.kill = s.config.KubernetesVersion, func() {}
	s.onStop(func() {
		p.mutex.Lock()
		defer p.mutex.Unlock()
		p.kill()
		_ = p.socket.Close()
	})
	return s.runControlPlane(ctx)
}

// RestartControlPlane kills etcd, the API server and the controllers with SIGKILL, and returns once they
// serve the same cluster again. Unless version is empty, they then behave as that one, such as 1.35.
func (s *Sandbox) RestartControlPlane(ctx context.Context, version string) error {
	if s.config.Programs.APIServer != "" || s.config.Host != nil {
		return errors.New("only a sandbox's own, built-in API server can be restarted")
	}
	p := &s.controlPlane
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.kill()
	p.version = cmp.Or(version, p.version)
	return s.runControlPlane(ctx)
}

func (s *Sandbox) runControlPlane(ctx context.Context) error {
	p := &s.controlPlane
	command := s.command([]string{
		s.config.Programs.Sandbox, "control-plane",
		"--dir=" + stateDir(s.config.Dir),
		"--kubeconfig=" + s.Kubeconfig(),
		"--service-cidr=" + s.config.ServiceCIDR,
		"--writes-log=" + s.config.WritesLog,
		fmt.Sprint("--controller-qps=", s.config.ControllerQPS),
		"--kubernetes-version=" + p.version,
		fmt.Sprint("--pod-groups=", s.config.PodGroups),
		"--kube-apiserver=" + s.config.Programs.APIServer,
	}, []string{fmt.Sprint("GOMAXPROCS=", s.config.ControlPlaneThreads)}, p.log)
	command.Stdout, command.ExtraFiles = nil, []*os.File{p.socket}
	stdout, err := command.StdoutPipe()
	if err != nil {
		return err
	}
	if err := command.Start(); err != nil {
		return fmt.Errorf("starting the control plane: %w", err)
	}
	if s.config.Programs.APIServer != "" {
		// That program opens the port for itself.
		_ = p.socket.Close()
	}
	var killed atomic.Bool
	p.kill = sync.OnceFunc(func() {
		killed.Store(true)
		_ = command.Process.Kill() // It fails only if the process has ended.
		_ = command.Wait()
	})

	ready := make(chan struct{})
	go func() {
		if _, err := bufio.NewReader(stdout).ReadString('\n'); err == nil {
			close(ready)
			_, _ = io.Copy(io.Discard, stdout)
		}
		if !killed.Load() {
			s.fail(fmt.Errorf("the control plane stopped; %s ends:\n%s", s.LogFile("control-plane"), s.LogTail("control-plane", 10)))
		}
	}()
	select {
	case <-ready:
		return nil
	case err := <-s.failed:
		s.fail(err)
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// EtcdURL is the address of the control plane's etcd, until its next restart.
func (s *Sandbox) EtcdURL() (string, error) {
	address, err := os.ReadFile(filepath.Join(stateDir(s.config.Dir), "etcd-url"))
	return string(address), err
}

// baseEnvironment leaves out the user's AWS settings, kubeconfig and proxies.
func baseEnvironment() []string {
	return []string{"PATH=" + os.Getenv("PATH"), "TMPDIR=" + os.TempDir()}
}

// LogFile is the path of a log: scheduler, launcher, kubelets or control-plane.
func (s *Sandbox) LogFile(name string) string {
	return filepath.Join(s.config.Dir, "logs", name+".log")
}

// LogTail returns the last lines of a log.
func (s *Sandbox) LogTail(name string, lines int) string {
	data, err := os.ReadFile(s.LogFile(name))
	if err != nil {
		return err.Error()
	}
	all := strings.Split(strings.TrimSpace(string(data)), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "\n")
}

func (s *Sandbox) createLog(name string) (*os.File, error) {
	log, err := os.Create(s.LogFile(name))
	if err != nil {
		return nil, err
	}
	s.onStop(func() { _ = log.Close() })
	return log, nil
}

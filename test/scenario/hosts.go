package scenario

import (
	"context"
	"runtime"
	"testing"
	"time"

	"github.com/mortise-autoscaler/mortise/test/sandbox"
)

var (
	// starting holds back further control planes while the processors are busy starting some.
	starting = make(chan struct{}, max(1, runtime.NumCPU()/2))
	// idleHosts wait for their next test. It is nil unless they are shared.
	idleHosts chan *sandbox.Host
)

// ShareControlPlanes lets a test pass its control plane on to a later one, until stop is called. It is for TestMain.
func ShareControlPlanes() (stop func()) {
	idleHosts = make(chan *sandbox.Host, 8)
	return func() {
		close(idleHosts)
		for host := range idleHosts {
			host.Stop()
		}
	}
}

func startSandbox(t *testing.T, config Config, ownControlPlane bool) (_ *sandbox.Sandbox, err error) {
	if idleHosts == nil || ownControlPlane || !config.CanUseHost() {
		starting <- struct{}{}
		defer func() { <-starting }()
		return sandbox.Start(t.Context(), config)
	}
	if config.Host, err = takeHost(t.Context(), config); err != nil {
		return nil, err
	}
	t.Cleanup(func() {
		if !passOn(t, config.Host) {
			config.Host.Stop()
		}
	})
	return sandbox.Start(t.Context(), config)
}

// takeHost returns one that is as it was at the start. A slow controller may have written to an idle one since its reset.
func takeHost(ctx context.Context, config Config) (*sandbox.Host, error) {
	for {
		host, err := nextHost(ctx, config)
		if err != nil || host.Reset(ctx) == nil {
			return host, err
		}
		host.Stop()
	}
}

func nextHost(ctx context.Context, config Config) (*sandbox.Host, error) {
	// Of two cases that are ready, select would take either.
	select {
	case host := <-idleHosts:
		return host, nil
	default:
	}
	select {
	case host := <-idleHosts:
		return host, nil
	case starting <- struct{}{}:
		defer func() { <-starting }()
		return sandbox.StartHost(ctx, config)
	}
}

func passOn(t *testing.T, host *sandbox.Host) bool {
	if t.Failed() {
		return false
	}
	// The test's own context has ended by the time that clean-ups run.
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := host.Reset(ctx); err != nil {
		t.Log("The control plane is not used again:", err)
		return false
	}
	select {
	case idleHosts <- host:
		return true
	default:
		return false
	}
}

package upstream

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler"
	schedulercache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	st "k8s.io/kubernetes/pkg/scheduler/testing"
)

// refreshedCache tells when a snapshot is taken from it.
type refreshedCache struct {
	schedulercache.Cache
	refreshed chan struct{}
}

func (c refreshedCache) UpdateSnapshot(logger klog.Logger, into *schedulercache.Snapshot) error {
	defer func() { c.refreshed <- struct{}{} }()
	return c.Cache.UpdateSnapshot(logger, into)
}

func TestASchedulerThatHasNoPodIsPreparedAndThenRefreshed(t *testing.T) {
	ctx, client := t.Context(), fake.NewClientset()
	factory := informers.NewSharedInformerFactory(client, 0)
	sched, err := scheduler.New(ctx, client, factory, nil, func(string) events.EventRecorderLogger { return &events.FakeRecorder{} })
	if err != nil {
		t.Fatal(err)
	}
	refreshed, prepared := make(chan struct{}, 1), make(chan struct{})
	_, refresh, err := Patches{
		Cache:          func(own schedulercache.Cache) schedulercache.Cache { return refreshedCache{own, refreshed} },
		FailureHandler: func(own scheduler.FailureHandlerFn) scheduler.FailureHandlerFn { return own },
	}.Apply(sched, corev1.DefaultSchedulerName)
	if err != nil {
		t.Fatal(err)
	}
	BeforeFirstPod(sched, func() { close(prepared) })
	sched.Cache.AddNode(klog.Background(), st.MakeNode().Name("a").Obj())
	go sched.Run(ctx)

	// The loop looks at once, and then only after a long pause.
	if err := wait.PollUntilContextTimeout(ctx, time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		once, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
		defer cancel()
		refresh(once)
		return len(refreshed) > 0, nil
	}); err != nil {
		t.Fatal("the snapshot is never refreshed")
	}
	select {
	case <-prepared:
	default:
		t.Error("it waits for a pod, and has not been prepared")
	}
	if _, err := sched.Profiles[corev1.DefaultSchedulerName].SnapshotSharedLister().NodeInfos().Get("a"); err != nil {
		t.Errorf("the plugins do not see what was refreshed: %v", err)
	}
}

package robustness

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/mortise-autoscaler/mortise/test/robustness/promises"
)

// recorder gathers a history. It reads objects from etcd, which has every change of every
// kind in one order and keeps them through a restart. The API server's watches do neither.
type recorder struct {
	mutex  sync.Mutex
	events []promises.Event
	// last has each key's latest event, so that changes which no promise is about are left out.
	last     map[string]promises.Event
	revision int64
	err      error

	etcd *clientv3.Client
	// unfollow stops following etcd.
	unfollow func()
}

func (r *recorder) add(event promises.Event) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if event.At.IsZero() {
		event.At = time.Now()
	}
	r.events = append(r.events, event)
}

// follow records etcd's changes, from the first that has not been recorded.
func (r *recorder) follow(url string) error {
	etcd, err := clientv3.New(clientv3.Config{Endpoints: []string{url}, Logger: zap.NewNop()})
	if err != nil {
		return fmt.Errorf("connecting to etcd: %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var following sync.WaitGroup
	r.etcd, r.unfollow = etcd, sync.OnceFunc(func() {
		cancel()
		following.Wait()
		_ = etcd.Close()
	})
	changes := etcd.Watch(ctx, "", clientv3.WithPrefix(), clientv3.WithRev(r.revision+1))
	following.Go(func() {
		for batch := range changes {
			r.mutex.Lock()
			if ctx.Err() == nil {
				r.err = errors.Join(r.err, batch.Err())
			}
			for _, change := range batch.Events {
				r.record(change)
			}
			r.mutex.Unlock()
		}
	})
	return nil
}

func (r *recorder) record(change *clientv3.Event) {
	r.revision = change.Kv.ModRevision
	key := string(change.Kv.Key)
	event, known := r.last[key]
	if change.Type == clientv3.EventTypeDelete {
		delete(r.last, key)
		event.Gone = true
	} else {
		stored, err := eventOf(key, change.Kv.Value)
		if r.err = errors.Join(r.err, err); reflect.DeepEqual(stored, event) {
			return
		}
		event, known, r.last[key] = stored, true, stored
	}
	if known {
		event.At = time.Now()
		r.events = append(r.events, event)
	}
}

// snapshot returns the events so far, with every change that etcd had when it was called.
func (r *recorder) snapshot(ctx context.Context) ([]promises.Event, error) {
	latest, err := r.etcd.Get(ctx, "/")
	for ; err == nil; err = ctx.Err() {
		r.mutex.Lock()
		if r.err != nil || r.revision >= latest.Header.Revision {
			defer r.mutex.Unlock()
			return slices.Clone(r.events), r.err
		}
		r.mutex.Unlock()
		time.Sleep(10 * time.Millisecond)
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return slices.Clone(r.events), fmt.Errorf("catching up with etcd: %w", err)
}

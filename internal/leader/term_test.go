package leader

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

type accepting struct{}

func (accepting) RoundTrip(*http.Request) (*http.Response, error) { return &http.Response{}, nil }

func TestWritesPassOnlyDuringTheTerm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, leases := t.Context(), fake.NewClientset().CoordinationV1()
		newTerm := func(identity string) *TermLock {
			return NewTermLock(&resourcelock.LeaseLock{
				LeaseMeta: metav1.ObjectMeta{Namespace: "ours", Name: "lease"}, Client: leases, LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
			}, 10*time.Second)
		}
		term, rival := newTerm("a"), newTerm("b")
		expect := func(when string, want bool, errs ...error) {
			t.Helper()
			_, read := term.Guard(accepting{}).RoundTrip(httptest.NewRequest(http.MethodGet, "/api/v1/pods", nil))
			if err := errors.Join(append(errs, read)...); err != nil {
				t.Fatalf("%s: %v", when, err)
			}
			if _, err := term.Guard(accepting{}).RoundTrip(httptest.NewRequest(http.MethodDelete, "/api/v1/nodes/one", nil)); (err == nil) != want {
				t.Errorf("%s, a write gives the error %v", when, err)
			}
		}
		holder := func(reader *TermLock) string {
			record, _, err := reader.Get(ctx)
			if err != nil {
				t.Fatal(err)
			}
			return record.HolderIdentity
		}
		ours, nobodys := resourcelock.LeaderElectionRecord{HolderIdentity: "a"}, resourcelock.LeaderElectionRecord{}

		expect("Before the election", false)
		expect("After it", true, term.Create(ctx, ours))
		time.Sleep(11 * time.Second)
		expect("After a pause", false)
		expect("After a renewal", true, term.Update(ctx, ours))
		expect("After a release", false, term.Update(ctx, nobodys))
		if got := holder(rival); got != "" {
			t.Errorf("After a release, %q has the lease", got)
		}
		expect("In a second term", true, term.Update(ctx, ours), rival.Update(ctx, resourcelock.LeaderElectionRecord{HolderIdentity: "b"}))
		holder(term)
		expect("Once a rival is seen", false)
		expect("After a late release", false, term.Update(ctx, nobodys))
		if got := holder(rival); got != "b" {
			t.Errorf("After a late release, %q has the rival's lease", got)
		}
		expect("After the rival's release", false, rival.Update(ctx, nobodys))
		holder(term)
		if err := term.Update(ctx, ours); !errors.Is(err, errDeposed) {
			t.Errorf("A deposed leader's renewal of a free lease gives the error %v", err)
		}
		expect("After that renewal", false)
	})
}

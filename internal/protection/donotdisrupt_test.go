package protection

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestDoNotDisrupt(t *testing.T) {
	now := time.Now()
	started := &metav1.Time{Time: now.Add(-time.Hour)}
	for _, test := range []struct {
		key, value string
		start      *metav1.Time
		want       bool
		wantUntil  time.Time
	}{
		{key: "mortise.dev/do-not-disrupt", value: "true", start: started, want: true},
		{key: "karpenter.sh/do-not-evict", value: "true", start: started, want: true},
		{key: "karpenter.sh/do-not-disrupt", value: "90m", start: started, want: true, wantUntil: now.Add(30 * time.Minute)},
		{key: "karpenter.sh/do-not-disrupt", value: "30m", start: started},
		{key: "karpenter.sh/do-not-disrupt", value: "30m", want: true},
		{key: "karpenter.sh/do-not-disrupt", value: "-1h"},
		{key: "karpenter.sh/do-not-disrupt", value: "false"},
		{key: "karpenter.sh/do-not-disrupt", value: "False"},
		{key: "karpenter.sh/do-not-disrupt", value: "True", start: started, want: true},
		{key: "karpenter.sh/do-not-disrupt", value: "7d", start: started, want: true},
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{test.key: test.value}}, Status: corev1.PodStatus{StartTime: test.start}}
		if got, until := DoNotDisrupt(pod, now); got != test.want || !until.Equal(test.wantUntil) {
			t.Errorf("%+v: got %t until %s", test, got, until)
		}
	}
}

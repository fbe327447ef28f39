package engine

import (
	"testing"
	"time"
)

func TestTheLoopSprintsThenSlowsThenRecovers(t *testing.T) {
	// Each is the time from the start of one round to that of the next.
	for looking, slowed := range map[time.Duration]time.Duration{
		100 * time.Microsecond: 100*time.Microsecond + shortestRest,
		2 * time.Millisecond:   200 * time.Millisecond,
		200 * time.Millisecond: 600*time.Millisecond + longestSlowing,
	} {
		var p pace
		now, brisk := time.Now(), looking+max(shortestRest, 2*looking)
		round := func() time.Duration {
			took := looking + p.restAfter(looking, now.Add(looking))
			now = now.Add(took)
			return took
		}
		if took := round(); took != brisk {
			t.Errorf("looking for %s, the first round and its rest take %s; want %s", looking, took, brisk)
		}
		for range 1000 {
			round()
		}
		if took := round(); (took - slowed).Abs() > time.Microsecond {
			t.Errorf("looking for %s without end, a round and its rest take %s; want %s", looking, took, slowed)
		}
		now = now.Add(30 * time.Second)
		if took := round(); took != brisk {
			t.Errorf("looking for %s after a lull, a round and its rest take %s; want %s", looking, took, brisk)
		}
	}
}

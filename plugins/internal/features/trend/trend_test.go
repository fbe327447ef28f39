package trend

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

func TestWhatAPoolsPastSays(t *testing.T) {
	const minute = 60
	// Each case gives, for a second of two hours, how many pods there are and how many have left in the last five.
	for name, c := range map[string]struct {
		at      func(second int64) (pods, departed int64)
		growth  int
		horizon time.Duration
	}{
		"nothing changes": {func(int64) (int64, int64) { return 100, 0 }, 0, snapshot.SteadyHorizon},
		"one step up": {func(s int64) (int64, int64) {
			return 100 + 200*min(s/(119*minute), 1), 0
		}, 0, snapshot.SteadyHorizon},
		"one step down": {func(s int64) (int64, int64) {
			if s == 119*minute {
				return 50, 50
			}
			return 100 - 50*min(s/(119*minute), 1), 0
		}, 0, snapshot.SteadyHorizon},
		"a pod a minute":        {func(s int64) (int64, int64) { return 180 + s/minute, 0 }, 60, snapshot.SteadyHorizon},
		"a pod a second":        {func(s int64) (int64, int64) { return 1 + s, 0 }, maxGrowth, snapshot.SteadyHorizon},
		"growth that has ended": {func(s int64) (int64, int64) { return 1 + min(s, 80*minute), 0 }, 0, snapshot.SteadyHorizon},
		"a pod is replaced each minute": {func(s int64) (int64, int64) {
			return 600, 1 - min(s%minute, 1)
		}, 0, 2 * time.Hour},
		"a pod is replaced each second": {func(int64) (int64, int64) { return 600, 5 }, 0, shortestHorizon},
	} {
		t.Run(name, func(t *testing.T) {
			var past history
			now := time.Unix(0, 0)
			for second := int64(0); second <= 120*minute; second += 5 {
				var latest reading
				pods, departed := c.at(second)
				now, latest.departed = time.Unix(second, 0), departed
				latest.add(pods, 500, 1<<30)
				past.note(now, latest)
			}
			trend, growth := past.read(now), 0
			for _, each := range trend.Growth {
				growth += each.Pods
			}
			if growth != c.growth || trend.Horizon.Round(time.Minute) != c.horizon {
				t.Errorf("expects %d pods and savings that last %s, want %d and %s", growth, trend.Horizon, c.growth, c.horizon)
			}
		})
	}
}

func TestOnlyMinutesOfGrowthSayWhatAnHourBrings(t *testing.T) {
	for seconds, want := range map[int64]int{40: 0, 150: 3600} {
		var past history
		for second := int64(0); second <= seconds; second += 5 {
			var latest reading
			latest.add(100+second, 500, 1<<30)
			past.note(time.Unix(second, 0), latest)
		}
		if got := past.read(time.Unix(seconds, 0)).Influx; got < want-1 || got > want {
			t.Errorf("after a pod a second for %d s it expects %d in an hour, want %d", seconds, got, want)
		}
	}
}

func TestOnlyALargePoolGrowsByKindOfPod(t *testing.T) {
	for each, kinds := range map[int64]int{largePool / 8: 1, largePool: 2} {
		var past history
		for step := range int64(4) {
			var latest reading
			latest.add(each*step, 1000, 2<<30)
			latest.add(each*step, 1000, 16<<30)
			past.note(time.Unix(10*step, 0), latest)
		}
		growth := past.read(time.Unix(30, 0)).Growth
		if len(growth) != kinds || growth[0].Each[corev1.ResourceMemory] != map[int]int64{1: 9 << 30, 2: 2 << 30}[kinds] {
			t.Errorf("with %d pods of each kind a step, the growth is %v, want %d kinds", each, growth, kinds)
		}
	}
}

func TestASavingLastsAsLongAgainAsThePoolHasBeenQuiet(t *testing.T) {
	var past history
	var latest reading
	latest.add(10, 500, 1<<30)
	start := time.Unix(0, 0)
	for _, c := range [][2]time.Duration{{0, snapshot.SteadyHorizon}, {9 * time.Hour, 9 * time.Hour}, {99 * time.Hour, longestHorizon}} {
		past.note(start.Add(c[0]), latest)
		if got := past.read(start.Add(c[0])).Horizon; got != c[1] {
			t.Errorf("after %s a saving lasts %s, want %s", c[0], got, c[1])
		}
	}
}

package spotrisk

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

var now = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

// rates returns those of a type as spot in the zones a and b, and on demand.
func rates(h *History, instanceType string) [3]int64 {
	const spot = v1alpha1.CapacityTypeSpot
	o := []v1alpha1.Offering{{Zone: "a", CapacityType: spot}, {Zone: "b", CapacityType: spot}, {Zone: "a"}}
	h.Rate(instanceType, o)
	return [3]int64{o[0].InterruptionRate, o[1].InterruptionRate, o[2].InterruptionRate}
}

func TestARateStartsFromTheAdviceAndFollowsWhatIsSeen(t *testing.T) {
	h := NewHistory(Advice{"advised": 25})
	h.Ran("quiet", "a", 1000*time.Hour, now)
	if advised, quiet := rates(h, "advised"), rates(h, "quiet"); advised != [3]int64{25, 25, 0} || quiet != [3]int64{} {
		t.Errorf("At the start the rates are %v and %v", advised, quiet)
	}
	h.Ran("advised", "a", 200*month, now)
	for range 100 {
		h.Interrupted("advised", "a", now)
	}
	h.Ran("advised", "b", 200*month, now)
	if got := rates(h, "advised"); got != [3]int64{33, 17, 0} {
		t.Errorf("With 50 in one zone and none in the other, the rates are %v", got)
	}
}

func TestAnUntriedTypeRanksBetweenTheProvenAndTheInterrupted(t *testing.T) {
	h := NewHistory(nil)
	h.Ran("proven", "a", 1000*time.Hour, now)
	h.Ran("interrupted", "a", 100*time.Hour, now)
	h.Interrupted("interrupted", "a", now)
	if proven, untried, interrupted := rates(h, "proven")[0], rates(h, "untried")[0], rates(h, "interrupted")[0]; proven >= untried || untried >= interrupted {
		t.Errorf("The rates are %d, %d and %d", proven, untried, interrupted)
	}
}

func TestABadDayIsLearnedWithinHours(t *testing.T) {
	h := NewHistory(nil)
	h.Ran("calm", "a", 150*time.Hour, now)
	h.Ran("scarce", "a", 150*time.Hour, now)
	for range 6 {
		h.Interrupted("scarce", "a", now)
	}
	// Six in 150 hours are a rate of 2,920.
	if calm, scarce := rates(h, "calm")[0], rates(h, "scarce")[0]; scarce < 2200 || calm > scarce/10 {
		t.Errorf("The rates are %d and %d", calm, scarce)
	}
}

func TestOneBurstSoonCeasesToSpeakForOtherTypes(t *testing.T) {
	h := NewHistory(nil)
	for range 20 {
		h.Ran("reclaimed", "a", 2*time.Hour, now)
		h.Interrupted("reclaimed", "a", now)
	}
	first := rates(h, "untried")[0]
	h.Fade(now.Add(24 * time.Hour))
	if untried, reclaimed := rates(h, "untried")[0], rates(h, "reclaimed")[0]; untried > first/10 || reclaimed < 10*untried {
		t.Errorf("A day later the rates are %d, from %d, and %d", untried, first, reclaimed)
	}
}

func TestHistoryOutlastsARestartAndFades(t *testing.T) {
	h, next := NewHistory(nil), NewHistory(nil)
	h.Ran("m", "a", 10*time.Hour, now)
	h.Interrupted("m", "a", now)
	for range 2 {
		next.Restore(h.Records("m"))
	}
	if got, want := rates(next, "m"), rates(h, "m"); got != want || got[0] <= got[1] || got[1] <= UsualRate {
		t.Errorf("After a restart the rates are %v, and before it %v", got, want)
	}
	if next.Fade(now.Add(month - time.Hour)); rates(next, "m") != rates(h, "m") {
		t.Error("The interruption has faded within a month")
	}
	if next.Fade(now.Add(month)); rates(next, "m") != [3]int64{} {
		t.Error("One interruption still counts after a month")
	}
}

func TestReadAdvisor(t *testing.T) {
	const file = `{"ranges": [], "spot_advisor": {"here": {"Linux": {"a.large": {"s": 70, "r": 0}, "b.large": {"r": 4}},
		"Windows": {"a.large": {"r": 3}}}, "there": {"Linux": {"a.large": {"r": 5}}}}}`
	got, err := readAdvisor(strings.NewReader("\ufeff"+file), "here")
	if diff := cmp.Diff(Advice{"a.large": 2.5, "b.large": 25}, got); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
	for want, c := range map[string][2]string{
		`there.Linux["a.large"].r: use`: {file, "there"}, "elsewhere.Linux: it has no": {file, "elsewhere"},
		"spot_advisor: required": {"{}", "here"}, "not the JSON": {"<html>", "here"},
	} {
		if _, err := readAdvisor(strings.NewReader(c[0]), c[1]); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Got %v, want %q", err, want)
		}
	}
}

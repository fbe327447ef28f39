package ec2emu

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

// faults is everything that is wrong with the account until it is cleared.
// Types, zones, capacity types and actions in it may hold wildcards.
type faults struct {
	noCapacity, unsold poolPatterns
	quotas             map[v1alpha1.CapacityType]int64
	freeAddresses      map[string]int
	noSpotRole         bool
	denied             []string
	// These three are service control policies.
	forbiddenTypes, onlyTypes []string
	requireIMDSv2             bool
	// keyFaults, lacking and closed hold the arguments of the faults disk-key, lacks and close.
	keyFaults, lacking, closed []string
	throttles                  map[string]*rate.Limiter
	failures                   []failure
	repliesToLose              map[string]int
	repliesHeld                []string
	listingDelay               time.Duration
	// cleared is closed to let held replies go.
	cleared     chan struct{}
	shiftedZone string
	shiftedAt   time.Time
}

func newFaults() faults {
	return faults{
		quotas: map[v1alpha1.CapacityType]int64{}, freeAddresses: map[string]int{}, throttles: map[string]*rate.Limiter{},
		repliesToLose: map[string]int{}, cleared: make(chan struct{}),
	}
}

type poolPattern struct{ instanceType, zone, market string }

type poolPatterns []poolPattern

func (patterns poolPatterns) cover(p pool, market v1alpha1.CapacityType) bool {
	return slices.ContainsFunc(patterns, func(pattern poolPattern) bool {
		return matches(pattern.instanceType, p.instanceType) && matches(pattern.zone, p.zone) && matches(pattern.market, string(market))
	})
}

// failure fails the calls of an action that hold some text.
type failure struct{ action, code, text string }

// refusal returns the error that a call gets before anything is done.
func (f *faults) refusal(r *request, params url.Values) *apiError {
	for _, rule := range f.failures {
		if !matches(rule.action, r.action) || !mentions(params, rule.text) {
			continue
		}
		status := http.StatusBadRequest
		switch rule.code {
		case "InternalError", "InternalFailure":
			status = http.StatusInternalServerError
		case "Unavailable", "ServiceUnavailable", "RequestLimitExceeded":
			status = http.StatusServiceUnavailable
		}
		return newError(status, rule.code, "The %s request failed.", r.action)
	}
	return nil
}

func mentions(params url.Values, text string) bool {
	for _, values := range params {
		if strings.Contains(values[0], text) {
			return true
		}
	}
	return false
}

func (f *faults) admit(action string) bool {
	for pattern, limiter := range f.throttles {
		if matches(pattern, action) && !limiter.Allow() {
			return false
		}
	}
	return true
}

// fateOfReply decides what becomes of the reply to a call that succeeded.
func (f *faults) fateOfReply(action string) (lose bool, holdUntil <-chan struct{}) {
	for pattern, count := range f.repliesToLose {
		if count > 0 && matches(pattern, action) {
			f.repliesToLose[pattern]--
			return true, nil
		}
	}
	if matchesAny(f.repliesHeld, action) {
		return false, f.cleared
	}
	return false, nil
}

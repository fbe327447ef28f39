package launch

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
	"github.com/mortise-autoscaler/mortise/launcher/internal/pricing"
)

func TestEachInstanceGoesToOneClaim(t *testing.T) {
	claim := func(name, instance string) *v1alpha1.NodeClaim {
		return &v1alpha1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: v1alpha1.NodeClaimStatus{InstanceID: instance}}
	}
	deleted, failed := claim("deleted", ""), claim("failed", "")
	deleted.DeletionTimestamp = new(metav1.Now())
	kube.Set(failed, v1alpha1.ConditionLaunchFailed, true, v1alpha1.ReasonNoCapacity, "")
	for name, test := range map[string]struct {
		claims  []*v1alpha1.NodeClaim
		want    map[string]cloud.Instance
		surplus []string
	}{
		"a half-recorded launch is finished": {
			claims: []*v1alpha1.NodeClaim{claim("a", ""), claim("b", "i-1")},
			want:   map[string]cloud.Instance{"a": {ID: "i-2"}},
		},
		"a shortfall falls on deleted claims": {
			claims: []*v1alpha1.NodeClaim{deleted, claim("a", ""), claim("b", "")},
			want:   map[string]cloud.Instance{"a": {ID: "i-1"}, "b": {ID: "i-2"}},
		},
		"what no claim needs is surplus": {
			claims:  []*v1alpha1.NodeClaim{failed, claim("served", "i-9"), deleted},
			want:    map[string]cloud.Instance{"deleted": {ID: "i-1"}},
			surplus: []string{"i-2"},
		},
	} {
		got, surplus := assign(test.claims, []cloud.Instance{{ID: "i-2"}, {ID: "i-1"}, {ID: "i-2"}})
		if diff := cmp.Diff(test.want, got) + cmp.Diff(test.surplus, surplus); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestAnAnswerEitherTeachesWaitsOrFails(t *testing.T) {
	failure := func(kind cloud.ErrorKind, instanceType string) cloud.FleetError {
		return cloud.FleetError{Error: &cloud.Error{Kind: kind}, InstanceType: instanceType}
	}
	type outcome struct {
		Reason  string
		Final   bool
		Blocked []string
	}
	for name, test := range map[string]struct {
		errors    []cloud.FleetError
		instances []cloud.Instance
		want      outcome
	}{
		"no capacity leaves the other options": {errors: []cloud.FleetError{failure(cloud.NoCapacity, "a")}, want: outcome{Blocked: []string{"a"}}},
		"an error beside an instance counts": {
			errors: []cloud.FleetError{failure(cloud.NoCapacity, "a")}, instances: []cloud.Instance{{}}, want: outcome{Blocked: []string{"a"}},
		},
		"an error that names no option blocks all": {errors: []cloud.FleetError{failure(cloud.NoCapacity, "z")}, want: outcome{Blocked: []string{"a", "b"}}},
		"a refusal fails":                          {errors: []cloud.FleetError{failure(cloud.NotPermitted, "")}, want: outcome{v1alpha1.ReasonNotPermitted, true, nil}},
		"throttling outweighs a refusal": {
			errors: []cloud.FleetError{failure(cloud.Refused, "a"), failure(cloud.Throttled, "b")}, want: outcome{Reason: reasonThrottled},
		},
		"an empty answer waits": {want: outcome{Reason: reasonWaitingForEC2}},
	} {
		l := New(Config{Market: pricing.New(nil, nil, nil), Shortages: pricing.NewShortages(func() {})})
		launch := &v1alpha1.Launch{CapacityType: v1alpha1.CapacityTypeSpot, Options: []v1alpha1.LaunchOption{{InstanceType: "a"}, {InstanceType: "b"}}}
		var got outcome
		if problem := l.react(launch, cloud.FleetResult{Instances: test.instances, Errors: test.errors}); problem != nil {
			got.Reason, got.Final = problem.reason, problem.final
		}
		for _, option := range launch.Options {
			if l.Shortages.Of(pricing.Origin{}, instance.Type{Name: option.InstanceType}, "", launch.CapacityType, "") != nil {
				got.Blocked = append(got.Blocked, option.InstanceType)
			}
		}
		if diff := cmp.Diff(test.want, got); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

package commitment

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
)

var now = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

func in(key string, values ...string) v1alpha1.Requirement {
	return v1alpha1.Requirement{Key: key, Operator: v1alpha1.OperatorIn, Values: values}
}

func commit(name string, amount v1alpha1.Price, requirements ...v1alpha1.Requirement) *v1alpha1.Commitment {
	return &v1alpha1.Commitment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       v1alpha1.CommitmentSpec{HourlyListCost: amount, Requirements: requirements},
	}
}

func node(instanceType string, keysAndValues ...string) Instance {
	labels := map[string]string{corev1.LabelInstanceTypeStable: instanceType}
	for i := 0; i < len(keysAndValues); i += 2 {
		labels[keysAndValues[i]] = keysAndValues[i+1]
	}
	return OfNode(labels, instance.Builtin())
}

func TestCover(t *testing.T) {
	const family, zone = v1alpha1.LabelInstanceFamily, corev1.LabelTopologyZone
	ended := commit("ended", 1e6)
	ended.Spec.Expires = &metav1.Time{Time: now}
	type amounts = map[string][]v1alpha1.Price
	for name, c := range map[string]struct {
		commitments []*v1alpha1.Commitment
		instances   []Instance
		want        amounts
	}{
		"the smallest comes first, and the next is covered in part": {
			[]*v1alpha1.Commitment{commit("any", 200_000)},
			[]Instance{node("m6i.xlarge"), node("m6i.large")},
			amounts{"any": {104_000, 96_000}},
		},
		"spot and reservations are never covered": {
			[]*v1alpha1.Commitment{commit("any", 1e6)},
			[]Instance{
				node("m6i.large", v1alpha1.LabelCapacityType, "spot"), node("m6i.large", v1alpha1.LabelCapacityType, "reserved"),
				node("m6i.large", "eks.amazonaws.com/capacityType", "SPOT"), node("m6i.large", "eks.amazonaws.com/capacityType", "ON_DEMAND"),
			},
			amounts{"any": {0, 0, 0, 96_000}},
		},
		"narrow comes before broad": {
			[]*v1alpha1.Commitment{
				commit("a-any", 1e6), commit("b-family", 50_000, in(family, "m6i")),
				commit("c-type", 50_000, in(corev1.LabelInstanceTypeStable, "m6i.large")),
				commit("d-zonal", 20_000, in(corev1.LabelInstanceTypeStable, "m6i.large"), in(zone, "a")),
			},
			[]Instance{node("m6i.large", zone, "a"), node("c6i.large")},
			amounts{"d-zonal": {20_000, 0}, "c-type": {50_000, 0}, "b-family": {26_000, 0}, "a-any": {0, 85_000}},
		},
		"a commitment leaves to the next what that can cover": {
			[]*v1alpha1.Commitment{commit("a", 96_000, in(family, "c6i", "m6i")), commit("b", 96_000, in(family, "c6i", "r6i"))},
			[]Instance{node("c6i.large"), node("m6i.large")},
			amounts{"a": {0, 96_000}, "b": {85_000, 0}},
		},
		"an expired commitment covers nothing": {[]*v1alpha1.Commitment{ended}, []Instance{node("m6i.large")}, amounts{}},
	} {
		got := amounts{}
		for _, use := range Cover(c.commitments, now, c.instances) {
			got[use.Commitment.Name] = use.Of
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestAnOverlayAppliesToWhatIsNotCovered(t *testing.T) {
	for covered, want := range map[v1alpha1.Price]v1alpha1.Price{0: 8e10, 25e9: 6e10, 1e11: 0} {
		if got := OnTop(8e10, 1e11, covered); got != want {
			t.Errorf("With %s covered, %s is paid, want %s", covered, got, want)
		}
	}
}

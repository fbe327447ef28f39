package statusreport

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	ownfake "github.com/mortise-autoscaler/mortise/api/v1alpha1/client/clientset/fake"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/printing"
)

func TestALargeClusterFitsAScreenWithItsWasteFirst(t *testing.T) {
	cpu := func(amount string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
	}
	pod := func(name, node, request string) *corev1.Pod {
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: cpu(request)}}}},
		}
	}
	kube := []runtime.Object{pod("pending", "", "1")}
	own := []runtime.Object{&v1alpha1.NodePool{
		ObjectMeta: metav1.ObjectMeta{Name: "p"}, Spec: v1alpha1.NodePoolSpec{Limits: cpu("5000")}, Status: v1alpha1.NodePoolStatus{Resources: cpu("4000")},
	}}
	for i := range 2000 {
		name := fmt.Sprintf("node-%d", i)
		kube = append(kube, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{Allocatable: cpu("2")}})
		if name != "node-1500" {
			kube = append(kube, pod(name, name, "1500m"))
		}
		own = append(own, &v1alpha1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.NodeClaimSpec{NodePool: "p"}, Status: v1alpha1.NodeClaimStatus{
			NodeName: name, InstanceType: "m5.large", Price: 100_000,
			Conditions: []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, Reason: "Running"}},
		}})
	}
	current, err := Watch(t.Context(), &inventory.Client{Kube: fake.NewSimpleClientset(kube...), Mortise: ownfake.NewSimpleClientset(own...)})
	if err != nil {
		t.Fatal(err)
	}

	objects := current()
	for _, claim := range objects.Claims[:300] {
		claim.Spec.Move = &v1alpha1.Move{Reason: v1alpha1.MoveDrifted, Message: "a new image"}
	}
	always := []string{"$200.00 an hour, $146,000.00 a month, for 2,000 nodes; 1 pod pending", " 75%", "waste is $50.0750"}
	const pool, wasteful, moving = "cpu 4000 of 5000", "IMAGE\nnode-1500 ", "Moving (Drifted)"
	for name, test := range map[string]struct {
		prepare     func(*Report)
		least, most int
		want        []string
	}{
		"as it is":          {func(*Report) {}, 30, 45, []string{pool, wasteful, moving, "and 1,980 more nodes", "and 290 more NodeClaims", "Under way in all: 300 Drifted"}},
		"on a small screen": {func(r *Report) { r.fit(24) }, 22, 23, []string{pool, wasteful, moving, "Under way in all: 300 Drifted"}},
		"on a tiny screen":  {func(r *Report) { r.fit(12) }, 10, 11, []string{"No room for 2,000 nodes"}},
		"in full":           {(*Report).ShowAll, 2300, 2310, nil},
	} {
		report := New(objects, nil, time.Time{})
		test.prepare(report)
		var out strings.Builder
		if err := printing.Format("").Write(&out, report); err != nil {
			t.Fatal(err)
		}
		for _, want := range slices.Concat(always, test.want) {
			if !strings.Contains(out.String(), want) {
				t.Errorf("%s: no %q in:\n%.4000s", name, want, &out)
			}
		}
		if lines := strings.Count(out.String(), "\n"); lines < test.least || lines > test.most {
			t.Errorf("%s: got %d lines, want %d to %d", name, lines, test.least, test.most)
		}
	}
}

func TestAWatchThatIsRefusedSaysSo(t *testing.T) {
	kube := fake.NewSimpleClientset()
	kube.PrependReactor("list", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewForbidden(corev1.Resource("pods"), "", errors.New("no role"))
	})
	if _, err := Watch(t.Context(), &inventory.Client{Kube: kube, Mortise: ownfake.NewSimpleClientset()}); !apierrors.IsForbidden(err) {
		t.Errorf("got %v, want the refusal", err)
	}
}

func TestAPipeGetsOnlyNews(t *testing.T) {
	var out strings.Builder
	screen := Screen{Out: &out}
	for _, pods := range [][]*corev1.Pod{nil, nil, {{}}, {{}}} {
		if err := screen.Show(New(&inventory.Objects{Pods: pods}, nil, time.Time{})); err != nil {
			t.Fatal(err)
		}
	}
	const nothing = "$0.0000 an hour, $0.00 a month, for 0 nodes; "
	if want := nothing + "0 pods pending\n\n" + nothing + "1 pod pending\n"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}

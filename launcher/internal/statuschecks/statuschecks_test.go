package statuschecks

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/launcher/internal/launchertest"
)

func TestAFailedStatusCheckShowsOnOurNodeForAsLongAsEC2SaysSo(t *testing.T) {
	account, client := launchertest.Account(t)
	ours, theirs := launchertest.Instance(t, account, client.OwnerTags()), launchertest.Instance(t, account, nil)
	node := func(id string) *corev1.Node {
		return &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: id}, Spec: corev1.NodeSpec{ProviderID: "aws:///us-east-1a/" + id},
			Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
		}
	}
	claim := &v1alpha1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Status: v1alpha1.NodeClaimStatus{InstanceID: ours}}
	r := &HealthReporter{Cluster: launchertest.Cluster(t, claim, node(ours), node(theirs)), Cloud: client}
	shows := func(id string, want ...string) {
		t.Helper()
		_ = r.report(t.Context()) // The last step makes it fail.
		launchertest.Await(t, fmt.Sprint(id, " has ", want), func() bool {
			var got []string
			for _, condition := range r.Cluster.Node(id).Status.Conditions {
				got = append(got, fmt.Sprintf("%s=%s", condition.Type, condition.Status))
			}
			slices.Sort(got)
			return slices.Equal(got, want)
		})
	}
	const ready, instance, volumes = "Ready=True", "mortise.dev/InstanceReachable=False", "mortise.dev/VolumesReachable=False"
	launchertest.Fault(t, account, "impair", theirs)
	for check, want := range map[string]string{"system": instance, "instance": instance, "attached-ebs": volumes} {
		launchertest.Fault(t, account, "impair", ours, check)
		shows(ours, ready, want)
		shows(theirs, ready)
		launchertest.Fault(t, account, "clear")
		shows(ours, ready)
	}
	launchertest.Fault(t, account, "impair", ours)
	shows(ours, ready, instance)
	launchertest.Fault(t, account, "deny", "ec2:DescribeInstanceStatus")
	shows(ours, ready)
}

package preflight

import (
	"context"
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kubefake "k8s.io/client-go/kubernetes/fake"
	"sigs.k8s.io/yaml"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	mortisefake "github.com/mortise-autoscaler/mortise/api/v1alpha1/client/clientset/fake"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
	"github.com/mortise-autoscaler/mortise/launcher/internal/launchertest"
	"github.com/mortise-autoscaler/mortise/manifests"
	"github.com/mortise-autoscaler/mortise/test/ec2emu"
)

// world is an account and a cluster in which every check passes. One node, which Mortise did not launch, runs CoreDNS.
type world struct {
	*testing.T
	account *ec2emu.Server
	class   *v1alpha1.EC2NodeClass
	pool    *v1alpha1.NodePool
	objects []runtime.Object
	stopped []string
	// peerGroup is the index of that node's security group.
	peerGroup int

	kube    *kubefake.Clientset
	mortise *mortisefake.Clientset
}

func newWorld(t *testing.T, parameters map[string]string) *world {
	t.Helper()
	account, _ := launchertest.Start(t, ec2emu.Config{
		Catalog: launchertest.Catalog(t, "m5.large", "m6g.large", "g5.xlarge"), StackParameters: parameters,
	})
	launchertest.Setenv(t, account.OperatorEnv())
	w := &world{T: t, account: account, class: launchertest.Class("default"), pool: launchertest.Pool("default")}
	w.class.Spec.InstanceProfile, w.class.Spec.Role = "", ec2emu.NodeRole
	w.class.Status.Conditions = []metav1.Condition{
		kube.NewCondition(v1alpha1.ConditionReady, true, "", ""),
		kube.NewCondition(v1alpha1.ConditionValidationSucceeded, true, "", ""),
	}
	text, err := manifests.Files.ReadFile("base/launcher.yaml")
	w.must(err)
	launcher := &appsv1.Deployment{}
	w.must(yaml.Unmarshal(text, launcher))
	container := &launcher.Spec.Template.Spec.Containers[0]
	container.Args = append(container.Args, "--interruption-queue", ec2emu.QueueName)
	w.objects = []runtime.Object{launcher, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: systemNamespace, Name: "mortise-cluster"},
		Data:       map[string]string{"CLUSTER_NAME": "sandbox", "AWS_REGION": ec2emu.Region},
	}}
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) fault(text string) {
	w.Helper()
	words := strings.Fields(text)
	launchertest.Fault(w.T, w.account, words[0], words[1:]...)
}

func (w *world) run() *Preflight {
	w.Helper()
	peer, err := w.account.AddInstance(ec2emu.Instance{
		Type: "m5.large", Zone: "us-east-1b", SecurityGroupIDs: []string{w.account.SecurityGroups()[w.peerGroup].ID},
	})
	w.must(err)
	dns := &corev1.Pod{Spec: corev1.PodSpec{NodeName: "peer"}}
	dns.Namespace, dns.Name, dns.Labels = metav1.NamespaceSystem, "coredns", map[string]string{"k8s-app": "kube-dns"}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "peer"}, Spec: corev1.NodeSpec{ProviderID: peer.ProviderID()}}
	w.kube, w.mortise = kubefake.NewSimpleClientset(append(w.objects, dns, node)...), mortisefake.NewSimpleClientset(w.class, w.pool)
	p, err := Run(w.Context(), Options{
		Kube: w.kube, Mortise: w.mortise, Server: "https://127.0.0.1:6443",
		Stopped: func(context.Context) ([]string, error) { return w.stopped, nil },
	})
	w.must(err)
	return p
}

func notPassed(p *Preflight) []Check {
	return slices.DeleteFunc(slices.Clone(p.Checks), func(check Check) bool { return check.Status == Passed })
}

func TestASoundAccountPassesAndIsOnlyRead(t *testing.T) {
	w := newWorld(t, map[string]string{"DiskKeyArns": ec2emu.DiskKey})
	w.fault("disk-key default")
	if p := w.run(); !p.Passed || len(notPassed(p)) > 0 {
		t.Errorf("Got %+v", notPassed(p))
	}
	for _, call := range w.account.Calls() {
		if !slices.ContainsFunc([]string{"Describe", "Get", "List", "Simulate"}, func(verb string) bool {
			return strings.HasPrefix(call.Action, verb)
		}) {
			t.Errorf("It called %s", call.Action)
		}
	}
	for _, action := range append(w.kube.Actions(), w.mortise.Actions()...) {
		if verb := action.GetVerb(); verb != "get" && verb != "list" {
			t.Errorf("It did %v", action)
		}
	}
}

func TestEachFaultIsFoundByItsCheckAlone(t *testing.T) {
	nothing := map[string]string{"team": "none"}
	awsAuth := func(w *world) {
		w.objects = append(w.objects, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "aws-auth"},
			Data:       map[string]string{"mapRoles": "- {rolearn: 'arn:aws:iam::111122223333:role/nodes', groups: [system:nodes]}"},
		})
	}
	withKey := func(key string) func(*world) {
		return func(w *world) {
			w.class.Spec.BlockDeviceMappings = []v1alpha1.BlockDeviceMapping{{DeviceName: "/dev/xvda", EBS: v1alpha1.EBS{KMSKeyID: key}}}
		}
	}
	requiring := func(key, value string) func(*world) {
		return func(w *world) {
			w.pool = launchertest.Pool("default", v1alpha1.Requirement{Key: key, Operator: v1alpha1.OperatorIn, Values: []string{value}})
		}
	}
	withBlock := func(key, value string) func(*world) {
		return func(w *world) {
			requiring(key, value)(w)
			w.fault("capacity-block g5.xlarge us-east-1a 1 24h 24h")
			w.class.Spec.CapacityReservationSelectorTerms = []v1alpha1.CapacityReservationSelectorTerm{
				{Tags: map[string]string{ec2emu.DiscoveryTag: "*"}},
			}
		}
	}
	// want has the name and status of each check that does not pass. fix is a part of the first one's command.
	for name, test := range map[string]struct {
		fault     string
		change    func(*world)
		want, fix string
	}{
		"a stopped program": {"", func(w *world) { w.stopped = []string{"down"} }, "installation failed", "rollout restart"},
		"another cluster": {
			"", func(w *world) { w.objects[1].(*corev1.ConfigMap).Data["CLUSTER_NAME"] = "other" }, "cluster failed", "list-clusters",
		},
		"a block that is to come":     {"", withBlock(v1alpha1.LabelReservationType, "capacity-block"), "", ""},
		"a pool for a block alone":    {"", withBlock(v1alpha1.LabelCapacityType, "reserved"), "", ""},
		"a block that no pool allows": {"", withBlock(v1alpha1.LabelCapacityType, "on-demand"), "reservations warning", "nodepools"},
		"no reservation": {"", func(w *world) {
			w.class.Spec.CapacityReservationSelectorTerms = []v1alpha1.CapacityReservationSelectorTerm{{Tags: nothing}}
		}, "reservations warning", "edit"},
		"no answer": {"fail DescribeCluster AccessDeniedException", nil, "cluster unknown", ""},
		"no role":   {"lacks pod-identity", nil, "launcher-role failed, rights unknown", "cloudformation deploy"},
		"a missing right": {"deny ec2:TerminateInstances", nil, "rights failed",
			`"aws:ResourceTag/mortise.dev/cluster":"sandbox"`},
		"a policy on types":      {"allow-only-type m5.*", nil, "rights warning", ""},
		"no right to simulate":   {"fail SimulatePrincipalPolicy AccessDenied", nil, "rights unknown", ""},
		"no queue":               {"lacks queue", nil, "queue failed", "cloudformation deploy"},
		"a closed queue":         {"lacks queue-policy", nil, "queue failed", "arn:aws:events:us-east-1:111122223333:rule/*"},
		"no access entry":        {"lacks access-entry", nil, "access-entry failed", "role/nodes --type EC2_LINUX"},
		"but a line in aws-auth": {"lacks access-entry", awsAuth, "", ""},
		"a person's role": {"", func(w *world) {
			w.class.Spec.Role = ec2emu.ForbiddenRole
		}, "access-entry failed, rights failed", "edit"},
		"no such role": {"", func(w *world) { w.class.Spec.Role = "none" }, "node-role failed", "edit"},
		"no such profile": {"", func(w *world) {
			w.class.Spec.Role, w.class.Spec.InstanceProfile = "", "none"
		}, "node-role failed", "edit"},
		"no subnet": {"", func(w *world) {
			w.class.Spec.SubnetSelectorTerms[0].Tags = nothing
		}, "subnets failed", "--resources subnet-"},
		"few addresses": {"full-subnet * 9", nil, "subnets failed", "edit"},
		"in one zone":   {"full-subnet us-east-1a", nil, "subnets warning", "edit"},
		"no group": {"", func(w *world) {
			w.class.Spec.SecurityGroupSelectorTerms[0].Tags = nothing
		}, "security-groups failed", "--resources sg-"},
		"a closed API server": {"close ingress", nil, "security-groups failed", "authorize-security-group-ingress"},
		"closed nodes":        {"close egress", nil, "security-groups failed", "authorize-security-group-egress"},
		"CoreDNS in another":  {"", func(w *world) { w.peerGroup = 1 }, "security-groups failed", "securityGroupSelectorTerms"},
		"no image": {"", func(w *world) {
			w.class.Spec.AMISelectorTerms[0].Alias = "al2023@v20010101"
		}, "image failed", "edit"},
		"no spot role":          {"no-spot-role", nil, "spot-role failed", "create-service-linked-role"},
		"which no pool needs":   {"no-spot-role", requiring(v1alpha1.LabelCapacityType, "on-demand"), "", ""},
		"the account's own key": {"disk-key default", nil, "disk-key failed", "kms:CreateGrant"},
		"a disabled key": {"disk-key disabled", withKey(ec2emu.DiskKeyAlias), "disk-key failed",
			"enable-key --key-id " + ec2emu.DiskKey},
		"a private key":        {"disk-key private", withKey(ec2emu.DiskKey), "disk-key failed", "create-grant"},
		"no such key":          {"", withKey("alias/none"), "disk-key failed", "edit"},
		"no quota":             {"quota *", nil, "quotas failed", "L-1216C47A --desired-value 8"},
		"no quota for spot":    {"quota spot", nil, "quotas warning", "L-34B43A08"},
		"too little for a GPU": {"quota * 3", requiring(v1alpha1.LabelInstanceFamily, "g5"), "quotas failed", "L-DB2E81BA"},
		"a quota that others use": {"quota on-demand 3", requiring(v1alpha1.LabelCapacityType, "on-demand"), "quotas failed",
			"L-1216C47A"},
		"an image of another architecture": {"", func(w *world) {
			requiring(corev1.LabelArchStable, "arm64")(w)
			w.class.Spec.AMISelectorTerms = []v1alpha1.AMISelectorTerm{{Name: "custom"}}
		}, "image failed", "edit"},
		"a denied dry run": {"", func(w *world) {
			w.class.Status.Conditions[1].Status, w.class.Status.Conditions[1].Reason = metav1.ConditionUnknown,
				v1alpha1.ReasonNotPermitted
		}, "dry-run failed", "edit nodepools"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, nil)
			if test.fault != "" {
				w.fault(test.fault)
			}
			if test.change != nil {
				test.change(w)
			}
			p := w.run()
			var got []string
			for _, check := range notPassed(p) {
				if got = append(got, check.Name+" "+string(check.Status)); check.Status == Failed && check.Fix == "" {
					t.Errorf("%+v has no fix", check)
				}
			}
			if strings.Join(got, ", ") != test.want || test.fix != "" && !strings.Contains(notPassed(p)[0].Fix, test.fix) {
				t.Errorf("Got %+v", notPassed(p))
			}
			if p.Passed != (test.want == "" || strings.HasSuffix(test.want, "warning")) {
				t.Errorf("Passed is %t", p.Passed)
			}
		})
	}
}

func TestTheCheckedRightsAreThePublishedPolicys(t *testing.T) {
	w := newWorld(t, map[string]string{"DiskKeyArns": ec2emu.DiskKey})
	w.fault("disk-key default")
	w.run()
	var asked []string
	for _, call := range w.account.Calls() {
		if call.Action == "SimulatePrincipalPolicy" {
			asked = append(asked, call.Params.Get("ActionNames.member.1"))
		}
	}
	slices.Sort(asked)
	if diff := cmp.Diff(w.account.PermittedActions(), slices.Compact(asked)); diff != "" {
		t.Errorf("(-published +checked):\n%s", diff)
	}
}

// words returns the arguments that a shell finds in a command.
func words(t *testing.T, line string) []string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), "sh", "-c", `printf '%s\n' `+line).Output()
	if err != nil {
		t.Fatalf("%s: %v", line, err)
	}
	return strings.Split(strings.TrimSuffix(string(output), "\n"), "\n")
}

func TestUsersTextStaysOneWordOfACommand(t *testing.T) {
	awkward := []string{"it's", "two words", "$(echo no)", "`echo no`", "a;echo no", "~", "", "#", `back\`, `"`, "{a,b}",
		"=a", "*", "!!"}
	if diff := cmp.Diff(append([]string{"aws"}, awkward...), words(t, command("aws", awkward...))); diff != "" {
		t.Error(diff)
	}
	if line := command("aws", "a\nb\x1b[2J\x15"); strings.ContainsAny(line, "\n\x1b\x15") {
		t.Errorf("%q has a control character", line)
	}

	const value = "it's $(echo no), \"quoted\"\n"
	w := newWorld(t, nil)
	w.class.Spec.SubnetSelectorTerms[0].Tags = map[string]string{"team": value}
	args := words(t, notPassed(w.run())[0].Fix)
	var tags []struct{ Key, Value string }
	if err := json.Unmarshal([]byte(args[slices.Index(args, "--tags")+1]), &tags); err != nil || tags[0].Value != value {
		t.Errorf("The command is %q: %v", args, err)
	}
}

package scenario

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/mortise-autoscaler/mortise/test/ec2emu"
)

// clientOf acts as a service account.
func clientOf(c *Cluster, namespace, account string) kubernetes.Interface {
	config := rest.CopyConfig(c.Config)
	config.Impersonate.UserName = "system:serviceaccount:" + namespace + ":" + account
	client, err := kubernetes.NewForConfig(config)
	c.Must(err)
	return client
}

func TestTheProgramsMayTouchOnlyTheirOwnNodes(t *testing.T) {
	c := Start(t, Options{NoScheduler: true, AllowKubeletErrors: true, Config: Config{LauncherArgs: []string{"--sweep-interval=1s"}}})
	scheduler := clientOf(c, systemName, "mortise-scheduler").CoreV1().Nodes()
	launcher := clientOf(c, systemName, "mortise-launcher").CoreV1().Nodes()
	create := func(name, text string) {
		var node corev1.Node
		c.Must(yaml.UnmarshalStrict([]byte("{"+text+"}"), &node))
		node.Name = name
		_, err := c.Kube.CoreV1().Nodes().Create(t.Context(), &node, metav1.CreateOptions{})
		c.Must(err)
	}
	dryRun := []string{metav1.DryRunAll}
	patch := func(nodes typedcorev1.NodeInterface, name, body string, subresource ...string) error {
		_, err := nodes.Patch(t.Context(), name, types.MergePatchType, []byte(body), metav1.PatchOptions{DryRun: dryRun}, subresource...)
		return err
	}
	const (
		cordon   = `{"spec": {"unschedulable": true}}`
		label    = `{"metadata": {"labels": {"mortise.dev/managed": "true"}}}`
		leave    = `{"spec": {"taints": [{"key": "mortise.dev/leaving", "effect": "NoSchedule"}]}}`
		report   = `{"status": {"conditions": [{"type": "Ready", "status": "False"}]}}`
		instance = "providerID: 'aws:///us-east-1a/i-0123456789abcdef0'"
		onEC2    = "spec: {" + instance + "}"
		inGroup  = "metadata: {labels: {eks.amazonaws.com/nodegroup: system}}"
	)
	tainted := func(key string) string {
		return "spec: {" + instance + ", taints: [{key: " + key + ", effect: NoExecute}]}"
	}
	ready := func(status string) string { return "status: {conditions: [{type: Ready, status: '" + status + "'}]}" }
	create("first", "")
	c.Eventually("the policy is in force", func() error {
		return Expect(apierrors.IsForbidden(patch(launcher, "first", cordon)), "it is not")
	})

	// What a program may do to a node: anything, or nothing until the launcher has marked it, or nothing at all.
	type rights struct{ change, mark bool }
	ours, unclaimed, theirs := rights{true, true}, rights{mark: true}, rights{}
	for name, test := range map[string]struct {
		node []string
		want rights
	}{
		"just registered":                {[]string{tainted("mortise.dev/unregistered")}, ours},
		"in service":                     {[]string{"metadata: {labels: {mortise.dev/managed: 'true', eks.amazonaws.com/nodegroup: a}}", onEC2, ready("True")}, ours},
		"being adopted":                  {[]string{"metadata: {labels: {mortise.dev/nodeclaim: adopted}}", onEC2}, ours},
		"without its labels":             {[]string{"metadata: {finalizers: [mortise.dev/termination]}", onEC2}, ours},
		"leaving before it was labelled": {[]string{tainted("mortise.dev/leaving")}, ours},
		"handed over from karpenter":     {[]string{"metadata: {labels: {mortise.dev/managed: 'true'}, finalizers: [karpenter.sh/termination]}", onEC2}, ours},

		"a custom image":                       {[]string{onEC2, ready("True")}, unclaimed},
		"an image made for karpenter":          {[]string{"metadata: {labels: {karpenter.sh/nodepool: a}}", tainted("karpenter.sh/unregistered")}, unclaimed},
		"an image made for a node group":       {[]string{inGroup, onEC2, ready("False")}, unclaimed},
		"an image made for both and seen late": {[]string{inGroup, tainted("karpenter.sh/unregistered"), ready("True")}, unclaimed},

		"of a node group":      {[]string{inGroup, onEC2, ready("True")}, theirs},
		"lost by a node group": {[]string{inGroup, onEC2, ready("Unknown")}, theirs},
		"of karpenter":         {[]string{"metadata: {finalizers: [karpenter.sh/termination]}", onEC2}, theirs},
		"of the control plane": {[]string{"metadata: {labels: {node-role.kubernetes.io/control-plane: ''}}", onEC2}, theirs},
		"on fargate":           {[]string{"spec: {providerID: 'aws:///us-east-1a/0123/fargate-ip-10-0-0-1.ec2.internal'}"}, theirs},
		"on premises":          {[]string{"metadata: {annotations: {mortise.dev/do-not-disrupt: 'true'}}"}, theirs},
	} {
		name = strings.ReplaceAll(name, " ", "-")
		create(name, strings.Join(test.node, ", "))
		for action, got := range map[string]struct {
			err     error
			allowed bool
		}{
			"the scheduler cordons":   {patch(scheduler, name, cordon), test.want.change},
			"the scheduler labels":    {patch(scheduler, name, label), test.want.change},
			"the launcher cordons":    {patch(launcher, name, cordon), test.want.change},
			"the launcher deletes":    {launcher.Delete(t.Context(), name, metav1.DeleteOptions{DryRun: dryRun}), test.want.change},
			"the launcher reports on": {patch(launcher, name, report, "status"), test.want.change},
			"the launcher labels":     {patch(launcher, name, label), test.want.mark},
			"the launcher drains":     {patch(launcher, name, leave), test.want.mark},
			"someone else cordons":    {patch(c.Kube.CoreV1().Nodes(), name, cordon), true},
		} {
			isRefused := apierrors.IsForbidden(got.err) && strings.Contains(got.err.Error(), "only its own Nodes")
			if (got.allowed && got.err != nil) || (!got.allowed && !isRefused) {
				t.Errorf("%s the node %s: got the error %v, want it allowed: %t", action, name, got.err, got.allowed)
			}
		}
	}

	t.Log("The launcher still removes the Nodes of its dead instances when they have no mark, or only the finalizer.")
	for name, metadata := range map[string]string{"unmarked": "{}", "unlabelled": "{finalizers: [mortise.dev/termination]}"} {
		dead, err := c.EC2.AddInstance(ec2emu.Instance{Type: "m5.large", Zone: "us-east-1a", Tags: map[string]string{
			"kubernetes.io/cluster/sandbox": "owned", "mortise.dev/cluster": "sandbox",
		}})
		c.Must(errors.Join(err, c.Fault("terminate", dead.ID)))
		create(name, "metadata: "+metadata+", spec: {providerID: '"+dead.ProviderID()+"'}")
	}
	for _, name := range []string{"unmarked", "unlabelled"} {
		c.Eventually("the "+name+" Node has gone", func() error {
			_, err := c.Kube.CoreV1().Nodes().Get(t.Context(), name, metav1.GetOptions{})
			return Expect(apierrors.IsNotFound(err), "reading it gives the error %v", err)
		})
	}
}

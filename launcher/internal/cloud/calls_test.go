package cloud_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/launchertest"
	"github.com/mortise-autoscaler/mortise/test/ec2emu"
)

var discovery = map[string]string{ec2emu.DiscoveryTag: ec2emu.DiscoveryValue}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func idsOf(instances []cloud.Instance) (ids []string) {
	for _, instance := range instances {
		ids = append(ids, instance.ID)
	}
	slices.Sort(ids)
	return ids
}

// launchOf makes a template, and returns a launch of one instance with it.
func launchOf(t *testing.T, client *cloud.Client, token string) *v1alpha1.Launch {
	t.Helper()
	ctx := t.Context()
	subnet := must(client.Subnets(ctx, []v1alpha1.SubnetSelectorTerm{{Tags: discovery}}))(t)[0]
	group := must(client.SecurityGroups(ctx, []v1alpha1.SecurityGroupSelectorTerm{{Tags: discovery}}))(t)[0]
	image := must(client.SearchImages(ctx, v1alpha1.AMISelectorTerm{Tags: discovery}))(t)[0]
	err := client.CreateTemplate(ctx, "nodes", cloud.Template{
		InstanceProfile: ec2emu.InstanceProfile, SecurityGroups: []string{group.ID}, Tags: client.OwnerTags(),
		Metadata: v1alpha1.MetadataOptions{HTTPPutResponseHopLimit: 1},
	})
	if err != nil {
		t.Fatal(err)
	}
	tags := client.OwnerTags()
	tags[cloud.TagLaunch] = token
	return &v1alpha1.Launch{
		Token: token, NodeClaims: []string{"a"}, CapacityType: v1alpha1.CapacityTypeOnDemand, Tags: tags,
		Options: []v1alpha1.LaunchOption{
			{LaunchTemplate: "nodes", InstanceType: "m5.large", Zone: subnet.Zone, SubnetID: subnet.ID, ImageID: image.ID},
		},
	}
}

func TestALaunchWhoseReplyIsLostCanBeFoundAndRepeated(t *testing.T) {
	account, client := launchertest.Account(t)
	launch := launchOf(t, client, "token")
	launchertest.Fault(t, account, "lose-replies")
	_, err := client.Launch(t.Context(), launch)
	expect(t, "the kind of error", cloud.KindOf(err), cloud.Unanswered)

	found := must(client.InstancesOfLaunch(t.Context(), "token"))(t)
	repeated := must(client.Launch(t.Context(), launch))(t)
	expect(t, "the repeat's instances", idsOf(repeated.Instances), idsOf(found))
	expect(t, "the instances of the account", len(account.Instances()), 1)

	launch.NodeClaims = append(launch.NodeClaims, "b")
	_, err = client.Launch(t.Context(), launch)
	expect(t, "another call with that token", cloud.KindOf(err), cloud.TokenMismatch)
}

func TestEachRefusalOfALaunchHasItsKind(t *testing.T) {
	account, client := launchertest.Account(t)
	for want, fault := range map[cloud.ErrorKind][]string{
		cloud.NoCapacity:      {"no-capacity", "*", "*", "*"},
		cloud.NotOffered:      {"unsold", "*", "*"},
		cloud.QuotaExceeded:   {"quota", "on-demand"},
		cloud.SubnetFull:      {"full-subnet", "*"},
		cloud.NotPermitted:    {"deny", "ec2:CreateFleet"},
		cloud.TemplateMissing: {"delete-templates"},
		cloud.Throttled:       {"throttle", "CreateFleet"},
		cloud.Unanswered:      {"outage", "CreateFleet"},
		cloud.Refused:         {"fail", "CreateFleet", "NewCode"},
	} {
		launchertest.Fault(t, account, "clear")
		launch := launchOf(t, client, string(want))
		launchertest.Fault(t, account, fault[0], fault[1:]...)
		result, err := client.Launch(t.Context(), launch)
		for _, failure := range result.Errors {
			if failure.Concerns(launch.Options[0]) {
				err = failure.Error
			}
		}
		if cloud.KindOf(err) != want || len(result.Instances) > 0 {
			t.Errorf("%v: got %v and the error %v, want one of the kind %s", fault, result.Instances, err, want)
		}
	}
}

func TestADryRunFindsAMissingPermissionAndLaunchesNothing(t *testing.T) {
	account, client := launchertest.Account(t)
	launch := launchOf(t, client, "token")
	expect(t, "the dry run", client.DryRun(t.Context(), launch, cloud.Template{}), nil)
	launchertest.Fault(t, account, "deny", "ec2:RunInstances")
	expect(t, "without RunInstances", cloud.KindOf(client.DryRun(t.Context(), launch, cloud.Template{})), cloud.NotPermitted)
	expect(t, "the instances", len(account.Instances()), 0)
}

func TestListingsHaveAllOfOurInstancesAndNoOther(t *testing.T) {
	account, client := launchertest.Account(t)
	var ours []string
	for range 7 {
		ours = append(ours, launchertest.Instance(t, account, client.OwnerTags()))
	}
	slices.Sort(ours)
	// Karpenter's instances have this one of our two tags.
	foreign := launchertest.Instance(t, account, map[string]string{"kubernetes.io/cluster/sandbox": "owned"})
	expect(t, "all", idsOf(must(client.Instances(t.Context()))(t)), ours)
	expect(t, "by id", idsOf(must(client.InstancesByID(t.Context(), ours[0], foreign, "i-0123456789abcdef0"))(t)), ours[:1])

	_, err := client.Terminate(t.Context(), []string{ours[1], foreign})
	expect(t, "terminating another's", cloud.KindOf(err), cloud.NotPermitted)
	states := must(client.Terminate(t.Context(), ours[:1]))(t)
	expect(t, "the terminated", slices.Collect(maps.Keys(states)), ours[:1])
	expect(t, "the ending", idsOf(must(client.EndingInstances(t.Context()))(t)), ours[:1])

	launchertest.Fault(t, account, "fail", "DescribeInstances", "NewCode")
	if listed, err := client.Instances(t.Context()); err == nil || listed != nil {
		t.Errorf("A failed listing gave %v and the error %v", listed, err)
	}
}

func TestAnEmptySelectorTermSelectsNothing(t *testing.T) {
	_, client := launchertest.Account(t)
	tagged := must(client.Subnets(t.Context(), []v1alpha1.SubnetSelectorTerm{{Tags: discovery}}))(t)
	overlapping := []v1alpha1.SubnetSelectorTerm{{Tags: discovery}, {ID: tagged[0].ID}}
	expect(t, "subnets of terms that overlap", len(must(client.Subnets(t.Context(), overlapping))(t)), 6)
	expect(t, "subnets", len(must(client.Subnets(t.Context(), []v1alpha1.SubnetSelectorTerm{{}}))(t)), 0)
	expect(t, "groups", len(must(client.SecurityGroups(t.Context(), []v1alpha1.SecurityGroupSelectorTerm{{}}))(t)), 0)
	expect(t, "images", len(must(client.SearchImages(t.Context(), v1alpha1.AMISelectorTerm{}))(t)), 0)
}

func TestTemplatesAndProfilesCanBeMadeTwiceAndDeleted(t *testing.T) {
	account, client := launchertest.Account(t)
	ctx := t.Context()
	launchertest.Fault(t, account, "deny", "iam:AddRoleToInstanceProfile")
	expect(t, "half a profile", cloud.KindOf(client.EnsureProfile(ctx, ec2emu.NodeRole)), cloud.NotPermitted)
	launchertest.Fault(t, account, "clear")
	for range 2 {
		launchOf(t, client, "token")
		expect(t, "making the profile", client.EnsureProfile(ctx, ec2emu.NodeRole), nil)
	}
	expect(t, "the templates", must(client.Templates(ctx))(t), []string{"nodes"})
	profiles := must(client.Profiles(ctx))(t)
	if len(profiles) != 1 || !slices.Equal(profiles[0].Roles, []string{ec2emu.NodeRole}) {
		t.Fatalf("The profiles are %v", profiles)
	}
	for range 2 {
		expect(t, "deleting the template", client.DeleteTemplate(ctx, "nodes"), nil)
	}
	expect(t, "deleting the profile", client.DeleteProfile(ctx, profiles[0]), nil)
	expect(t, "what is left", len(account.LaunchTemplates())+len(must(client.Profiles(ctx))(t)), 0)
}

func TestAMessageStaysUntilItIsAcknowledged(t *testing.T) {
	account, client := launchertest.Account(t)
	account.SendMessage("event")
	url := must(client.QueueURL(t.Context(), ec2emu.QueueName))(t)
	messages := must(client.Receive(t.Context(), url))(t)
	if len(messages) != 1 || messages[0].Body != "event" || account.QueueLength() != 1 {
		t.Fatalf("Received %v, and the queue has %d", messages, account.QueueLength())
	}
	expect(t, "acknowledging", client.Acknowledge(t.Context(), url, messages), nil)
	expect(t, "the queue", account.QueueLength(), 0)
}

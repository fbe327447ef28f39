package sweep

import (
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/launchertest"
	"github.com/mortise-autoscaler/mortise/launcher/internal/nodeclass"
	"github.com/mortise-autoscaler/mortise/test/ec2emu"
)

func TestAClassTakesItsTemplatesAlongAndAProfileThatNoOtherUses(t *testing.T) {
	for _, otherRole := range []string{ec2emu.NodeRole, ec2emu.OtherNodeRole} {
		account, client := launchertest.Account(t)
		going, staying := launchertest.Class("going"), launchertest.Class("staying")
		going.Spec.Role, going.DeletionTimestamp, staying.Spec.Role = ec2emu.NodeRole, new(metav1.Now()), otherRole
		for _, class := range []*v1alpha1.EC2NodeClass{going, staying} {
			template := cloud.Template{Tags: client.OwnerTags(), Metadata: v1alpha1.MetadataOptions{HTTPPutResponseHopLimit: 1}}
			template.Tags[cloud.TagNodeClass] = class.Name
			if err := client.CreateTemplate(t.Context(), class.Name, template); err != nil {
				t.Fatal(err)
			}
			if err := client.EnsureProfile(t.Context(), class.Spec.Role); err != nil {
				t.Fatal(err)
			}
		}
		s := &Sweeper{Cluster: launchertest.Cluster(t, going, staying), Cloud: client, Templates: nodeclass.NewTemplates(client)}
		s.Release(t.Context(), going)
		left := append(slices.Sorted(maps.Keys(account.InstanceProfiles())), account.LaunchTemplates()...)
		if diff := cmp.Diff([]string{client.ProfileName(otherRole), ec2emu.InstanceProfile, "staying"}, left); diff != "" {
			t.Errorf("Beside a class of the role %s:\n%s", otherRole, diff)
		}
	}
}

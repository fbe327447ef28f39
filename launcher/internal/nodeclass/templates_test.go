package nodeclass

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/launchertest"
)

func TestEveryDiskIsEncryptedUnlessTheClassSaysOtherwise(t *testing.T) {
	account, client := launchertest.Account(t)
	facts, _ := instance.Lookup(instance.Builtin(), "m5.large")
	const safe = " gp3 encrypted=true deleted=true"
	for _, test := range []struct {
		family v1alpha1.AMIFamily
		disks  string
		want   []string
	}{
		{"AL2023", "", []string{"/dev/xvda 20" + safe}},
		{"AL2023", "{deviceName: /dev/xvda, ebs: {volumeSize: 50Gi}}", []string{"/dev/xvda 50" + safe}},
		{"AL2023", "{deviceName: xvda, ebs: {volumeSize: 50Gi, kmsKeyID: key}}", []string{"xvda 50" + safe}},
		{"AL2023", "{deviceName: /dev/xvdc, ebs: {snapshotID: snap-1}}", []string{"/dev/xvdc " + safe, "/dev/xvda " + safe}},
		{"Bottlerocket", "{deviceName: /dev/xvdb, ebs: {volumeSize: 50Gi}}", []string{"/dev/xvdb 50" + safe, "/dev/xvda " + safe}},
		{"Bottlerocket", "{deviceName: /dev/xvda, ebs: {volumeSize: 5Gi}}", []string{"/dev/xvda 5" + safe, "/dev/xvdb " + safe}},
		{"Custom", "", []string{"/dev/xvda " + safe}},
		{
			"AL2023", "{deviceName: /dev/xvda, ebs: {volumeSize: 50Gi, volumeType: gp2, encrypted: false, deleteOnTermination: false}}",
			[]string{"/dev/xvda 50 gp2 encrypted=false deleted=false"},
		},
	} {
		spec := v1alpha1.EC2NodeClassSpec{AMIFamily: test.family}
		err := yaml.UnmarshalStrict([]byte("["+test.disks+"]"), &spec.BlockDeviceMappings)
		if err != nil {
			t.Fatal(err)
		}
		class := &Resolved{
			Class: &v1alpha1.EC2NodeClass{Spec: *spec.DeepCopy()}, InstanceProfile: "nodes",
			Cluster: cloud.EKSCluster{ServiceCIDR: netip.MustParsePrefix("10.100.0.0/16")},
		}
		alias := strings.Replace(strings.ToLower(string(test.family)), "custom", "al2023", 1) + "@latest"
		if class.Images, err = FindImages(t.Context(), client, []v1alpha1.AMISelectorTerm{{Alias: alias}}, "1.37", nil); err != nil {
			t.Fatal(err)
		}
		if class.Sizes, err = instance.NewProfile(&class.Class.Spec); err != nil {
			t.Fatal(err)
		}
		if _, err := NewTemplates(client).Ensure(t.Context(), class, Boot{}, class.Fitting(facts, "")); err != nil {
			t.Fatal(err)
		}

		calls := account.Calls()
		var got []string
		for i := 1; ; i++ {
			sent := func(field string) string {
				return calls[len(calls)-1].Params.Get(fmt.Sprintf("LaunchTemplateData.BlockDeviceMapping.%d.%s", i, field))
			}
			if sent("DeviceName") == "" {
				break
			}
			got = append(got, fmt.Sprintf("%s %s %s encrypted=%s deleted=%s", sent("DeviceName"),
				sent("Ebs.VolumeSize"), sent("Ebs.VolumeType"), sent("Ebs.Encrypted"), sent("Ebs.DeleteOnTermination")))
		}
		if diff := cmp.Diff(test.want, got); diff != "" {
			t.Errorf("%s with %s:\n%s", test.family, test.disks, diff)
		}
		// Running nodes carry a digest of the class as it was written.
		if want := digests(&Resolved{Class: &v1alpha1.EC2NodeClass{Spec: spec}}); !cmp.Equal(want, digests(class)) {
			t.Errorf("%s with %s: the defaults reached the class, so its nodes would drift", test.family, test.disks)
		}
	}
}

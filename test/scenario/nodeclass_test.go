package scenario

import (
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/ec2emu"
)

func classWith(name string, change func(*v1alpha1.EC2NodeClassSpec)) *v1alpha1.EC2NodeClass {
	class := Class(name)
	change(&class.Spec)
	return class
}

func claimOfClass(name, class, instanceType string) *v1alpha1.NodeClaim {
	claim := Claim(name, instanceType)
	claim.Spec.NodeClass = class
	return claim
}

func TestNodesBootAsTheirClassesSay(t *testing.T) {
	c := Start(t, Options{NoScheduler: true, Config: Config{ServiceCIDR: "fd00:10:96::/112", LauncherArgs: []string{"--sweep-interval=500ms"}}})
	c.Part("every image family boots as its claim says", everyImageFamilyBoots)
	c.Part("kubelet settings in user data hold on the node", kubeletSettingsHold)
}

func TestAClassIsCheckedAndFollowed(t *testing.T) {
	c := Start(t, Options{NoScheduler: true, Config: Config{LauncherArgs: []string{"--refresh-interval=1s"}}})
	c.Part("it says what is wrong with it", classSaysWhatIsWrong)
	c.Part("its nodes drift only when it matters", nodesDriftWhenItMatters)
	c.Part("a claim that needs more templates than a fleet takes is launched", wideClaimIsLaunched)
}

func everyImageFamilyBoots(t *testing.T, c *Cluster) {
	const awkward = `a "b" <c> & $(d); e=f,g`
	tune := func(spec *v1alpha1.EC2NodeClassSpec) {
		spec.Kubelet = &v1alpha1.Kubelet{MaxPods: new(int32(17)), SystemReserved: map[string]string{"cpu": "500m"}}
		spec.Tags, spec.InstanceStorePolicy = map[string]string{"note": awkward}, "RAID0"
	}
	rocket := classWith("bottlerocket", func(spec *v1alpha1.EC2NodeClassSpec) {
		tune(spec)
		spec.AMISelectorTerms[0].Alias = "bottlerocket@latest"
		spec.UserData = "[settings.kubernetes.node-labels]\nfrom-user = 'yes'\n"
		spec.Role, spec.InstanceProfile = "other-nodes", ""
	})
	c.Apply(rocket, classWith("al2023", func(spec *v1alpha1.EC2NodeClassSpec) {
		tune(spec)
		spec.UserData = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  kubelet:\n    flags: [--node-labels=from-user=yes]\n"
		spec.AssociatePublicIPAddress = new(false)
	}))
	images := map[string]string{
		"al2023.m5d.large": "amd64 standard", "al2023.m6g.large": "arm64 standard", "al2023.g5.xlarge": "amd64 nvidia",
		"al2023.g5g.xlarge": "arm64 nvidia", "al2023.inf2.xlarge": "amd64 neuron",
		"bottlerocket.m6g.large": "arm64 standard", "bottlerocket.g5.xlarge": "amd64 nvidia", "bottlerocket.inf2.xlarge": "amd64 standard",
	}
	for name := range images {
		class, instanceType, _ := strings.Cut(name, ".")
		claim := claimOfClass(name, class, instanceType)
		claim.Spec.Labels = map[string]string{"team": "web", "node-role.kubernetes.io/worker": ""}
		claim.Spec.Taints = []corev1.Taint{{Key: "example.com/only", Value: "us", Effect: corev1.TaintEffectNoSchedule}}
		c.Apply(claim)
	}
	for name, want := range images {
		claim := c.AwaitOpen(name)
		instance, node := c.Instance(claim.Status.InstanceID), c.NodeOf(claim)
		if got := instance.Image.Family + " " + instance.Image.Arch + " " + instance.Image.Variant; got != claim.Spec.NodeClass+" "+want {
			t.Errorf("%s runs the image %s", name, got)
		}
		if instance.Tags["note"] != awkward || instance.IPv6 == "" || slices.ContainsFunc(slices.Collect(maps.Keys(instance.Tags)), func(key string) bool { return strings.HasPrefix(key, "karpenter") }) {
			t.Errorf("%s has the tags %v and the IPv6 address %q", name, instance.Tags, instance.IPv6)
		}
		_, hasRole := node.Labels["node-role.kubernetes.io/worker"]
		if !hasRole || node.Labels["from-user"] != "yes" || node.Labels["team"] != "web" || node.Labels[v1alpha1.LabelZoneID] != instance.ZoneID {
			t.Errorf("%s has the labels %v", name, node.Labels)
		}
		if !hasTaintKey(node, "example.com/only") || node.Status.Allocatable.Pods().Value() != 17 {
			t.Errorf("%s has the taints %v and room for %s pods", name, node.Spec.Taints, node.Status.Allocatable.Pods())
		}
	}

	t.Log("A deleted class stays while it has nodes, and then its profile and templates go too.")
	c.Delete(rocket, Class("al2023"))
	c.AwaitClass("bottlerocket", metav1.ConditionFalse, "Deleting")
	c.Must(Expect(len(c.EC2.InstanceProfiles()) == 2 && len(c.LiveInstances()) == len(images), "the profiles are %v", c.EC2.InstanceProfiles()))
	c.Must(c.Mortise.NodeClaims().DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	c.AwaitEmpty()
	c.Eventually("only the account's own profile is left", func() error {
		profiles, templates := c.EC2.InstanceProfiles(), c.EC2.LaunchTemplates()
		return Expect(len(profiles) == 1 && profiles[ec2emu.InstanceProfile] != "" && len(templates) == 0, "profiles %v, templates %v", profiles, templates)
	})
}

func classSaysWhatIsWrong(t *testing.T, c *Cluster) {
	type spec = v1alpha1.EC2NodeClassSpec
	faults := map[string]struct {
		change func(*spec)
		want   string
	}{
		"subnets": {func(s *spec) { s.SubnetSelectorTerms[0].Tags = map[string]string{"team": "none"} }, `no subnet in us-east-1 matches spec.subnetSelectorTerms [{"tags":{"team":"none"}}]`},
		"groups":  {func(s *spec) { s.SecurityGroupSelectorTerms = []v1alpha1.SecurityGroupSelectorTerm{{Name: "none"}} }, "no security group"},
		"release": {func(s *spec) { s.AMISelectorTerms[0].Alias = "al2023@v20010101" }, "al2023@v20010101 has no image for Kubernetes"},
		"profile": {func(s *spec) { s.InstanceProfile = "none" }, "instance profile none does not exist"},
		"role":    {func(s *spec) { s.InstanceProfile, s.Role = "", "admin" }, "lacks a permission"},
		"toml":    {func(s *spec) { s.AMISelectorTerms[0].Alias, s.UserData = "bottlerocket@latest", "#!/bin/sh\necho" }, "takes TOML: line 2"},
		"kubelet": {func(s *spec) { s.Kubelet = &v1alpha1.Kubelet{KubeReserved: map[string]string{"cpu": "lots"}} }, "kubeReserved"},
	}
	for name, fault := range faults {
		c.Apply(classWith(name, fault.change))
	}
	for name, fault := range faults {
		c.AwaitClass(name, metav1.ConditionFalse, fault.want)
	}
	c.Apply(claimOfClass("doomed", "profile", "m5.large"))
	c.AwaitClaim("doomed", v1alpha1.ConditionLaunchFailed, metav1.ConditionTrue, "instance profile none does not exist")
	for name := range faults {
		c.Delete(Class(name))
	}

	t.Log("A missing permission shows before a pod needs the class, and granting it needs no restart.")
	block := c.EC2.AddReservation(ec2emu.Reservation{Type: "m5.large", Zone: "us-east-1a", Count: 1, CapacityBlock: true, Payment: "payment-failed"})
	class := classWith("default", func(s *spec) {
		s.CapacityReservationSelectorTerms = []v1alpha1.CapacityReservationSelectorTerm{{ID: block}}
	})
	c.Must(c.Fault("deny", "ec2:RunInstances"))
	c.Apply(class, Pool("default", "m5.large"))
	c.AwaitClass("default", metav1.ConditionFalse, "NotPermitted", "RunInstances")
	c.Must(c.Fault("clear"))
	status := c.AwaitClass("default", metav1.ConditionTrue).Status
	c.Must(checkCondition(status.Conditions, v1alpha1.ConditionCapacityReservationsReady, metav1.ConditionFalse, []string{block + " is a capacity block"}))
	if len(status.Subnets) != 6 || len(status.SecurityGroups) != 1 || len(status.AMIs) != 5 || status.InstanceProfile != ec2emu.InstanceProfile {
		t.Errorf("The class has the status %+v", status)
	}
}

func nodesDriftWhenItMatters(t *testing.T, c *Cluster) {
	class := Class("default")
	c.Apply(class, Pool("default", "m5.large"), Claim("old", "m5.large"))
	c.AwaitOpen("old")
	drifted := func(status metav1.ConditionStatus, phrases ...string) {
		t.Helper()
		c.AwaitClass("default", metav1.ConditionTrue)
		c.AwaitClaim("old", v1alpha1.ConditionClassDrifted, status, phrases...)
	}
	awaitAvoided := func(zones ...string) {
		t.Helper()
		c.Eventually("the catalog avoids "+strings.Join(zones, " "), func() error {
			var avoided []string
			for _, offering := range c.Offerings("default", "m5.large") {
				if offering.Reason == v1alpha1.ReasonZoneAvoided {
					avoided = append(avoided, offering.Zone)
				}
			}
			return Expect(slices.Equal(slices.Compact(avoided), zones), "it avoids %v", avoided)
		})
	}

	t.Log("Spelling out defaults, or avoiding zones, drifts nothing.")
	class.Spec.MetadataOptions, class.Spec.AMIFamily = &v1alpha1.MetadataOptions{HTTPTokens: "required"}, v1alpha1.AMIFamilyAL2023
	class.Spec.AvoidZones = []string{"us-east-1a", "us-east1b"}
	c.Apply(class)
	c.Must(c.Fault("zonal-shift", "us-east-1c"))
	awaitAvoided("us-east-1a", "us-east-1c")
	c.AwaitClass("default", metav1.ConditionTrue, "spec.avoidZones has us-east1b,")
	c.Apply(Claim("avoided", "m5.large"))
	c.AwaitClaim("avoided", v1alpha1.ConditionLaunchFailed, metav1.ConditionTrue, v1alpha1.ReasonZoneAvoided, "spec.avoidZones")
	class.Spec.AvoidZones = nil
	c.Apply(class)
	c.Must(c.Fault("clear"))
	awaitAvoided()
	if claim := c.AwaitOpen("old"); !meta.IsStatusConditionFalse(claim.Status.Conditions, v1alpha1.ConditionClassDrifted) {
		t.Errorf("The claim has the conditions %v", claim.Status.Conditions)
	}

	t.Log("A new disk does, until the change is undone; and so does a new image.")
	class.Spec.BlockDeviceMappings = []v1alpha1.BlockDeviceMapping{{DeviceName: "/dev/xvda", EBS: v1alpha1.EBS{VolumeSize: new(resource.MustParse("50Gi"))}}}
	c.Apply(class)
	drifted(metav1.ConditionTrue, "blockDeviceMappings")
	class.Spec.BlockDeviceMappings = nil
	c.Apply(class)
	drifted(metav1.ConditionFalse)
	c.Must(c.Fault("release-images"))
	drifted(metav1.ConditionTrue, "ImageChanged")
}

func kubeletSettingsHold(t *testing.T, c *Cluster) {
	const config = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  kubelet:\n    "
	classes := map[string]struct{ alias, userData string }{
		"config": {"al2023", config + "config: {maxPods: 40, kubeReserved: {cpu: 700m}, systemReserved: {cpu: 700m}}"},
		"flags":  {"al2023", config + "flags: [--max-pods=40, --kube-reserved=cpu=700m, --system-reserved=cpu=700m]"},
		"toml":   {"bottlerocket", "[settings.kubernetes]\nmax-pods = 40\nkube-reserved.cpu = '700m'\nsystem-reserved.cpu = '700m'"},
	}
	for name, class := range classes {
		c.Apply(classWith(name, func(spec *v1alpha1.EC2NodeClassSpec) {
			spec.AMISelectorTerms[0].Alias, spec.UserData = class.alias+"@latest", class.userData
			spec.Kubelet = &v1alpha1.Kubelet{MaxPods: new(int32(17))}
		}), claimOfClass(name, name, "m5.large"))
	}
	for name := range classes {
		if room := c.NodeOf(c.AwaitOpen(name)).Status.Allocatable; room.Cpu().MilliValue() != 600 || room.Pods().Value() != 17 {
			t.Errorf("%s has room for %s CPU and %s pods", name, room.Cpu(), room.Pods())
		}
	}
}

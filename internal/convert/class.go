package convert

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

// readNodeClass reads v1 and v1beta1, whose fields are Mortise's.
func (o *origin) readNodeClass() error {
	old, err := decode[v1alpha1.EC2NodeClassSpec](o)
	if err != nil {
		return err
	}
	spec := old.Spec
	drop(o, "connectionTracking", &spec.ConnectionTracking)
	drop(o, "cpuOptions", &spec.CPUOptions)
	drop(o, "context", &spec.Context)
	if strings.HasSuffix(o.doc.APIVersion, "/v1beta1") {
		o.addOldClassDefaults(&spec)
	}
	o.setClass(old.ObjectMeta, spec)
	return nil
}

// drop clears a field that Mortise would refuse, and keeps its value in a note.
func drop[T any](o *origin, name string, field *T) {
	if reflect.ValueOf(field).Elem().IsZero() {
		return
	}
	was, _ := json.Marshal(field) // It has just been read from JSON.
	o.notePlanf("%s is not supported and is dropped; it was %s", name, was)
	*field = *new(T)
}

// addOldClassDefaults writes out what v1beta1 and v1alpha1 assumed.
func (o *origin) addOldClassDefaults(spec *v1alpha1.EC2NodeClassSpec) {
	spec.AMIFamily = cmp.Or(spec.AMIFamily, "AL2")
	if len(spec.AMISelectorTerms) == 0 && spec.AMIFamily != v1alpha1.AMIFamilyCustom {
		spec.AMISelectorTerms = []v1alpha1.AMISelectorTerm{{Alias: strings.ToLower(string(spec.AMIFamily)) + "@latest"}}
		spec.AMIFamily = ""
		o.notef("it selected no image, so it follows the latest; pin a version in amiSelectorTerms to choose when nodes are replaced")
	}
	spec.MetadataOptions = cmp.Or(spec.MetadataOptions, &v1alpha1.MetadataOptions{})
	if spec.MetadataOptions.HTTPPutResponseHopLimit == 0 {
		spec.MetadataOptions.HTTPPutResponseHopLimit = 2
		o.notef("the old default httpPutResponseHopLimit: 2 is written out; 1 keeps pods from the node's credentials")
	}
}

func (o *origin) setClass(meta metav1.ObjectMeta, spec v1alpha1.EC2NodeClassSpec) {
	o.convertImages(&spec)
	for _, key := range slices.Sorted(maps.Keys(spec.Tags)) {
		if isOwnershipTag(key) {
			delete(spec.Tags, key)
			o.notef("the tag %s is dropped, since such tags say which autoscaler and cluster own an instance", key)
		}
	}
	for _, disk := range spec.BlockDeviceMappings {
		if disk.EBS.Encrypted == nil || disk.EBS.VolumeType == "" {
			o.notef("the disk %s is encrypted and gp3 unless it sets encrypted or volumeType", disk.DeviceName)
		}
	}
	if spec.Role == "" && spec.InstanceProfile == "" {
		o.notef("it names no role or instanceProfile, so the launcher's --default-instance-profile applies")
	}
	o.classes = []*v1alpha1.EC2NodeClass{{TypeMeta: typeMeta("EC2NodeClass"), ObjectMeta: ownMetadata(meta), Spec: spec}}
}

func isOwnershipTag(key string) bool {
	return strings.HasPrefix(key, "kubernetes.io/cluster/") || slices.Contains([]string{
		"eks:eks-cluster-name", "karpenter.sh/managed-by", "karpenter.sh/nodeclaim",
		LabelProvisionerName, v1alpha1.LabelKarpenterNodePool, v1alpha1.LabelKarpenterNodeClass,
	}, key)
}

func (o *origin) convertImages(spec *v1alpha1.EC2NodeClassSpec) {
	family, alias := strings.ToLower(string(spec.AMIFamily)), ""
	if len(spec.AMISelectorTerms) == 1 {
		alias, _, _ = strings.Cut(spec.AMISelectorTerms[0].Alias, "@")
	}
	retired := map[string]string{"al2": "AL2", "ubuntu": "Ubuntu"}
	switch {
	case strings.HasPrefix(family, "windows") || strings.HasPrefix(alias, "windows"):
		o.refusal = errors.New("not converted: Windows nodes are not supported")
		return
	case retired[alias] != "":
		spec.AMISelectorTerms[0].Alias = "al2023@latest"
		o.notef("%s becomes AL2023 (al2023@latest), since EKS publishes no %[1]s images for current versions of Kubernetes", retired[alias])
		if spec.AMIFamily != v1alpha1.AMIFamilyCustom {
			spec.AMIFamily = ""
		}
	case retired[family] != "":
		spec.AMIFamily = v1alpha1.AMIFamilyAL2023
		o.notef("amiFamily %s becomes AL2023, so the selected images must start the kubelet with nodeadm; for others, set amiFamily: Custom and write the user data", retired[family])
	case spec.AMIFamily == v1alpha1.AMIFamilyCustom:
		o.notef("its user data must register nodes with the taint %s:NoExecute, or with Karpenter's", v1alpha1.TaintUnregistered)
		return
	default:
		return
	}
	if spec.UserData != "" {
		o.notef("check userData: AL2023 has no /etc/eks/bootstrap.sh, and takes kubelet settings from a NodeConfig")
	}
}

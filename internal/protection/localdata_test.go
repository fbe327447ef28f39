package protection

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWhatCountsAsLocalData(t *testing.T) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1", Labels: map[string]string{
		corev1.LabelHostname: "n1", corev1.LabelTopologyZone: "a", "topolvm.io/node": "n1", "disks": "rack-7",
	}}}
	type given struct {
		volume *corev1.PersistentVolume
		pod    *corev1.Pod
	}
	on := func(key, value string) func(given) {
		return func(g given) {
			g.volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}},
			}}}}
		}
	}
	using := func(source corev1.VolumeSource, readOnly ...bool) func(given) {
		return func(g given) {
			g.pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}}
			for _, each := range readOnly {
				g.pod.Spec.Containers = append(g.pod.Spec.Containers, corev1.Container{VolumeMounts: []corev1.VolumeMount{{Name: "data", ReadOnly: each}}})
			}
		}
	}
	folder := func(path string) corev1.VolumeSource {
		return corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path}}
	}
	here := on(corev1.LabelHostname, "n1")
	const volume, hostPath = "PersistentVolume disk", "hostPath"
	for name, c := range map[string]struct {
		changes []func(given)
		want    string
	}{
		"a volume that names the node":   {[]func(given){here}, volume},
		"under a driver's own key":       {[]func(given){on("topolvm.io/node", "n1")}, volume},
		"a local one, by any label":      {[]func(given){on("disks", "rack-7"), func(g given) { g.volume.Spec.Local = &corev1.LocalVolumeSource{} }}, volume},
		"not another node's":             {[]func(given){on(corev1.LabelHostname, "n2")}, ""},
		"not one of the whole zone":      {[]func(given){on(corev1.LabelTopologyZone, "a")}, ""},
		"not one that nobody claims":     {[]func(given){here, func(g given) { g.volume.Spec.ClaimRef = nil }}, ""},
		"nor one whose claim has gone":   {[]func(given){here, func(g given) { g.volume.Status.Phase = corev1.VolumeReleased }}, ""},
		"nor one that ends with its pod": {[]func(given){here, using(corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}})}, ""},
		"a folder behind a claim": {[]func(given){
			func(g given) { g.volume.Spec.HostPath = &corev1.HostPathVolumeSource{} },
			using(corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "db-data"}}),
		}, volume},
		"a hostPath":                    {[]func(given){using(folder("/data"), false)}, hostPath},
		"that any one container writes": {[]func(given){using(folder("/runner"), true, false)}, hostPath},
		"not one that is only read":     {[]func(given){using(folder("/data"), true, true)}, ""},
		"nor a socket":                  {[]func(given){using(folder("/var/run/docker.sock"), false)}, ""},
		"nor an emptyDir":               {[]func(given){using(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}, false)}, ""},
	} {
		g := given{
			&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "disk"}, Spec: corev1.PersistentVolumeSpec{ClaimRef: &corev1.ObjectReference{Name: "db-data"}}},
			&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "db"}},
		}
		for _, change := range c.changes {
			change(g)
		}
		got := strings.Join(IndexLocalVolumes([]*corev1.PersistentVolume{g.volume}).DataOn(node, []*corev1.Pod{g.pod}), "; ")
		if (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

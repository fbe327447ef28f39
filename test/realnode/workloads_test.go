//go:build realnode

package realnode

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"runtime"
	"testing/fstest"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/scenario"
)

const (
	registry = "registry.example.com/"
	// tag is the VERSION that make test-real-node gives the images.
	tag     = "v1"
	webPort = 8080
	// stubbornGrace is the grace period of the pod that ignores SIGTERM, in seconds.
	stubbornGrace = 8
)

// busyboxImage is an archive as docker save writes it. Its own command sleeps, so it is the pause image too.
func busyboxImage(path string) ([]byte, error) {
	program, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	layer, err := archive(fstest.MapFS{"bin/busybox": {Data: program, Mode: 0o755}})
	if err != nil {
		return nil, err
	}
	return archive(fstest.MapFS{
		"layer.tar":     {Data: layer},
		"manifest.json": {Data: []byte(`[{"Config": "config.json", "Layers": ["layer.tar"], "RepoTags": ["` + registry + "busybox:" + tag + `"]}]`)},
		"config.json": {Data: fmt.Appendf(nil, `{"os": "linux", "architecture": %q, "config": {"Cmd": ["/bin/busybox", "sleep", "365d"]},
			"rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`, runtime.GOARCH, sha256.Sum256(layer))},
	})
}

func archive(files fstest.MapFS) ([]byte, error) {
	var data bytes.Buffer
	writer := tar.NewWriter(&data)
	if err := writer.AddFS(files); err != nil {
		return nil, err
	}
	err := writer.Close()
	return data.Bytes(), err
}

// running has a pod run a script of busybox's shell, and then wait for a signal.
func running(script string) scenario.PodOption {
	return func(pod *corev1.PodTemplateSpec) {
		container := &pod.Spec.Containers[0]
		container.Image = registry + "busybox:" + tag
		container.Command = []string{"/bin/busybox", "sh", "-ec", "/bin/busybox --install -s /bin\n" + script + "\nsleep 365d & wait"}
	}
}

const stopAtOnce = "trap 'exit 0' TERM\n"

// networkDaemon configures the network plugin, as the VPC CNI's does. No node is Ready before it has run.
func networkDaemon() *appsv1.DaemonSet {
	script := stopAtOnce + "mkdir -p /host/cni/net.d; cp /host/machine/network.conf /host/cni/net.d/"
	return scenario.DaemonSet("network", "25m", "16Mi", running(script), scenario.Tolerating(""), func(pod *corev1.PodTemplateSpec) {
		pod.Spec.HostNetwork = true
		pod.Spec.Volumes = []corev1.Volume{{Name: "run", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/run"}}}}
		pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "run", MountPath: "/host"}}
	})
}

// agentDaemon tolerates nothing, so it needs the room that Mortise holds for it.
func agentDaemon() *appsv1.DaemonSet {
	return scenario.DaemonSet("agent", "100m", "16Mi", running(stopAtOnce))
}

var onOurNodes = scenario.Selecting(v1alpha1.LabelManaged, "true")

// web has one replica, which answers with its name. It is slow to start, and serves on for a while after SIGTERM.
func web() (*appsv1.Deployment, *corev1.Service) {
	script := fmt.Sprintf(`trap 'sleep 5; echo finished after SIGTERM >/dev/termination-log; exit 0' TERM
mkdir /www; hostname >/www/index.html; sleep 3; httpd -p %d -h /www`, webPort)
	deployment := scenario.Deployment("web", 1, "100m", "64Mi", running(script), onOurNodes, func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Containers[0].ReadinessProbe = &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt(webPort)}},
			PeriodSeconds: 1, TimeoutSeconds: 30,
		}
	})
	return deployment, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec:       corev1.ServiceSpec{Selector: deployment.Spec.Selector.MatchLabels, Ports: []corev1.ServicePort{{Port: webPort}}},
	}
}

// stubborn ignores SIGTERM.
func stubborn() *appsv1.Deployment {
	return scenario.Deployment("stubborn", 1, "100m", "64Mi", running("trap '' TERM"), onOurNodes, func(pod *corev1.PodTemplateSpec) {
		pod.Spec.TerminationGracePeriodSeconds = new(int64(stubbornGrace))
	})
}

package admission

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"sigs.k8s.io/yaml"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	if text == "" {
		return nil
	}
	var value T
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return &value
}

func TestAdmitSizesThePod(t *testing.T) {
	const sandboxed = `{metadata: {name: kata}, handler: kata, overhead: {podFixed: {cpu: 250m}}, scheduling: {nodeSelector: {runtime: kata}}}`
	tests := map[string]struct {
		spec, limits, class string
		wantCPU, wantErr    string
	}{
		"a limit stands in for a missing request": {
			spec: `{containers: [{name: a, resources: {limits: {cpu: 1}}}]}`, wantCPU: "1",
		},
		"a LimitRange fills a missing request": {
			spec:   `{containers: [{name: a}, {name: b, resources: {requests: {cpu: 100m}}}]}`,
			limits: `{type: Container, defaultRequest: {cpu: 1}}`, wantCPU: "1100m",
		},
		"a LimitRange's maximum is its default": {
			spec: `{containers: [{name: a}]}`, limits: `{type: Container, max: {cpu: 2}}`, wantCPU: "2",
		},
		"the pod's own limit comes before a LimitRange's request": {
			spec:   `{containers: [{name: a, resources: {limits: {cpu: 3}}}]}`,
			limits: `{type: Container, defaultRequest: {cpu: 1}}`, wantCPU: "3",
		},
		"a LimitRange refuses a pod past its maximum": {
			spec:   `{containers: [{name: a, resources: {limits: {cpu: 3}}}]}`,
			limits: `{type: Container, max: {cpu: 2}}`, wantErr: "maximum cpu usage per Container is 2",
		},
		"a pod-level limit stands in for requests": {
			spec: `{resources: {limits: {cpu: 4}}, containers: [{name: a}]}`, wantCPU: "4",
		},
		"a RuntimeClass adds its overhead": {
			spec:  `{runtimeClassName: kata, containers: [{name: a, resources: {requests: {cpu: 1}}}]}`,
			class: sandboxed, wantCPU: "1250m",
		},
		"a RuntimeClass refuses a selector that contradicts its own": {
			spec:  `{runtimeClassName: kata, nodeSelector: {runtime: runc}, containers: [{name: a}]}`,
			class: sandboxed, wantErr: "conflict",
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			pod := &corev1.Pod{Spec: *parse[corev1.PodSpec](t, test.spec)}
			before := pod.DeepCopy()
			var limitRanges []*corev1.LimitRange
			if item := parse[corev1.LimitRangeItem](t, test.limits); item != nil {
				limitRanges = append(limitRanges, &corev1.LimitRange{Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{*item}}})
			}

			admitted, err := Admit(pod, limitRanges, parse[nodev1.RuntimeClass](t, test.class))

			if diff := cmp.Diff(before, pod); diff != "" {
				t.Errorf("the template changed:\n%s", diff)
			}
			if test.wantErr != "" {
				if err == nil || !strings.Contains(err.Error(), test.wantErr) {
					t.Fatalf("got error %v, want one with %q", err, test.wantErr)
				}
				return
			}
			if err != nil {
				t.Fatal(err)
			}
			requests := resourcehelper.PodRequests(admitted, resourcehelper.PodResourcesOptions{})
			if got := requests.Cpu().String(); got != test.wantCPU {
				t.Errorf("got %s CPU, want %s", got, test.wantCPU)
			}
		})
	}
}

func TestAdmitCompletesPlacementRules(t *testing.T) {
	pod := parse[corev1.Pod](t, `
metadata: {labels: {app: web, revision: two}}
spec:
  hostNetwork: true
  containers: [{name: a, ports: [{containerPort: 80}]}]
  topologySpreadConstraints:
  - {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}, matchLabelKeys: [revision]}`)

	admitted, err := Admit(pod, nil, nil)
	if err != nil {
		t.Fatal(err)
	}

	if got := admitted.Spec.Containers[0].Ports[0].HostPort; got != 80 {
		t.Errorf("got host port %d, want 80", got)
	}
	if got, want := metav1.FormatLabelSelector(admitted.Spec.TopologySpreadConstraints[0].LabelSelector), "app=web,revision in (two)"; got != want {
		t.Errorf("got selector %q, want %q", got, want)
	}
}

func TestAdmitAddsTheTolerationsThatEKSDoes(t *testing.T) {
	const (
		notReady    = `{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}`
		unreachable = `{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}`
		defaults    = notReady + ", " + unreachable
		gpu         = `{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}`
	)
	tests := map[string]struct{ spec, class, want string }{
		"a plain pod only outlasts a node that is down": {spec: `{containers: [{name: a}]}`, want: defaults},
		"a pod's own patience stands": {
			spec: `{containers: [{name: a}], tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists}]}`,
			want: `{key: node.kubernetes.io/not-ready, operator: Exists}, ` + unreachable,
		},
		"a pod with a GPU tolerates the taint of that name": {
			spec: `{containers: [{name: a, resources: {limits: {nvidia.com/gpu: 1}}}]}`, want: defaults + ", " + gpu,
		},
		"an init container's GPU counts": {
			spec: `{initContainers: [{name: a, resources: {limits: {nvidia.com/gpu: 1}}}], containers: [{name: b}]}`,
			want: defaults + ", " + gpu,
		},
		"a RuntimeClass adds its own": {
			spec:  `{runtimeClassName: kata, containers: [{name: a}]}`,
			class: `{metadata: {name: kata}, handler: kata, scheduling: {tolerations: [{key: kata, operator: Exists}]}}`,
			want:  defaults + `, {key: kata, operator: Exists}`,
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			pod := &corev1.Pod{Spec: *parse[corev1.PodSpec](t, test.spec)}

			admitted, err := Admit(pod, nil, parse[nodev1.RuntimeClass](t, test.class))

			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(*parse[[]corev1.Toleration](t, "["+test.want+"]"), admitted.Spec.Tolerations); diff != "" {
				t.Error(diff)
			}
		})
	}
}

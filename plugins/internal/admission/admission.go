// Package admission turns a template's pod into the pod that the API server
// would store, with the API server's own code.
package admission

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	apiadmission "k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/initializer"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/informers"
	"k8s.io/kubernetes/pkg/apis/core"
	coreconversion "k8s.io/kubernetes/pkg/apis/core/v1"
	podregistry "k8s.io/kubernetes/pkg/registry/core/pod"
	"k8s.io/kubernetes/plugin/pkg/admission/defaulttolerationseconds"
	"k8s.io/kubernetes/plugin/pkg/admission/extendedresourcetoleration"
	"k8s.io/kubernetes/plugin/pkg/admission/limitranger"
	"k8s.io/kubernetes/plugin/pkg/admission/runtimeclass"
)

// Admit returns a copy of a template's pod as defaulting and admission would
// leave it. limitRanges are those of the pod's namespace. runtimeClass is the
// one that the pod names, or nil. An error means that the API server would
// refuse the pod.
func Admit(pod *corev1.Pod, limitRanges []*corev1.LimitRange, runtimeClass *nodev1.RuntimeClass) (*corev1.Pod, error) {
	// The steps below only take a context to pass it on; none waits.
	ctx := context.Background()

	defaulted := pod.DeepCopy()
	coreconversion.SetObjectDefaults_Pod(defaulted)
	internal := &core.Pod{}
	if err := coreconversion.Convert_v1_Pod_To_core_Pod(defaulted, internal, nil); err != nil {
		return nil, fmt.Errorf("reading the pod: %w", err)
	}
	creation := apiadmission.NewAttributesRecord(internal, nil, core.Kind("Pod").WithVersion("v1"), pod.Namespace, pod.Name,
		core.Resource("pods").WithVersion("v1"), "", apiadmission.Create, nil, false, nil)

	limitRanges = defaultedInOrder(limitRanges)
	for _, limitRange := range limitRanges {
		if err := limitranger.PodMutateLimitFunc(limitRange, internal); err != nil {
			return nil, fmt.Errorf("applying LimitRange %s: %w", limitRange.Name, err)
		}
	}
	if err := addTolerations(ctx, creation); err != nil {
		return nil, fmt.Errorf("adding the default tolerations: %w", err)
	}
	if err := applyRuntimeClass(ctx, creation, pod.Spec.RuntimeClassName, runtimeClass); err != nil {
		return nil, err
	}
	podregistry.Strategy.PrepareForCreate(ctx, internal)
	for _, limitRange := range limitRanges {
		if err := limitranger.PodValidateLimitFunc(limitRange, internal); err != nil {
			return nil, fmt.Errorf("LimitRange %s refuses the pod: %w", limitRange.Name, err)
		}
	}

	admitted := &corev1.Pod{}
	if err := coreconversion.Convert_core_Pod_To_v1_Pod(internal, admitted, nil); err != nil {
		return nil, fmt.Errorf("writing the admitted pod: %w", err)
	}
	// It is dropped above for want of a feature gate here, which the cluster has if its pods use the field.
	admitted.Spec.SchedulingGroup = pod.Spec.SchedulingGroup
	return admitted, nil
}

// tolerationPlugins are those of EKS, which turns ExtendedResourceToleration on. They are set up
// as the API server does it, since a plugin that has missed a step of that admits wrongly.
var tolerationPlugins = sync.OnceValues(func() ([]apiadmission.MutationInterface, error) {
	registry := apiadmission.NewPlugins()
	defaulttolerationseconds.Register(registry)
	extendedresourcetoleration.Register(registry)
	setUp := initializer.New(nil, nil, nil, nil, utilfeature.DefaultFeatureGate, nil, nil, nil)
	var plugins []apiadmission.MutationInterface
	for _, name := range []string{defaulttolerationseconds.PluginName, extendedresourcetoleration.PluginName} {
		plugin, err := registry.InitPlugin(name, nil, setUp)
		if err != nil {
			return nil, err
		}
		plugins = append(plugins, plugin.(apiadmission.MutationInterface))
	}
	return plugins, nil
})

func addTolerations(ctx context.Context, creation apiadmission.Attributes) error {
	plugins, err := tolerationPlugins()
	for _, plugin := range plugins {
		err = errors.Join(err, plugin.Admit(ctx, creation, nil))
	}
	return err
}

// defaultedInOrder sorts by name: the first LimitRange to give a default wins,
// and the API server's own order is arbitrary.
func defaultedInOrder(limitRanges []*corev1.LimitRange) []*corev1.LimitRange {
	copies := make([]*corev1.LimitRange, len(limitRanges))
	for i, limitRange := range limitRanges {
		copies[i] = limitRange.DeepCopy()
		coreconversion.SetObjectDefaults_LimitRange(copies[i])
	}
	slices.SortFunc(copies, func(a, b *corev1.LimitRange) int { return strings.Compare(a.Name, b.Name) })
	return copies
}

func applyRuntimeClass(ctx context.Context, creation apiadmission.Attributes, name *string, class *nodev1.RuntimeClass) error {
	if name == nil || class == nil {
		return nil
	}
	if *name != class.Name {
		return fmt.Errorf("the pod names RuntimeClass %s, not %s", *name, class.Name)
	}
	// The plugin reads only from an informer. This one never runs, so it needs no client.
	factory := informers.NewSharedInformerFactory(nil, 0)
	plugin := runtimeclass.NewRuntimeClass()
	plugin.SetExternalKubeInformerFactory(factory)
	if err := factory.Node().V1().RuntimeClasses().Informer().GetStore().Add(class.DeepCopy()); err != nil {
		return fmt.Errorf("loading RuntimeClass %s: %w", class.Name, err)
	}
	if err := plugin.Admit(ctx, creation, nil); err != nil {
		return fmt.Errorf("applying RuntimeClass %s: %w", class.Name, err)
	}
	return nil
}

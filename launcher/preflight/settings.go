package preflight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
)

// settings are how the launcher runs, or would run once installed.
type settings struct {
	isDeployed, isEKS                          bool
	clusterName, region, queue, serviceAccount string
}

func readSettings(ctx context.Context, options Options) (settings, error) {
	s := settings{isEKS: true, serviceAccount: launcherName}
	deployment, err := options.Kube.AppsV1().Deployments(systemNamespace).Get(ctx, launcherName, metav1.GetOptions{})
	if err == nil {
		err = s.readPod(ctx, options, &deployment.Spec.Template.Spec)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return s, fmt.Errorf("reading the launcher's Deployment: %w", err)
	}
	s.clusterName, s.region, s.queue = cmp.Or(options.ClusterName, s.clusterName), cmp.Or(options.Region, s.region),
		cmp.Or(options.Queue, s.queue)
	if s.clusterName == "" || strings.Contains(s.clusterName, "$(") {
		return s, errors.New("no Deployment " + launcherName + " in " + systemNamespace +
			" tells the cluster's name: pass --cluster-name")
	}
	if !s.isDeployed {
		s.queue = cmp.Or(s.queue, "mortise-"+s.clusterName)
	}
	return s, nil
}

func (s *settings) readPod(ctx context.Context, options Options, pod *corev1.PodSpec) error {
	// A mesh may have put its own container first.
	container := pod.Containers[max(0,
		slices.IndexFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == "launcher" }))]
	env := map[string]string{}
	for _, source := range container.EnvFrom {
		if source.ConfigMapRef == nil {
			continue
		}
		values, err := options.Kube.CoreV1().ConfigMaps(systemNamespace).Get(ctx, source.ConfigMapRef.Name, metav1.GetOptions{})
		if kube.IgnoreGone(err) != nil {
			return err
		} else if err == nil {
			maps.Copy(env, values.Data)
		}
	}
	for _, variable := range container.Env {
		env[variable.Name] = variable.Value
	}
	var references []string
	for name, value := range env {
		references = append(references, "$("+name+")", value)
	}
	args, expand := slices.Clone(container.Args), strings.NewReplacer(references...)
	for i := range args {
		args[i] = expand.Replace(args[i])
	}
	flags := pflag.NewFlagSet(launcherName, pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.StringVar(&s.clusterName, "cluster-name", "", "")
	flags.StringVar(&s.queue, "interruption-queue", "", "")
	endpoint := flags.String("cluster-endpoint", "", "")
	err := flags.Parse(args)
	s.isDeployed, s.isEKS, s.region, s.serviceAccount = true, *endpoint == "", env["AWS_REGION"],
		cmp.Or(pod.ServiceAccountName, "default")
	return err
}

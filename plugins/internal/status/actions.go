package status

import (
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/actions"
	"github.com/mortise-autoscaler/mortise/internal/metrics"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cache"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

func (m *Monitor) readFreezes(r metrics.Reading) {
	// A lister only fails on a bad selector.
	namespaces, _ := m.cluster.Informers.Core().V1().Namespaces().Lister().List(labels.Everything())
	own, now := m.cluster.Namespace, time.Now()
	whole := metrics.FreezeRemaining.Of(string(actions.ScopeCluster), own)
	r[whole] = 0
	for _, freeze := range actions.Freezes(own, namespaces, m.cluster.Client.Pools.List(), now) {
		remaining := math.Inf(1)
		if !freeze.End.IsZero() {
			remaining = freeze.End.Sub(now).Seconds()
		}
		r[metrics.FreezeRemaining.Of(string(freeze.Scope), freeze.Name)] = remaining
	}
	// The switch that stops all disruption is as easily forgotten.
	for _, namespace := range namespaces {
		if value, isSet := namespace.Annotations[v1alpha1.AnnotationDisruption]; namespace.Name == own && isSet && value != v1alpha1.DisruptionDryRun {
			r[whole] = math.Inf(1)
		}
	}
}

// warnOfMistakes returns the handler that tells an object of a kind when it asks for an action in a way that cannot be read.
func warnOfMistakes[T any, P cache.ObjectPointer[T]](c *writes.Client, apiVersion, kind string) func(before, after *T) {
	return func(before, after *T) {
		if before == nil || after == nil || !metrics.Scheduler.IsLeading() {
			return
		}
		var object metav1.Object = P(after)
		for _, mistake := range actions.Mistakes(kind, object) {
			if !slices.Contains(actions.Mistakes(kind, P(before)), mistake) {
				about := &corev1.ObjectReference{
					APIVersion: apiVersion, Kind: kind, Name: object.GetName(), UID: object.GetUID(), ResourceVersion: object.GetResourceVersion(),
				}
				c.Events.Eventf(about, nil, corev1.EventTypeWarning, reasonInvalidAnnotation, writes.Descheduling, "%s", writes.EventNote(mistake))
			}
		}
	}
}

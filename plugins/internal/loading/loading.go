// Package loading is what a feature is shown of a cluster that is read from files.
package loading

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/manifest"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
)

// Loader returns a feature's demand. An error is bad input.
type Loader func(*Files) (demand.Provider, error)

// Files is the objects, with their pods as the API server and the controllers would have them.
type Files struct {
	*inventory.Objects
	// Existing are the objects' own pods that have not ended. Pending are those to plan, whether or not they exist yet.
	Existing, Pending []*corev1.Pod
	// Admit returns a stand-in as the API server would store it.
	Admit func(owner metav1.Object, pod *corev1.Pod) (*corev1.Pod, error)

	standIns int64
}

// Count takes in an owner's stand-ins, and refuses them if the plan would be too large.
func (f *Files) Count(owner metav1.Object, standIns int64) error {
	if f.standIns += standIns; f.standIns+int64(len(f.Pending)) > manifest.MaxPods {
		return f.Errorf(owner, "it brings the plan to more than the limit of %s", printing.Count(manifest.MaxPods, "pod"))
	}
	return nil
}

package offline

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/manifest"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/internal/provreq"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/features/requests"
)

// request is a ProvisioningRequest with the stand-ins of its sets.
type request struct {
	*provreq.ProvisioningRequest
	sets [][]*corev1.Pod
}

// loadRequests leaves out a request whose own pods are in the files, since those are planned themselves.
func (c *LoadedCluster) loadRequests(a *admitter) error {
	templates, consumed, pods := inventory.ByKey(c.objects.PodTemplates), sets.Set[string]{}, int64(len(c.Demand)+len(c.Headroom))
	for _, pod := range c.samples() {
		consumed.Insert(provreq.ConsumedBy(pod))
	}
	for _, r := range c.objects.Requests {
		if !r.IsServed() {
			c.objects.Notef("%s is left out, since Mortise does not serve its class %.253q.", r.Describe(), r.Spec.ProvisioningClassName)
		}
		if !r.IsServed() || r.IsOver() || consumed.Has(inventory.Key(r)) {
			continue
		}
		if _, problem := r.Check(); problem != nil {
			return c.objects.Errorf(r, "%s", problem.Message)
		}
		if pods += r.Pods(); pods > manifest.MaxPods {
			return c.objects.Errorf(r, "it brings the plan to more than the limit of %s", printing.Count(manifest.MaxPods, "pod"))
		}
		found, problem := r.Templates(func(name string) *corev1.PodTemplate { return templates[r.Namespace+"/"+name] })
		if problem != nil {
			c.objects.LeaveUnpriced(workloads.Name{Kind: provreq.Kind, Namespace: r.Namespace, Name: r.Name}, "%s", problem.Message)
			continue
		}
		standIns, problem := r.StandIns(found, func(pod *corev1.Pod) (*corev1.Pod, error) { return a.admitOrRefuse(r, pod) })
		if problem != nil {
			return c.objects.Errorf(r, "%s", problem.Message)
		}
		c.requests = append(c.requests, request{r, standIns})
	}
	return nil
}

func (c *LoadedCluster) requested(all *demand.Collection) {
	for _, r := range c.requests {
		list, group := requests.Demand(r.ProvisioningRequest, r.sets)
		all.List, group.Waiting = append(all.List, list...), group.Least
	}
}

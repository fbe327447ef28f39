package requests

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/provreq"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/loading"
)

// Load is a loading.Loader. It leaves out a request whose own pods are in the files, since those are planned themselves.
func Load(files *loading.Files) (demand.Provider, error) {
	templates, consumed := inventory.ByKey(files.PodTemplates), sets.Set[string]{}
	for _, pod := range slices.Concat(files.Existing, files.Pending) {
		consumed.Insert(provreq.ConsumedBy(pod))
	}
	var providers []demand.Provider
	for _, r := range files.Requests {
		if !r.IsServed() {
			files.Notef("%s is left out, since Mortise does not serve its class %.253q.", r.Describe(), r.Spec.ProvisioningClassName)
		}
		if !r.IsServed() || r.IsOver() || consumed.Has(inventory.Key(r)) {
			continue
		}
		settings, problem := r.Check()
		if problem != nil {
			return nil, files.Errorf(r, "%s", problem.Message)
		}
		if err := files.Count(r, r.Pods()); err != nil {
			return nil, err
		}
		found, problem := r.Templates(func(name string) *corev1.PodTemplate { return templates[r.Namespace+"/"+name] })
		if problem != nil {
			files.LeaveUnpriced(workloads.Name{Kind: provreq.Kind, Namespace: r.Namespace, Name: r.Name}, "%s", problem.Message)
			continue
		}
		standIns, problem := r.StandIns(found, func(pod *corev1.Pod) (*corev1.Pod, error) { return files.Admit(r, pod) })
		if problem != nil {
			return nil, files.Errorf(r, "%s", problem.Message)
		}
		providers = append(providers, func(all *demand.Collection) {
			list, _ := (&request{ProvisioningRequest: r, settings: settings}).demandOf(standIns)
			all.List = append(all.List, list...)
		})
	}
	return func(all *demand.Collection) { all.List = all.From(providers) }, nil
}

// Package gang reads the PodGroups of Kubernetes and of sigs.k8s.io/scheduler-plugins: pods that are of no use unless
// enough of them run.
//
// Mortise buys for at least a group's minimum of pods, or for none. It binds no member until that many have passed the
// filters, which scheduleTimeoutSeconds bounds. Once a member is bound, the others bind as they come. When a launch
// fails, the missing part is bought elsewhere, or else the whole gang is planned again. Under a limit, gangs are
// served by priority and then by age, and one that does not fit lets smaller ones pass. A gang that can get no node
// preempts as a pod would. minResources is not read, and the PodGroup's status is not written.
package gang

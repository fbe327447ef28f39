// Package sandbox runs Mortise's two programs against a real control plane, an
// emulated EC2 and stand-in kubelets, all on loopback.
//
// The emulator and the kubelets run in the calling process, any number at once.
// The control plane, the scheduler and the launcher are its child processes.
//
// Mortise's programs run unchanged, under the service accounts and roles of manifests/base. Their leases last 90 s,
// for busy machines. One that ends has its lease deleted and is started again within a second. The control plane
// has RBAC, and API priority and fairness. No process outlives its sandbox, even after SIGKILL.
//
// The emulated account also has the placement groups cluster, partition and spread, and a custom image with the
// discovery tag. A fault of new nodes applies to instances launched after it, and clear does not mend those.
package sandbox

// Package realnode runs Mortise's images, and the nodes that it buys, on real kubelets. make test-real-node installs
// the programs and runs it as root, with the build tag realnode.
//
// Each machine is a set of namespaces with containerd and a kubelet. nodeadm configures the kubelet from the user
// data, and the kubelet joins a kube-apiserver with the Node authorizer, as on EKS. The test plays EC2, the instance
// metadata, the cloud controller and a load balancer.
//
// The test has a network and process ids of its own, so no packet leaves it and no process outlives it. A machine
// sees the host's files, kernel settings and cgroups read-only. Containers therefore get no cgroup, and no limit is enforced.
package realnode

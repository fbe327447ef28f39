// Package kubelet stands in for the kubelets of emulated instances, and for the
// cloud controller and the EBS driver on each node. It runs no container. What it
// knows of labels, taints and reservations comes from each instance's user data.
//
// It shares no code with the launcher or with the prediction of a node's size, so that it can prove them wrong:
//
//   - A node never joins if its user data has the wrong cluster, endpoint or certificate, or a label that a kubelet
//     may not set. logs/kubelets.log says why.
//   - It computes allocatable itself, and finds a little more memory than Mortise predicts. A catalog's own
//     allocatable columns hold for both.
//   - It runs the kubelet's admission, so a pod that is bound where it does not fit fails.
//   - It advertises GPUs and EFAs only while a pod with device-plugin in its name runs on the node, or on a
//     Bottlerocket NVIDIA image. It publishes them in ResourceSlices while a pod with dra-driver in its name runs.
//   - When an instance ends, its Node and pods stay as they were, and its volumes stay in use. Removing them is
//     Mortise's job.
//
// A pod is Pending until its volumes are attached, and Ready after the start delay. A deleted pod keeps its room
// and its Ready condition for the stop delay. A DaemonSet's pods start and stop at once.
//
// test/realnode compares it with a real kubelet. Unlike one, it turns Ready without a network daemon, gives pods no
// address, and spares the API server the report of ContainerCreating for a pod that waits for no volume.
package kubelet

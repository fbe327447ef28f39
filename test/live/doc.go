// Command live runs workloads from zero to running and back in a sandbox, checks
// that Mortise served them properly, and prints times and costs.
//
// Times run between the moments at which a watch shows a step or the emulator receives a call. The latency cases
// are:
//
//   - pod: one pod in an empty cluster, from its condition PodScheduled=False to CreateFleet.
//   - hopeless: one pod, from its creation to CreateFleet, first alone and then beside 5,000 pods that fit nowhere.
//   - node: ten pods for one node, from the node's being Ready until its daemons and those pods are bound.
//   - surge: 4,000 pods from zero. It lasts until every pod is bound, so that a late claim counts. surge-blind is
//     the same without look-ahead.
//   - headroom: a Deployment with one pod to a node grows by a pod each time that its buffer of one is full.
//
// A scale run takes a cluster of m5.4xlarge nodes up, idles, adds a stream of pods that need ten more nodes, times
// bursts of tiny pods under each scheduler, idles and times bursts again beside pods that fit nowhere, and takes the
// cluster down. The default scheduler shares the API server's process, with no limit on its requests. Writes are
// counted in the audit log, refused ones too. CPU and memory are read from /proc, so it needs Linux.
package main

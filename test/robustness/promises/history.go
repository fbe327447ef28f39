// Package promises holds what happened in a robustness run, and judges it by Mortise's eight
// promises. It imports none of Mortise, so that it shares none of its mistakes.
package promises

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"
)

// format names the file's layout. Fields may be added to it, and none may change its meaning.
const format = "mortise-history/1"

// History is one run. Its file has the header on the first line, and then one event a line, in JSON.
type History struct {
	Seed uint64
	// Events are in order of time. Those of Kubernetes objects are in the order in which etcd stored them.
	Events []Event
}

type header struct {
	Format string `json:"format"`
	Seed   uint64 `json:"seed"`
}

// Event is one thing that happened. Besides At and Gone, one field is set.
type Event struct {
	At time.Time `json:"at"`
	// Gone says that the object has been removed, or that the instance has begun to shut down.
	Gone bool `json:"gone,omitempty"`

	Pod      *Pod      `json:"pod,omitempty"`
	Node     *Node     `json:"node,omitempty"`
	Claim    *Claim    `json:"claim,omitempty"`
	Pool     *Pool     `json:"pool,omitempty"`
	Daemon   *Daemon   `json:"daemon,omitempty"`
	Workload *Workload `json:"workload,omitempty"`
	Volume   *Volume   `json:"volume,omitempty"`
	Notice   *Notice   `json:"notice,omitempty"`
	Instance *Instance `json:"instance,omitempty"`
	Write    *Write    `json:"write,omitempty"`
	Step     *Step     `json:"step,omitempty"`
	Mark     Mark      `json:"mark,omitempty"`
}

// Mark is a moment at which a promise falls due.
type Mark string

const (
	// Settled follows the end of all faults, once the cluster has had its time.
	Settled Mark = "settled"
	// Emptied follows the deletion of all workloads likewise.
	Emptied Mark = "emptied"
)

// Pod is a pod's state.
type Pod struct {
	// Name is namespace/name.
	Name     string `json:"name"`
	UID      string `json:"uid"`
	MilliCPU int64  `json:"milliCPU"`
	GPUs     int64  `json:"gpus,omitempty"`
	Priority int32  `json:"priority,omitempty"`
	// Workload names the pod's Deployment or StatefulSet, if it has one. Job is true for a Job's pod.
	Workload string `json:"workload,omitempty"`
	Job      bool   `json:"job,omitempty"`
	// GangSize is how many pods of the workload must start together.
	GangSize int `json:"gangSize,omitempty"`
	// HasVolume is true with a PersistentVolumeClaim.
	HasVolume      bool `json:"hasVolume,omitempty"`
	WritesHostPath bool `json:"writesHostPath,omitempty"`
	// Pool is the one that the pod selects.
	Pool string `json:"pool,omitempty"`
	// Daemon names the DaemonSet of a daemon pod.
	Daemon string `json:"daemon,omitempty"`
	// HasRules is true for a pod whose place depends on other pods.
	HasRules bool `json:"hasRules,omitempty"`
	// Protected is true with do-not-disrupt, and Budgeted under a PodDisruptionBudget.
	Protected bool `json:"protected,omitempty"`
	Budgeted  bool `json:"budgeted,omitempty"`

	Node     string `json:"node,omitempty"`
	Phase    string `json:"phase"`
	Deleting bool   `json:"deleting,omitempty"`
	Ready    bool   `json:"ready,omitempty"`
	// Evicted is true once the API server has granted an eviction, which only Mortise asks for.
	Evicted bool `json:"evicted,omitempty"`
	// Rejection is why the kubelet refused the pod.
	Rejection string `json:"rejection,omitempty"`
	// Reason is the one that Mortise gives an unbound pod.
	Reason string `json:"reason,omitempty"`
}

// Node is a Node's state.
type Node struct {
	Name     string `json:"name"`
	Instance string `json:"instance"`
	Pool     string `json:"pool,omitempty"`
	// MilliCPU and GPUs are its allocatable.
	MilliCPU int64 `json:"milliCPU"`
	GPUs     int64 `json:"gpus,omitempty"`
	// Closed is true while it is cordoned or has a taint.
	Closed bool `json:"closed,omitempty"`
}

// Claim is a NodeClaim's state.
type Claim struct {
	Name string `json:"name"`
	UID  string `json:"uid"`
	Pool string `json:"pool"`
	// VCPUs are the instance's, or until the launch the most that it may have.
	VCPUs    int64  `json:"vcpus"`
	Instance string `json:"instance,omitempty"`
	Node     string `json:"node,omitempty"`
	// Launch is the client token of a launch that the claim records, and LaunchSize its number of claims.
	Launch     string `json:"launch,omitempty"`
	LaunchSize int    `json:"launchSize,omitempty"`
	// Move is the reason for which Mortise has chosen to take the node away.
	Move     string `json:"move,omitempty"`
	Opened   bool   `json:"opened,omitempty"`
	Deleting bool   `json:"deleting,omitempty"`
	Drained  bool   `json:"drained,omitempty"`
	// ShuttingDown is true once EC2 is ending the instance.
	ShuttingDown bool `json:"shuttingDown,omitempty"`
}

// Pool is a NodePool's spec. A limit of 0 is none.
type Pool struct {
	Name     string `json:"name"`
	MaxVCPUs int64  `json:"maxVCPUs,omitempty"`
	MaxNodes int64  `json:"maxNodes,omitempty"`
	// Replicas is set for a static pool.
	Replicas *int64 `json:"replicas,omitempty"`
	// Budget is a count of nodes, or a percentage.
	Budget string `json:"budget"`
	// LeastVCPUs and MostVCPUs are those of its smallest and largest types.
	LeastVCPUs int64 `json:"leastVCPUs"`
	MostVCPUs  int64 `json:"mostVCPUs"`
}

// Daemon is a DaemonSet that runs on all of Mortise's nodes, or on those of one pool.
type Daemon struct {
	Name     string `json:"name"`
	MilliCPU int64  `json:"milliCPU"`
	Pool     string `json:"pool,omitempty"`
}

// Workload is the spec of a Deployment or a StatefulSet.
type Workload struct {
	Name     string `json:"name"`
	Replicas int    `json:"replicas"`
	// Surges is true if nothing keeps a successor from running beside the pod that it replaces.
	Surges bool `json:"surges,omitempty"`
}

// Volume is a PersistentVolume on a node's own disk.
type Volume struct {
	Name  string `json:"name"`
	Node  string `json:"node"`
	Bound bool   `json:"bound,omitempty"`
}

// Notice is an event which says that a pod is evicted before its successor is Ready.
type Notice struct {
	PodUID string `json:"podUID"`
}

// Instance is an instance as EC2 knows it.
type Instance struct {
	ID string `json:"id"`
	// Launch is the client token in its tags.
	Launch string `json:"launch,omitempty"`
	// Foreign is true for an instance that Mortise did not launch.
	Foreign bool `json:"foreign,omitempty"`
}

// Write is a request of Mortise's that the API server carried out. Those of leases and events are left out.
type Write struct {
	Replica string `json:"replica"`
	Verb    string `json:"verb"`
	// Resource includes the subresource, as in pods/eviction.
	Resource string `json:"resource"`
	// Name is namespace/name for a namespaced object.
	Name string `json:"name,omitempty"`
}

// Step is something that the test did.
type Step struct {
	Name   string `json:"name"`
	Detail string `json:"detail,omitempty"`
	Fault  bool   `json:"fault,omitempty"`
	// Dooms is an instance that the step takes away, whatever protects its pods.
	Dooms string `json:"dooms,omitempty"`
	// Deletes is a claim that the step deletes, as a user might.
	Deletes string `json:"deletes,omitempty"`
}

// Save writes the history's file.
func (h History) Save(w io.Writer) error {
	buffered := bufio.NewWriter(w)
	encoder := json.NewEncoder(buffered)
	err := encoder.Encode(header{format, h.Seed})
	for i := 0; i < len(h.Events) && err == nil; i++ {
		err = encoder.Encode(h.Events[i])
	}
	return errors.Join(err, buffered.Flush())
}

// Load reads what Save wrote.
func Load(r io.Reader) (History, error) {
	decoder := json.NewDecoder(r)
	var first header
	if err := decoder.Decode(&first); err != nil {
		return History{}, fmt.Errorf("line 1: %w", err)
	}
	if first.Format != format {
		return History{}, fmt.Errorf("line 1: the format is %q, and only %s can be read", first.Format, format)
	}
	h := History{Seed: first.Seed}
	for {
		var event Event
		if err := decoder.Decode(&event); errors.Is(err, io.EOF) {
			return h, nil
		} else if err != nil {
			return History{}, fmt.Errorf("line %d: %w", lineOf(len(h.Events)), err)
		}
		h.Events = append(h.Events, event)
	}
}

func lineOf(event int) int { return event + 2 }

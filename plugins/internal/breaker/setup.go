package breaker

import (
	"encoding/json"
	"fmt"
	"hash/fnv"
	"strconv"
	"strings"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// SetupOf returns three digests: of all edits to a pool, its class and the DaemonSets; of what EC2 is asked for; and
// of what a node boots with. Breakers store them, so their form must stay.
func SetupOf(pool *snapshot.Pool, daemons string) string {
	spec, template := pool.NodePool.Spec, pool.NodePool.Spec.Template.Spec
	all, digest := fnv.New64a(), fnv.New64a()
	// Neither these types nor a hash can fail.
	_, _ = fmt.Fprint(all, pool.NodePool.Generation, daemons)
	encoder := json.NewEncoder(digest)
	_ = encoder.Encode(template.Requirements)
	var images []v1alpha1.AMI
	if class := pool.Class; class != nil {
		_, _ = fmt.Fprint(all, class.UID, class.Generation)
		_, _ = fmt.Fprint(digest, class.UID, class.Generation)
		images = class.Status.AMIs
	}
	_ = encoder.Encode(spec.Template.Metadata.Labels)
	launch := digest.Sum64()
	_ = encoder.Encode(images)
	_ = encoder.Encode(v1alpha1.NodePoolSpec{Reserve: spec.Reserve, StartupTimeout: spec.StartupTimeout, Template: v1alpha1.NodeTemplate{
		Metadata: spec.Template.Metadata, Spec: v1alpha1.NodeTemplateSpec{Taints: template.Taints, StartupTaints: template.StartupTaints},
	}})
	_, _ = fmt.Fprint(digest, daemons)
	return strconv.FormatUint(all.Sum64(), 36) + "/" + strconv.FormatUint(launch, 36) + "/" + strconv.FormatUint(digest.Sum64(), 36)
}

// mayBeMended reports whether the setup has changed in a part that bears on a breaker's failure.
func (p Launches) mayBeMended(b v1alpha1.Breaker) bool {
	then, now, part := strings.Split(b.Setup, "/"), strings.Split(p.Setup, "/"), 2
	if kindOf(b.Reason).atLaunch {
		part = 1
	}
	// A breaker that has only the first digest closes on any edit.
	part = min(part, len(then)-1, len(now)-1)
	return then[part] != now[part]
}

package writes

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

// maxEventNote is the API server's limit, in bytes.
const maxEventNote = 1024

// Announcer records the events of one loop on claims and pools, and logs them.
type Announcer struct {
	Recorder events.EventRecorder
	Action   string
}

// Claim records an event on a NodeClaim.
func (a Announcer) Claim(ctx context.Context, claim *v1alpha1.NodeClaim, eventType, reason, message string) {
	object := corev1.ObjectReference{Kind: "NodeClaim", Name: claim.Name, UID: claim.UID, ResourceVersion: claim.ResourceVersion}
	a.announce(ctx, object, eventType, reason, message)
}

// Pool records an event on a NodePool.
func (a Announcer) Pool(ctx context.Context, pool *v1alpha1.NodePool, eventType, reason, message string) {
	object := corev1.ObjectReference{Kind: "NodePool", Name: pool.Name, UID: pool.UID, ResourceVersion: pool.ResourceVersion}
	a.announce(ctx, object, eventType, reason, message)
}

// announce needs the object's resourceVersion, without which the recorder would fold a new message into an old event.
func (a Announcer) announce(ctx context.Context, object corev1.ObjectReference, eventType, reason, message string) {
	object.APIVersion = v1alpha1.SchemeGroupVersion.String()
	klog.FromContext(ctx).Info("Event", "kind", object.Kind, "name", object.Name, "reason", reason, "message", message)
	a.Recorder.Eventf(&object, nil, eventType, reason, a.Action, "%s", EventNote(message))
}

// EventNote cuts a message to the length that an event may have.
func EventNote(message string) string {
	const ellipsis = "..."
	if len(message) <= maxEventNote {
		return message
	}
	return strings.ToValidUTF8(message[:maxEventNote-len(ellipsis)], "") + ellipsis
}

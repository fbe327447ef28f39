package writes

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/history"
)

// The actions of the events on claims and pools.
const (
	Buying       = "Buying"
	Descheduling = "Descheduling"
)

// Event is something to tell of an object.
type Event struct{ Action, Type, Reason, Message string }

// Announce records an event on a claim or a pool, and logs it.
func (c *Client) Announce(ctx context.Context, about metav1.Object, event Event) {
	kind := "NodePool"
	// Without the latest resourceVersion, the recorder would fold a new message into an old event.
	if _, isClaim := about.(*v1alpha1.NodeClaim); isClaim {
		if latest, exists := c.Claims.Get(about.GetName()); exists && latest.UID == about.GetUID() {
			about = latest
		}
		kind = "NodeClaim"
	} else if latest, exists := c.Pools.Get(about.GetName()); exists {
		about = latest
	}
	klog.FromContext(ctx).Info("Event", "kind", kind, "name", about.GetName(), "reason", event.Reason, "message", event.Message)
	c.Events.Eventf(&corev1.ObjectReference{
		APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: kind,
		Name: about.GetName(), UID: about.GetUID(), ResourceVersion: about.GetResourceVersion(),
	}, nil, event.Type, event.Reason, event.Action, "%s", EventNote(event.Message))
}

// EventNote makes a message fit to be an event's.
func EventNote(message string) string { return history.Note(message) }

package podgroups

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/internal/gang"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

const (
	reasonRunsInPart  = "RunsInPart"
	reasonGangNotRead = "GangNotRead"
)

// warning is about an owner's pods or about a group.
type warning struct{ subject, message string }

// warnOfUnread tells, once while they wait, of the pods whose gang Mortise does not read, or reads only in part.
func (f *Feature) warnOfUnread(waiting demand.List) (actions []writes.Action) {
	known := f.warned
	f.warned = sets.Set[warning]{}
	note := func(subject string, about *corev1.ObjectReference, message string) {
		w := warning{subject, message}
		if !known.Has(w) && !f.warned.Has(w) {
			actions = append(actions, warn(about, reasonGangNotRead, message))
		}
		f.warned.Insert(w)
	}
	for _, d := range waiting {
		pod := d.Pods[0]
		id, message := gang.Of(pod), gang.Unread(pod)
		if f.isUnreadable(id) {
			message = fmt.Sprintf("Mortise cannot list podgroups of %s, so it may buy nodes for a part of %s",
				gang.NativeResource.GroupVersion(), gang.Name(id))
		}
		if !f.cache.Serves(pod) {
			continue
		}
		if message != "" {
			note(d.Key.Owner, &corev1.ObjectReference{
				APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID,
			}, message)
		}
		if group := f.Find(id); group != nil && len(group.Ignored) > 0 {
			note(id, groupReference(group), strings.Join(group.Ignored, "; "))
		}
	}
	return actions
}

// groupReference returns nil for a group that has gone.
func groupReference(g *gang.PodGroup) *corev1.ObjectReference {
	if g == nil {
		return nil
	}
	return &corev1.ObjectReference{APIVersion: g.APIVersion, Kind: "PodGroup", Namespace: g.Namespace, Name: g.Name, UID: g.UID}
}

func warn(about *corev1.ObjectReference, reason, message string) writes.Action {
	return writes.Action{Do: func(_ context.Context, c *writes.Client) error {
		if about != nil {
			c.Events.Eventf(about, nil, corev1.EventTypeWarning, reason, writes.Buying, "%s", writes.EventNote(message))
		}
		return nil
	}}
}

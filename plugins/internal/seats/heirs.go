package seats

import (
	"slices"

	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// bequeath gives the places that stand-ins no longer want to the unseated pods that inherit them, and reports whether
// there were any. No plan comes between, so nobody else can take the room.
func (c *Chart) bequeath() (isChanged bool) {
	for _, d := range c.Unseated {
		pods := d.Pods
		for i := 0; len(d.Inherits) > 0 && len(pods) > 0 && i < len(c.Seatings); i++ {
			s := c.Seatings[i]
			count := min(s.Count-s.Wanted()-s.Squeezed.Len(), len(pods))
			if count > 0 && slices.Contains(d.Inherits, s.Key) {
				s.Count -= count
				c.add(s.Host, pods[:count], func(snapshot.Key) bool { return true })
				pods, isChanged = pods[count:], true
			}
		}
	}
	return isChanged
}

package publisher

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/resourceslices"
	"github.com/mortise-autoscaler/mortise/launcher/internal/nodeclass"
)

const (
	// annotationLessons keeps on a slice what was learned, apart from what was predicted, for the next process.
	annotationLessons = "mortise.dev/learned"
	// pastLifetime is how long a node that is gone outweighs larger ones that are here.
	pastLifetime = 24 * time.Hour
)

// report is what one node, or the least of several, has shown of its size.
type report struct {
	Allocatable  corev1.ResourceList `json:"allocatable,omitempty"`
	VolumeLimits map[string]int32    `json:"volumeLimits,omitempty"`
}

// reportOf leaves out zeros: they mean that a plugin has not started, not that the type has none.
func reportOf(node *corev1.Node, drivers *storagev1.CSINode) report {
	found := report{Allocatable: corev1.ResourceList{}, VolumeLimits: map[string]int32{}}
	for name, quantity := range node.Status.Allocatable {
		// A broken device lowers one node's allocatable, but not its capacity.
		if capacity, ok := node.Status.Capacity[name]; ok && isExtended(name) {
			quantity = capacity
		}
		if quantity.Sign() > 0 {
			found.Allocatable[name] = quantity
		}
	}
	if drivers != nil {
		for _, driver := range drivers.Spec.Drivers {
			if driver.Allocatable != nil && driver.Allocatable.Count != nil && *driver.Allocatable.Count > 0 {
				found.VolumeLimits[driver.Name] = *driver.Allocatable.Count
			}
		}
	}
	return found
}

func isExtended(name corev1.ResourceName) bool { return strings.Contains(string(name), "/") }

// least returns the lower of each figure, which is safe for every node that was seen.
func least(a, b report) report {
	return report{
		Allocatable:  lower(a.Allocatable, b.Allocatable, func(x, y resource.Quantity) bool { return x.Cmp(y) < 0 }),
		VolumeLimits: lower(a.VolumeLimits, b.VolumeLimits, func(x, y int32) bool { return x < y }),
	}
}

func lower[M ~map[K]V, K comparable, V any](a, b M, less func(V, V) bool) M {
	merged := M{}
	maps.Copy(merged, a)
	for key, value := range b {
		if have, ok := merged[key]; !ok || less(value, have) {
			merged[key] = value
		}
	}
	return merged
}

func (r report) applyTo(t *v1alpha1.InstanceType) {
	for name, quantity := range r.Allocatable {
		// A resource that the class does not promise may come from a plugin that only one pool runs.
		if _, predicted := t.Allocatable[name]; predicted || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) {
			t.Allocatable[name], t.Learned = quantity, true
		}
	}
	if t.VolumeLimits == nil {
		t.VolumeLimits = map[string]int32{}
	}
	maps.Copy(t.VolumeLimits, r.VolumeLimits)
}

// lesson is what the nodes of one type and class have shown.
type lesson struct {
	// live is by NodeClaim. Past is the least of the nodes that are gone.
	live     map[string]report
	past     report
	pastTime time.Time
	devices  sightings
}

func (l *lesson) value() report {
	var result report
	if len(l.live) == 0 || time.Since(l.pastTime) < pastLifetime {
		result = least(result, l.past)
	}
	for _, live := range l.live {
		result = least(result, live)
	}
	return result
}

// classLessons hold for one setup of a class.
type classLessons struct {
	setup  string
	byType map[string]*lesson
}

func (c *classLessons) lesson(instanceType string) *lesson {
	if c.byType[instanceType] == nil {
		c.byType[instanceType] = &lesson{live: map[string]report{}, devices: sightings{}}
	}
	return c.byType[instanceType]
}

// Lessons holds what real nodes have reported, which replaces the prediction.
type Lessons struct {
	published func(class string) []*v1alpha1.CatalogSlice
	changed   func(class string)

	mu      sync.Mutex
	byClass map[string]*classLessons
}

// NewLessons returns lessons that start from the published slices, and call changed when a figure changes.
func NewLessons(published func(class string) []*v1alpha1.CatalogSlice, changed func(class string)) *Lessons {
	return &Lessons{published: published, changed: changed, byClass: map[string]*classLessons{}}
}

type storedLessons struct {
	Setup string            `json:"setup"`
	Types map[string]report `json:"types"`
}

func annotateLessons(slice *v1alpha1.CatalogSlice, setup string, learned map[string]report) {
	stored := storedLessons{Setup: setup, Types: map[string]report{}}
	for _, instanceType := range slice.Spec.InstanceTypes {
		if found, ok := learned[instanceType.Name]; ok {
			stored.Types[instanceType.Name] = found
		}
	}
	if text, err := json.Marshal(stored); err == nil && len(stored.Types) > 0 {
		slice.Annotations = map[string]string{annotationLessons: string(text)}
	}
}

// current needs the lock. It starts afresh when the class's setup has changed.
func (l *Lessons) current(class *nodeclass.Resolved) *classLessons {
	name := class.Class.Name
	if known := l.byClass[name]; known != nil && known.setup == class.Setup {
		return known
	}
	fresh := &classLessons{setup: class.Setup, byType: map[string]*lesson{}}
	for _, slice := range l.published(name) {
		var stored storedLessons
		isCurrent := json.Unmarshal([]byte(slice.Annotations[annotationLessons]), &stored) == nil && stored.Setup == class.Setup
		// Devices are too large for the annotation. They outlast the setup, or a new image would leave no way to buy for a
		// driver that is not declared.
		var until time.Time
		if isCurrent {
			until = time.Now().Add(sightingLifetime)
		}
		for _, t := range slice.Spec.InstanceTypes {
			if slices.ContainsFunc(t.Devices, func(g v1alpha1.DeviceGroup) bool { return g.Learned }) {
				fresh.lesson(t.Name).devices.restore(t.Devices, until)
			}
		}
		if !isCurrent {
			continue
		}
		for instanceType, past := range stored.Types {
			restored := fresh.lesson(instanceType)
			restored.past, restored.pastTime = past, time.Now()
		}
	}
	l.byClass[name] = fresh
	return fresh
}

func (l *Lessons) of(class *nodeclass.Resolved) map[string]report {
	l.mu.Lock()
	defer l.mu.Unlock()
	values := map[string]report{}
	for instanceType, lesson := range l.current(class).byType {
		values[instanceType] = lesson.value()
	}
	return values
}

// devicesOf returns those of a type's next node.
func (l *Lessons) devicesOf(class *nodeclass.Resolved, t v1alpha1.InstanceType) []v1alpha1.DeviceGroup {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.current(class).lesson(t.Name).devices.expect(t.Devices, class.Class)
}

// Learn takes in what a claim's node reports. The node must be sized like a new one of its type.
func (l *Lessons) Learn(
	class *nodeclass.Resolved, claim *v1alpha1.NodeClaim, node *corev1.Node, drivers *storagev1.CSINode,
	published []*resourcev1.ResourceSlice,
) {
	seen := reportOf(node, drivers)
	if seen.Allocatable.Memory().IsZero() {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	lesson := l.current(class).lesson(claim.Status.InstanceType)
	if lesson.devices.note(claim.Name, resourceslices.Learn(published)) {
		l.changed(class.Class.Name)
	}
	if equality.Semantic.DeepEqual(lesson.live[claim.Name], seen) {
		return
	}
	before := lesson.value()
	lesson.live[claim.Name] = seen
	if !equality.Semantic.DeepEqual(before, lesson.value()) {
		l.changed(class.Class.Name)
	}
}

// Retire keeps what a claim's node reported, now that it is gone.
func (l *Lessons) Retire(claim *v1alpha1.NodeClaim) {
	l.mu.Lock()
	defer l.mu.Unlock()
	class := l.byClass[claim.Spec.NodeClass]
	if class == nil || class.byType[claim.Status.InstanceType] == nil {
		return
	}
	lesson := class.byType[claim.Status.InstanceType]
	lesson.devices.retire(claim.Name)
	last, ok := lesson.live[claim.Name]
	if !ok {
		return
	}
	delete(lesson.live, claim.Name)
	if time.Since(lesson.pastTime) >= pastLifetime {
		lesson.past, lesson.pastTime = report{}, time.Now()
	}
	lesson.past = least(lesson.past, last)
}

func (l *Lessons) forget(class string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.byClass, class)
}

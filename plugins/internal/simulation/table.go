package simulation

import (
	"errors"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/mortise-autoscaler/mortise/plugins/internal/cache"
)

// Table is the objects of one kind, which never change. It is the informer of all but the scheduler, whose own may lag.
type Table[T any, P objectPointer[T]] struct {
	*informer[T]
	api      *API
	resource schema.GroupVersionResource
	// mirror is the scheduler's informer. late are the changes that it has not been shown, or nil unless it lags.
	mirror *informer[T]
	late   [][2]*T
}

type objectPointer[T any] interface {
	*T
	metav1.Object
	runtime.Object
}

func newTable[T any, P objectPointer[T]](api *API, resource schema.GroupVersionResource) *Table[T, P] {
	t := &Table[T, P]{informer: newInformer[T, P](), api: api, resource: resource, mirror: newInformer[T, P]()}
	api.tables, api.byResource[resource] = append(api.tables, t), t
	api.adopt(resource, P(new(T)), t)
	return t
}

func (t *Table[T, P]) announce(before, after *T) {
	// The handlers of the table itself may make further changes, so they come last.
	if t.late == nil {
		t.mirror.show(before, after)
	} else {
		t.late = append(t.late, [2]*T{before, after})
	}
	t.show(before, after)
}

func (t *Table[T, P]) lag() {
	if t.late == nil {
		t.late = [][2]*T{}
	}
}

func (t *Table[T, P]) catchUp() {
	for _, change := range t.late {
		t.mirror.show(change[0], change[1])
	}
	t.late = nil
}

func (t *Table[T, P]) mirrorIn(watches *watches) {
	t.mirror, t.late = newInformer[T, P](), nil
	for _, each := range t.All() {
		t.late = append(t.late, [2]*T{nil, each})
	}
	watches.adopt(t.resource, P(new(T)), t.mirror)
}

func (t *Table[T, P]) watch(handle func(before, after *T)) {
	// A table takes any handler.
	_ = cache.OnChange[T, P](t, handle)
}

// Get returns the object of a key, which is its name or namespace/name, or nil.
func (t *Table[T, P]) Get(key string) P {
	item, _, _ := t.GetStore().GetByKey(key)
	found, _ := item.(P)
	return found
}

// All returns the objects in the order of their keys.
func (t *Table[T, P]) All() (all []P) {
	for _, key := range slices.Sorted(slices.Values(t.GetStore().ListKeys())) {
		all = append(all, t.Get(key))
	}
	return all
}

func keyOf(object metav1.Object) string { return toolscache.MetaObjectToName(object).String() }

// create takes an object over.
func (t *Table[T, P]) create(created P) P {
	t.api.version++
	created.SetUID(types.UID(strconv.Itoa(t.api.version)))
	created.SetResourceVersion(strconv.Itoa(t.api.version))
	created.SetCreationTimestamp(metav1.NewTime(t.api.clock.Now()).Rfc3339Copy())
	created.SetGeneration(1)
	t.announce(nil, created)
	return created
}

// change stores a changed copy of an object, unless that has gone. The copy is shallow.
func (t *Table[T, P]) change(known P, change func(P)) P {
	before := t.Get(keyOf(known))
	if before == nil || before.GetUID() != known.GetUID() {
		return nil
	}
	after := P(new(*before))
	change(after)
	t.api.version++
	after.SetResourceVersion(strconv.Itoa(t.api.version))
	t.announce(before, after)
	return after
}

func (t *Table[T, P]) remove(known P) {
	if last := t.Get(keyOf(known)); last != nil {
		t.announce(last, nil)
	}
}

// anyTable is what the API server needs of any Table.
type anyTable interface {
	get(key string) (runtime.Object, error)
	add(runtime.Object) error
	update(runtime.Object) error
	delete(key string) error
	// mirrorIn gives a new scheduler an informer that has yet to catch up.
	mirrorIn(*watches)
	lag()
	catchUp()
}

func (t *Table[T, P]) get(key string) (runtime.Object, error) {
	if found := t.Get(key); found != nil {
		return found.DeepCopyObject(), nil
	}
	return nil, apierrors.NewNotFound(t.resource.GroupResource(), key)
}

func (t *Table[T, P]) add(object runtime.Object) error {
	if key := keyOf(object.(P)); t.Get(key) != nil {
		return apierrors.NewAlreadyExists(t.resource.GroupResource(), key)
	}
	t.create(object.(P))
	return nil
}

func (t *Table[T, P]) update(object runtime.Object) error {
	written, stored := object.(P), t.Get(keyOf(object.(P)))
	switch {
	case stored == nil:
		return apierrors.NewNotFound(t.resource.GroupResource(), written.GetName())
	case stored.GetResourceVersion() != written.GetResourceVersion():
		return apierrors.NewConflict(t.resource.GroupResource(), written.GetName(), errors.New("it has changed"))
	}
	t.change(stored, func(after P) { *after = *written })
	if written.GetDeletionTimestamp() != nil && len(written.GetFinalizers()) == 0 {
		t.remove(stored)
	}
	return nil
}

func (t *Table[T, P]) delete(key string) error {
	switch stored := t.Get(key); {
	case stored == nil:
		return apierrors.NewNotFound(t.resource.GroupResource(), key)
	case len(stored.GetFinalizers()) == 0:
		t.remove(stored)
	case stored.GetDeletionTimestamp() == nil:
		t.change(stored, func(after P) {
			after.SetDeletionTimestamp(&metav1.Time{Time: t.api.clock.Now()})
			after.SetGeneration(after.GetGeneration() + 1)
		})
	}
	return nil
}

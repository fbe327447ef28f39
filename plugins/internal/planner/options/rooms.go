package options

import (
	"fmt"
	"math"

	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/packing"
)

// Dimensions name the elements of the packer's vectors: resources, then the volumes that each driver has attached.
type Dimensions struct {
	Resources []corev1.ResourceName
	Drivers   []string
}

// The first elements of every vector.
const (
	CPU = iota
	Memory
	Pods
	// Core is how many they are.
	Core
)

// Len returns the number of elements.
func (d Dimensions) Len() int { return len(d.Resources) + len(d.Drivers) }

// VolumeLimits are the lowest attach limits that existing nodes report.
type VolumeLimits map[VolumeLimitKey]int32

// VolumeLimitKey has an empty InstanceType for the pool's types that have no node.
type VolumeLimitKey struct{ Pool, InstanceType, Driver string }

func (v VolumeLimits) of(o NodeOption, driver string) int32 {
	pool := o.source.NodePool.Name
	if count, ok := v[VolumeLimitKey{pool, o.Type.Name, driver}]; ok {
		return count
	}
	limit, predicted := o.Type.VolumeLimits[driver]
	if !predicted {
		limit = math.MaxInt32
	}
	if count, ok := v[VolumeLimitKey{pool, "", driver}]; ok {
		return min(limit, count)
	}
	return limit
}

// Rooms is what each option of a market has for pods, in some dimensions.
type Rooms struct {
	market *Market
	// byLine has each line's rooms by type. Lines whose types have the same room share them.
	byLine  [][]packing.Vector
	fitting map[string]Set
}

// Rooms measures the options, unless an earlier plan has.
func (m *Market) Rooms(dimensions Dimensions, reported VolumeLimits) *Rooms {
	const maxKept = 8
	name := fmt.Sprint(dimensions, reported)
	if known := m.rooms[name]; known != nil {
		return known
	}
	if len(m.rooms) == maxKept {
		clear(m.rooms)
	}
	type likeness struct {
		catalogID
		daemons       *DaemonSet
		reserve, pool string
	}
	r, shared := &Rooms{market: m, fitting: map[string]Set{}}, map[likeness][]packing.Vector{}
	for line, members := range m.All.Lines() {
		key := likeness{line.source.catalog(), line.Daemons, fmt.Sprint(line.source.NodePool.Spec.Reserve), ""}
		if len(reported) > 0 {
			key.pool = line.source.NodePool.Name
		}
		if shared[key] == nil {
			shared[key] = make([]packing.Vector, key.length)
		}
		byType := shared[key]
		for o := range members.All() {
			if byType[o.typeIndex] == nil {
				byType[o.typeIndex] = dimensions.measure(o, reported)
			}
		}
		r.byLine = append(r.byLine, byType)
	}
	m.rooms[name] = r
	return r
}

func (d Dimensions) measure(o NodeOption, reported VolumeLimits) packing.Vector {
	amounts, room := o.Room(), make(packing.Vector, 0, d.Len())
	for element, name := range d.Resources {
		if room = append(room, amounts[name]); element >= Core {
			room[element] = max(0, room[element])
		}
	}
	for _, driver := range d.Drivers {
		room = append(room, int64(reported.of(o, driver)))
	}
	return room
}

// Of returns an option's room. Never change it.
func (r *Rooms) Of(o NodeOption) packing.Vector { return r.byLine[o.index][o.typeIndex] }

// Holding returns the options that have room for a size.
func (r *Rooms) Holding(size packing.Vector) Set {
	const maxKept = 4096
	key := size.AppendKey(make([]byte, 0, 64))
	fitting, known := r.fitting[string(key)]
	if !known {
		if len(r.fitting) == maxKept {
			clear(r.fitting)
		}
		alike := func(a, b *Line) bool { return &r.byLine[a.index][0] == &r.byLine[b.index][0] }
		fitting = r.market.selectAlike(alike, func(o NodeOption) bool { return r.Of(o).Holds(size) })
		r.fitting[string(key)] = fitting
	}
	return fitting
}

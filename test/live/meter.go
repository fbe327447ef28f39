package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"github.com/mortise-autoscaler/mortise/test/sandbox"
)

var programs = []sandbox.Program{sandbox.Scheduler, sandbox.Launcher}

// reading is what Mortise's programs have used up to a moment.
type reading struct {
	time      time.Time
	processes map[sandbox.Program]process
	// logged is the size of the audit log.
	logged int64
}

type process struct {
	cpuSeconds float64
	// peakMiB is the most resident memory so far. Now, codeMiB of it is the program's file, and ownMiB the rest.
	peakMiB, ownMiB, codeMiB float64
}

func (r *rig) read() (reading, error) {
	const mebibyte = 1 << 20
	log, err := os.Stat(r.config.WritesLog)
	if err != nil {
		return reading{}, err
	}
	now := reading{time.Now(), map[sandbox.Program]process{}, log.Size()}
	for _, program := range programs {
		proc, err := procfs.NewProc(r.PID(program))
		if err != nil {
			return now, fmt.Errorf("finding the %s in /proc: %w", program, err)
		}
		stat, err := proc.Stat()
		if err != nil {
			return now, err
		}
		status, err := proc.NewStatus()
		if err != nil {
			return now, err
		}
		now.processes[program] = process{stat.CPUTime(), float64(status.VmHWM) / mebibyte, float64(status.RssAnon) / mebibyte, float64(status.RssFile) / mebibyte}
	}
	return now, nil
}

// counts are by kind of request.
type counts map[string]int

func (c counts) total() (total int) {
	for _, count := range c {
		total += count
	}
	return total
}

// String lists the kinds, the commonest first.
func (c counts) String() string {
	var parts []string
	for _, kind := range slices.SortedFunc(maps.Keys(c), func(a, b string) int { return cmp.Or(c[b]-c[a], strings.Compare(a, b)) }) {
		parts = append(parts, fmt.Sprint(c[kind], " ", kind))
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}

// usage is what the programs used between two readings.
type usage struct {
	length     time.Duration
	cpuSeconds map[sandbox.Program]float64
	// podWrites are to pods and their events, and otherWrites to anything else but leases.
	podWrites, otherWrites, awsCalls counts
}

func (u usage) writes() int { return u.podWrites.total() + u.otherWrites.total() }

// meter measures what the programs use while something runs.
func (r *rig) meter(run func() error) (usage, error) {
	from, err := r.read()
	if err != nil {
		return usage{}, err
	}
	if err := run(); err != nil {
		return usage{}, err
	}
	to, err := r.read()
	if err != nil {
		return usage{}, err
	}
	u := usage{to.time.Sub(from.time), map[sandbox.Program]float64{}, counts{}, counts{}, counts{}}
	for _, program := range programs {
		u.cpuSeconds[program] = to.processes[program].cpuSeconds - from.processes[program].cpuSeconds
	}
	for _, call := range r.EC2.Calls() {
		if call.Time.After(from.time) && call.Time.Before(to.time) {
			u.awsCalls[call.Action]++
		}
	}
	return u, r.countWrites(u, from, to)
}

// countWrites reads the API server's audit log, in which a write that was refused counts too.
func (r *rig) countWrites(into usage, from, to reading) error {
	log, err := os.Open(r.config.WritesLog)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	// The line that holds this byte is from before the first reading.
	start := max(from.logged-1, 0)
	lines := bufio.NewReader(io.NewSectionReader(log, start, math.MaxInt64-start))
	for isEarlier := from.logged > 0; ; isEarlier = false {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil // What is left is still being written.
		} else if err != nil {
			return err
		} else if isEarlier {
			continue
		}
		var event auditv1.Event
		if err := json.Unmarshal(line, &event); err != nil {
			return fmt.Errorf("reading the audit log: %w", err)
		}
		object, received := event.ObjectRef, event.RequestReceivedTimestamp.Time
		if object == nil || object.Resource == "leases" || received.Before(from.time) || received.After(to.time) {
			continue
		}
		kind := event.Verb + " " + path.Join(object.Resource, object.Subresource)
		// The events of objects that have no namespace are in the default one, so an event's name must tell.
		if object.Resource == "pods" || object.Resource == "events" && !strings.HasPrefix(object.Name, r.pool.Name) && !strings.HasPrefix(object.Name, "ip-") {
			into.podWrites[kind]++
		} else {
			into.otherWrites[kind]++
		}
	}
}

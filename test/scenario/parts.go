package scenario

import (
	"sync"
	"testing"
)

// Part runs a subtest in the cluster as it is. A control plane takes seconds of a processor to start,
// so cases that cannot disturb each other share one.
func (c *Cluster) Part(name string, test func(*testing.T, *Cluster)) {
	c.T.Run(name, func(t *testing.T) { test(t, &Cluster{Sandbox: c.Sandbox, T: t, Timeout: c.Timeout}) })
}

// Parts runs subtests at the same time. Each must keep to its own pools and apps.
func (c *Cluster) Parts(tests map[string]func(*testing.T, *Cluster)) {
	var running sync.WaitGroup
	for name, test := range tests {
		running.Go(func() { c.Part(name, test) })
	}
	running.Wait()
}

// Package scenario tests Mortise's programs as a whole, each test in a sandbox
// of its own. A test that fails prints the cluster's state and the ends of the logs.
//
// A scenario reads like this:
//
//	c := Start(t, Options{})
//	c.Apply(Class("default"), Pool("default", "m5.large"),
//		Deployment("web", 3, "500m", "1Gi", SpreadOver(corev1.LabelTopologyZone)))
//	c.AwaitRunning("web", 3)
//	c.Must(c.CheckLaunched("m5.large", "m5.large", "m5.large"))
//	c.Scale("web", 0)
//	c.AwaitEmpty()
//
// AwaitRunning does not wait for readiness, and AwaitReady does. To assert that there was no outage, call
// WatchAvailability first and Check at the end. BreakNewPods keeps successors from becoming Ready. volumes.go
// builds EBS volumes and local data. c.EC2 is the emulator and c.Kubelets are the stand-in kubelets. Kill, Halt and
// Resume act on the two programs. Part and Parts let several cases share a sandbox.
//
// Each test has new programs, kubelets and an account, but its control plane may have served earlier tests. All that
// they wrote has been undone in etcd. A test that leaves what cannot be undone says so in its log, and the next
// one pays for a new control plane.
//
// Three variables help with a failure:
//
//   - MORTISE_TEST_LOGS=/abs/dir keeps each test's logs there, and gives each a control plane of its own.
//   - MORTISE_TEST_PROGRAMS=/abs/dir tests the programs in that folder instead of building them.
//   - MORTISE_TEST_TIMEOUT=20s gives up on a wait sooner than after 90 s.
package scenario

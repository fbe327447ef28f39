package scenario

import "testing"

func TestMain(m *testing.M) {
	defer ShareControlPlanes()()
	m.Run()
}

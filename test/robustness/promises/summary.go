package promises

import "fmt"

// Summary counts what a run put to the test.
type Summary struct {
	Faults, Instances, Moves, Bindings, Evictions int
}

// Add counts one more history.
func (s *Summary) Add(h History) {
	moved := map[string]bool{}
	for _, e := range h.Events {
		switch {
		case e.Step != nil && e.Step.Fault:
			s.Faults++
		case e.Instance != nil && !e.Instance.Foreign && !e.Gone:
			s.Instances++
		case e.Claim != nil && e.Claim.Deleting && e.Claim.Move != "":
			moved[e.Claim.UID] = true
		case e.Write != nil && e.Write.Resource == "pods/binding":
			s.Bindings++
		case e.Write != nil && e.Write.Resource == "pods/eviction":
			s.Evictions++
		}
	}
	s.Moves += len(moved)
}

func (s Summary) String() string {
	return fmt.Sprintf("%d faults, %d instances launched, %d nodes moved away, %d bindings, %d evictions", s.Faults, s.Instances, s.Moves, s.Bindings, s.Evictions)
}

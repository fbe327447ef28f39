package ec2emu

import "time"

// marketBlock is the word for a capacity block wherever EC2 has one: as a market, a lifecycle and a type of reservation.
const marketBlock = "capacity-block"

// blockNotice is how long before it takes a block's instances back EC2 warns of that.
const blockNotice = 10 * time.Minute

type blockDetail struct {
	ID  string `json:"capacity-reservation-id"`
	End string `json:"end-date"`
}

func wrongMarket() *apiError {
	return invalidValue("The market type (purchasing) option is not valid. Choose a different market type and try again.")
}

func (r *reservation) reclaimTime() time.Time {
	if r.UltraServer {
		return r.End.Add(-time.Hour)
	}
	return r.End.Add(-30 * time.Minute)
}

// setBlockEnd arranges the warning and the terminations that come before a block's end, unless that moves again.
func (s *Server) setBlockEnd(r *reservation, end time.Time) {
	r.End = end
	at := func(moment time.Time, do func(time.Time)) {
		s.later(time.Until(moment), func() {
			if r.End.Equal(end) && r.Payment == "" {
				do(moment)
			}
		})
	}
	at(r.reclaimTime().Add(-blockNotice), func(moment time.Time) {
		publish(s, "aws.ec2", "Capacity Block Expiration Warning", ec2ARN("capacity-reservation", r.ID), moment,
			blockDetail{r.ID, timestamp(end)})
	})
	at(r.reclaimTime(), func(time.Time) {
		for _, m := range s.machines {
			if m.reservation == r {
				s.terminate(m, "Server.CapacityBlockTermination")
			}
		}
	})
}

func (s *Server) extendBlocks(length time.Duration) {
	for _, r := range s.reservations {
		if r.CapacityBlock && time.Now().Before(r.reclaimTime()) {
			s.setBlockEnd(r, r.End.Add(length))
		}
	}
}

// EndBlock moves a capacity block's end, which lets a test skip the days before it.
func (s *Server) EndBlock(id string, end time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.setBlockEnd(s.reservationByID(id), end)
}

// StartBlock makes a capacity block begin now.
func (s *Server) StartBlock(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reservationByID(id).Start = time.Now()
}

func (s *Server) reservationByID(id string) *reservation {
	return find(s.reservations, func(r *reservation) bool { return r.ID == id })
}

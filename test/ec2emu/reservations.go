package ec2emu

import (
	"cmp"
	"maps"
	"time"
)

// Reservation is an on-demand capacity reservation or a capacity block.
type Reservation struct {
	ID    string
	Type  string
	Zone  string
	Count int
	// Targeted keeps it for launches that name it. Otherwise any matching on-demand launch uses it.
	Targeted bool
	// CapacityBlock makes it a capacity block, which only a launch into that market can use.
	CapacityBlock bool
	// UltraServer makes EC2 take the block's instances back an hour before its End, not half an hour.
	UltraServer bool
	// Payment is payment-pending or payment-failed for a block that is not paid for.
	Payment string
	// Start is when a block begins. When zero, now.
	Start time.Time
	// PlacementGroupID keeps it for launches in that cluster placement group.
	PlacementGroupID string
	// End is when it expires. When zero, never, or for a block a day after its Start.
	End  time.Time
	Tags map[string]string
}

type reservation struct {
	Reservation
	used     int
	groupARN string
}

// AddReservation adds a capacity reservation and returns its id.
func (s *Server) AddReservation(r Reservation) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.addReservation(r)
}

func (s *Server) addReservation(r Reservation) string {
	r.ID, r.Tags = cmp.Or(r.ID, s.newID("cr")), maps.Clone(r.Tags)
	added := &reservation{Reservation: r, groupARN: s.placementGroupByID(r.PlacementGroupID).arn()}
	if s.reservations = append(s.reservations, added); r.CapacityBlock {
		added.Start = cmp.Or(r.Start, time.Now())
		s.setBlockEnd(added, cmp.Or(r.End, added.Start.Add(24*time.Hour)))
	}
	return r.ID
}

func (r *reservation) state() string {
	switch {
	case r.Payment != "":
		return r.Payment
	case time.Now().Before(r.Start):
		return "scheduled"
	case !r.End.IsZero() && time.Now().After(r.End):
		return "expired"
	}
	return "active"
}

func (r *reservation) free() int {
	if r.state() != "active" || r.CapacityBlock && !time.Now().Before(r.reclaimTime()) {
		return 0
	}
	return r.Count - r.used
}

func (r *reservation) criteria() string {
	if r.Targeted || r.CapacityBlock {
		return "targeted"
	}
	return "open"
}

func (r *reservation) suits(t *template, p pool) bool {
	return (pool{r.Type, r.Zone}) == p && (r.PlacementGroupID == "" || r.PlacementGroupID == t.placementGroupID)
}

// reservationFor returns the reservation that a launch other than spot would use, if any.
func (s *Server) reservationFor(t *template, p pool) (*reservation, *apiError) {
	if t.reservationID == "" {
		open := find(s.reservations, func(r *reservation) bool {
			return t.reservationPreference != "none" && r.criteria() == "open" && r.suits(t, p) && r.free() > 0
		})
		if open == nil && t.reservationPreference == "capacity-reservations-only" {
			return nil, badRequest("ReservationCapacityExceeded", "There is no capacity reservation with room for this request.")
		}
		return open, nil
	}
	target := s.reservationByID(t.reservationID)
	switch {
	case target == nil:
		return nil, badRequest("InvalidCapacityReservationId.NotFound", "The capacity reservation '%s' does not exist", t.reservationID)
	case target.CapacityBlock != (t.market == marketBlock):
		return nil, wrongMarket()
	case !target.suits(t, p):
		return nil, invalidValue("The attributes of the capacity reservation '%s' do not match the request.", target.ID)
	case target.free() == 0 && target.CapacityBlock:
		return nil, badRequest("InsufficientInstanceCapacity", "The Capacity Block '%s' has no capacity available.", target.ID)
	case target.free() == 0:
		return nil, badRequest("ReservationCapacityExceeded", "The requested reservation does not have sufficient compatible and available capacity for this request.")
	}
	return target, nil
}

type reservationXML struct {
	ID       string   `xml:"capacityReservationId"`
	ARN      string   `xml:"capacityReservationArn"`
	Owner    string   `xml:"ownerId"`
	Type     string   `xml:"instanceType"`
	Platform string   `xml:"instancePlatform"`
	Tenancy  string   `xml:"tenancy"`
	Zone     string   `xml:"availabilityZone"`
	ZoneID   string   `xml:"availabilityZoneId"`
	Total    int      `xml:"totalInstanceCount"`
	Free     int      `xml:"availableInstanceCount"`
	State    string   `xml:"state"`
	Criteria string   `xml:"instanceMatchCriteria"`
	Kind     string   `xml:"reservationType"`
	EndType  string   `xml:"endDateType"`
	Start    string   `xml:"startDate,omitempty"`
	Launch   string   `xml:"launchStatus,omitempty"`
	End      string   `xml:"endDate,omitempty"`
	GroupARN string   `xml:"placementGroupArn,omitempty"`
	Tags     []tagXML `xml:"tagSet>item"`
}

func (r *reservation) xml() reservationXML {
	described := reservationXML{
		ID: r.ID, ARN: ec2ARN("capacity-reservation", r.ID), Owner: AccountID, Type: r.Type, Platform: linuxProduct, Tenancy: "default",
		Zone: r.Zone, ZoneID: zoneIDs[r.Zone], Total: r.Count, Free: r.free(), State: r.state(), Criteria: r.criteria(),
		Kind: "default", EndType: "unlimited", Tags: tagsXML(r.Tags), GroupARN: r.groupARN,
	}
	if r.CapacityBlock {
		described.Kind, described.Start = marketBlock, timestamp(r.Start)
	}
	if r.UltraServer {
		if described.Launch = "launchable"; r.state() != "active" {
			described.Launch = "unlaunchable"
		}
	}
	if !r.End.IsZero() {
		described.EndType, described.End = "limited", timestamp(r.End)
	}
	return described
}

func (s *Server) describeCapacityReservations(r *request) (reply, error) {
	// This action documents no tag filters.
	page, next, err := listing[*reservation]{
		key: func(r *reservation) string { return r.ID },
		filters: map[string]func(*reservation) string{
			"state":                   (*reservation).state,
			"instance-match-criteria": (*reservation).criteria,
			"instance-type":           func(r *reservation) string { return r.Type },
			"availability-zone":       func(r *reservation) string { return r.Zone },
			"owner-id":                func(*reservation) string { return AccountID },
			"instance-platform":       func(*reservation) string { return linuxProduct },
			"tenancy":                 func(*reservation) string { return "default" },
		},
		idParam: "CapacityReservationId", notFound: "InvalidCapacityReservationId.NotFound", minPage: 1, maxPage: 1000, defaultPage: 1000,
	}.list(s, r, s.reservations)
	return struct {
		Items []reservationXML `xml:"capacityReservationSet>item"`
		Next  string           `xml:"nextToken,omitempty"`
	}{mapped(page, (*reservation).xml), next}, err
}

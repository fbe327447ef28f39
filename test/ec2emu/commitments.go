package ec2emu

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

// ReservedInstances is one purchase of Reserved Instances.
type ReservedInstances struct {
	ID    string
	Type  string
	Count int
	// Zone makes them zonal. When empty, they are regional.
	Zone string
	End  time.Time
	// When empty, these are Linux/UNIX, default and active.
	Platform, Tenancy, State string
}

// SavingsPlan is a promise to spend so much an hour, at discounted rates.
type SavingsPlan struct {
	ID string
	// Type is Compute, EC2Instance, SageMaker or Database.
	Type string
	// Family and Region are those of an EC2Instance plan.
	Family, Region string
	Commitment     v1alpha1.Price
	// Discount is the fraction that it takes off list prices, except for the families in Discounts.
	Discount  float64
	Discounts map[string]float64
	End       time.Time
	// State is active when empty.
	State string
}

// AddReservedInstances adds a purchase. It changes no price, since AWS applies it only to the bill.
func (s *Server) AddReservedInstances(r ReservedInstances) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r.Platform, r.Tenancy, r.State = cmp.Or(r.Platform, linuxProduct), cmp.Or(r.Tenancy, "default"), cmp.Or(r.State, "active")
	s.reservedInstances = append(s.reservedInstances, r)
}

// AddSavingsPlan adds a plan, which changes no price either.
func (s *Server) AddSavingsPlan(plan SavingsPlan) {
	s.mu.Lock()
	defer s.mu.Unlock()
	plan.State = cmp.Or(plan.State, "active")
	s.savingsPlans = append(s.savingsPlans, plan)
}

type reservedInstancesXML struct {
	ID       string `xml:"reservedInstancesId"`
	Type     string `xml:"instanceType"`
	Count    int    `xml:"instanceCount"`
	Scope    string `xml:"scope"`
	Zone     string `xml:"availabilityZone,omitempty"`
	End      string `xml:"end"`
	Platform string `xml:"productDescription"`
	Tenancy  string `xml:"instanceTenancy"`
	State    string `xml:"state"`
}

func (r ReservedInstances) xml() reservedInstancesXML {
	scope := "Region"
	if r.Zone != "" {
		scope = "Availability Zone"
	}
	return reservedInstancesXML{r.ID, r.Type, r.Count, scope, r.Zone, timestamp(r.End), r.Platform, r.Tenancy, r.State}
}

// describeReservedInstances has no pages.
func (s *Server) describeReservedInstances(r *request) (reply, error) {
	err := cmp.Or(r.form.check(), s.authorize(r, access{action: "ec2:" + r.action, resource: "*"}))
	return struct {
		Items []reservedInstancesXML `xml:"reservedInstancesSet>item"`
	}{mapped(s.reservedInstances, ReservedInstances.xml)}, err
}

type savingsPlanJSON struct {
	ID         string `json:"savingsPlanId"`
	Type       string `json:"savingsPlanType"`
	Family     string `json:"ec2InstanceFamily,omitempty"`
	Region     string `json:"region,omitempty"`
	Commitment string `json:"commitment"`
	Currency   string `json:"currency"`
	End        string `json:"end"`
	State      string `json:"state"`
}

func (p SavingsPlan) json() savingsPlanJSON {
	commitment := fmt.Sprintf("%.8f", p.Commitment.Dollars())
	return savingsPlanJSON{p.ID, p.Type, p.Family, p.Region, commitment, "USD", timestamp(p.End), p.State}
}

// savingsPlansPage is what both calls of Savings Plans take.
type savingsPlansPage struct {
	MaxResults int
	NextToken  string
}

func pageOfSavingsPlans[T any](s *Server, r *request, page savingsPlansPage, all []T, key func(T) string) ([]T, string, error) {
	const most = 1000
	if page.MaxResults < 0 || page.MaxResults > most {
		return nil, "", badRequest("ValidationException", "maxResults must be from 1 to %d", most)
	}
	return paginate(s, r, all, key, cmp.Or(page.MaxResults, most), page.NextToken)
}

func (s *Server) describeSavingsPlans(r *request) (reply, error) {
	input, err := decodeJSON[struct {
		savingsPlansPage
		States []string
	}](r)
	if err := cmp.Or(err, s.authorize(r, access{action: "savingsplans:" + r.action, resource: "*"})); err != nil {
		return nil, err
	}
	plans := slices.DeleteFunc(slices.Clone(s.savingsPlans), func(p SavingsPlan) bool {
		return len(input.States) > 0 && !slices.Contains(input.States, p.State)
	})
	page, next, err := pageOfSavingsPlans(s, r, input.savingsPlansPage, plans, func(p SavingsPlan) string { return p.ID })
	return struct {
		Plans []savingsPlanJSON `json:"savingsPlans"`
		Next  string            `json:"nextToken,omitempty"`
	}{mapped(page, SavingsPlan.json), next}, err
}

type rateJSON struct {
	Rate        string         `json:"rate"`
	ProductType string         `json:"productType"`
	UsageType   string         `json:"usageType"`
	Operation   string         `json:"operation"`
	Properties  []propertyJSON `json:"properties"`
}

type propertyJSON struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// rateFilters gives the attribute behind each filter.
var rateFilters = map[string]func(rateJSON) string{
	"region":      func(r rateJSON) string { return r.Properties[0].Value },
	"productType": func(r rateJSON) string { return r.ProductType },
	"operation":   func(r rateJSON) string { return r.Operation },
}

// ratesOf has, beside each type's rate, the dearer ones that a caller could take for it.
func (s *Server) ratesOf(plan SavingsPlan) (rates []rateJSON) {
	for _, t := range s.config.Catalog {
		if plan.Type != "Compute" && plan.Family != t.Family() {
			continue
		}
		discounted := float64(t.Price) * (1 - cmp.Or(plan.Discounts[t.Family()], plan.Discount))
		for i, kind := range []struct{ region, usage, operation string }{
			{Region, "BoxUsage", "RunInstances"},
			{Region, "DedicatedUsage", "RunInstances"},
			{Region, "HostBoxUsage", "RunInstances"},
			{Region, "BoxUsage", "RunInstances:0002"},
			{"eu-west-1", "EU-BoxUsage", "RunInstances"},
		} {
			if plan.Region == "" || plan.Region == kind.region {
				rates = append(rates, rateJSON{
					Rate: v1alpha1.Price(math.Round(discounted * (1 + float64(i)/10))).String(), ProductType: "EC2",
					UsageType: kind.usage + ":" + t.Name, Operation: kind.operation,
					Properties: []propertyJSON{{"region", kind.region}, {"instanceType", t.Name}},
				})
			}
		}
	}
	return rates
}

func (s *Server) describeSavingsPlanRates(r *request) (reply, error) {
	input, err := decodeJSON[struct {
		savingsPlansPage
		SavingsPlanID string
		Filters       []struct {
			Name   string
			Values []string
		}
	}](r)
	if err := cmp.Or(err, s.authorize(r, access{action: "savingsplans:" + r.action, resource: "*"})); err != nil {
		return nil, err
	}
	at := slices.IndexFunc(s.savingsPlans, func(p SavingsPlan) bool { return p.ID == input.SavingsPlanID })
	if at < 0 {
		return nil, newError(http.StatusNotFound, "ResourceNotFoundException",
			"The Savings Plan %s does not exist.", input.SavingsPlanID)
	}
	rates := s.ratesOf(s.savingsPlans[at])
	for _, f := range input.Filters {
		attribute := rateFilters[f.Name]
		if attribute == nil {
			return nil, badRequest("ValidationException", "The filter %s is not valid.", f.Name)
		}
		rates = slices.DeleteFunc(rates, func(rate rateJSON) bool { return !slices.Contains(f.Values, attribute(rate)) })
	}
	key := func(rate rateJSON) string { return rate.UsageType + rate.Operation }
	page, next, err := pageOfSavingsPlans(s, r, input.savingsPlansPage, rates, key)
	return struct {
		ID    string     `json:"savingsPlanId"`
		Rates []rateJSON `json:"searchResults"`
		Next  string     `json:"nextToken,omitempty"`
	}{input.SavingsPlanID, page, next}, err
}

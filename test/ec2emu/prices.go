package ec2emu

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
)

// spotPrice is 36% to 44% of the on-demand price, by type and zone, unless it was set. At 0 there is no spot market.
func (s *Server) spotPrice(p pool) v1alpha1.Price {
	if price, ok := s.spotPrices[p]; ok {
		return price
	}
	t, _ := instance.Lookup(s.config.Catalog, p.instanceType)
	return t.Price * v1alpha1.Price(360+hash(p.instanceType+p.zone)>>32%81) / 1000
}

type spotPriceXML struct {
	Type    string `xml:"instanceType"`
	Product string `xml:"productDescription"`
	Price   string `xml:"spotPrice"`
	Time    string `xml:"timestamp"`
	Zone    string `xml:"availabilityZone"`
	ZoneID  string `xml:"availabilityZoneId"`
}

const linuxProduct = "Linux/UNIX"

func (s *Server) describeSpotPriceHistory(r *request) (reply, error) {
	f := r.form
	products, types, zone := f.texts("ProductDescription"), f.texts("InstanceType"), f.text("AvailabilityZone")
	for _, key := range []string{"StartTime", "EndTime"} {
		if _, err := time.Parse(time.RFC3339, f.text(key)); f.has(key) && err != nil {
			f.fail(invalidValue("Invalid value '%s' for %s", f.text(key), key))
		}
	}
	// Whole days, so that the entries keep their places from one page to the next.
	today := time.Now().Truncate(24 * time.Hour)
	var history []spotPriceXML
	for _, p := range s.pools() {
		price := s.spotPrice(p)
		if price == 0 || len(types) > 0 && !slices.Contains(types, p.instanceType) || zone != "" && zone != p.zone {
			continue
		}
		add := func(product string, price v1alpha1.Price, at time.Time) {
			if len(products) == 0 || slices.Contains(products, product) {
				history = append(history, spotPriceXML{p.instanceType, product, fmt.Sprintf("%.6f", price.Dollars()), timestamp(at), p.zone, zoneIDs[p.zone]})
			}
		}
		add(linuxProduct, price, today)
		// Some pools also list a price that no longer holds, and one that is not for Linux.
		if hash(p.zone+p.instanceType)>>32%8 == 0 {
			add(linuxProduct, price/2, today.Add(-time.Hour))
			add("Windows", price*3, today)
		}
	}
	page, next, err := listing[spotPriceXML]{
		key: func(p spotPriceXML) string { return p.Type + p.Zone + p.Product + p.Time },
		filters: map[string]func(spotPriceXML) string{
			"instance-type":       func(p spotPriceXML) string { return p.Type },
			"availability-zone":   func(p spotPriceXML) string { return p.Zone },
			"product-description": func(p spotPriceXML) string { return p.Product },
		},
		minPage: 1, maxPage: 1000, defaultPage: 1000,
	}.list(s, r, history)
	return struct {
		Items []spotPriceXML `xml:"spotPriceHistorySet>item"`
		Next  string         `xml:"nextToken"` // This action ends with an empty token, not with none.
	}{page, next}, err
}

// product is one entry of the price list. Its attributes are keyed in lower case, as filters ignore case.
type product struct {
	sku        string
	attributes map[string]string
	price      v1alpha1.Price
}

// productVariants are what each type is listed as. Only the first is the price of a node.
var productVariants = []struct {
	attribute, value string
	percent          v1alpha1.Price
}{
	{"operatingsystem", "Linux", 100},
	{"operatingsystem", "Windows", 190},
	{"preinstalledsw", "SQL Std", 400},
	{"capacitystatus", "AllocatedCapacityReservation", 0},
	{"marketoption", "CapacityBlock", 0},
	{"tenancy", "Dedicated", 110},
}

type priceFilter struct{ Type, Field, Value string }

func (s *Server) products(filters []priceFilter) []product {
	var found []product
	// Each page goes through all the products, so one map serves them all.
	attributes := map[string]string{
		"servicecode": "AmazonEC2", "regioncode": Region, "operatingsystem": "Linux", "preinstalledsw": "NA",
		"capacitystatus": "Used", "marketoption": "OnDemand",
	}
	filters = mapped(filters, func(f priceFilter) priceFilter { return priceFilter{f.Type, strings.ToLower(f.Field), f.Value} })
	for _, t := range s.config.Catalog {
		isMetal := strings.HasPrefix(t.Size(), "metal")
		attributes["instancetype"], attributes["productfamily"], attributes["tenancy"] = t.Name, "Compute Instance", "Shared"
		if isMetal {
			attributes["productfamily"], attributes["tenancy"] = "Compute Instance (bare metal)", "Dedicated"
		}
		for i, variant := range productVariants {
			if isMetal && variant.attribute == "tenancy" {
				continue
			}
			usual := attributes[variant.attribute]
			attributes[variant.attribute] = variant.value
			if !slices.ContainsFunc(filters, func(f priceFilter) bool { return !strings.EqualFold(attributes[f.Field], f.Value) }) {
				sku := fmt.Sprintf("%016X", hash(fmt.Sprint(t.Name, i)))
				found = append(found, product{sku, maps.Clone(attributes), t.Price * variant.percent / 100})
			}
			attributes[variant.attribute] = usual
		}
	}
	return found
}

// document returns the entry as the API does: JSON, to be put inside a JSON string.
func (p product) document() string {
	a := p.attributes
	attributes, _ := json.Marshal(map[string]string{ // Strings always encode.
		"instanceType": a["instancetype"], "regionCode": Region, "operatingSystem": a["operatingsystem"], "tenancy": a["tenancy"],
		"preInstalledSw": a["preinstalledsw"], "capacitystatus": a["capacitystatus"], "marketoption": a["marketoption"],
	})
	term := func(code string, price v1alpha1.Price) string {
		return fmt.Sprintf(`{"%[1]s.%[2]s":{"sku":"%[1]s","priceDimensions":{"%[1]s.%[2]s.6YS6EN2CT7":{"unit":"Hrs","pricePerUnit":{"USD":"%.10[3]f"}}}}}`,
			p.sku, code, price.Dollars())
	}
	return fmt.Sprintf(`{"serviceCode":"AmazonEC2","product":{"sku":%q,"productFamily":%q,"attributes":%s},"terms":{"OnDemand":%s,"Reserved":%s}}`,
		p.sku, a["productfamily"], attributes, term("JRTCKXETXF", p.price), term("4NA7Y494T4", p.price*6/10))
}

func (s *Server) getProducts(r *request) (reply, error) {
	const maxPage = 100
	input, err := decodeJSON[struct {
		ServiceCode, FormatVersion, NextToken string
		Filters                               []priceFilter
		MaxResults                            int
	}](r)
	if err := cmp.Or(err, s.authorize(r, access{action: "pricing:GetProducts", resource: "*"})); err != nil {
		return nil, err
	}
	if input.ServiceCode != "AmazonEC2" || input.MaxResults < 0 || input.MaxResults > maxPage ||
		slices.ContainsFunc(input.Filters, func(f priceFilter) bool { return f.Type != "TERM_MATCH" }) {
		return nil, badRequest("InvalidParameterException", "Ask for AmazonEC2, with TERM_MATCH filters and at most %d results.", maxPage)
	}
	page, next, err := paginate(s, r, s.products(input.Filters), func(p product) string { return p.sku }, cmp.Or(input.MaxResults, maxPage), input.NextToken)
	return struct {
		FormatVersion string
		PriceList     []string
		NextToken     string `json:",omitempty"`
	}{"aws_v1", mapped(page, product.document), next}, err
}

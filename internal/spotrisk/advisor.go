package spotrisk

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxAdvisorBytes is many times the size of AWS's file.
const maxAdvisorBytes = 32 << 20

// rangeRates are the middles of the advisor's ranges. The last, which is above 20%, has no upper end.
var rangeRates = []float64{2.5, 7.5, 12.5, 17.5, 25}

// advisorFile is the part of spot-advisor-data.json that matters: by region, operating system and type, a range.
type advisorFile struct {
	Regions map[string]map[string]map[string]struct {
		Range *int `json:"r"`
	} `json:"spot_advisor"`
}

// ReadAdvisorFile reads a region's Linux rates from the file of AWS's Spot Instance Advisor. With no path there are none.
func ReadAdvisorFile(path, region string) (Advice, error) {
	if path == "" {
		return nil, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	advice, err := readAdvisor(file, region)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return advice, nil
}

func readAdvisor(r io.Reader, region string) (Advice, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder())), maxAdvisorBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxAdvisorBytes {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", maxAdvisorBytes>>20)
	}
	var file advisorFile
	if err := json.Unmarshal(text, &file); err != nil {
		return nil, fmt.Errorf("it is not the JSON of spot-advisor-data.json: %w", err)
	}
	if len(file.Regions) == 0 {
		return nil, errors.New("spot_advisor: required: give AWS's spot-advisor-data.json")
	}
	advice := Advice{}
	for name, entry := range file.Regions[region]["Linux"] {
		if entry.Range == nil || *entry.Range < 0 || *entry.Range >= len(rangeRates) {
			return nil, fmt.Errorf("spot_advisor.%s.Linux[%.70q].r: use a number from 0 to %d", region, name, len(rangeRates)-1)
		}
		advice[name] = rangeRates[*entry.Range]
	}
	if len(advice) == 0 {
		return nil, fmt.Errorf("spot_advisor.%s.Linux: it has no instance type", region)
	}
	return advice, nil
}

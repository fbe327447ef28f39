package costreport

import (
	"encoding/csv"
	"io"
	"strconv"

	"github.com/mortise-autoscaler/mortise/internal/printing"
)

// WriteCSV writes the rows and then the unpriced nodes. It has no total, which would double a column's sum.
func (r *Report) WriteCSV(out io.Writer) error {
	records := [][]string{{
		"part", "name", "pods", "hourly_cost", "monthly_cost", "spot_hourly_cost",
		"covered_hourly_cost", "covered_monthly_cost", "estimated", "unpriced_pods",
	}}
	for _, row := range r.Rows {
		records = append(records, []string{
			string(row.Part), printing.Cell(row.Name), strconv.Itoa(row.Pods),
			decimal(row.HourlyCost, 6), decimal(row.MonthlyCost, 2), decimal(row.SpotHourlyCost, 6),
			decimal(row.CoveredHourlyCost, 6), decimal(row.CoveredMonthlyCost, 2),
			strconv.FormatBool(row.Estimated), strconv.Itoa(row.UnpricedPods),
		})
	}
	// Their pods are counted in the rows above.
	for _, node := range r.UnpricedNodes {
		record := make([]string, len(records[0]))
		record[0], record[1] = "unpriced node", printing.Cell(node.Name)
		records = append(records, record)
	}
	return csv.NewWriter(out).WriteAll(records)
}

func decimal(dollars *float64, decimals int) string {
	if dollars == nil {
		return ""
	}
	return strconv.FormatFloat(*dollars, 'f', decimals, 64)
}

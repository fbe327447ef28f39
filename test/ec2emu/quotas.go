package ec2emu

import (
	"cmp"
	"slices"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

// ampleQuota is what Service Quotas shows where no fault limits launches.
const ampleQuota = 1_000_000

var quotaCodes = map[v1alpha1.CapacityType][]string{
	v1alpha1.CapacityTypeOnDemand: {
		"L-1216C47A", "L-DB2E81BA", "L-417A185B", "L-74FC7D96", "L-7295265B", "L-6E869C2A", "L-1945791B", "L-2C3B7624",
		"L-F7808C92", "L-43DA4232",
	},
	v1alpha1.CapacityTypeSpot: {"L-34B43A08", "L-3819A6DF", "L-7212CCBC", "L-88CF9481", "L-E3A00192", "L-85EED4F7",
		"L-B5D1601B", "L-6B0D517C"},
}

func (s *Server) getServiceQuota(r *request) (reply, error) {
	input, err := decodeJSON[struct{ ServiceCode, QuotaCode string }](r)
	if err := cmp.Or(err, s.authorize(r, access{action: "servicequotas:GetServiceQuota", resource: "*"})); err != nil {
		return nil, err
	}
	for market, codes := range quotaCodes {
		if input.ServiceCode == "ec2" && slices.Contains(codes, input.QuotaCode) {
			quota, limited := s.faults.quotas[market]
			if !limited {
				quota = ampleQuota
			}
			return map[string]map[string]int64{"Quota": {"Value": quota}}, nil
		}
	}
	return nil, badRequest("NoSuchResourceException", "The quota %s does not exist.", input.QuotaCode)
}

package instance

import (
	"slices"
	"strings"
)

// measurements have one multi-threaded CoreMark result for each processor, with the families that share it.
//
// The results are those of github.com/vantage-sh/ec2instances.info at commit 05d68bc, in
// scraper/aws/ec2/extras/manually_fetched_data.json. They are under the MIT License, which scores.LICENSE has.
// Burstable and flex families are left out, since they do not sustain their processor's speed.
var measurements = []struct {
	measured        string
	coreMark, vCPUs int64
	families        string
}{
	{"m3.xlarge", 58_577, 4, "m3"},
	{"m4.10xlarge", 574_548, 40, "m4"},
	{"m5d.xlarge", 59_020, 4, "m5 m5d m5dn m5n r5 r5b r5d r5dn r5n"},
	{"c5d.2xlarge", 134_987, 8, "c5 c5d c5n"},
	{"m5zn.xlarge", 82_402, 4, "m5zn"},
	{"m6i.xlarge", 66_742, 4, "c6i c6id c6in m6i m6id m6idn m6in r6i r6id r6idn r6in"},
	{"m7i.xlarge", 89_171, 4, "c7i m7i r7i"},
	{"m8i.4xlarge", 393_588, 16, "c8i c8id m8i m8id r8i r8id"},

	{"m5a.xlarge", 52_824, 4, "m5a m5ad r5a r5ad"},
	{"c5a.xlarge", 68_556, 4, "c5a c5ad"},
	{"m6a.xlarge", 80_527, 4, "c6a m6a r6a"},
	{"m7a.xlarge", 131_219, 4, "c7a m7a r7a"},
	{"m8a.2xlarge", 367_788, 8, "c8a m8a r8a"},

	{"m6gd.xlarge", 76_099, 4, "c6g c6gd c6gn m6g m6gd r6g r6gd"},
	{"m7g.xlarge", 103_066, 4, "c7g c7gd m7g m7gd r7g r7gd"},
	{"m8gb.48xlarge", 5_283_071, 192, "c8g c8gb c8gd c8gn m8g m8gb m8gd m8gn r8g r8gb r8gd r8gn"},
}

// withScores gives each type of a measured family its CoreMark for one vCPU.
func withScores(types []Type) []Type {
	for _, m := range measurements {
		families := strings.Fields(m.families)
		for i := range types {
			if slices.Contains(families, types[i].Family()) {
				types[i].CPUScore = m.coreMark / m.vCPUs
			}
		}
	}
	return types
}

package printing

import "testing"

func TestACellStaysText(t *testing.T) {
	for text, want := range map[string]string{
		"":                    "",
		"shop":                "shop",
		"pm":                  "pm",
		"marketing":           "marketing",
		"3d-render":           "3d-render",
		"Deployment shop/web": "Deployment shop/web",
		"=1+1":                "'=1+1",
		" +1":                 "' +1",
		"-x":                  "'-x",
		"@SUM(A1)":            "'@SUM(A1)",
		"＝1":                  "'＝1",
		"a;=1":                "a;'=1",
		"\t=1":                `\t=1`,
		"a\r\n=1\x1b[2J":      `a\r\n=1\x1b[2J`,
		"0042":                "'0042",
		"1e5":                 "'1e5",
		"1.10":                "'1.10",
		"2027-01-02":          "'2027-01-02",
		"mar-1":               "'mar-1",
		"SEPT2":               "'SEPT2",
		"true":                "'true",
	} {
		if got := Cell(text); got != want {
			t.Errorf("%q becomes %q, want %q", text, got, want)
		}
	}
}

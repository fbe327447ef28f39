package printing

import (
	"regexp"
	"strings"
)

var (
	// formula finds where one would begin. Where the comma is the decimal sign, a semicolon starts a cell too.
	formula = regexp.MustCompile(`(^|;)([\pZ"]*[-=+@－＝＋＠])`)
	// value matches what a spreadsheet turns into a number or a date if it has a digit, such as 0042, 1e5 or mar-1.
	value = regexp.MustCompile(`(?i)^(\d[-\d.,:/ e%]*|[-.,/ ]|` +
		`jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|` +
		`sep(t|tember)?|oct(ober)?|nov(ember)?|dec(ember)?|[ap]m)+$`)
)

// Cell returns text for a CSV file that stays text in a spreadsheet, by an apostrophe, and is Safe in a terminal.
func Cell(text string) string {
	text = formula.ReplaceAllString(Safe(text), "$1'$2")
	isTruth := strings.EqualFold(text, "true") || strings.EqualFold(text, "false")
	if isTruth || strings.ContainsAny(text, "0123456789") && value.MatchString(text) {
		return "'" + text
	}
	return text
}

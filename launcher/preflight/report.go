package preflight

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/mortise-autoscaler/mortise/internal/printing"
)

// Status is the outcome of a check.
type Status string

// The outcomes. Only the first two let a preflight pass.
const (
	Passed  Status = "passed"
	Warning Status = "warning"
	Failed  Status = "failed"
	// Unknown means that the check could not be made.
	Unknown Status = "unknown"
)

// Check is one finding.
type Check struct {
	Name string `json:"name"`
	// Object is what was checked, where there can be several.
	Object  string `json:"object,omitempty"`
	Status  Status `json:"status"`
	Message string `json:"message"`
	// Fix is a command for a POSIX shell. Every failure has one.
	Fix string `json:"fix,omitempty"`
}

func passed(format string, args ...any) Check {
	return Check{Status: Passed, Message: fmt.Sprintf(format, args...)}
}

func failed(fix, format string, args ...any) Check {
	return Check{Status: Failed, Message: fmt.Sprintf(format, args...), Fix: fix}
}

func warning(fix, format string, args ...any) Check {
	return Check{Status: Warning, Message: fmt.Sprintf(format, args...), Fix: fix}
}

func unknown(err error) Check {
	return Check{Status: Unknown, Message: "could not check: " + err.Error()}
}

// Report is all that a preflight has found.
type Report struct {
	Passed  bool    `json:"passed"`
	Cluster string  `json:"cluster"`
	Region  string  `json:"region"`
	Checks  []Check `json:"checks"`
}

func (r *Report) add(name, object string, check Check) {
	check.Name, check.Object = name, object
	r.Checks = append(r.Checks, check)
	r.Passed = r.Count(Failed)+r.Count(Unknown) == 0
}

// Count returns how many checks had an outcome.
func (r *Report) Count(status Status) int {
	return len(slices.DeleteFunc(slices.Clone(r.Checks), func(check Check) bool { return check.Status != status }))
}

// Print implements printing.Report.
func (r *Report) Print(page *printing.Page) {
	style := printing.Good
	if !r.Passed {
		style = printing.Bad
	}
	page.Linef(style, "Cluster %s in %s: %d passed, %d failed, %d unknown, %s", r.Cluster, r.Region,
		r.Count(Passed), r.Count(Failed), r.Count(Unknown), printing.Count(r.Count(Warning), "warning"))
	page.Gap()
	for _, check := range r.Checks {
		check.print(page)
	}
}

func (c Check) print(page *printing.Page) {
	subject := c.Name
	if c.Object != "" {
		subject += " (" + c.Object + ")"
	}
	page.Paragraph(fmt.Sprintf("%-8s ", c.Status), printing.Safe(subject+": "+c.Message))
	if c.Fix != "" {
		// A paragraph would break the command's line.
		page.Linef(printing.Strong, "%11s%s", "", c.Fix)
	}
}

var plainWord = regexp.MustCompile(`^[\w/.-][\w/.,:=@+-]*$`)

// command writes a command line in which a shell takes each argument as one word, whatever it holds.
func command(program string, args ...string) string {
	words := []string{program}
	for _, arg := range args {
		// A terminal acts on a pasted control character before the shell sees the quotes.
		if arg = printing.Safe(arg); !plainWord.MatchString(arg) {
			arg = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
		words = append(words, arg)
	}
	return strings.Join(words, " ")
}

// asJSON is for plain data, which always marshals.
func asJSON[T any](value T) string {
	text, _ := json.Marshal(value)
	return string(text)
}

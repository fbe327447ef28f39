package manifest

import (
	"regexp"
	"strings"
)

// variable matches ${NAME}, $(NAME) and $NAME.
var variable = regexp.MustCompile(`\$(\{\w[^{}\s]*\}|\(\w+\)|[A-Z]\w+)`)

// variableHint names a variable in the text that was never given its value, or returns "".
func variableHint(text string) string {
	if name := variable.FindString(text); name != "" {
		return " (" + name + " looks like an unexpanded variable: fill it in first, such as with envsubst)"
	}
	return ""
}

// hint returns the likely reason why text is no manifest, or "".
func hint(text []byte) string {
	lines := "\n" + string(text)
	for _, slip := range []struct{ sign, advice string }{
		{"\x00", "this is not text: save it as UTF-8"},
		{"\n```", "remove the ``` lines that came with it from a Markdown page"},
		{"\n//", "neither JSON nor YAML has // comments"},
		{"{{", "if this is a template, render it first"},
		{"\n\t", "indent with spaces, not tabs"},
		{"\u00a0", "it has no-break spaces, as text pasted from a web page does: replace them with spaces"},
	} {
		if strings.Contains(lines, slip.sign) {
			return " (" + slip.advice + ")"
		}
	}
	return ""
}

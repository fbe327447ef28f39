package monitoring

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mortise-autoscaler/mortise/internal/metrics"
)

const root = "../../"

var (
	metricName = regexp.MustCompile(`mortise_\w+`)
	// labelNames finds the labels that a query selects or groups by.
	labelNames = regexp.MustCompile(`(\w+)(?:=~|!=|!~|=)"|by \(([^)]*)\)`)
)

// labelsBySeries has what the programs serve. The scenarios check that they do.
func labelsBySeries() map[string][]string {
	served := map[string][]string{}
	for _, metric := range slices.Concat(metrics.Scheduler.Definitions(), metrics.Launcher.Definitions()) {
		if metric.Type != "histogram" {
			served[metric.Name] = metric.Labels
			continue
		}
		served[metric.Name+"_count"], served[metric.Name+"_sum"] = metric.Labels, metric.Labels
		served[metric.Name+"_bucket"] = slices.Concat(metric.Labels, []string{"le"})
	}
	return served
}

func rulesOf(t *testing.T, read func(string) (RuleFile, error)) (rules []Rule) {
	t.Helper()
	file, err := read(root + Folder)
	for _, group := range file.Groups {
		rules = append(rules, group.Rules...)
	}
	if err != nil || len(rules) == 0 {
		t.Fatalf("got %d rules: %v", len(rules), err)
	}
	return rules
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(root + path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestEveryMetricThatIsNamedExists(t *testing.T) {
	served := labelsBySeries()
	for _, path := range []string{Folder + "/alerts.yaml", Folder + "/dashboard.json", "docs/monitoring.md"} {
		for _, name := range metricName.FindAllString(readFile(t, path), -1) {
			if _, exists := served[name]; !exists {
				t.Errorf("%s names %s, which neither program serves", path, name)
			}
		}
	}
}

func TestEveryQueryUsesLabelsThatItsMetricsHave(t *testing.T) {
	served := labelsBySeries()
	for _, rule := range slices.Concat(rulesOf(t, Alerts), rulesOf(t, Dashboard)) {
		names := metricName.FindAllString(rule.Expr, -1)
		if len(names) == 0 {
			t.Errorf("%s names no metric", rule.Expr)
		}
		for _, match := range labelNames.FindAllStringSubmatch(rule.Expr, -1) {
			for label := range strings.SplitSeq(match[1]+match[2], ", ") {
				if slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(served[name], label) }) {
					t.Errorf("a metric lacks the label %s in %s", label, rule.Expr)
				}
			}
		}
	}
}

func TestEveryAlertIsDocumentedAndTested(t *testing.T) {
	for _, path := range []string{"docs/monitoring.md", "test/monitoring/alerts_test.yaml"} {
		text := readFile(t, path)
		for _, rule := range rulesOf(t, Alerts) {
			if !strings.Contains(text, rule.Alert) {
				t.Errorf("%s lacks %s", path, rule.Alert)
			}
		}
	}
}

func TestEveryAlertLinksToItsPartOfTheRunbook(t *testing.T) {
	runbook := strings.ToLower(readFile(t, "docs/runbook.md"))
	for _, rule := range rulesOf(t, Alerts) {
		_, part, _ := strings.Cut(rule.Annotations["runbook_url"], "/docs/runbook.md#")
		if !strings.Contains(runbook, "\n## "+strings.ReplaceAll(part, "-", " ")+"\n") {
			t.Errorf("%s links to %q, which is no heading of the runbook", rule.Alert, part)
		}
	}
}

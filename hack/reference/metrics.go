package main

import "github.com/mortise-autoscaler/mortise/internal/metrics"

func writeMetrics(p *page) error {
	p.paragraph("# Metric reference")
	p.paragraph("Both programs also serve the usual metrics of Go and of Kubernetes' clients, and the scheduler has kube-scheduler's.\n" +
		"[Monitoring](../monitoring.md) says how to scrape them, and has the alerts and the dashboard.")
	writeSet(p, "mortise-scheduler", metrics.Scheduler)
	writeSet(p, "mortise-launcher", metrics.Launcher)
	return nil
}

func writeSet(p *page, program string, set *metrics.MetricSet) {
	p.paragraph("## %s", program)
	p.table("Name", "Type", "Labels", "Meaning")
	for _, metric := range set.Definitions() {
		p.row(code(metric.Name), metric.Type, code(metric.Labels...), prose(metric.Help))
	}
}

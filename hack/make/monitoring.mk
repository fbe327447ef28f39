PROMTOOL ?= $(or $(shell command -v promtool),bin/debian/usr/bin/promtool)

# conda-forge's prometheus lacks promtool. Debian has it in a package of its own from 13 on, and in prometheus before.
bin/debian/usr/bin/promtool:
	@command -v apt-get >/dev/null || { echo "Put promtool, which comes with Prometheus, on the PATH."; exit 1; }
	mkdir -p bin/debian
	cd bin/debian && rm -f *.deb && { apt-get download promtool 2>/dev/null || apt-get download prometheus; } && dpkg -x *.deb .

PROMETHEUS ?= $(or $(shell command -v prometheus),bin/debian/usr/bin/prometheus)

bin/debian/usr/bin/prometheus:
	@command -v apt-get >/dev/null || { echo "Put prometheus on the PATH."; exit 1; }
	mkdir -p bin/debian
	cd bin/debian && rm -f *.deb && apt-get download prometheus && dpkg -x *.deb .

.PHONY: test-alerts
test-alerts: $(PROMTOOL) ## Test the alerts and check the dashboard's queries with promtool (from the PATH, or fetched with apt-get)
	go run ./test/monitoring/rulefiles bin/monitoring
	$(PROMTOOL) check rules bin/monitoring/alerts.yaml bin/monitoring/dashboard.yaml
	$(PROMTOOL) test rules test/monitoring/alerts_test.yaml

.PHONY: test-monitoring
test-monitoring: $(PROMETHEUS) ## Run the alerts and the dashboard's queries in a real Prometheus that scrapes a sandbox
	MORTISE_TEST_PROMETHEUS=$(abspath $(PROMETHEUS)) $(SCENARIO) -run TestARealPrometheusRaises

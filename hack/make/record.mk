.PHONY: test-prometheus
test-prometheus: $(PROMETHEUS) $(PROMTOOL) ## Test mortise record against a real Prometheus (from the PATH, or fetched with apt-get)
	MORTISE_TEST_PROMETHEUS=$(abspath $(PROMETHEUS)) MORTISE_TEST_PROMTOOL=$(abspath $(PROMTOOL)) \
		go test -vet=off -ldflags='-s -w' -count=1 -v ./cmd/mortise/internal/record -run TestAWeekIsReadFromARealPrometheus

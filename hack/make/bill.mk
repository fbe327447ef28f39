# Timelines of BENCH_DATA. TIMELINE may also be a CSV file.
TIMELINE ?= services-25m
TIMELINES ?= services-25m services-day dlrm-week openb-week

OVER_TIME = go run -ldflags='-s -w' ./test/live $(if $(wildcard $(BENCH_DATA)),--data $(BENCH_DATA)) --boot-delay 30s

.PHONY: bench-bill
bench-bill: ## Simulate TIMELINES, and set each bill beside its baselines and targets
	go build -ldflags='$(LDFLAGS)' -o bin/ ./cmd/mortise
	$(OVER_TIME) --dir bin/bill --bill '$(TIMELINES)'

.PHONY: bench-replay
bench-replay: build ## Replay TIMELINE live in the sandbox and print its bill; services-25m takes 25 minutes
	$(OVER_TIME) --dir bin/replay --replay '$(TIMELINE)'

PRICES ?= commitment spot

.PHONY: bench-prices
bench-prices: ## Simulate services-day with a commitment, and on spot with interruptions; PRICES selects
	go build -ldflags='$(LDFLAGS)' -o bin/ ./cmd/mortise
	$(OVER_TIME) --dir bin/prices --prices '$(PRICES)'

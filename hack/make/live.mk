LATENCY ?= pod hopeless node headroom request surge surge-blind
# Numbers of nodes. Each has 40 pods.
SCALE ?= 50 500

bench: bench-latency bench-scale

.PHONY: bench-latency
bench-latency: build ## Time a pod, a node and a surge against their targets; LATENCY selects
	go run -ldflags='-s -w' ./test/live $(if $(wildcard $(BENCH_DATA)),--data $(BENCH_DATA)) --latency '$(LATENCY)'

.PHONY: bench-scale
bench-scale: build ## Run clusters of SCALE nodes up and down, with times, memory and requests (Linux only)
	go run -ldflags='-s -w' ./test/live --scale '$(SCALE)'

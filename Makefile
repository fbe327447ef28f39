# Go is all that build, demo, test, lint and generate need.

.DEFAULT_GOAL := build
LDFLAGS ?= -s -w
# Every target compiles as a release does, so that they all share one build cache.
export CGO_ENABLED ?= 0
COMPILE_FLAGS := -trimpath -gcflags=all=-dwarf=false
export GOFLAGS := $(filter-out $(COMPILE_FLAGS),$(shell go env GOFLAGS)) $(COMPILE_FLAGS)
# Scenarios mostly wait, so several share a core.
PARALLEL ?= 6

.PHONY: build
build: ## Build the four programs into bin/
	@test -e bin/mortise-sandbox || echo "The first build compiles Kubernetes and the AWS SDK: allow 5 to 20 minutes. Later ones take seconds."
	go build -ldflags='$(LDFLAGS)' -o bin/ ./cmd/...

.PHONY: demo
demo: build ## Watch pods get nodes, and the nodes go, in a sandbox
	@bin/mortise-sandbox demo

# make lint runs go vet, which here would analyse all of Kubernetes a second time. The packages that wait
# longest start first, and the others use the processors meanwhile. Linking and testing are mostly allocation,
# so each process collects its garbage seldom.
.PHONY: test
test: ## Run the unit tests, the scenarios and a short run of faults
	GOGC=400 GOMEMLIMIT=4GiB go test -vet=off -ldflags='-s -w' -timeout=30m -parallel=$(PARALLEL) -p=4 ./test/robustness ./test/scenario ./...

.PHONY: lint
lint: ## Run the linters, go vet among them
	"$$(go -C hack/lint tool -n golangci-lint)" run

.PHONY: generate
generate: ## Rebuild the CRDs, deep copies and clients from api/, the chart's files and docs/reference
	hack/generate.sh
	hack/generate-chart.sh
	hack/generate-docs.sh

.PHONY: verify
verify: ## Fail if generated files are out of date
	hack/verify-generated.sh

# Each benchmark's file in hack/make adds its target to this one.
.PHONY: bench
bench: ## Run the benchmarks

.PHONY: help
help: ## List the targets
	@grep -hE '^[a-z0-9.-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /|/' | awk -F'|' '{printf "%-20s %s\n", $$1, $$2}'

include $(wildcard hack/make/*.mk)

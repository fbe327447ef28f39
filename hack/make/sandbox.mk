SCENARIO = go test -vet=off -ldflags='-s -w' -timeout=60m -count=1 -v ./test/scenario
MAIN_JOB = TestPendingPodsGetNodesAndEmptyNodesGo
BENCH_DATA ?= ../shared/bench

bin/kubernetes-1.34/bin/kube-apiserver:
	micromamba create -y -p $(CURDIR)/bin/kubernetes-1.34 -c conda-forge 'kubernetes-server=1.34'

.PHONY: test-versions
test-versions: bin/kubernetes-1.34/bin/kube-apiserver ## Run the main scenario on kube-apiserver 1.34, and on 1.35 and 1.36 emulated (needs micromamba)
	MORTISE_TEST_KUBERNETES=1.34 MORTISE_TEST_APISERVER=$(CURDIR)/$< $(SCENARIO) -run $(MAIN_JOB)
	MORTISE_TEST_KUBERNETES=1.35 $(SCENARIO) -run $(MAIN_JOB)
	MORTISE_TEST_KUBERNETES=1.36 $(SCENARIO) -run $(MAIN_JOB)
	MORTISE_TEST_KUBERNETES=1.34 go test -vet=off -ldflags='-s -w' -count=1 -v ./test/robustness -run TestTheAPIServerIsUpgraded

# The commit of the last release.
RELEASE ?= fe7811a

.PHONY: test-upgrade
test-upgrade: ## Upgrade a running sandbox from the programs of RELEASE, in the middle of a move (needs git)
	rm -rf bin/last-release && mkdir -p bin/last-release/_source
	git archive $(RELEASE) | tar -x -C bin/last-release/_source
	go -C bin/last-release/_source build -buildvcs=false -ldflags='-s -w' -o .. ./cmd/mortise-scheduler ./cmd/mortise-launcher
	rm -rf bin/last-release/_source
	MORTISE_TEST_RELEASE=$(CURDIR)/bin/last-release $(SCENARIO) -run TestAnUpgradeDrifts

.PHONY: test-surge
test-surge: ## Run three surges of 4,000 pods under each scheduler
	$(SCENARIO) -run TestDaemonsHaveRoomAfterSurges -parallel=1 -surge=4000

.PHONY: test-flood
test-flood: ## Flood the API server for 90 s while both programs hold leases of the default length
	$(SCENARIO) -run TestAFloodOfOtherRequests -flood=90s

bench: bench-live
.PHONY: bench-live
bench-live: build ## Run workloads up and down in a sandbox, with times and costs
	go run -ldflags='-s -w' ./test/live $(if $(wildcard $(BENCH_DATA)),--data $(BENCH_DATA))

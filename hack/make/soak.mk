FAULTS ?= 1000
# The first run's seed. With 0 it is random.
SEED ?= 0
SOAK = go test -vet=off -ldflags='-s -w' -timeout=0 -count=1 -v -parallel=1 ./test/robustness -run TestRandomFaults -faults=$(FAULTS) -seed=$(SEED)

.PHONY: soak
soak: ## Inject FAULTS random faults and check the promises; RACE=1 adds the race detector (needs a C compiler)
ifeq ($(RACE),1)
	CGO_ENABLED=1 go build -race -ldflags='$(LDFLAGS)' -o bin/race/ ./cmd/mortise-scheduler ./cmd/mortise-launcher
	MORTISE_TEST_RACE=$(CURDIR)/bin/race $(SOAK)
else
	$(SOAK)
endif

SOAK_SIM = go test -vet=off -ldflags='-s -w' -timeout=0 -count=1 -v ./plugins/internal/simulation

.PHONY: soak-sim
soak-sim: FAULTS = 100000
soak-sim: ## Play random stories with FAULTS faults in simulation, and check for progress; TRACE=1 prints all of one that fails
	$(SOAK_SIM) -run TestRandomStories -faults=$(FAULTS) -seed=$(SEED) $(if $(TRACE),-trace)

.PHONY: soak-planted
soak-planted: FAULTS = 100000
soak-planted: ## Check that those stories find each of some planted bugs
	$(SOAK_SIM) -run TestTheStoriesFindPlantedBugs -planted -faults=$(FAULTS)

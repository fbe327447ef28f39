# Go's vulnerability database is a Go module too, so any module proxy has it.
VULNDB_VERSION ?= latest
VULNDB = file://$$(go mod download -json golang.org/x/vulndb@$(VULNDB_VERSION) | sed -n 's/.*"Dir": "\(.*\)",/\1/p')/data/osv
SHIPPED ?= $(notdir $(wildcard cmd/*))

# These are a release's programs with their symbols. Without those, one would be blamed for all of each module that it uses.
.PHONY: vulncheck
vulncheck: ## Fail if a program, built as for a release, has a known vulnerability with a fix; SHIPPED selects
	GOTOOLCHAIN=$(RELEASE_GO) go build -o bin/vulncheck/ $(addprefix ./cmd/,$(SHIPPED))
	hack/vulncheck.sh "$(VULNDB)" $(addprefix bin/vulncheck/,$(SHIPPED))

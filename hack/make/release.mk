VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
# Each further architecture or system compiles all of Kubernetes again.
ARCHES ?= amd64 arm64
SYSTEMS ?= linux
# make images pushes there, and the install manifest of make dist pulls from there.
REGISTRY ?=
DIST ?= dist
# What ships is built with a Go that has the security fixes, which the go command fetches. With local, it is your own.
RELEASE_GO ?= go1.27.3

RELEASE_LDFLAGS = $(LDFLAGS) -X github.com/mortise-autoscaler/mortise/internal/version.stamped=$(VERSION)
RELEASE_FLAGS = -version '$(VERSION)' -registry '$(REGISTRY)' -programs bin/release -out '$(DIST)'
IMAGE_PLATFORMS = $(addprefix linux_,$(ARCHES))
DIST_PLATFORMS = $(foreach system,$(SYSTEMS),$(addprefix $(system)_,$(ARCHES)))

# $(call compile,PLATFORMS,PACKAGES)
compile = for platform in $(1); do \
	GOTOOLCHAIN=$(RELEASE_GO) GOOS=$${platform%_*} GOARCH=$${platform\#*_} go build -ldflags='$(RELEASE_LDFLAGS)' -o bin/release/$$platform/ $(2) || exit; done

.PHONY: bin/release/pack
bin/release/pack:
	go -C hack/release build -ldflags='$(LDFLAGS)' -o '$(CURDIR)/$@' .

.PHONY: images
images: bin/release/pack ## Build the two OCI images into dist/images, and push them if REGISTRY is set; ARCHES selects
	$(call compile,$(IMAGE_PLATFORMS),./cmd/mortise-scheduler ./cmd/mortise-launcher)
	$< images $(RELEASE_FLAGS) -platforms '$(IMAGE_PLATFORMS)' mortise-scheduler mortise-launcher

.PHONY: dist
dist: bin/release/pack ## Build archives, the install manifest and their checksums into dist/; ARCHES and SYSTEMS select
	$(call compile,$(DIST_PLATFORMS),./cmd/...)
	$< dist $(RELEASE_FLAGS) -platforms '$(DIST_PLATFORMS)' $(notdir $(wildcard cmd/*))

test: test-pack

.PHONY: test-pack
test-pack:
	go -C hack/release test -vet=off -ldflags='-s -w' .

.PHONY: test-install
test-install: ## Unpack an archive, and go install the last commit; each must plan and run the demo outside the checkout
	$(MAKE) dist ARCHES=$$(go env GOARCH) SYSTEMS=$$(go env GOOS) DIST=bin/release/trial VERSION=v0.0.0-trial
	hack/test-install.sh bin/release/trial v0.0.0-trial

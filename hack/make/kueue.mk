# Kueue is built from a module of its own, so that its dependencies stay out of Mortise's.
bin/kueue/kueue: hack/kueue/go.mod
	go -C hack/kueue build -ldflags='-s -w' -o $(CURDIR)/$@ sigs.k8s.io/kueue/cmd/kueue

.PHONY: test-kueue
test-kueue: bin/kueue/kueue ## Run the manual's example with the real Kueue controller in a sandbox
	MORTISE_TEST_KUEUE=$(CURDIR)/$< MORTISE_TEST_KUEUE_SOURCE=$$(go -C hack/kueue list -f '{{.Module.Dir}}' sigs.k8s.io/kueue/cmd/kueue) \
		$(SCENARIO) -run TestKueue

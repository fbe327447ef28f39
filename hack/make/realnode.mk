# Everything that the test's machines run is in this folder, and their logs are in its run/.
NODE_TOOLS = $(CURDIR)/bin/real-node

$(NODE_TOOLS)/conda/bin/kubelet:
	micromamba create -y -q -p $(NODE_TOOLS)/conda -c conda-forge \
		kubernetes-node=1.34.3 kubernetes-server=1.34.3 kubernetes-client=1.34.3 dbus=1.16.2

$(NODE_TOOLS)/debian/usr/bin/containerd:
	rm -rf $(NODE_TOOLS)/debian && mkdir -p $(NODE_TOOLS)/debian
	cd $(NODE_TOOLS)/debian && apt-get download containerd runc containernetworking-plugins busybox-static && \
		for package in *.deb; do dpkg -x $$package . && rm $$package || exit; done

.PHONY: test-real-node
test-real-node: $(NODE_TOOLS)/conda/bin/kubelet $(NODE_TOOLS)/debian/usr/bin/containerd ## Run the images and a node's life on real kubelets (needs root, Debian 12 and micromamba)
	$(MAKE) images ARCHES=$$(go env GOARCH) DIST=$(NODE_TOOLS)/dist VERSION=v1 REGISTRY=
	go -C hack/nodeadm build -ldflags='-s -w' -o $(NODE_TOOLS)/ github.com/awslabs/amazon-eks-ami/nodeadm/cmd/nodeadm
	go build -ldflags='-s -w' -o $(NODE_TOOLS)/ ./cmd/mortise-sandbox
	MORTISE_TEST_NODE_TOOLS=$(NODE_TOOLS) MORTISE_TEST_PROGRAMS=$(NODE_TOOLS) MORTISE_TEST_LOGS=$(NODE_TOOLS)/run \
		go test -tags=realnode -vet=off -ldflags='-s -w' -count=1 -timeout=30m -v \
		-exec 'unshare --net --pid --fork --kill-child --mount-proc' ./test/realnode

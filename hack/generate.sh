#!/bin/sh
# Rebuilds the deep copies, CRDs and typed clients from api/v1alpha1.
set -eu
cd "$(dirname "$0")/.."

module=github.com/mortise-autoscaler/mortise
client=api/v1alpha1/client
tool() {
	name=$1
	shift
	"$(go -C hack/tools tool -n "$name")" "$@"
}

tool controller-gen object crd paths=./api/v1alpha1 output:crd:dir=manifests/base/crds
tool controller-gen object crd paths=./internal/headroom output:crd:dir=manifests/components/headroom
tool controller-gen object crd paths=./internal/provreq output:crd:dir=manifests/components/requests
tool controller-gen crd:maxDescLen=0 paths=sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1 output:crd:dir=manifests/components/gangs
rm manifests/components/gangs/*_elasticquotas.yaml
[ "${1:-}" != --types-only ] || exit 0

rm -rf $client
tool client-gen --go-header-file /dev/null --clientset-name clientset \
	--input-base $module --input api/v1alpha1 --output-dir $client --output-pkg $module/$client
tool lister-gen --go-header-file /dev/null \
	--output-dir $client/listers --output-pkg $module/$client/listers ./api/v1alpha1
tool informer-gen --go-header-file /dev/null --single-directory \
	--versioned-clientset-package $module/$client/clientset --listers-package $module/$client/listers \
	--output-dir $client/informers --output-pkg $module/$client/informers ./api/v1alpha1

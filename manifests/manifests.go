// Package manifests embeds Mortise's kustomize base, so that the sandbox works
// outside a checkout. It is not part of the supported API.
package manifests

import "embed"

// Files holds the folders base, iam and components/requests. The CustomResourceDefinitions are base/crds/*.yaml, one to a file.
//
//go:embed base iam components/requests
var Files embed.FS

package kube

import (
	"cmp"
	"strings"

	"k8s.io/client-go/discovery"
)

// Version returns the one that the API server behaves as, such as 1.37. A kubelet must not be newer.
func Version(server discovery.ServerVersionInterface) (string, error) {
	info, err := server.ServerVersion()
	if err != nil {
		return "", err
	}
	return cmp.Or(info.EmulationMajor, info.Major) + "." + strings.TrimSuffix(cmp.Or(info.EmulationMinor, info.Minor), "+"), nil
}

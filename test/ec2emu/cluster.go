package ec2emu

import (
	"crypto/ed25519"
	"net/http"
	"slices"
	"time"

	"k8s.io/client-go/util/cert"
)

func (s *Server) clusterARN(name string) string {
	return "arn:aws:eks:" + Region + ":" + AccountID + ":cluster/" + name
}

type clusterJSON struct {
	Name     string `json:"name"`
	ARN      string `json:"arn"`
	Status   string `json:"status"`
	Version  string `json:"version"`
	Endpoint string `json:"endpoint"`
	CA       struct {
		Data []byte `json:"data"`
	} `json:"certificateAuthority"`
	Network struct {
		Family string `json:"ipFamily"`
		IPv4   string `json:"serviceIpv4Cidr,omitempty"`
		IPv6   string `json:"serviceIpv6Cidr,omitempty"`
	} `json:"kubernetesNetworkConfig"`
	VPC struct {
		ID    string `json:"vpcId"`
		Group string `json:"clusterSecurityGroupId"`
	} `json:"resourcesVpcConfig"`
	Access struct {
		Mode string `json:"authenticationMode"`
	} `json:"accessConfig"`
	ZonalShift struct {
		Enabled bool `json:"enabled"`
	} `json:"zonalShiftConfig"`
}

func notFound(format string, args ...any) *apiError {
	return newError(http.StatusNotFound, "ResourceNotFoundException", format, args...)
}

// useCluster authorizes an action of EKS, and checks the cluster's name.
func (s *Server) useCluster(r *request) error {
	err := s.authorize(r, access{action: "eks:" + r.action, resource: s.clusterARN(r.path)})
	if err == nil && r.path != s.config.Cluster.Name {
		return notFound("No cluster found for name: %s.", r.path)
	}
	return err
}

// addAuthority begins a rotation: the cluster's bundle holds both authorities until the old one is deleted.
func (s *Server) addAuthority() error {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	successor, err := cert.NewSelfSignedCACert(cert.Config{CommonName: "kubernetes"}, key)
	if err != nil {
		return err
	}
	encoded, err := cert.EncodeCertificates(successor)
	s.authorities = slices.Concat(s.authorities, encoded)
	return err
}

func (s *Server) describeCluster(r *request) (reply, error) {
	if err := s.useCluster(r); err != nil {
		return nil, err
	}
	cluster := s.config.Cluster
	described := clusterJSON{Name: cluster.Name, ARN: s.clusterARN(cluster.Name), Status: "ACTIVE", Version: s.version, Endpoint: cluster.Endpoint}
	described.CA.Data, described.VPC.ID, described.ZonalShift.Enabled = s.authorities, vpcID, true
	described.VPC.Group, described.Access.Mode = s.groups[0].ID, "API_AND_CONFIG_MAP"
	if s.isIPv6() {
		described.Network.Family, described.Network.IPv6 = "ipv6", cluster.ServiceCIDR
	} else {
		described.Network.Family, described.Network.IPv4 = "ipv4", cluster.ServiceCIDR
	}
	return map[string]clusterJSON{"cluster": described}, nil
}

type shiftJSON struct {
	ID       string `json:"zonalShiftId"`
	Resource string `json:"resourceIdentifier"`
	Status   string `json:"appliedStatus"`
	AwayFrom string `json:"awayFrom"`
	Start    int64  `json:"startTime"`
	Expiry   int64  `json:"expiryTime"`
}

// getManagedResource names zones by id, never by name.
func (s *Server) getManagedResource(r *request) (reply, error) {
	need := access{"arc-zonal-shift:GetManagedResource", "*", map[string]string{"arc-zonal-shift:ResourceIdentifier": r.path}}
	if err := s.authorize(r, need); err != nil {
		return nil, err
	}
	if r.path != s.clusterARN(s.config.Cluster.Name) {
		return nil, notFound("The resource %s is not registered for zonal shift.", r.path)
	}
	weights, shifts := map[string]float64{}, []shiftJSON{}
	for zone, id := range zoneIDs {
		weights[id] = 1
		if zone == s.faults.shiftedZone {
			weights[id] = 0
			shifts = append(shifts, shiftJSON{"shift-" + id, r.path, "APPLIED", id, s.faults.shiftedAt.Unix(), time.Now().Add(time.Hour).Unix()})
		}
	}
	return struct {
		ARN     string             `json:"arn"`
		Weights map[string]float64 `json:"appliedWeights"`
		Shifts  []shiftJSON        `json:"zonalShifts"`
	}{r.path, weights, shifts}, nil
}

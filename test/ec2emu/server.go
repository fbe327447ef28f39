package ec2emu

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mortise-autoscaler/mortise/internal/instance"
)

// Config describes the account.
type Config struct {
	// Catalog is what EC2 sells. When nil, the built-in catalog.
	Catalog []instance.Type
	Cluster Cluster
	// OnLaunch and OnTerminate are called in order, from one goroutine, when an instance
	// starts and when it begins to shut down or stop. They may call the Server, but not Close.
	OnLaunch, OnTerminate func(Instance)
	Quirks                Quirks
	// StackParameters override the parameters of the CloudFormation template whose policy binds callers.
	StackParameters map[string]string
}

// Cluster is what EKS says of the cluster.
type Cluster struct {
	// Name is "sandbox" when empty.
	Name     string
	Endpoint string
	// CA is in PEM.
	CA []byte
	// Version is such as 1.37.
	Version string
	// ServiceCIDR makes the cluster and its subnets IPv6 when it is IPv6.
	ServiceCIDR string
}

// Call is one request that the emulator answered.
type Call struct {
	// Time is when the request arrived.
	Time    time.Time
	Service string
	Action  string
	// ErrorCode is empty unless the call failed as a whole.
	ErrorCode string
	// Params are a form's fields. A JSON request has its Body, and a REST request its Path.
	Params url.Values
}

const (
	maxRequestBytes = 1 << 20
	// maxCalls bounds the log of a sandbox that stays up for days.
	maxCalls = 100_000
)

// Server is a running emulator.
type Server struct {
	config Config
	policy policy
	url    string
	http   *http.Server
	closed context.Context
	stop   context.CancelFunc
	tasks  sync.WaitGroup

	mu sync.Mutex
	account
	faults    faults
	buckets   buckets
	queue     queue
	calls     []Call
	hooks     []func()
	hookAdded chan struct{}
}

// Start serves the account on a loopback port, until Close.
func Start(config Config) (*Server, error) {
	if config.Catalog == nil {
		config.Catalog = instance.Builtin()
	}
	config.Catalog = slices.SortedFunc(slices.Values(config.Catalog), func(a, b instance.Type) int { return strings.Compare(a.Name, b.Name) })
	config.Cluster.Name = cmp.Or(config.Cluster.Name, "sandbox")
	config.Cluster.Version = cmp.Or(config.Cluster.Version, "1.37")
	config.Cluster.ServiceCIDR = cmp.Or(config.Cluster.ServiceCIDR, "172.20.0.0/16")
	config.Quirks = config.Quirks.withDefaults()

	published, err := publishedPolicy(config.Cluster.Name, config.StackParameters)
	if err != nil {
		return nil, fmt.Errorf("reading the launcher's IAM policy: %w", err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("starting the EC2 emulator: %w", err)
	}
	s := &Server{
		config: config, policy: published, url: "http://" + listener.Addr().String(),
		faults: newFaults(), buckets: buckets{}, queue: newQueue(), hookAdded: make(chan struct{}, 1),
	}
	s.openAccount()
	s.closed, s.stop = context.WithCancel(context.Background())
	s.http = &http.Server{Handler: http.HandlerFunc(s.serve), ReadHeaderTimeout: time.Minute}
	s.tasks.Go(func() { _ = s.http.Serve(listener) }) // It ends with Close.
	s.tasks.Go(s.runHooks)
	return s, nil
}

// Close stops the emulator. No hook runs after it returns.
func (s *Server) Close() {
	s.stop()
	_ = s.http.Close() // Nothing can be done about a listener that will not close.
	s.tasks.Wait()
}

// URL is the endpoint of every service.
func (s *Server) URL() string { return s.url }

// Env returns the environment that keeps an AWS SDK to the emulator, and away from the user's own account.
func (s *Server) Env() []string {
	env := []string{
		"AWS_ENDPOINT_URL=" + s.url,
		"AWS_REGION=" + Region,
		"AWS_ACCESS_KEY_ID=sandbox",
		"AWS_SECRET_ACCESS_KEY=sandbox",
		"AWS_SESSION_TOKEN=",
		"AWS_PROFILE=",
		"AWS_DEFAULT_PROFILE=",
		"AWS_CONFIG_FILE=" + os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"AWS_EC2_METADATA_DISABLED=true",
		"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=false",
		"AWS_USE_FIPS_ENDPOINT=false",
		"AWS_USE_DUALSTACK_ENDPOINT=false",
	}
	// A service's own variable would win over the general one.
	for _, service := range []string{"ARC_ZONAL_SHIFT", "EC2", "EKS", "IAM", "KMS", "PRICING", "SAVINGSPLANS",
		"SERVICE_QUOTAS", "SQS", "SSM", "STS"} {
		env = append(env, "AWS_ENDPOINT_URL_"+service+"="+s.url)
	}
	return env
}

// operatorKey signs the calls of a person who may do anything.
const operatorKey = "operator"

// OperatorEnv is Env with an administrator's credentials in place of the launcher's.
func (s *Server) OperatorEnv() []string { return append(s.Env(), "AWS_ACCESS_KEY_ID="+operatorKey) }

// Calls returns the log of calls. A call whose reply is held or lost is in it.
func (s *Server) Calls() []Call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.calls)
}

// request is a call being served. Handlers run with the server's lock held.
type request struct {
	ctx     context.Context
	service string
	action  string
	// form is set for EC2 and IAM, body for the JSON services, and path for the REST ones.
	form *form
	body []byte
	path string
	// member is the last name in a REST path.
	member     string
	query      url.Values
	byOperator bool
}

// reply is a struct that the service's protocol encodes.
type reply any

type handler func(*Server, *request) (reply, error)

var services = map[string]struct {
	protocol protocol
	actions  map[string]handler
}{
	"ec2": {ec2Query{}, map[string]handler{
		"CreateFleet":                   (*Server).createFleet,
		"CreateLaunchTemplate":          (*Server).createLaunchTemplate,
		"DeleteLaunchTemplate":          (*Server).deleteLaunchTemplate,
		"DescribeCapacityReservations":  (*Server).describeCapacityReservations,
		"DescribeImages":                (*Server).describeImages,
		"DescribeInstanceTypeOfferings": (*Server).describeInstanceTypeOfferings,
		"DescribeInstanceTypes":         (*Server).describeInstanceTypes,
		"DescribeInstanceStatus":        (*Server).describeInstanceStatus,
		"DescribeInstances":             (*Server).describeInstances,
		"DescribeLaunchTemplates":       (*Server).describeLaunchTemplates,
		"DescribePlacementGroups":       (*Server).describePlacementGroups,
		"DescribeReservedInstances":     (*Server).describeReservedInstances,
		"DescribeSecurityGroups":        (*Server).describeSecurityGroups,
		"DescribeSpotPriceHistory":      (*Server).describeSpotPriceHistory,
		"DescribeSubnets":               (*Server).describeSubnets,
		"GetEbsDefaultKmsKeyId":         (*Server).getDefaultKey,
		"RunInstances":                  (*Server).runInstances,
		"TerminateInstances":            (*Server).terminateInstances,
	}},
	"iam": {iamQuery{}, map[string]handler{
		"AddRoleToInstanceProfile":      (*Server).addRoleToInstanceProfile,
		"CreateInstanceProfile":         (*Server).createInstanceProfile,
		"DeleteInstanceProfile":         (*Server).deleteInstanceProfile,
		"GetInstanceProfile":            (*Server).getInstanceProfile,
		"GetRole":                       (*Server).getRole,
		"ListInstanceProfiles":          (*Server).listInstanceProfiles,
		"RemoveRoleFromInstanceProfile": (*Server).removeRoleFromInstanceProfile,
		"SimulatePrincipalPolicy":       (*Server).simulatePrincipalPolicy,
	}},
	"sqs": {jsonRPC("1.0"), map[string]handler{
		"DeleteMessageBatch": (*Server).deleteMessageBatch,
		"GetQueueAttributes": (*Server).getQueueAttributes,
		"GetQueueUrl":        (*Server).getQueueURL,
		"ReceiveMessage":     (*Server).receiveMessage,
	}},
	"ssm":           {jsonRPC("1.1"), map[string]handler{"GetParameter": (*Server).getParameter}},
	"pricing":       {jsonRPC("1.1"), map[string]handler{"GetProducts": (*Server).getProducts}},
	"servicequotas": {jsonRPC("1.1"), map[string]handler{"GetServiceQuota": (*Server).getServiceQuota}},
	"kms": {jsonRPC("1.1"), map[string]handler{
		"DescribeKey":  (*Server).describeKey,
		"GetKeyPolicy": (*Server).getKeyPolicy,
		"ListGrants":   (*Server).listGrants,
	}},
	"eks": {restJSON{
		"DescribeAccessEntry":            "/clusters/([^/]+)/access-entries/(.+)",
		"DescribeCluster":                "/clusters/([^/]+)",
		"DescribePodIdentityAssociation": "/clusters/([^/]+)/pod-identity-associations/(.+)",
		"ListPodIdentityAssociations":    "/clusters/([^/]+)/pod-identity-associations",
	}, map[string]handler{
		"DescribeAccessEntry":            (*Server).describeAccessEntry,
		"DescribeCluster":                (*Server).describeCluster,
		"DescribePodIdentityAssociation": (*Server).describePodIdentityAssociation,
		"ListPodIdentityAssociations":    (*Server).listPodIdentityAssociations,
	}},
	"savingsplans": {restPosts{}, map[string]handler{
		"DescribeSavingsPlanRates": (*Server).describeSavingsPlanRates,
		"DescribeSavingsPlans":     (*Server).describeSavingsPlans,
	}},
	"arc-zonal-shift": {
		restJSON{"GetManagedResource": "/managedresources/(.+)"},
		map[string]handler{"GetManagedResource": (*Server).getManagedResource},
	},
}

// One endpoint serves every service, so the signature's scope says which is meant.
var signatureScope = regexp.MustCompile(`Credential=[^/]+/\d{8}/([^/]+)/([^/]+)/aws4_request`)

func (s *Server) serve(w http.ResponseWriter, incoming *http.Request) {
	arrived := time.Now()
	scope := signatureScope.FindStringSubmatch(incoming.Header.Get("Authorization"))
	if scope == nil {
		http.Error(w, "the request is not signed", http.StatusUnauthorized)
		return
	}
	r := &request{ctx: incoming.Context(), service: scope[2]}
	r.byOperator = strings.HasPrefix(scope[0], "Credential="+operatorKey+"/")
	service, ok := services[r.service]
	if !ok {
		http.Error(w, "the emulator has no such service", http.StatusNotFound)
		return
	}
	var err error
	if r.body, err = io.ReadAll(http.MaxBytesReader(w, incoming.Body, maxRequestBytes)); err != nil {
		service.protocol.writeError(w, badRequest("InvalidInput", "The request could not be read: %v", err))
		return
	}
	params := service.protocol.read(incoming, r)
	handle, ok := service.actions[r.action]
	switch {
	case scope[1] != Region:
		handle = refusing(badRequest("AuthFailure", "Credential should be scoped to the region %s.", Region))
	case !ok:
		handle = refusing(badRequest("InvalidAction", "The action %s is not valid for this web service.", r.action))
	}

	answer, failure, lose, hold := s.answer(r, handle, Call{Time: arrived, Service: r.service, Action: r.action, Params: params})
	if hold != nil {
		select {
		case <-hold:
		case <-r.ctx.Done():
		}
	}
	switch {
	case lose:
		panic(http.ErrAbortHandler) // net/http closes the connection, quietly.
	case failure != nil:
		service.protocol.writeError(w, failure)
	default:
		service.protocol.write(w, r.action, answer)
	}
}

func refusing(err *apiError) handler {
	return func(*Server, *request) (reply, error) { return nil, err }
}

// answer carries a call out, and says whether its reply is to be lost, or held until a channel closes.
func (s *Server) answer(r *request, handle handler, call Call) (answer reply, failure *apiError, lose bool, hold <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if failure = cmp.Or(s.faults.refusal(r, call.Params), s.throttle(r)); failure == nil {
		var err error
		answer, err = handle(s, r)
		failure = asAPIError(err)
	}
	if failure == nil {
		lose, hold = s.faults.fateOfReply(r.action)
	} else {
		call.ErrorCode = failure.code
	}
	if len(s.calls) == maxCalls {
		s.calls = slices.Delete(s.calls, 0, maxCalls/2)
	}
	s.calls = append(s.calls, call)
	return answer, failure, lose, hold
}

// later changes the account after a delay.
func (s *Server) later(delay time.Duration, change func()) {
	time.AfterFunc(delay, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.closed.Err() == nil {
			change()
		}
	})
}

func (s *Server) notify(hook func(Instance), m *machine) {
	if hook == nil {
		return
	}
	snapshot := m.snapshot()
	s.hooks = append(s.hooks, func() { hook(snapshot) })
	select {
	case s.hookAdded <- struct{}{}:
	default:
	}
}

func (s *Server) runHooks() {
	for {
		select {
		case <-s.closed.Done():
			return
		case <-s.hookAdded:
		}
		s.mu.Lock()
		hooks := s.hooks
		s.hooks = nil
		s.mu.Unlock()
		for _, hook := range hooks {
			hook()
		}
	}
}

package launcher

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	serveroptions "k8s.io/apiserver/pkg/server/options"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/util/cert"
	cliflag "k8s.io/component-base/cli/flag"
	componentconfig "k8s.io/component-base/config"
	componentoptions "k8s.io/component-base/config/options"
	"k8s.io/component-base/config/validation"
	logsapi "k8s.io/component-base/logs/api/v1"

	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/internal/spotrisk"
	"github.com/mortise-autoscaler/mortise/launcher/internal/app"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
)

const defaultSecurePort = 10260

// clusterNames are those that EKS allows, and dots. The name goes into tags, filters and an IAM path.
var clusterNames = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z._-]{0,99}$`)

type options struct {
	app.Config

	clusterName, endpoint, caFile, serviceCIDR string
	catalogFile, advisorFile                   string
	pricesRisk                                 bool

	kubeconfig string
	qps        float32
	burst      int

	election       componentconfig.LeaderElectionConfiguration
	serving        *serveroptions.SecureServingOptions
	authentication *serveroptions.DelegatingAuthenticationOptions
	authorization  *serveroptions.DelegatingAuthorizationOptions
	logs           *logsapi.LoggingConfiguration
}

func newOptions() *options {
	o := &options{
		election: componentconfig.LeaderElectionConfiguration{
			LeaderElect:       true,
			LeaseDuration:     metav1.Duration{Duration: 15 * time.Second},
			RenewDeadline:     metav1.Duration{Duration: 10 * time.Second},
			RetryPeriod:       metav1.Duration{Duration: 2 * time.Second},
			ResourceLock:      resourcelock.LeasesResourceLock,
			ResourceName:      component,
			ResourceNamespace: "mortise-system",
		},
		serving:        serveroptions.NewSecureServingOptions(),
		authentication: serveroptions.NewDelegatingAuthenticationOptions(),
		authorization:  serveroptions.NewDelegatingAuthorizationOptions(),
		logs:           logsapi.NewLoggingConfiguration(),
	}
	// With no directory, the self-signed certificate stays in memory.
	o.serving.BindPort, o.serving.ServerCert.CertDirectory, o.serving.ServerCert.PairName = defaultSecurePort, "", component
	o.authentication.RemoteKubeConfigFileOptional, o.authentication.TolerateInClusterLookupFailure = true, true
	o.authorization.RemoteKubeConfigFileOptional = true
	return o
}

func (o *options) flags() *cliflag.NamedFlagSets {
	sets := &cliflag.NamedFlagSets{}
	fs := sets.FlagSet("AWS")
	fs.StringVar(&o.clusterName, "cluster-name", "", "The cluster's name in EKS, and in the tags of its instances. It must be unique in the account and region. Required.")
	fs.StringVar(&o.DefaultInstanceProfile, "default-instance-profile", "", "The instance profile of an EC2NodeClass that sets neither role nor instanceProfile.")
	fs.StringVar(&o.InterruptionQueue, "interruption-queue", "", "The name or URL of the SQS queue that gets EC2's warnings. Without it, interrupted nodes are not drained.")
	fs.StringVar(&o.catalogFile, "catalog", "", "A CSV file that replaces the built-in catalog. Its prices are used where AWS quotes none. A type with no price is not offered.")
	fs.BoolVar(&o.pricesRisk, "spot-risk", true, "Learn how often each spot type is interrupted in each zone, so that the scheduler counts that as a cost. Learning needs --interruption-queue.")
	fs.StringVar(&o.advisorFile, "spot-advisor", "", "AWS's spot-advisor-data.json, a file with the interruption rates that learning starts from.")
	fs.DurationVar(&o.RefreshInterval, "refresh-interval", time.Minute, "How often each EC2NodeClass's subnets, groups, images, reservations and zonal shifts are looked up, and EC2's status checks.")
	fs.DurationVar(&o.InstancePollInterval, "instance-poll-interval", 15*time.Second, "How often instances are listed to find those that ended without a warning.")
	fs.DurationVar(&o.LoadBalancerDelay, "load-balancer-delay", 30*time.Second, "How long a draining node keeps its DaemonSet pods, so that load balancers' connections can end. Set it near your target groups' deregistration delay. It applies only in a cluster with LoadBalancer or NodePort Services.")
	fs.DurationVar(&o.SweepInterval, "sweep-interval", time.Minute, "How often to look for instances that no NodeClaim owns.")

	fs = sets.FlagSet("clusters other than EKS")
	fs.StringVar(&o.endpoint, "cluster-endpoint", "", "The API server's URL, as nodes reach it. Outside EKS, set this, --cluster-ca-file and --cluster-service-cidr.")
	fs.StringVar(&o.caFile, "cluster-ca-file", "", "A PEM file with the API server's certificate authority.")
	fs.StringVar(&o.serviceCIDR, "cluster-service-cidr", "", "The address range of Services, such as 10.96.0.0/12.")

	fs = sets.FlagSet("Kubernetes")
	fs.StringVar(&o.kubeconfig, "kubeconfig", "", "The kubeconfig file. When omitted, the pod's service account is used.")
	fs.Float32Var(&o.qps, "kube-api-qps", 300, "The most calls a second to the API server.")
	fs.IntVar(&o.burst, "kube-api-burst", 600, "The most calls to the API server in a burst.")

	componentoptions.BindLeaderElectionFlags(&o.election, sets.FlagSet("leader election"))
	o.serving.AddFlags(sets.FlagSet("secure serving"))
	o.authentication.AddFlags(sets.FlagSet("authentication"))
	o.authorization.AddFlags(sets.FlagSet("authorization"))
	logsapi.AddFlags(o.logs, sets.FlagSet("logs"))
	return sets
}

func (o *options) validate() error {
	var errs []error
	if o.clusterName == "" {
		errs = append(errs, errors.New("--cluster-name is required"))
	} else if !clusterNames.MatchString(o.clusterName) {
		errs = append(errs, fmt.Errorf("--cluster-name %q: use up to 100 letters, digits, dots, hyphens and underscores", o.clusterName))
	}
	if min(o.RefreshInterval, o.InstancePollInterval, o.SweepInterval) < 100*time.Millisecond {
		errs = append(errs, errors.New("--refresh-interval, --instance-poll-interval and --sweep-interval must be at least 100ms"))
	}
	if !o.pricesRisk && o.advisorFile != "" {
		errs = append(errs, errors.New("--spot-advisor would do nothing with --spot-risk=false"))
	}
	if o.LoadBalancerDelay < 0 {
		errs = append(errs, errors.New("--load-balancer-delay must not be negative"))
	}
	if o.qps <= 0 || o.burst <= 0 {
		errs = append(errs, errors.New("--kube-api-qps and --kube-api-burst must be positive"))
	}
	errs = append(errs, validation.ValidateLeaderElectionConfiguration(&o.election, field.NewPath("leaderElection")).ToAggregate())
	errs = append(errs, o.serving.Validate()...)
	errs = append(errs, o.authentication.Validate()...)
	return errors.Join(append(errs, o.authorization.Validate()...)...)
}

// load fills in the parts of the Config that come from files and the environment.
func (o *options) load(ctx context.Context) (err error) {
	if o.Cluster, err = o.givenCluster(); err != nil {
		return err
	}
	if o.KnownTypes, err = instance.ReadCatalogFile(o.catalogFile); err != nil {
		return fmt.Errorf("--catalog: %w", err)
	}
	if o.kubeconfig != "" {
		o.Kube, err = clientcmd.BuildConfigFromFlags("", o.kubeconfig)
	} else if o.Kube, err = rest.InClusterConfig(); err != nil {
		err = fmt.Errorf("outside a pod it is required: %w", err)
	}
	if err != nil {
		return fmt.Errorf("--kubeconfig: %w", err)
	}
	o.Kube.QPS, o.Kube.Burst = o.qps, o.burst
	if o.Cloud, err = cloud.New(ctx, "", o.clusterName); err != nil || !o.pricesRisk {
		return err
	}
	advice, err := spotrisk.ReadAdvisorFile(o.advisorFile, o.Cloud.Region())
	if err != nil {
		return fmt.Errorf("--spot-advisor: %w", err)
	}
	o.SpotHistory = spotrisk.NewHistory(advice)
	return nil
}

// givenCluster returns the cluster that the flags describe, or nil if EKS is to be asked.
func (o *options) givenCluster() (*cloud.EKSCluster, error) {
	if o.endpoint == "" && o.caFile == "" && o.serviceCIDR == "" {
		return nil, nil
	}
	if o.endpoint == "" || o.caFile == "" || o.serviceCIDR == "" {
		return nil, errors.New("give --cluster-endpoint, --cluster-ca-file and --cluster-service-cidr together, or none of them to ask EKS")
	}
	if endpoint, err := url.Parse(o.endpoint); err != nil || endpoint.Scheme != "https" || endpoint.Host == "" {
		return nil, fmt.Errorf("--cluster-endpoint %q: write a URL such as https://10.0.0.1:6443", o.endpoint)
	}
	services, err := netip.ParsePrefix(o.serviceCIDR)
	if err != nil {
		return nil, fmt.Errorf("--cluster-service-cidr %q: write a range such as 10.96.0.0/12", o.serviceCIDR)
	}
	ca, err := os.ReadFile(o.caFile)
	if err == nil {
		ca, err = certificatesIn(ca)
	}
	if err != nil {
		return nil, fmt.Errorf("--cluster-ca-file %s: %w", o.caFile, err)
	}
	return &cloud.EKSCluster{Name: o.clusterName, Endpoint: o.endpoint, CA: ca, ServiceCIDR: services}, nil
}

// certificatesIn keeps only the certificates of a PEM file, so that a key beside them never reaches user data.
func certificatesIn(file []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), file)
	if err != nil {
		return nil, err
	}
	certificates, err := cert.ParseCertsPEM(text)
	if err != nil {
		return nil, err
	}
	return cert.EncodeCertificates(certificates...)
}

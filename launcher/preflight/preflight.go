// Package preflight is mortise preflight. It checks an account and a cluster for all that a first node needs, and can
// take one node through its life. It is not part of the supported API.
package preflight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/api/v1alpha1/client/clientset"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
	"github.com/mortise-autoscaler/mortise/launcher/internal/pricing"
)

const (
	systemNamespace = "mortise-system"
	launcherName    = "mortise-launcher"
)

// Options say what to check.
type Options struct {
	Kube    kubernetes.Interface
	Mortise clientset.Interface
	// Server is the address at which Kube reaches the cluster, and KubectlFlags make kubectl choose that one too.
	Server       string
	KubectlFlags []string
	// Stopped says, for each of Mortise's programs that holds no lease, what is known of it.
	Stopped func(context.Context) ([]string, error)

	// Each of these is read from the launcher's Deployment or service account when it is empty.
	ClusterName, Region, Queue, LauncherRole string
}

// Preflight is one run of the checks.
type Preflight struct {
	Report
	options  Options
	launcher settings
	cloud    *cloud.Client
	classes  []*v1alpha1.EC2NodeClass
	pools    []*v1alpha1.NodePool
	// otherTrial names one that is under way, or was killed.
	otherTrial string

	// eks has only a version for a cluster that EKS does not describe.
	eks   cloud.EKSCluster
	types []cloud.InstanceType
	// running are all the region's instances, and peers those that are nodes of the cluster which Mortise did not launch.
	running, peers []cloud.Instance
	peerIDs        []string
	// instanceOf has the id of each node's instance.
	instanceOf map[string]string
	// roleARN is the launcher's, or "". nodeRoles and queueARN are what it needs rights to.
	roleARN, queueARN string
	nodeRoles         []string
	// blockOf has, by pool, the id of a capacity block that it can use.
	blockOf map[string]string
}

// Run makes every check, and only reads. An error means that it could not tell what to check.
func Run(ctx context.Context, options Options) (*Preflight, error) {
	p := &Preflight{options: options, blockOf: map[string]string{}}
	if err := p.readCluster(ctx); err != nil {
		return nil, err
	}
	var err error
	if p.cloud, err = cloud.New(ctx, p.launcher.region, p.launcher.clusterName); err != nil {
		return nil, err
	}
	p.Cluster, p.Region = p.launcher.clusterName, p.cloud.Region()
	p.add("installation", "", p.checkInstallation(ctx))
	p.add("objects", "", p.checkObjects())
	cluster := p.checkCluster(ctx)
	if p.add("cluster", "", cluster); cluster.Status == Failed || cluster.Status == Unknown {
		return p, ctx.Err()
	}
	p.add("launcher-role", "", p.checkLauncherRole(ctx))
	p.add("queue", "", p.checkQueue(ctx))
	for _, class := range p.classes {
		p.checkClass(ctx, class)
	}
	p.add("rights", "", p.checkRights(ctx))
	p.add("spot-role", "", p.checkSpotRole(ctx))
	for _, pool := range p.pools {
		p.add("quotas", "NodePool "+pool.Name, p.checkQuotas(ctx, pool))
	}
	return p, ctx.Err()
}

func (p *Preflight) readCluster(ctx context.Context) (err error) {
	if p.launcher, err = readSettings(ctx, p.options); err != nil {
		return err
	}
	ours := p.options.Mortise.MortiseV1alpha1()
	classes, classesErr := ours.EC2NodeClasses().List(ctx, metav1.ListOptions{})
	pools, poolsErr := ours.NodePools().List(ctx, metav1.ListOptions{})
	nodes, nodesErr := p.options.Kube.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	// Without the definitions there are no objects, which a check reports.
	if err := errors.Join(kube.IgnoreGone(classesErr), kube.IgnoreGone(poolsErr), nodesErr); err != nil {
		return fmt.Errorf("reading the cluster: %w", err)
	}
	p.classes, p.pools, p.instanceOf = staying(classes.Items), staying(pools.Items), map[string]string{}
	for _, class := range classes.Items {
		p.otherTrial = cmp.Or(p.otherTrial, class.Labels[labelTrial])
	}
	for _, node := range nodes.Items {
		if p.instanceOf[node.Name] = kube.InstanceID(&node); node.Labels[v1alpha1.LabelManaged] == "" {
			p.peerIDs = append(p.peerIDs, p.instanceOf[node.Name])
		}
	}
	return nil
}

// staying leaves out what is being deleted, and what an earlier trial has made.
func staying[T any, P interface {
	*T
	metav1.Object
}](items []T) (objects []P) {
	for i := range items {
		if object := P(&items[i]); object.GetDeletionTimestamp() == nil && object.GetLabels()[labelTrial] == "" {
			objects = append(objects, object)
		}
	}
	return objects
}

// aws and kubectl write commands for the region and the cluster that are being checked.
func (p *Preflight) aws(args ...string) string {
	return command("aws", append(args, "--region", p.Region)...)
}

func (p *Preflight) kubectl(args ...string) string {
	return command("kubectl", slices.Concat(p.options.KubectlFlags, args)...)
}

func (p *Preflight) deployStack() string {
	return p.aws("cloudformation", "deploy", "--stack-name", "mortise-"+p.Cluster, "--template-file",
		"manifests/iam/cloudformation.yaml",
		"--capabilities", "CAPABILITY_IAM", "--parameter-overrides", "ClusterName="+p.Cluster)
}

func (p *Preflight) checkInstallation(ctx context.Context) Check {
	stopped, err := p.options.Stopped(ctx)
	switch {
	case err != nil:
		return unknown(err)
	case len(stopped) == 0:
		return passed("the scheduler and the launcher are running")
	case !p.launcher.isDeployed:
		return failed(p.kubectl("apply", "--server-side", "-k", "manifests/overlays/example"),
			"Mortise is not installed. Put your cluster and images in an overlay as docs/install.md says, and apply it")
	}
	return failed(p.kubectl("-n", systemNamespace, "rollout", "restart", "deployment"), "%s", strings.Join(stopped, " "))
}

func (p *Preflight) checkObjects() Check {
	example := command("env", "CLUSTER="+p.Cluster, "envsubst") + " < manifests/examples/general.yaml | " +
		p.kubectl("apply", "-f", "-")
	switch {
	case len(p.classes) == 0:
		return failed(example, "there is no EC2NodeClass to check. Export NODE_ROLE, and apply a class and a pool")
	case len(p.pools) == 0:
		return warning("", "there is no NodePool, so no quota is checked and no pod gets a node")
	}
	for _, pool := range p.pools {
		if ready := meta.FindStatusCondition(pool.Status.Conditions, v1alpha1.ConditionReady); ready != nil &&
			ready.Status == metav1.ConditionFalse {
			return failed(p.kubectl("edit", "nodepools.mortise.dev", pool.Name), "NodePool %s is not ready: %s", pool.Name, ready.Message)
		}
	}
	if p.otherTrial != "" {
		return warning(p.cleanupCommand(p.otherTrial), "%s is of another preflight. Unless that still runs, remove it", p.otherTrial)
	}
	return passed("the cluster has an EC2NodeClass and a NodePool")
}

// checkCluster also reads what the other checks share. They are not made if it cannot.
func (p *Preflight) checkCluster(ctx context.Context) Check {
	var err error
	if p.launcher.isEKS {
		p.eks, err = p.cloud.Cluster(ctx)
	} else {
		p.eks.Version, err = kube.Version(p.options.Kube.Discovery())
	}
	if failure, ok := errors.AsType[*cloud.Error](err); ok && failure.Code == "ResourceNotFoundException" {
		return failed(p.aws("eks", "list-clusters"),
			"this account has no EKS cluster %s in %s. Check your AWS profile, the region and the name", p.Cluster, p.Region)
	}
	if err == nil {
		p.types, err = pricing.ListTypes(ctx, p.cloud, instance.Builtin())
	}
	if err == nil {
		p.running, err = p.cloud.RunningInstances(ctx)
	}
	if err != nil {
		return unknown(fmt.Errorf("%w. No other check of AWS was made", err))
	}
	p.peers = slices.DeleteFunc(slices.Clone(p.running), func(running cloud.Instance) bool {
		return !slices.Contains(p.peerIDs, running.ID)
	})
	if p.launcher.isEKS && !strings.EqualFold(strings.TrimSuffix(p.options.Server, "/"), p.eks.Endpoint) {
		return warning("", "your kubeconfig reaches %s, and EKS cluster %s is at %s. Unless that is a proxy, they are different clusters",
			p.options.Server, p.Cluster, p.eks.Endpoint)
	}
	return passed("it runs Kubernetes %s", p.eks.Version)
}

package install

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/mortise-autoscaler/mortise/test/manual"
)

const module = "manifests/terraform"

// This needs no Terraform, since the module's files of policies use nothing but ${name}.
func TestTheModulesPoliciesAreTheStacks(t *testing.T) {
	unread, err := fs.Glob(os.DirFS(manual.Path(t, module+"/policies")), "*")
	must(t, err)
	for setup, parameters := range setups {
		roles := strings.Split(cmp.Or(parameters["ExistingNodeRoleArns"], iamPrefix+"role/NodeRole"), ",")
		variables := map[string]string{
			"partition": partition, "dns_suffix": dnsSuffix, "region": region, "account_id": accountID,
			"cluster_name": parameters["ClusterName"], "oidc_provider": parameters["OIDCProvider"],
			"image_parameter_path": cmp.Or(parameters["ImageParameterPath"], "/mortise/"), "queue_arn": queueARN,
			"node_role_arns": `["` + strings.Join(roles, `","`) + `"]`,
			"disk_key_arns":  `["` + parameters["DiskKeyArns"] + `"]`,
			"rule_arns":      `["` + strings.Join([]string{ruleARN, ruleARN, ruleARN}, `","`) + `"]`,
		}
		created, trust := newStack(t, setup), "launcher-trust-pod-identity.yaml"
		if parameters["OIDCProvider"] != "" {
			trust = "launcher-trust-irsa.yaml"
		}
		nodeRole := propertiesOf(t, created, "NodeRole")
		wanted := map[string]document{
			"launcher.yaml":   propertiesOf(t, created, "LauncherPolicy").PolicyDocument,
			trust:             propertiesOf(t, created, "LauncherRole").AssumeRolePolicyDocument,
			"node-trust.yaml": nodeRole.AssumeRolePolicyDocument,
			"queue.yaml":      propertiesOf(t, created, "InterruptionQueuePolicy").PolicyDocument,
		}
		for _, inline := range nodeRole.Policies {
			wanted["node-"+strings.TrimPrefix(inline.PolicyName, "vpc-")+".yaml"] = inline.PolicyDocument
		}
		for _, inline := range propertiesOf(t, created, "LauncherRole").Policies {
			wanted["launcher-"+inline.PolicyName+".yaml"] = inline.PolicyDocument
		}
		for file, want := range wanted {
			var got document
			text := os.Expand(manual.Read(t, module+"/policies/"+file), func(name string) string { return variables[name] })
			must(t, yaml.Unmarshal([]byte(text), &got))
			if diff := gocmp.Diff(want, got); diff != "" || got == "" {
				t.Errorf("With %s, %s differs (-stack +module):\n%s", setup, file, diff)
			}
			unread = slices.DeleteFunc(unread, func(name string) bool { return name == file })
		}
	}
	if len(unread) > 0 {
		t.Errorf("The stack has nothing like %q", unread)
	}
}

func TestTheModulesEventsAreTheStacks(t *testing.T) {
	var patterns map[string]document
	must(t, yaml.Unmarshal([]byte(manual.Read(t, module+"/events.yaml")), &patterns))
	var want []document
	created := newStack(t, "defaults")
	for name, kind := range created.Types() {
		if kind == "AWS::Events::Rule" {
			want = append(want, propertiesOf(t, created, name).EventPattern)
		}
	}
	slices.Sort(want)
	if diff := gocmp.Diff(want, slices.Sorted(maps.Values(patterns))); diff != "" {
		t.Errorf("The patterns differ (-stack +module):\n%s", diff)
	}
}

// stateResource is one of a Terraform state.
type stateResource struct {
	Mode, Type string
	Index      json.RawMessage
	Values     struct {
		Name, Arn, Role, Rule, Namespace, Type string
		Policy                                 document
		AssumeRolePolicy                       document `json:"assume_role_policy"`
		EventPattern                           document `json:"event_pattern"`
		PolicyARN                              string   `json:"policy_arn"`
		ClusterName                            string   `json:"cluster_name"`
		ServiceAccount                         string   `json:"service_account"`
		RoleARN                                string   `json:"role_arn"`
		PrincipalARN                           string   `json:"principal_arn"`
		QueueURL                               string   `json:"queue_url"`
		Retention                              int      `json:"message_retention_seconds"`
		IsEncrypted                            bool     `json:"sqs_managed_sse_enabled"`
	}
}

func factsOfState(t *testing.T, resources []stateResource) (f facts) {
	t.Helper()
	resources = slices.DeleteFunc(resources, func(r stateResource) bool { return r.Mode == "data" })
	for _, r := range resources {
		switch v := r.Values; r.Type {
		case "aws_iam_policy":
			f.add(factPolicy, v.Arn, v.Policy)
		case "aws_iam_role":
			f.add(factTrust, v.Name, v.AssumeRolePolicy)
		case "aws_iam_role_policy_attachment":
			f.add(factAttached, v.Role, v.PolicyARN)
		case "aws_iam_role_policy":
			f.add(factInline, v.Role, v.Policy)
		case "aws_eks_pod_identity_association":
			f.add(factIdentity, v.ClusterName, v.Namespace, v.ServiceAccount, v.RoleARN)
		case "aws_eks_access_entry":
			f.add(factAccess, v.ClusterName, v.PrincipalARN, v.Type)
		case "aws_sqs_queue":
			f.add(factQueue, v.Name, v.Retention, v.IsEncrypted)
		case "aws_sqs_queue_policy":
			f.add(factSenders, v.QueueURL, v.Policy)
		case "aws_cloudwatch_event_rule":
			for _, target := range resources {
				// The mock gives all three rules one name.
				if target.Values.Rule == v.Name && bytes.Equal(target.Index, r.Index) {
					f.add(factRule, target.Values.Arn, v.EventPattern)
				}
			}
		case "aws_cloudwatch_event_target":
		default:
			t.Errorf("The module has a %s, which this test cannot compare", r.Type)
		}
	}
	return f
}

// The real provider checks the module, and a mock of it stands in for AWS.
func TestTheModuleCreatesWhatTheStackDoes(t *testing.T) {
	prefix := os.Getenv("MORTISE_TEST_TOFU")
	if prefix == "" {
		t.Skip("make test-terraform installs OpenTofu and the AWS provider for this test")
	}
	dir := t.TempDir()
	must(t, errors.Join(os.CopyFS(dir, os.DirFS(manual.Path(t, module))), os.CopyFS(dir, os.DirFS("testdata/terraform"))))
	tofu := func(args ...string) ([]byte, error) {
		command := exec.CommandContext(t.Context(), filepath.Join(prefix, "bin/tofu"), args...)
		command.Dir, command.Stderr = dir, t.Output()
		command.Env = []string{"HOME=" + t.TempDir(), "AWS_EC2_METADATA_DISABLED=true"}
		return command.Output()
	}
	for _, args := range [][]string{{"fmt", "-check"}, {"init", "-plugin-dir=" + prefix + "/plugins"}, {"validate"}} {
		if output, err := tofu(args...); err != nil {
			t.Fatalf("tofu %s: %v\n%s", args[0], err, output)
		}
	}

	output, err := tofu("test", "-verbose", "-json")
	if err != nil {
		t.Errorf("tofu test: %v", err)
	}
	compared := 0
	for lines := json.NewDecoder(bytes.NewReader(output)); ; {
		var line struct {
			Run        string `json:"@testrun"`
			Diagnostic *struct{ Summary, Detail string }
			State      *struct {
				Values struct {
					Module struct{ Resources []stateResource } `json:"root_module"`
				}
			} `json:"test_state"`
		}
		err := lines.Decode(&line)
		if errors.Is(err, io.EOF) {
			break
		}
		must(t, err)
		if line.Diagnostic != nil {
			t.Errorf("%s: %s: %s", line.Run, line.Diagnostic.Summary, line.Diagnostic.Detail)
		}
		if line.State != nil {
			compared++
			want, got := factsOfStack(t, newStack(t, line.Run)), factsOfState(t, line.State.Values.Module.Resources)
			if diff := gocmp.Diff(want, got); diff != "" {
				t.Errorf("%s differs (-stack +module):\n%s", line.Run, diff)
			}
		}
	}
	if compared != len(setups) {
		t.Errorf("Compared %d setups, want %d", compared, len(setups))
	}
}

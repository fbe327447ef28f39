package commands

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/common/model"
	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/cmd/mortise/internal/record"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/internal/timeline"
)

type recordOptions struct {
	connection            inventory.Connection
	duration, since       model.Duration
	prometheus, tokenFile string
	labels                map[string]string
}

func newRecord() *cobra.Command {
	o := recordOptions{since: model.Duration(24 * time.Hour)}
	command := &cobra.Command{
		Use:   "record",
		Short: "Write a cluster's workloads over time to standard output, as a timeline for simulate",
		Example: `  # Watch any cluster until Ctrl-C. It only reads
  mortise record --context prod > day.csv

  # Or take the last week from the series of kube-state-metrics
  mortise record --prometheus http://localhost:9090 --since 7d > week.csv`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := o.check(command); err != nil {
				return err
			}
			source := o.watch
			if command.Flags().Changed("prometheus") {
				source = o.query
			}
			summary, err := source(command)
			if summary == nil {
				return err
			}
			if err == nil && summary.Rows == 0 {
				return errors.New("there was no pod to record, daemons aside")
			}
			return errors.Join(printing.Format("").Write(command.ErrOrStderr(), summary), err)
		},
	}
	flags := command.Flags()
	o.connection.AddFlags(flags)
	flags.Var(&o.duration, "duration", "Stop watching after this long, such as 90m or 7d. When omitted, at Ctrl-C")
	flags.StringVar(&o.prometheus, "prometheus", "", "Read the past from the Prometheus at this URL, instead of watching a cluster")
	flags.Var(&o.since, "since", "How far back to read from Prometheus, such as 12h or 7d")
	flags.StringVar(&o.tokenFile, "token-file", "", "A file with a bearer token for Prometheus")
	flags.StringToStringVar(&o.labels, "label", nil, "Read only Prometheus' series with this label, such as cluster=prod")
	return command
}

// check refuses flags that would do nothing.
func (o *recordOptions) check(command *cobra.Command) error {
	idle, why := []string{"since", "token-file", "label"}, "needs --prometheus"
	if command.Flags().Changed("prometheus") {
		idle, why = []string{"duration", "kubeconfig", "context", "request-timeout"}, "is for watching a cluster, so it does not go with --prometheus"
	}
	for _, name := range idle {
		if command.Flags().Changed(name) {
			return fmt.Errorf("--%s %s", name, why)
		}
	}
	longest := model.Duration(timeline.MaxLength)
	if o.since < model.Duration(time.Minute) || o.since > longest {
		return fmt.Errorf("--since %s: use from 1m to %s", o.since, longest)
	}
	if o.duration > longest {
		return fmt.Errorf("--duration %s: use at most %s", o.duration, longest)
	}
	return nil
}

func (o *recordOptions) watch(command *cobra.Command) (*record.Summary, error) {
	client, err := o.connection.Connect()
	if err != nil {
		return nil, err
	}
	if err := record.CheckAccess(command.Context(), client.Kube); err != nil {
		return nil, err
	}
	// The request timeout would end every watch, and a large cluster's first list.
	config := rest.CopyConfig(client.Config)
	config.Timeout, config.ContentType = 0, runtime.ContentTypeProtobuf
	kube, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	ctx, stop := signal.NotifyContext(klog.NewContext(command.Context(), logr.Discard()), os.Interrupt, syscall.SIGTERM)
	defer stop()
	tell := func(news string) { command.PrintErrln(printing.Safe(news)) }
	watcher := record.ClusterWatcher{Kube: kube, Length: time.Duration(o.duration), Tell: tell}
	return watcher.Record(ctx, command.OutOrStdout())
}

func (o *recordOptions) query(command *cobra.Command) (*record.Summary, error) {
	var token []byte
	if o.tokenFile != "" {
		text, err := os.ReadFile(o.tokenFile)
		if err == nil {
			token, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), text)
		}
		if err != nil {
			return nil, fmt.Errorf("--token-file: %w", err)
		}
		if len(strings.Fields(string(token))) != 1 {
			return nil, fmt.Errorf("--token-file %s: it must hold the token and nothing else", o.tokenFile)
		}
	}
	server, err := record.NewPrometheus(o.prometheus, strings.TrimSpace(string(token)), o.labels)
	if err != nil {
		return nil, err
	}
	const reading = "Reading from Prometheus"
	progress := printing.StartProgress(command.ErrOrStderr(), reading)
	defer progress.Stop()
	now := time.Now()
	return server.Record(command.Context(), command.OutOrStdout(), now.Add(-time.Duration(o.since)), now, func(share float64) {
		progress.Step(fmt.Sprintf("%s, %.0f%%", reading, 100*share))
	})
}

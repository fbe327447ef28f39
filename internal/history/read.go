package history

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/pager"
)

// Pods returns the last step of each pod that has lately left a node, or begun to, oldest first. The namespace may be
// "" for all.
func Pods(ctx context.Context, client kubernetes.Interface, namespace string) ([]PodRecord, error) {
	last := map[types.UID]PodRecord{}
	err := each(ctx, client, namespace, subjectPod, func(event *corev1.Event, record PodRecord) {
		// Whoever may write events in one namespace does not speak for another.
		if record.Namespace != event.Namespace {
			return
		}
		known, isKnown := last[record.UID]
		if !isKnown || known.Action == ReasonSuccessorStarted && !record.Time.Before(&known.Time) {
			last[record.UID] = record
		}
	})
	return slices.SortedFunc(maps.Values(last), func(a, b PodRecord) int {
		return cmp.Or(a.Time.Compare(b.Time.Time), cmp.Compare(a.Pod, b.Pod))
	}), err
}

// Nodes returns the recent purchases and removals, oldest first.
func Nodes(ctx context.Context, client kubernetes.Interface) (records []NodeRecord, _ error) {
	err := each(ctx, client, metav1.NamespaceDefault, subjectNode, func(_ *corev1.Event, record NodeRecord) {
		records = append(records, record)
	})
	slices.SortFunc(records, func(a, b NodeRecord) int {
		return cmp.Or(a.Time.Compare(b.Time.Time), cmp.Compare(a.Action, b.Action), cmp.Compare(a.NodeClaim, b.NodeClaim))
	})
	return records, err
}

// each passes over a record that it cannot read, which Mortise did not write.
func each[Record PodRecord | NodeRecord](
	ctx context.Context, client kubernetes.Interface, namespace, subject string, visit func(*corev1.Event, Record),
) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return client.CoreV1().Events(namespace).List(ctx, options)
	})
	err := pages.EachListItem(ctx, metav1.ListOptions{LabelSelector: labelSubject + "=" + subject}, func(item runtime.Object) error {
		var record Record
		if event := item.(*corev1.Event); json.Unmarshal([]byte(event.Annotations[annotationRecord]), &record) == nil {
			visit(event, record)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("listing events: %w", err)
	}
	return nil
}

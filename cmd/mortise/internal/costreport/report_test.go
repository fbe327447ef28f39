package costreport

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kubefake "k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	mortisefake "github.com/mortise-autoscaler/mortise/api/v1alpha1/client/clientset/fake"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/printing"
)

func cpu(milli int) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: *resource.NewMilliQuantity(int64(milli), resource.DecimalSI)}
}

func node(name, instanceType string, capacityType v1alpha1.CapacityType) *corev1.Node {
	labels := map[string]string{
		corev1.LabelInstanceTypeStable: instanceType, corev1.LabelTopologyZone: "us-east-1a", v1alpha1.LabelCapacityType: string(capacityType),
	}
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}, Status: corev1.NodeStatus{Allocatable: cpu(1930)}}
}

func randomObjects(random *rand.Rand) *inventory.Objects {
	objects := &inventory.Objects{Commitments: []*v1alpha1.Commitment{{Spec: v1alpha1.CommitmentSpec{HourlyListCost: 1_234_567}}}}
	for i := range 40 {
		n := node(fmt.Sprint("node-", i), []string{"t3.nano", "c5.large", "p4d.24xlarge"}[random.IntN(3)], []v1alpha1.CapacityType{"spot", "on-demand"}[i%2])
		objects.Nodes = append(objects.Nodes, n)
		for range random.IntN(10) {
			objects.Pods = append(objects.Pods, &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Namespace: fmt.Sprint("team-", random.IntN(100))},
				Spec: corev1.PodSpec{
					NodeName: n.Name, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: cpu(random.IntN(300))}}},
				},
			})
		}
	}
	return objects
}

// expectSum adds up decimals as they are written.
func expectSum(t *testing.T, what string, cells []string, total string) {
	t.Helper()
	parse := func(text string) *big.Rat {
		number, ok := new(big.Rat).SetString(strings.NewReplacer("$", "", ",", "").Replace(text))
		if !ok {
			t.Fatalf("%s has %q", what, text)
		}
		return number
	}
	sum := new(big.Rat)
	for _, cell := range cells {
		sum.Add(sum, parse(cell))
	}
	if sum.Cmp(parse(total)) != 0 || sum.Sign() == 0 {
		t.Errorf("%s adds up to %s, and its total is %s", what, sum.FloatString(8), total)
	}
}

func column[Row any](rows []Row, cell func(Row) string) (cells []string) {
	for _, row := range rows {
		cells = append(cells, cell(row))
	}
	return cells
}

func TestEveryColumnAddsUpAsItIsWritten(t *testing.T) {
	for seed := range uint64(20) {
		report := New(randomObjects(rand.New(rand.NewPCG(seed, 0))), nil, ByNamespace, time.Time{})
		var table, asJSON, asCSV bytes.Buffer
		err := errors.Join(printing.Format("").Write(&table, report), printing.Format("json").Write(&asJSON, report), report.WriteCSV(&asCSV))
		var totals map[string]json.RawMessage
		var rows []map[string]json.RawMessage
		records, badCSV := csv.NewReader(&asCSV).ReadAll()
		if err := errors.Join(err, badCSV, json.Unmarshal(asJSON.Bytes(), &totals), json.Unmarshal(totals["rows"], &rows)); err != nil {
			t.Fatal(err)
		}
		for i, field := range []string{"pods", "hourlyCost", "monthlyCost", "spotHourlyCost", "coveredHourlyCost", "coveredMonthlyCost"} {
			total := string(totals[field])
			expectSum(t, field, column(rows, func(row map[string]json.RawMessage) string { return string(row[field]) }), total)
			expectSum(t, records[0][i+2], column(records[1:], func(record []string) string { return record[i+2] }), total)
		}
		lines := strings.Split(strings.Split(table.String(), "\n\n")[1], "\n")[1:]
		for _, at := range []int{1, 2, 3, 5, 6} {
			cells := column(lines, func(line string) string { return strings.Fields(line)[at] })
			expectSum(t, fmt.Sprint("the table's column ", at), cells[:len(cells)-1], cells[len(cells)-1])
		}
	}
}

func TestALiveClusterNeedsNoMortise(t *testing.T) {
	for name, c := range map[string]struct {
		answer   error
		warnings int
		fails    bool
	}{
		"not installed": {answer: apierrors.NewNotFound(schema.GroupResource{}, "")},
		"forbidden":     {answer: apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no role")), warnings: 1},
		"broken":        {answer: apierrors.NewServiceUnavailable("down"), fails: true},
	} {
		ours := mortisefake.NewSimpleClientset()
		ours.PrependReactor("list", "*", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, c.answer })
		client := &inventory.Client{Kube: kubefake.NewSimpleClientset(node("a", "m5.large", "on-demand")), Mortise: ours}
		objects, err := ReadCluster(t.Context(), client, ByPool)
		if (err != nil) != c.fails {
			t.Fatalf("%s: got the error %v", name, err)
		}
		if err == nil {
			if r := New(objects, nil, ByPool, time.Time{}); *r.HourlyCost != 0.096 || len(r.Warnings) != c.warnings {
				t.Errorf("%s: got $%v and %q", name, *r.HourlyCost, r.Warnings)
			}
		}
	}
}

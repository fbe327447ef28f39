package preflight

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/launchertest"
)

var aQuarter = TrialOptions{Namespace: "default", Image: "pause", MaxCost: 250_000, Timeout: 15 * time.Minute}

func (w *world) plan() *Trial {
	w.Helper()
	trial, err := w.run().PlanTrial(aQuarter)
	w.must(err)
	trial.poll, trial.Checks = time.Millisecond, nil
	return trial
}

func TestATrialCannotSpendMoreThanItsCapOrKeepADisk(t *testing.T) {
	w := newWorld(t, nil)
	w.class.Spec.Overlays = []v1alpha1.Overlay{{Name: "free"}}
	w.class.Spec.BlockDeviceMappings = []v1alpha1.BlockDeviceMapping{{DeviceName: "/dev/xvda",
		EBS: v1alpha1.EBS{DeleteOnTermination: new(false)}}}
	trial := w.plan()
	limits := trial.pool.Spec.Limits
	hourly, nodes := limits[v1alpha1.ResourceHourlyCost], limits[v1alpha1.ResourceNodes]
	// Twenty minutes, at a price that has risen by a quarter.
	if most := hourly.AsApproximateFloat64() * 1.25 / 3; most > 0.2500001 || most < 0.24 || nodes.Value() != 1 ||
		trial.pool.Spec.NodeCost == 0 {
		t.Errorf("The pool is %+v", trial.pool.Spec)
	}
	if spec := trial.class.Spec; len(spec.Overlays) > 0 || !*spec.BlockDeviceMappings[0].EBS.DeleteOnTermination {
		t.Errorf("The class is %+v", spec)
	}

	trial.classes[0].Spec.BlockDeviceMappings[0].EBS.VolumeSize = new(resource.MustParse("16Ti"))
	if _, err := trial.PlanTrial(aQuarter); err == nil || !strings.Contains(err.Error(), "--max-cost") {
		t.Errorf("A dear disk gave %v", err)
	}
}

func TestATrialThatIsRefusedHalfwayRemovesWhatItMade(t *testing.T) {
	w := newWorld(t, nil)
	trial := w.plan()
	w.mortise.PrependReactor("create", "nodepools", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, errors.New("a webhook says no")
	})
	trial.Run(t.Context(), func(string) {})
	classes, err := w.mortise.MortiseV1alpha1().EC2NodeClasses().List(t.Context(), metav1.ListOptions{})
	w.must(err)
	if got := notPassed(trial.Preflight); len(got) != 1 || got[0].Message != "a webhook says no" || len(classes.Items) != 1 {
		t.Errorf("Got %+v, and %d classes are left", got, len(classes.Items))
	}
}

func TestAnInterruptedTrialEndsItsInstanceThoughTheLauncherIsDown(t *testing.T) {
	w := newWorld(t, nil)
	trial := w.plan()
	trial.patience = 0
	tags := trial.cloud.OwnerTags()
	launchertest.Instance(t, w.account, tags)
	tags[cloud.TagNodePool] = trial.name
	ours := launchertest.Instance(t, w.account, tags)
	// The pool stays, as a finalizer would keep it, until the instance has ended.
	w.mortise.PrependReactor("delete", "nodepools", func(clienttesting.Action) (bool, runtime.Object, error) {
		return w.account.Instances()[2].EndedAt.IsZero(), nil, nil
	})
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	w.mortise.PrependReactor("create", "nodepools", func(clienttesting.Action) (bool, runtime.Object, error) {
		interrupt()
		return false, nil, nil
	})
	trial.Run(ctx, func(string) {})
	for _, instance := range w.account.Instances() {
		if instance.EndedAt.IsZero() == (instance.ID == ours) {
			t.Errorf("%s is %s, and the trial's is %s", instance.ID, instance.State, ours)
		}
	}
	if got := notPassed(trial.Preflight); len(got) != 2 || got[0].Message != "interrupted" ||
		!strings.Contains(got[1].Message, "did not terminate "+ours) {
		t.Errorf("Got %+v", got)
	}
}

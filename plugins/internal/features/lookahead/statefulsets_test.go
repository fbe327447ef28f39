package lookahead

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	st "k8s.io/kubernetes/pkg/scheduler/testing"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

func TestHowFarAnOrderedStatefulSetIsForeseen(t *testing.T) {
	set := &appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Replicas: new(int32(100))}}
	for name, tc := range map[string]struct {
		// The first pod took pace to become Ready. The second was created at the end of that.
		pace, after          time.Duration
		isStarted, isRefused bool
		want                 int
	}{
		"quick pods":                        {pace: time.Second, want: 20},
		"slow pods":                         {pace: 2 * time.Minute, want: 2},
		"pods that are slower than a node":  {pace: 10 * time.Minute},
		"while the newest waits for a node": {pace: time.Minute, after: 4 * time.Minute, want: 5},
		"but not for ever":                  {pace: time.Minute, after: time.Hour},
		"nor if it can get none":            {pace: time.Minute, isRefused: true},
		"while the newest starts":           {pace: time.Minute, after: 2 * time.Minute, isStarted: true, want: 5},
		"but not if it never gets Ready":    {pace: time.Minute, after: 3 * time.Minute, isStarted: true},
	} {
		pods := twoPods("StatefulSet")
		pods[0].Status = corev1.PodStatus{StartTime: &metav1.Time{Time: now.Add(-tc.pace)}, Conditions: []corev1.PodCondition{
			{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(now)},
		}}
		if tc.isStarted {
			pods[1].Status.StartTime = &metav1.Time{Time: now}
		}
		if tc.isRefused {
			pods[1].Status.Conditions = []corev1.PodCondition{{Type: v1alpha1.PodConditionNodePlanned, Status: corev1.ConditionFalse}}
		}
		if got := len(forecast(t, now.Add(tc.after), set).Pods(pods)); got != tc.want {
			t.Errorf("%s: foresaw %d pods, want %d", name, got, tc.want)
		}
	}
}

func TestAQuotaOnStorageHoldsBackOnlyNewClaims(t *testing.T) {
	template := st.MakePersistentVolumeClaim().Name("data").Resources(corev1.VolumeResourceRequirements{
		Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("10Gi")},
	}).Obj()
	set := &appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{
		Replicas: new(int32(10)), PodManagementPolicy: appsv1.ParallelPodManagement,
		VolumeClaimTemplates: []corev1.PersistentVolumeClaim{*template},
	}}
	class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{
		Name: "gp3", Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"},
	}}
	limit := corev1.ResourceList{"gp3.storageclass.storage.k8s.io/requests.storage": resource.MustParse("25Gi")}
	quota := &corev1.ResourceQuota{ObjectMeta: meta, Spec: corev1.ResourceQuotaSpec{Hard: limit}, Status: corev1.ResourceQuotaStatus{Hard: limit}}
	existing := twoPods("StatefulSet")
	existing[1].Spec.Volumes = []corev1.Volume{{Name: "data"}}
	retained := st.MakePersistentVolumeClaim().Namespace("shop").Name("data-web-2").Obj()
	if got := len(forecast(t, now, set, class, quota, retained).Pods(existing)); got != 3 {
		t.Errorf("foresaw %d pods, want the one with a claim and two more", got)
	}
}

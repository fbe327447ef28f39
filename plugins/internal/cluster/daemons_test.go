package cluster

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
)

func TestAPlanKnowsTheDaemonPodThatWasJustAdmitted(t *testing.T) {
	sized := func(cpu string) corev1.PodSpec {
		return corev1.PodSpec{Containers: []corev1.Container{{
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}},
		}}}
	}
	c := &Cluster{Config: Config{Informers: informers.NewSharedInformerFactory(nil, 0)}}
	c.Pools = newStore[*v1alpha1.NodePool](cache.NewStore(cache.MetaNamespaceKeyFunc))
	c.daemons, c.pods = &daemonTracker{cluster: c}, cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{
		indexDaemon: podIndex(func(pod *corev1.Pod) (string, bool) { return daemons.Of(pod), true }),
	})
	set := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "mesh"}}
	set.Spec.Template.Spec = sized("100m")
	if err := c.Informers.Apps().V1().DaemonSets().Informer().GetStore().Add(set); err != nil {
		t.Fatal(err)
	}
	view := &View{cluster: c, Daemons: c.Daemons(klog.Background())}

	owner := metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))
	admitted := &corev1.Pod{Spec: sized("600m")}
	admitted.Namespace, admitted.Name, admitted.OwnerReferences = "default", "mesh-1", []metav1.OwnerReference{*owner}
	if err := c.pods.Add(admitted); err != nil {
		t.Fatal(err)
	}
	c.daemons.observationsChanged()

	planned := view.Snapshot().Daemons
	if len(planned) != 1 {
		t.Fatalf("%d daemons, want 1", len(planned))
	}
	if got := planned[0].Pod.Spec.Containers[0].Resources.Requests.Cpu().String(); got != "600m" {
		t.Errorf("the daemon is planned with %s, want 600m", got)
	}
}

package simulation

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/headroom"
)

// maxApps keeps a cluster small.
const maxApps = 6

func act(text string, do func(*world)) step {
	return step{text: text, do: func(w *world, _ []trait) { do(w) }}
}

func (a *author) createPool(name string) step {
	return step{text: "create the pool " + name, traits: a.traits(a.poolTraits), do: func(w *world, traits []trait) {
		w.createPool(name, traits)
	}}
}

func (a *author) createApp() step {
	if len(a.apps) == maxApps {
		return a.scale()
	}
	name, replicas := fmt.Sprint("app", len(a.apps)), 1+a.Int32N(5)
	spec := appSpec{name: name, replicas: replicas, milliCPU: pick[int64](a, 400, 800, 1500, 3000, 3000, 6000)}
	a.apps = append(a.apps, name)
	kind := "Deployment"
	switch a.IntN(8) {
	case 0, 1:
		spec.firstZone = new(a.IntN(len(zones)))
		kind = fmt.Sprintf("StatefulSet, with volumes from %s on,", zones[*spec.firstZone])
	case 2, 3:
		spec.completions, spec.runs = int(replicas)+a.IntN(4), pick[time.Duration](a, 1, 4)*time.Minute
		kind = fmt.Sprintf("Job, of %d completions that take %s,", spec.completions, spec.runs)
	case 4:
		spec.completions, spec.runs, spec.milliCPU, spec.replicas = endless, 100*time.Second, 800, 12
		kind = "stream of Jobs"
	}
	text := fmt.Sprintf("create the %s %s: %d pods of %dm", kind, name, spec.replicas, spec.milliCPU)
	return step{text: text, traits: a.traits(a.appTraits), do: func(w *world, traits []trait) { w.createApp(spec, traits) }}
}

func (a *author) onApp(verb string, do func(*world, *app)) step {
	name := pick(a, a.apps...)
	return act(fmt.Sprintf(verb, name), func(w *world) {
		if found := w.apps[name]; found != nil {
			do(w, found)
		}
	})
}

func (a *author) scale() step {
	replicas := a.Int32N(7)
	return a.onApp(fmt.Sprintf("scale %%s to %d", replicas), func(w *world, each *app) { w.scale(each, replicas) })
}

// onNode takes the nth of the claims that pass a test, going round.
func (a *author) onNode(verb string, test func(*v1alpha1.NodeClaim) bool, do func(*world, *v1alpha1.NodeClaim)) step {
	nth := a.IntN(6)
	return act(fmt.Sprintf(verb, fmt.Sprint("node ", nth)), func(w *world) {
		claims := slices.DeleteFunc(w.Claims.All(), func(claim *v1alpha1.NodeClaim) bool { return !test(claim) })
		if len(claims) == 0 {
			w.missed++
			return
		}
		do(w, claims[nth%len(claims)])
	})
}

func (a *author) editPool(traits ...trait) step {
	name := pick(a, poolNames[0], poolNames[0], poolNames[1])
	return step{text: "edit the pool " + name, traits: traits, do: func(w *world, traits []trait) { w.editPool(name, traits) }}
}

// capPool leaves a pool no more than it has. Progress is hardest where a limit binds, which a random one seldom does.
func (a *author) capPool() step {
	name, limited := pick(a, poolNames[0], poolNames[0], poolNames[1]), pick(a, v1alpha1.ResourceNodes, corev1.ResourceCPU)
	return act(fmt.Sprintf("limit the pool %s to the %s that it has", name, limited), func(w *world) {
		if used := usageOfAll(w.claimsOf(name)).of(limited); used > 0 {
			w.editPool(name, []trait{limit(limited, int(used))})
		}
	})
}

// edits are what operators do.
var edits = []func(*author) step{
	(*author).createApp, (*author).createApp, (*author).scale, (*author).capPool,
	func(a *author) step {
		limited := pick(a, limit(v1alpha1.ResourceNodes, 2+a.IntN(4)), limit(corev1.ResourceCPU, pick(a, 8, 16, 24)))
		return act("restart the scheduler with "+limited.text+" in all pools", func(w *world) { w.limitAllPools(limited) })
	},
	func(a *author) step { return a.onApp("delete %s", (*world).deleteApp) },
	func(a *author) step { return a.onApp("roll out %s", (*world).rollOut) },
	func(a *author) step { return a.createPool(pick(a, poolNames...)) },
	func(a *author) step { return a.editPool(pick(a, a.poolTraits...)(a)) },
	func(a *author) step { return a.editPool(limit(corev1.ResourceCPU, 8+a.IntN(40))) },
	func(a *author) step {
		value := fmt.Sprint(a.IntN(100))
		return a.editPool(trait{text: "labelled " + value, mayMend: true, pool: func(p *v1alpha1.NodePoolSpec) {
			p.Template.Metadata.Labels = map[string]string{"release": value}
		}})
	},
	func(a *author) step {
		name := pick(a, poolNames...)
		// The pool may not exist.
		return act("delete the pool "+name, func(w *world) { _ = w.NodePools.delete(name) })
	},
	func(*author) step { return act("change the class's image", (*world).changeImage) },
	func(a *author) step { return a.onNode("%s expires", isServing, (*world).expire) },
	func(*author) step {
		return act("all nodes expire", func(w *world) {
			for _, claim := range w.Claims.All() {
				w.expire(claim)
			}
		})
	},
	func(a *author) step {
		replicas := pick[int32](a, 0, 1, 3, 12)
		return a.onApp(fmt.Sprintf("keep headroom for %d pods of %%s", replicas), func(w *world, each *app) {
			w.keepHeadroom(each, replicas)
		})
	},
	func(a *author) step {
		length := a.length()
		return act(fmt.Sprint("pause disruption for ", length), func(w *world) {
			w.annotateNamespace(map[string]string{v1alpha1.AnnotationDisruption: v1alpha1.DisruptionPaused})
			w.lasts(length, func() { w.annotateNamespace(nil) })
		})
	},
	func(a *author) step {
		return a.onNode("annotate %s do-not-disrupt", isServing, func(w *world, claim *v1alpha1.NodeClaim) {
			w.editNode(claim.Name, func(node *corev1.Node) {
				metav1.SetMetaDataAnnotation(&node.ObjectMeta, v1alpha1.AnnotationDoNotDisrupt, "true")
			})
		})
	},
}

func (w *world) createPool(name string, traits []trait) {
	if w.NodePools.Get(name) != nil {
		return
	}
	pool := &v1alpha1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: name}}
	pool.Spec.Template.Spec.NodeClassRef.Name, pool.Spec.Disruption.Budgets = className, []v1alpha1.Budget{{Nodes: "10%"}}
	for _, trait := range append([]trait{requirement(v1alpha1.LabelCapacityType, 0, "on-demand")}, traits...) {
		trait.pool(&pool.Spec)
	}
	w.NodePools.create(pool)
}

func (w *world) editPool(name string, traits []trait) {
	pool := w.NodePools.Get(name)
	if pool == nil || len(traits) == 0 {
		return
	}
	spec := pool.Spec.DeepCopy()
	// The API server lets no pool become static.
	if traits[0].pool(spec); (spec.Replicas == nil) == (pool.Spec.Replicas == nil) {
		if traits[0].mayMend {
			w.mended = w.clock.Now()
		}
		w.NodePools.change(pool, func(pool *v1alpha1.NodePool) { pool.Spec, pool.Generation = *spec, pool.Generation+1 })
	}
}

func (w *world) limitAllPools(limited trait) {
	var spec v1alpha1.NodePoolSpec
	limited.pool(&spec)
	w.Args.Limits = spec.Limits
	w.killScheduler(time.Second)
}

func (w *world) editNode(name string, edit func(*corev1.Node)) {
	if node := w.Nodes.Get(name); node != nil {
		w.Nodes.change(node, func(node *corev1.Node) {
			*node = *node.DeepCopy()
			edit(node)
		})
	}
}

func (w *world) annotateNamespace(annotations map[string]string) {
	w.Namespaces.change(w.Namespaces.Get(Namespace), func(n *corev1.Namespace) { n.Annotations = annotations })
}

func (w *world) rollOut(a *app) {
	if len(a.sets) > 0 {
		a.template = *a.template.DeepCopy()
		metav1.SetMetaDataAnnotation(&a.template.ObjectMeta, "revision", fmt.Sprint(w.version))
		w.apply(a.workload)
	}
}

// expire makes a node a month older, which is quicker than waiting.
func (w *world) expire(claim *v1alpha1.NodeClaim) {
	if isServing(claim) {
		w.outdated[claim.Name] = true
		w.Claims.change(claim, func(claim *v1alpha1.NodeClaim) {
			claim.CreationTimestamp.Time, claim.Generation = claim.CreationTimestamp.Add(-721*time.Hour), claim.Generation+1
		})
	}
}

func (w *world) keepHeadroom(of *app, replicas int32) {
	named := metav1.ObjectMeta{Namespace: Namespace, Name: of.name}
	if known := w.buffers.Get(keyOf(&named)); known != nil {
		w.buffers.change(known, func(b *headroom.CapacityBuffer) { b.Spec.Replicas, b.Generation = &replicas, b.Generation+1 })
		return
	}
	w.templates.create(&corev1.PodTemplate{ObjectMeta: named, Template: of.template})
	buffer := &headroom.CapacityBuffer{ObjectMeta: named}
	buffer.Spec.PodTemplateRef, buffer.Spec.Replicas = &headroom.TemplateReference{Name: of.name}, &replicas
	w.buffers.create(buffer)
}

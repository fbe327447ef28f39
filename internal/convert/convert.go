// Package convert turns Karpenter's objects, of every API version, into Mortise's.
package convert

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/manifest"
	"github.com/mortise-autoscaler/mortise/internal/schema"
	"github.com/mortise-autoscaler/mortise/internal/spelling"
)

// Conversion is an input with Karpenter's pools and classes replaced by Mortise's.
type Conversion struct {
	// Documents are in the input's order. Each converted one is valid, and keeps its source.
	Documents []*manifest.Document
	// Notes tell of everything that changes meaning.
	Notes []Note
	// Refused holds, by name, the node classes that Mortise cannot run. They are not among the documents.
	Refused map[string]error
	// Kubelets holds, by pool, the kubelet settings that belong in a class which the input lacks.
	Kubelets map[string]*v1alpha1.Kubelet
}

// Note tells of one change of meaning.
type Note struct {
	// Object is the kind and name of Karpenter's object.
	Object  string
	Message string
	// ShapesPlan is true when the change can alter which nodes are bought.
	ShapesPlan bool
}

// String returns the note as one line.
func (n Note) String() string { return n.Object + ": " + n.Message }

// origin is one of Karpenter's objects, and what it becomes.
type origin struct {
	doc     *manifest.Document
	notes   []Note
	pool    *v1alpha1.NodePool
	classes []*v1alpha1.EC2NodeClass
	// kubelet is an older pool's. It moves to the class.
	kubelet *v1alpha1.Kubelet
	// overlay is a NodeOverlay's. It moves to the classes.
	overlay *nodeOverlay
	// refusal says why the class cannot be converted.
	refusal error
}

func (o *origin) notef(format string, args ...any) {
	o.notes = append(o.notes, Note{Object: o.doc.Kind + " " + o.doc.Name, Message: fmt.Sprintf(format, args...)})
}

func (o *origin) notePlanf(format string, args ...any) {
	o.notef(format, args...)
	o.notes[len(o.notes)-1].ShapesPlan = true
}

var readers = map[metav1.TypeMeta]func(*origin) error{
	{APIVersion: "karpenter.sh/v1", Kind: "NodePool"}:                   (*origin).readNodePool,
	{APIVersion: "karpenter.sh/v1beta1", Kind: "NodePool"}:              (*origin).readBetaNodePool,
	{APIVersion: "karpenter.sh/v1alpha5", Kind: "Provisioner"}:          (*origin).readProvisioner,
	{APIVersion: "karpenter.sh/v1alpha1", Kind: "NodeOverlay"}:          (*origin).readNodeOverlay,
	{APIVersion: "karpenter.k8s.aws/v1", Kind: "EC2NodeClass"}:          (*origin).readNodeClass,
	{APIVersion: "karpenter.k8s.aws/v1beta1", Kind: "EC2NodeClass"}:     (*origin).readNodeClass,
	{APIVersion: "karpenter.k8s.aws/v1alpha1", Kind: "AWSNodeTemplate"}: (*origin).readNodeTemplate,
}

// IsKarpenter reports whether a document is in one of Karpenter's API groups.
func IsKarpenter(doc *manifest.Document) bool {
	return strings.HasPrefix(doc.APIVersion, "karpenter.sh/") || strings.HasPrefix(doc.APIVersion, "karpenter.k8s.aws/")
}

// Documents converts Karpenter's pools, classes and overlays, and passes the rest through.
func Documents(docs []*manifest.Document) (*Conversion, error) {
	var origins []*origin
	var errs []error
	for _, doc := range docs {
		read, ok := readers[doc.TypeMeta]
		if !ok {
			errs = append(errs, refuseUnknownVersion(doc))
			continue
		}
		o := &origin{doc: doc}
		origins, errs = append(origins, o), append(errs, read(o))
	}
	if err := manifest.Join(errs); err != nil {
		return nil, err
	}
	result := &Conversion{Refused: map[string]error{}}
	names := namesInUse(origins, docs)
	nameInlineClasses(origins, names)
	result.Kubelets = moveKubelets(origins, names)
	keepProvisionerLabel(origins, docs)
	moveOverlays(origins, names)
	for _, o := range origins {
		o.dropOwnership()
		o.noteUserData()
	}

	for _, doc := range docs {
		if len(origins) == 0 || origins[0].doc != doc {
			result.Documents = append(result.Documents, doc)
			continue
		}
		errs, origins = append(errs, result.add(origins[0])), origins[1:]
	}
	if err := manifest.Join(errs); err != nil {
		return nil, err
	}
	return result, nil
}

// refuseUnknownVersion keeps a pool or class from being passed over for a slip in its first two lines.
func refuseUnknownVersion(doc *manifest.Document) error {
	if !IsKarpenter(doc) {
		return nil
	}
	known := map[string][]string{}
	for meta := range readers {
		known[meta.Kind] = append(known[meta.Kind], meta.APIVersion)
	}
	if kind := spelling.Closest(doc.Kind, slices.Collect(maps.Keys(known))); kind != "" {
		return doc.Errorf("%s has no kind %s: use kind %s with apiVersion %s",
			doc.APIVersion, doc.Kind, kind, strings.Join(slices.Sorted(slices.Values(known[kind])), " or "))
	}
	return nil
}

func (c *Conversion) add(o *origin) error {
	c.Notes = append(c.Notes, o.notes...)
	if o.pool != nil {
		doc, err := o.document(o.pool.TypeMeta, o.pool.Name, o.pool)
		if err != nil {
			return err
		}
		if _, err := schema.NodePool(doc); err != nil {
			return err
		}
		c.Documents = append(c.Documents, doc)
	}
	for _, class := range o.classes {
		if o.refusal != nil {
			c.Refused[class.Name] = o.doc.Errorf("%w", o.refusal)
			continue
		}
		doc, err := o.document(class.TypeMeta, class.Name, class)
		if err != nil {
			return err
		}
		if _, err := schema.NodeClass(doc); err != nil {
			return err
		}
		c.Documents = append(c.Documents, doc)
	}
	return nil
}

func (o *origin) document(meta metav1.TypeMeta, name string, object metav1.Object) (*manifest.Document, error) {
	data, err := json.Marshal(object)
	if err != nil {
		return nil, o.doc.Errorf("%w", err)
	}
	return &manifest.Document{TypeMeta: meta, Name: name, Source: o.doc.Source, JSON: data}, nil
}

func typeMeta(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: kind}
}

// LabelProvisionerName is what v1alpha5 called the label of a node's pool.
const LabelProvisionerName = "karpenter.sh/provisioner-name"

// keepProvisionerLabel leaves the old label off unless a workload needs it: a
// Karpenter of that age takes any node that has it for its own.
func keepProvisionerLabel(origins []*origin, docs []*manifest.Document) {
	selected := slices.ContainsFunc(docs, func(doc *manifest.Document) bool {
		return doc.Kind != "Node" && !IsKarpenter(doc) && bytes.Contains(doc.JSON, []byte(`"`+LabelProvisionerName+`"`))
	})
	for _, o := range origins {
		switch {
		case o.doc.Kind != "Provisioner":
		case selected:
			nodeLabels := &o.pool.Spec.Template.Metadata.Labels
			*nodeLabels = labels.Merge(*nodeLabels, labels.Set{LabelProvisionerName: o.pool.Name})
			o.notef("its nodes keep the label %s, since a workload here selects it; change that to %s before running beside Karpenter, which takes such nodes for its own",
				LabelProvisionerName, v1alpha1.LabelKarpenterNodePool)
		default:
			o.notef("its nodes have the label %s in place of %s", v1alpha1.LabelKarpenterNodePool, LabelProvisionerName)
		}
	}
}

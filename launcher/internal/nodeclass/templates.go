package nodeclass

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/userdata"
)

// Boot is what a pool adds to its class in a node's user data.
type Boot struct {
	Labels map[string]string
	Taints []corev1.Taint
}

// Fitting is what differs between the launch templates of one class and one Boot.
type Fitting struct {
	Sizing        instance.Kubelet
	Interfaces    []v1alpha1.NetworkInterface
	ImageDisks    []instance.ImageDisk
	ReservationID string
	IsBlock       bool
	// Partition is of the class's placement group, or 0 to let EC2 choose.
	Partition int32
}

// Fitting returns what a type needs of its launch template.
func (r *Resolved) Fitting(t instance.Type, reservationID string) Fitting {
	image, _ := r.ImageFor(t)
	reservation, _ := r.Reservation(reservationID)
	return Fitting{
		Sizing: r.Sizes.Kubelet(t), Interfaces: r.Sizes.Interfaces(t), ImageDisks: image.Disks,
		ReservationID: reservationID, IsBlock: reservation.IsBlock(),
	}
}

// Templates makes launch templates as they are needed, each named for its content.
type Templates struct {
	cloud    *cloud.Client
	creating singleflight.Group

	mu       sync.Mutex
	exists   map[string]bool
	lastUsed map[string]time.Time
}

// NewTemplates returns an empty cache of templates.
func NewTemplates(client *cloud.Client) *Templates {
	return &Templates{cloud: client, exists: map[string]bool{}, lastUsed: map[string]time.Time{}}
}

// Ensure returns the name of the template for one kind of node, creating it if need be.
func (t *Templates) Ensure(ctx context.Context, r *Resolved, boot Boot, fitting Fitting) (string, error) {
	template, err := t.content(r, boot, fitting)
	if err != nil {
		return "", err
	}
	return t.ensure(ctx, r, template)
}

func (t *Templates) content(r *Resolved, boot Boot, fitting Fitting) (cloud.Template, error) {
	spec := &r.Class.Spec
	data, err := userdata.Render(userdata.BootingNode{
		Cluster: r.Cluster, Class: spec, Sizing: fitting.Sizing, Labels: boot.Labels, Taints: boot.Taints,
	})
	if err != nil {
		return cloud.Template{}, problemf(reasonInvalid, "%v", err)
	}
	template := cloud.Template{
		InstanceProfile:    r.InstanceProfile,
		UserData:           data,
		Disks:              instance.Disks(spec, fitting.ImageDisks),
		Metadata:           metadataOptions(spec),
		PublicAddress:      spec.AssociatePublicIPAddress,
		IPPrefixCount:      spec.IPPrefixCount,
		IPv6:               r.Cluster.ServiceCIDR.Addr().Is6(),
		DetailedMonitoring: spec.DetailedMonitoring,
		ReservationID:      fitting.ReservationID,
		IsBlock:            fitting.IsBlock,
		PlacementGroupID:   r.GroupID(),
		Partition:          fitting.Partition,
		Interfaces:         fitting.Interfaces,
		Tags:               t.classTags(r),
	}
	for _, group := range r.SecurityGroups {
		template.SecurityGroups = append(template.SecurityGroups, group.ID)
	}
	return template, nil
}

func (t *Templates) ensure(ctx context.Context, r *Resolved, template cloud.Template) (string, error) {
	sum := sha256.Sum256([]byte(asJSON(template)))
	name := fmt.Sprintf("%s%x", templatePrefix(r), sum[:16])

	_, err, _ := t.creating.Do(name, func() (any, error) {
		if t.use(name) {
			return nil, nil
		}
		err := t.cloud.CreateTemplate(ctx, name, template)
		t.mu.Lock()
		defer t.mu.Unlock()
		t.exists[name] = err == nil
		return nil, err
	})
	return name, err
}

// templatePrefix tells the templates of a class as it is now from those of its past.
func templatePrefix(r *Resolved) string {
	return "mortise-" + digest(r.Class.Name+asJSON(r.Digests)) + "-"
}

// Load notes the templates that exist, so that the first launch after a restart need not make them again.
func (t *Templates) Load(ctx context.Context) {
	names, err := t.cloud.Templates(ctx)
	if err != nil {
		klog.FromContext(ctx).V(2).Info("Could not list launch templates", "err", err)
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, name := range names {
		t.exists[name] = true
	}
}

func (t *Templates) use(name string) (exists bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lastUsed[name] = time.Now()
	return t.exists[name]
}

// Forget makes the next Ensure create a template again.
func (t *Templates) Forget(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.exists, name)
}

// DeleteIdle deletes this cluster's templates that no launch has used for so long.
// Those of the current classes get a week, so that a quiet cluster replaces a node without delay.
func (t *Templates) DeleteIdle(ctx context.Context, idle time.Duration, current []*Resolved) error {
	names, err := t.cloud.Templates(ctx)
	if err != nil {
		return err
	}
	for _, name := range names {
		limit := idle
		if slices.ContainsFunc(current, func(r *Resolved) bool { return strings.HasPrefix(name, templatePrefix(r)) }) {
			limit = max(idle, 7*24*time.Hour)
		}
		if !t.retire(name, limit) {
			continue
		}
		if err := t.cloud.DeleteTemplate(ctx, name); err != nil {
			return err
		}
		klog.FromContext(ctx).V(2).Info("Deleted an unused launch template", "launchTemplate", name)
	}
	return nil
}

// DeleteOfClass deletes the templates of a class that is going.
func (t *Templates) DeleteOfClass(ctx context.Context, class string) error {
	names, err := t.cloud.TemplatesOfClass(ctx, class)
	for _, name := range names {
		t.retire(name, 0)
		if err := t.cloud.DeleteTemplate(ctx, name); err != nil {
			return err
		}
	}
	return err
}

// retire counts an earlier process's template as used when it is first seen.
func (t *Templates) retire(name string, idle time.Duration) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lastUsed[name].IsZero() {
		t.lastUsed[name] = time.Now()
	}
	if time.Since(t.lastUsed[name]) < idle {
		return false
	}
	delete(t.exists, name)
	delete(t.lastUsed, name)
	return true
}

func (t *Templates) classTags(r *Resolved) map[string]string {
	tags := map[string]string{}
	maps.Copy(tags, r.Class.Spec.Tags)
	maps.Copy(tags, t.cloud.OwnerTags())
	tags[cloud.TagNodeClass] = r.Class.Name
	return tags
}

// InstanceTags returns the tags of the instances of one launch.
func (t *Templates) InstanceTags(r *Resolved, pool, token string) map[string]string {
	tags := t.classTags(r)
	tags["Name"] = cmp.Or(tags["Name"], r.Cluster.Name+"/"+pool)
	tags[cloud.TagNodePool] = pool
	tags[cloud.TagLaunch] = token
	return tags
}

func metadataOptions(spec *v1alpha1.EC2NodeClassSpec) v1alpha1.MetadataOptions {
	set := cmp.Or(spec.MetadataOptions, &v1alpha1.MetadataOptions{})
	return v1alpha1.MetadataOptions{
		HTTPEndpoint:            cmp.Or(set.HTTPEndpoint, "enabled"),
		HTTPProtocolIPv6:        cmp.Or(set.HTTPProtocolIPv6, "disabled"),
		HTTPPutResponseHopLimit: cmp.Or(set.HTTPPutResponseHopLimit, 1),
		HTTPTokens:              cmp.Or(set.HTTPTokens, "required"),
	}
}

package scenario

import (
	"fmt"
	"strings"
	"testing"
)

func TestWhatTheAPIServerAccepts(t *testing.T) {
	c := Start(t, Options{NoScheduler: true, NoLauncher: true})
	c.Part("the manual's YAML is accepted", manualsYAMLIsAccepted)
	c.Part("a bad object is refused with its fix", badObjectsAreRefused)
}

func badObjectsAreRefused(t *testing.T, c *Cluster) {

	object := func(kind, name, spec string) string {
		return fmt.Sprintf("{apiVersion: mortise.dev/v1alpha1, kind: %s, metadata: {name: %s}, spec: {%s}}", kind, name, spec)
	}
	const reference = "nodeClassRef: {name: default}"
	pool := func(spec string) string {
		return object("NodePool", "test", "template: {spec: {"+reference+"}}, "+spec)
	}
	template := func(spec string) string { return object("NodePool", "test", "template: {spec: {"+spec+"}}") }
	requirement := func(fields string) string { return template(reference + ", requirements: [{" + fields + "}]") }
	budget := func(fields string) string { return pool("disruption: {budgets: [{" + fields + "}]}") }
	class := func(spec string) string {
		return object("EC2NodeClass", "test", "subnetSelectorTerms: [{id: subnet-1}], securityGroupSelectorTerms: [{id: sg-1}], amiSelectorTerms: [{alias: al2023@latest}], "+spec)
	}
	image := func(terms string) string {
		return strings.Replace(class("role: a"), "{alias: al2023@latest}", terms, 1)
	}
	for name, test := range map[string]struct{ object, field, fix string }{
		"a name too long for a label": {object("NodePool", strings.Repeat("a", 64), "template: {spec: {"+reference+"}}"), "", "use at most 63 characters"},
		"a misspelt field":            {pool("limit: {cpu: 1}"), "spec.limit", "not declared"},
		"a duration in days":          {template(reference + ", expireAfter: 30d"), "expireAfter", "such as 90s or 1h30m, or Never"},
		"no time to start":            {pool("startupTimeout: 0s"), "startupTimeout", "use a positive duration"},
		"a reserve of everything":     {pool("reserve: {cpu: 100%}"), "reserve", "a percentage below 100"},
		"a price with its currency":   {pool("nodeCost: $0.05"), "nodeCost", "quoted decimal"},
		"Karpenter's class":           {template("nodeClassRef: {group: karpenter.k8s.aws, name: default}"), "nodeClassRef.group", "mortise convert"},
		"a misspelt effect":           {template(reference + ", taints: [{key: a, effect: NoSchedul}]"), "taints", "NoSchedule, PreferNoSchedule or NoExecute"},
		"In with no values":           {requirement("key: a, operator: In"), "requirements[0]", "at least one value"},
		"Exists with values":          {requirement("key: a, operator: Exists, values: [b]"), "requirements[0]", "remove them"},
		"Gt with a word":              {requirement("key: a, operator: Gt, values: [four]"), "requirements[0]", "one whole number"},
		"minValues out of reach":      {requirement("key: a, operator: In, values: [b], minValues: 2"), "requirements[0]", "lower it or add values"},
		"a chosen hostname":           {requirement("key: kubernetes.io/hostname, operator: Exists"), "requirements[0].key", "remove this requirement"},
		"a budget over 100%":          {budget("nodes: 120%"), "budgets[0].nodes", "count or percentage"},
		"a schedule with no duration": {budget("nodes: '0', schedule: '@daily'"), "budgets[0]", "together"},
		"both a role and a profile":   {class("role: a, instanceProfile: b"), "spec", "not both"},
		"a role's ARN":                {class("role: 'arn:aws:iam::1:role/a'"), "spec.role", "not its ARN"},
		"Windows":                     {class("amiFamily: Windows2022"), "amiFamily", "Windows is not supported"},
		"AL2":                         {image("{alias: al2@latest}"), "alias", "use al2023@latest"},
		"an alias with no version":    {image("{alias: al2023}"), "alias", "write al2023@latest"},
		"an alias among other terms":  {image("{alias: al2023@latest}, {id: ami-1}"), "amiSelectorTerms", "the only term"},
		"an image of no family":       {image("{id: ami-1}"), "spec", "set amiFamily"},
		"two families":                {class("amiFamily: Bottlerocket"), "spec", "remove amiFamily"},
		"a term that selects all":     {strings.Replace(class("role: a"), "{id: subnet-1}", "{tags: {}}", 1), "subnetSelectorTerms[0]", "either tags or id"},
		"CPU options":                 {class("cpuOptions: {coreCount: 1}"), "spec.cpuOptions", "not supported"},
		"a group by name and id":      {class("placementGroupSelector: {name: a, id: pg-1}"), "spec.placementGroupSelector", "either name or id"},
		"no primary interface":        {class("networkInterfaces: [{networkCardIndex: 0, deviceIndex: 1, interfaceType: efa-only}]"), "spec.networkInterfaces", "list the primary"},
		"a discount with no sign":     {class("overlays: [{name: a, priceAdjustment: 28%}]"), "overlays[0].priceAdjustment", "write a sign"},
		"a discount over 100%":        {class("overlays: [{name: a, priceAdjustment: -101%}]"), "overlays[0].priceAdjustment", "at most -100%"},
		"an overlay of nothing":       {class("overlays: [{name: a}]"), "overlays[0]", "set price, priceAdjustment or capacity"},
		"an overlay of memory":        {class("overlays: [{name: a, capacity: {memory: 1Gi}}]"), "overlays[0].capacity", "spec.kubelet"},
		"an overlay for one pool":     {class("overlays: [{name: a, price: '1', requirements: [{key: team, operator: Exists}]}]"), "overlays[0].requirements", "a class of its own"},
		"Karpenter's ownership tag":   {class("tags: {karpenter.sh/nodepool: a}"), "spec.tags", "remove them"},
		"a soft limit with no period": {class("kubelet: {evictionSoft: {memory.available: 5%}}"), "kubelet", "evictionSoftGracePeriod"},
		"a disk of no size":           {class("blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {encrypted: true}}]"), "ebs", "set volumeSize"},
	} {
		t.Run(name, func(t *testing.T) {
			err := c.Applier.YAML(t.Context(), test.object)
			if err == nil || !containsAll(err.Error(), []string{test.field, test.fix}) {
				t.Errorf("Got the error %v, want one that names %q and says %q", err, test.field, test.fix)
			}
		})
	}

	t.Run("what the messages ask for is accepted", func(t *testing.T) {
		for _, good := range []string{
			pool(`startupTimeout: 1h30m, nodeCost: "0.05", reserve: {cpu: 10%, memory: 1Gi, pods: 2}`),
			requirement(`key: a, operator: Gt, values: ["4"]`),
			budget("nodes: '0', schedule: '@daily', duration: 8h"),
			class("role: a"),
		} {
			if err := c.Applier.YAML(t.Context(), good); err != nil {
				t.Error(err)
			}
		}
	})
}

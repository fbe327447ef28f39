package main

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/manifests"
)

type schema = apiextensionsv1.JSONSchemaProps

func writeAPI(p *page) error {
	p.paragraph("# API reference")
	p.paragraph("The fields of `%s`, as `kubectl explain` has them. `[]` marks a list. Conditions have Kubernetes' usual fields, and\n"+
		"[troubleshooting](../troubleshooting.md) explains their reasons.", v1alpha1.SchemeGroupVersion)
	// Those that users write come first.
	for _, plural := range []string{"nodepools", "ec2nodeclasses", "commitments", "nodeclaims", "catalogslices"} {
		text, err := manifests.Files.ReadFile("base/crds/" + v1alpha1.GroupName + "_" + plural + ".yaml")
		if err != nil {
			return err
		}
		var crd apiextensionsv1.CustomResourceDefinition
		if err := yaml.Unmarshal(text, &crd); err != nil {
			return err
		}
		root := crd.Spec.Versions[0].Schema.OpenAPIV3Schema
		p.paragraph("## %s", crd.Spec.Names.Kind)
		p.paragraph("%s\nIts short name is %s.", prose(root.Description), code(crd.Spec.Names.ShortNames...))
		for _, part := range []string{"spec", "status"} {
			if fields, ok := root.Properties[part]; ok {
				p.table("Under `"+part+"`", "Type", "Description")
				writeFields(p, "", fields)
			}
		}
	}
	return nil
}

func writeFields(p *page, prefix string, object schema) {
	for _, name := range slices.Sorted(maps.Keys(object.Properties)) {
		field, path := object.Properties[name], prefix+name
		item := field
		if field.Items != nil {
			item, path = *field.Items.Schema, path+"[]"
		}
		kind := typeOf(item)
		if field.Default != nil {
			kind += "; default " + code(string(field.Default.Raw))
		} else if slices.Contains(object.Required, name) {
			kind += "; required"
		}
		p.row(code(path), kind, prose(cmp.Or(field.Description, item.Description)))
		if name != "conditions" {
			writeFields(p, path+".", item)
		}
	}
}

func typeOf(field schema) string {
	switch {
	case len(field.Enum) > 0:
		var values []string
		for _, value := range field.Enum {
			values = append(values, strings.Trim(string(value.Raw), `"`))
		}
		return "one of " + code(values...)
	case field.XIntOrString:
		return "number or string"
	case field.Format == "date-time":
		return "time"
	case field.AdditionalProperties != nil && field.AdditionalProperties.Schema != nil:
		return "map of " + typeOf(*field.AdditionalProperties.Schema)
	}
	return cmp.Or(field.Type, "any")
}

package test

import (
	"os/exec"
	"strings"
	"testing"
)

const module = "github.com/mortise-autoscaler/mortise/"

func TestEachPartImportsOnlyWhatItMay(t *testing.T) {
	const sdk, kubernetes = "github.com/aws/", "k8s.io/kubernetes/"
	// Nothing that ships knows of the sandbox.
	const sandbox = module + "test/"
	for pattern, forbidden := range map[string][]string{
		"cmd/mortise-scheduler": {sdk, sandbox, module + "launcher"},
		"cmd/mortise-launcher":  {kubernetes, sandbox, module + "plugins"},
		"cmd/mortise":           {sandbox, "go.etcd.io/etcd/server/"},
		"internal/...":          {sdk, sandbox},
		"api/...":               {sdk, kubernetes, module + "internal/"},
	} {
		t.Run(pattern, func(t *testing.T) {
			output, err := exec.Command("go", "list", "-deps", "-f", `{{range .Imports}}{{$.ImportPath}} {{.}}{{"\n"}}{{end}}`, module+pattern).Output()
			if err != nil || len(output) == 0 {
				t.Fatalf("Listing the imports: %v", err)
			}
			for line := range strings.Lines(string(output)) {
				importer, imported, _ := strings.Cut(strings.TrimSpace(line), " ")
				for _, prefix := range forbidden {
					if strings.HasPrefix(imported, prefix) && !strings.HasPrefix(importer, prefix) {
						t.Errorf("%s imports %s", importer, imported)
					}
				}
			}
		})
	}
}

func TestNoTwoPackagesShareAName(t *testing.T) {
	output, err := exec.Command("go", "list", "-f", "{{.Name}} {{.ImportPath}}", module+"...").Output()
	if err != nil || len(output) == 0 {
		t.Fatalf("Listing the packages: %v", err)
	}
	paths := map[string]string{}
	for line := range strings.Lines(string(output)) {
		name, path, _ := strings.Cut(strings.TrimSpace(line), " ")
		// Generators name the clients.
		if name == "main" || strings.HasPrefix(path, module+"api/v1alpha1/client/") {
			continue
		}
		if other := paths[name]; other != "" {
			t.Errorf("%s has the name of %s", path, other)
		}
		paths[name] = path
	}
}

package repository

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/mortise-autoscaler/mortise/internal/manifest"
)

// maxFileBytes is for a file in a kustomization, which is parsed whole.
const maxFileBytes = 32 << 20

var (
	// building guards http.DefaultTransport, and kustomize's own global schema.
	building sync.Mutex
	// remote matches all that kustomize would clone or download.
	remote      = regexp.MustCompile(`^(git::|[a-z]+://|[a-z][a-z0-9-]*@[^/:]*[/:]|github\.com[/:])`)
	missingFile = regexp.MustCompile(`evalsymlink failure on '([^']*)' : [^']*no such file`)
	// Kustomize tries each folder as a file first, and tells of that in every error.
	triedAsFile = regexp.MustCompile(`accumulating resources: (accumulation err='accumulating resources from '[^']*': ` +
		`[^\n]*?(must resolve to a file|is a directory)': )?(recursed accumulation of path '[^']*': )?`)
)

func isRemote(reference string) bool { return remote.MatchString(strings.ToLower(reference)) }

// build does what kubectl kustomize does, but fetches nothing and runs no program. It adds the files that it reads to used.
func build(path string, used sets.Set[string]) (text []byte, err error) {
	disk := &guard{FileSystem: filesys.MakeFsOnDisk(), top: path, used: used, yaml: sets.New[string]()}
	// Kustomize has no switch for downloads, and a URL may stand wherever a plugin's configuration names a file.
	building.Lock()
	transport := http.DefaultTransport
	http.DefaultTransport = disk
	defer func() {
		http.DefaultTransport = transport
		building.Unlock()
		// Some malformed patches make it panic.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s: kustomize cannot build it: %v", path, cause)
		}
	}()
	// The default options allow only built-in plugins, and no Helm.
	objects, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(disk, realPath(filepath.Dir(path)))
	switch {
	case disk.refusal != nil:
		return nil, disk.refusal
	case err == nil:
		return objects.AsYaml()
	case strings.Contains(err.Error(), "--enable-helm"):
		return nil, fmt.Errorf("%s: it renders a Helm chart, and no program is run: %s", path, pipeIn("--enable-helm "))
	case strings.Contains(err.Error(), "external plugins disabled"):
		return nil, fmt.Errorf("%s: it uses a plugin, and no program is run: %s", path, pipeIn("--enable-alpha-plugins "))
	}
	if missing := missingFile.FindStringSubmatch(err.Error()); missing != nil {
		return nil, fmt.Errorf("%s: it needs %s, which does not exist", path, shortPath(missing[1]))
	}
	return nil, fmt.Errorf("%s: %s", path, triedAsFile.ReplaceAllString(err.Error(), ""))
}

func pipeIn(flags string) string {
	return "pipe the output of kustomize build " + flags + "FOLDER to -f -"
}

var errRemote = errors.New("nothing remote is fetched: " + pipeIn(""))

// guard is the disk and the network as kustomize sees them.
type guard struct {
	filesys.FileSystem
	top  string
	used sets.Set[string]
	// yaml holds the files that kustomize parses. Others are the contents of ConfigMaps, and stay as they are.
	yaml sets.Set[string]
	// refusal is kept here because kustomize drops or rewords the errors that it gets.
	refusal error
}

// RoundTrip refuses every download.
func (g *guard) RoundTrip(request *http.Request) (*http.Response, error) {
	g.refusal = fmt.Errorf("%s: %s: %w", g.top, withoutSecrets(request.URL.String()), errRemote)
	return nil, g.refusal
}

// ReadFile gives kustomize a file only once it is known to be safe to act on.
func (g *guard) ReadFile(path string) (text []byte, err error) {
	if !isFile(path) {
		return nil, fmt.Errorf("%s: %w", path, os.ErrNotExist)
	}
	g.used.Insert(path)
	switch {
	case g.refusal != nil:
		return nil, g.refusal
	case g.yaml.Has(path):
		text, err = readYAML(shortPath(path))
	default:
		if err = checkSize(path); err == nil {
			text, err = g.FileSystem.ReadFile(path)
		}
	}
	g.refusal = err
	return text, err
}

// CleanedAbs comes before each ReadFile, and still has a kustomization's own name if that is a link.
func (g *guard) CleanedAbs(path string) (filesys.ConfirmedDir, string, error) {
	if isKustomizationFile(path) && isFile(path) && g.refusal == nil {
		g.refusal = g.learn(path)
	}
	return g.FileSystem.CleanedAbs(path)
}

// learn checks a kustomization, and notes which of its files are YAML.
func (g *guard) learn(path string) error {
	k, err := readKustomization(shortPath(path))
	if err != nil {
		return err
	}
	g.used.Insert(kustomizationKey(path))
	g.yaml.Insert(realPath(path))
	parsed := includes(k)
	for _, patch := range k.PatchesStrategicMerge { //nolint:staticcheck // Users still write it.
		parsed = append(parsed, string(patch))
	}
	for _, patch := range slices.Concat(k.Patches, k.PatchesJson6902) { //nolint:staticcheck // And this.
		parsed = append(parsed, patch.Path, patch.Patch)
	}
	for _, pathOrText := range parsed {
		if file := filepath.Join(filepath.Dir(path), pathOrText); isFile(file) {
			g.yaml.Insert(realPath(file))
		} else if strings.ContainsAny(pathOrText, "{\n") {
			if err := manifest.Check(manifest.SourcePosition{File: shortPath(path) + ", inline"}, []byte(pathOrText)); err != nil {
				return err
			}
		}
	}
	return nil
}

// includes returns the entries that may be other kustomizations. Only these can make kustomize run git.
func includes(k *types.Kustomization) []string {
	return slices.Concat(k.Resources, k.Components, k.Generators, k.Transformers, k.Validators)
}

// readKustomization refuses one that includes anything remote.
func readKustomization(path string) (*types.Kustomization, error) {
	k, err := parseKustomization(path)
	if err != nil {
		return nil, err
	}
	if at := slices.IndexFunc(includes(k), isRemote); at >= 0 {
		return nil, fmt.Errorf("%s: %s: %w", path, withoutSecrets(includes(k)[at]), errRemote)
	}
	return k, nil
}

func parseKustomization(path string) (*types.Kustomization, error) {
	text, err := readYAML(path)
	if err != nil {
		return nil, err
	}
	k := &types.Kustomization{}
	if err := k.Unmarshal(text); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	k.FixKustomization()
	return k, nil
}

// readYAML gives a kustomization's files the decoding, the limits and the messages of any other manifest.
func readYAML(path string) ([]byte, error) {
	if err := checkSize(path); err != nil {
		return nil, err
	}
	text, err := new(manifest.Reader).Text(path)
	if err != nil {
		return nil, err
	}
	return text, manifest.Check(manifest.SourcePosition{File: path}, text)
}

func checkSize(path string) error {
	if info, err := os.Stat(path); err == nil && info.Size() > maxFileBytes {
		return fmt.Errorf("%s: larger than the limit of %d MiB for a file in a kustomization", path, maxFileBytes>>20)
	}
	return nil
}

var secretsInURL = regexp.MustCompile(`(//)[^/@]*@|\?.*`)

// withoutSecrets leaves out a URL's user and query, where tokens are kept.
func withoutSecrets(url string) string { return secretsInURL.ReplaceAllString(url, "$1") }

// shortPath returns a path from the working folder, if it lies below that.
func shortPath(path string) string {
	if relative, err := filepath.Rel(realPath("."), path); err == nil && filepath.IsLocal(relative) {
		return relative
	}
	return path
}

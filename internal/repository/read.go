// Package repository finds the manifests that files and folders stand for. It builds
// kustomizations, and passes over Helm charts and the files of other tools.
package repository

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/mortise-autoscaler/mortise/internal/manifest"
	"github.com/mortise-autoscaler/mortise/internal/printing"
)

// Read reads files, folders and standard input, in the order given. command is the one that notes tell the user to run.
func Read(command string, paths []string, stdin io.Reader) (*manifest.Input, error) {
	found, err := walk(paths)
	if err != nil {
		return nil, err
	}
	builds, err := buildTops(found.entries)
	if err != nil {
		return nil, err
	}
	reader := &manifest.Reader{Stdin: stdin}
	var foreign, included []string
	var unused unlisted
	for _, e := range found.entries {
		source := manifest.SourcePosition{File: e.path, InFolder: !e.isNamed, Folder: e.folder, Built: e.isKustomization}
		text, isBuilt := builds.output[e.resolved]
		if !isBuilt {
			if builds.used.Has(e.resolved) {
				if e.isNamed {
					included = append(included, e.path)
				}
				continue
			}
			if text, err = reader.Text(e.path); err != nil {
				return nil, err
			}
			// Beside other files, a failed helm template would otherwise be priced at nothing.
			if e.path == manifest.Stdin && len(bytes.TrimSpace(text)) == 0 {
				return nil, errors.New("found no Kubernetes object in stdin: it is empty, so check the command before the pipe")
			}
			if isKustomizationFile(e.path) || e.belowKustomization && mayBeManifest(text) {
				unused.add(e.path, text)
				continue
			}
			if len(text) == 0 || !e.isNamed && !mayBeManifest(text) {
				foreign = append(foreign, e.path)
				continue
			}
		}
		if err := reader.Add(source, text); err != nil {
			return nil, err
		}
	}
	input, err := reader.Parse()
	if err != nil {
		return nil, err
	}
	input.Notes = slices.Concat(input.Notes,
		note("Counted only as a part of the kustomization that includes them, and not a second time", included),
		note("Skipped the files that are not Kubernetes manifests", foreign),
		note("Skipped the files that their kustomization does not use", unused.paths),
		note("Skipped the links that lead nowhere, or to a folder above them", found.deadLinks),
		found.skippedNotes(builds.used))
	input.UnlistedKustomizations, input.UnlistedFiles = unused.kustomizations, unused.looseFiles()
	input.Charts = slices.Compact(slices.Sorted(slices.Values(found.charts)))
	for _, chart := range input.Charts {
		input.Notes = append(input.Notes,
			fmt.Sprintf("To read the chart %s, run: helm template %s | %s -f -", chart, chartArgument(chart), command))
	}
	if len(input.Documents) == 0 {
		return nil, nothingFound(paths, input)
	}
	return input, nil
}

func note(what string, paths []string) []string {
	if len(paths) == 0 {
		return nil
	}
	return []string{what + ": " + printing.Some(paths, 5) + "."}
}

func nothingFound(paths []string, input *manifest.Input) error {
	var names []string
	for _, path := range paths {
		names = append(names, manifest.SourcePosition{File: path}.Name())
	}
	errs := []error{fmt.Errorf("found no Kubernetes object in %s", strings.Join(names, ", "))}
	for _, line := range input.Notes {
		errs = append(errs, errors.New(line))
	}
	return manifest.Join(errs)
}

var plainPath = regexp.MustCompile(`^[\w./@+-]+$`)

// chartArgument writes a chart's folder for a shell.
func chartArgument(chart string) string {
	// Helm takes a bare path that it cannot find for a chart in a remote repository.
	if !strings.HasPrefix(chart, ".") && !strings.HasPrefix(chart, "/") {
		chart = "./" + chart
	}
	if !plainPath.MatchString(chart) {
		chart = "'" + strings.ReplaceAll(chart, "'", `'\''`) + "'"
	}
	return chart
}

var (
	objectKeys = []*regexp.Regexp{
		regexp.MustCompile(`(?i)\bapiVersion["']?\s*:`),
		regexp.MustCompile(`(?i)\bkind["']?\s*:`),
		regexp.MustCompile(`\b(metadata|spec|items)["']?\s*:`),
	}
	anyKeyAtMargin    = regexp.MustCompile(`(?m)^[\w.][^\s:]*:`)
	objectKeyAtMargin = regexp.MustCompile(`(?m)^((?i:apiVersion|kind)\s*:|metadata\s*:|\{[^{])`)
)

// mayBeManifest goes by the text, since a broken manifest must be an error and a broken file of another tool must not.
// An object has three sorts of key, and a slip seldom costs it two. In a CI script they are not at the margin.
func mayBeManifest(text []byte) bool {
	keys := 0
	for _, key := range objectKeys {
		if key.Match(text) {
			keys++
		}
	}
	return keys >= 2 && (objectKeyAtMargin.Match(text) || !anyKeyAtMargin.Match(text))
}

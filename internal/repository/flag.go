package repository

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/mortise-autoscaler/mortise/internal/manifest"
)

// ErrNoFiles is the error of a command that was given neither -f nor -k.
var ErrNoFiles = errors.New("name the files with -f FILE, -f FOLDER, -k FOLDER for a kustomization, " +
	"or -f - for standard input")

// FilesFlag is the value of a command's -f and -k.
type FilesFlag []string

// AddFlag adds -f and -k to a command.
func (f *FilesFlag) AddFlag(command *cobra.Command) {
	flags := command.Flags()
	flags.FuncP("filename", "f", "A YAML or JSON `file`, a folder of them, or - for standard input. May be repeated",
		func(path string) error {
			*f = append(*f, path)
			return nil
		})
	flags.FuncP("kustomize", "k", "A `folder` with a kustomization to build. May be repeated, and given beside -f",
		func(path string) error {
			if isRemote(path) {
				return errors.New("nothing remote is fetched: clone it, and name the folder")
			}
			if _, err := os.Stat(path); err != nil {
				// The flag's own message has the path.
				return errors.Unwrap(err)
			}
			if kustomizationIn(path) == "" {
				return errors.New("name a folder that has a kustomization.yaml, or use -f")
			}
			*f = append(*f, path)
			return nil
		})
	cobra.CheckErr(command.MarkFlagFilename("filename", "yaml", "yml", "json"))
	cobra.CheckErr(command.MarkFlagDirname("kustomize"))
}

// Read reads the files, with the command's standard input.
func (f FilesFlag) Read(command *cobra.Command) (*manifest.Input, error) {
	if len(f) == 0 {
		return nil, ErrNoFiles
	}
	return Read(command.CommandPath(), f, command.InOrStdin())
}

// NoArgs refuses the arguments that a forgotten -f, or a wildcard after one, leaves behind.
func NoArgs(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("unexpected argument %q: put -f before each file, or name their folder", args[0])
	}
	return nil
}

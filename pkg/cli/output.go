package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"startline.dev/startline/pkg/core/text"
)

// outputFormat is the value of -o. It is empty when a command should print for people.
type outputFormat string

const (
	formatJSON outputFormat = "json"
	formatYAML outputFormat = "yaml"
)

// addOutputFlag gives a command -o json|yaml, with shell completion.
func addOutputFlag(cmd *cobra.Command) *outputFormat {
	format := new(outputFormat)
	cmd.Flags().VarP(format, "output", "o", "print as json or yaml")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output",
		cobra.FixedCompletions([]string{string(formatJSON), string(formatYAML)}, cobra.ShellCompDirectiveNoFileComp)))
	return format
}

func (f *outputFormat) String() string { return string(*f) }

func (f *outputFormat) Type() string { return "format" }

func (f *outputFormat) Set(value string) error {
	format := outputFormat(strings.ToLower(value))
	if format != formatJSON && format != formatYAML {
		return errors.New("must be json or yaml")
	}
	*f = format
	return nil
}

// structured tells whether -o was given.
func (f *outputFormat) structured() bool { return *f != "" }

// answer prints a command's result as -o asks, or else for people. If ok is false, the exit code is 1.
func (f *outputFormat) answer(cmd *cobra.Command, result any, ok bool, forPeople func(*page)) (err error) {
	out := newPage(cmd.OutOrStdout())
	if f.structured() {
		err = f.print(out, result)
	} else {
		forPeople(out)
	}
	if err = errors.Join(err, out.flush()); err == nil && !ok {
		return errProblem
	}
	return err
}

// print writes a value by its json tags: as JSON if that was asked for, and else as YAML.
func (f *outputFormat) print(w io.Writer, value any) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	data := text.EscapeJSON(encoded.Bytes())
	if err == nil && *f != formatJSON {
		data, err = yaml.JSONToYAML(data)
	}
	if err == nil {
		_, err = w.Write(data)
	}
	return err
}

package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version, commit and platform of this build",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(command.OutOrStdout(), version())
			return err
		},
	}
}

func version() string {
	build, _ := debug.ReadBuildInfo()
	return fmt.Sprintf("%s %s/%s", describeBuild(cmp.Or(build, &debug.BuildInfo{})), runtime.GOOS, runtime.GOARCH)
}

// describeBuild reads what the go command stamps into a binary, so that no build needs linker flags.
func describeBuild(build *debug.BuildInfo) string {
	settings := map[string]string{}
	for _, setting := range build.Settings {
		settings[setting.Key] = setting.Value
	}
	commit := cmp.Or(settings["vcs.revision"], "unknown")
	if settings["vcs.modified"] == "true" {
		commit += ", modified"
	}
	return fmt.Sprintf("startline %s (commit %s) %s", cmp.Or(build.Main.Version, "(devel)"), commit, build.GoVersion)
}

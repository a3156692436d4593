package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set by the linker's -X in a release. Without it, the version
// that Go derives from the checkout is shown.
var version string

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Show the version, and what it was built from",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprint(cmd.OutOrStdout(), thisBuild())
			return err
		},
	}
}

func thisBuild() string {
	info, _ := debug.ReadBuildInfo()
	return describeBuild(version, cmp.Or(info, &debug.BuildInfo{}))
}

func describeBuild(release string, info *debug.BuildInfo) string {
	text := "towline " + cmp.Or(release, info.Main.Version, "(devel)") + "\n"
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" {
			text += "commit " + setting.Value + "\n"
		}
	}
	for _, module := range info.Deps {
		if module.Path == "tailscale.com" {
			text += module.Path + " " + module.Version + "\n"
		}
	}
	return text + fmt.Sprintf("%s %s/%s\n", runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

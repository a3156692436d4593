package cli

import (
	"bufio"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// agrees asks a question. Anything but yes is no, and so are Ctrl-C and the end of the input.
func agrees(ctx context.Context, cmd *cobra.Command, question string) bool {
	fmt.Fprintf(cmd.OutOrStdout(), "%s [y/N] ", question)
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		return false
	}
}

// addDetailsFlag is for the commands that show a plan.
func addDetailsFlag(cmd *cobra.Command, details *bool) {
	cmd.Flags().BoolVar(details, "details", false, "name each object, where a long list would be given as counts")
}

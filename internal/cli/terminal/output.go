package terminal

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"unicode/utf16"

	"github.com/spf13/cobra"
)

const formatJSON = "json"

// Output is the value of the flag -o.
type Output struct {
	JSON bool
	// plain is what the command calls its format for people.
	plain string
}

// AddOutputFlag gives cmd the flag -o, which takes json or the default plain, such as "text" or "table".
func AddOutputFlag(cmd *cobra.Command, plain string) *Output {
	o := &Output{plain: plain}
	cmd.Flags().VarP(o, "output", "o", "the `format`: "+plain+" or json")
	// It fails only for a flag that is missing, or has a function already.
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output",
		cobra.FixedCompletions([]string{plain, formatJSON}, cobra.ShellCompDirectiveNoFileComp)))
	return o
}

// Set is for pflag.
func (o *Output) Set(format string) error {
	if o.JSON = format == formatJSON; !o.JSON && format != o.plain {
		return fmt.Errorf("use %s or json", o.plain)
	}
	return nil
}

func (o *Output) String() string {
	if o.JSON {
		return formatJSON
	}
	return o.plain
}

// Type is for pflag.
func (*Output) Type() string { return "string" }

// WriteJSON writes a document, indented. Characters that could steer a terminal
// are escaped, also those that JSON allows as they are.
func WriteJSON[T any](w io.Writer, value T) error { return writeJSON(w, value, "  ") }

// WriteJSONLine is WriteJSON on one line, for a stream of values.
func WriteJSONLine[T any](w io.Writer, value T) error { return writeJSON(w, value, "") }

func writeJSON[T any](w io.Writer, value T, indent string) error {
	var plain, safe bytes.Buffer
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	for _, r := range plain.String() {
		if r == '\n' || strconv.IsPrint(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	_, err := safe.WriteTo(w)
	return err
}

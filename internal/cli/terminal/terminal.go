// Package terminal lays out what the commands print, and makes text from users, clusters and tailnets safe to print.
package terminal

import (
	"strconv"
	"strings"
)

// Printable escapes whatever could steer a terminal or begin a line.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if strconv.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// PrintableLines is Printable for text whose line breaks are meant. A tab becomes two spaces.
func PrintableLines(text string) string {
	lines := strings.Split(strings.ReplaceAll(text, "\t", "  "), "\n")
	for i, line := range lines {
		lines[i] = Printable(line)
	}
	return strings.Join(lines, "\n")
}

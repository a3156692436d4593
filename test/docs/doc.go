// Package docs tests that the links in the Markdown resolve, and that the
// pages which the code names exist.
package docs

package l7

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/proxy/header"
)

// framingHeaders belong to one connection, so filters leave them alone.
var framingHeaders = []string{"connection", "content-length", "host", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"}

// headerEdits are made in order.
type headerEdits []headerEdit

type headerEdit struct {
	// name is canonical, and spelling is what header.Spells compares with.
	name, spelling string
	// clears removes what is there. values, if any, are then added.
	clears bool
	values []string
}

// add appends changes, which may be nil. It skips those to the headers that
// frame a message or that state the caller's identity.
func (edits *headerEdits) add(changes *towlinev1.HeaderChanges) error {
	if changes == nil {
		return nil
	}
	var all headerEdits
	for _, name := range changes.Remove {
		all = append(all, headerEdit{name: name, clears: true})
	}
	for i, field := range slices.Concat(changes.Set, changes.Add) {
		if !httpguts.ValidHeaderFieldName(field.Name) || !httpguts.ValidHeaderFieldValue(field.Value) {
			return fmt.Errorf("header %q has a name or value that HTTP cannot carry", field.Name)
		}
		all = append(all, headerEdit{name: field.Name, clears: i < len(changes.Set), values: []string{field.Value}})
	}
	for _, edit := range all {
		edit.name, edit.spelling = http.CanonicalHeaderKey(edit.name), header.Spelling(edit.name)
		if !header.IsIdentity(edit.name) && !slices.Contains(framingHeaders, edit.spelling) {
			*edits = append(*edits, edit)
		}
	}
	return nil
}

func (edits headerEdits) apply(h http.Header) {
	for _, edit := range edits {
		edit.clear(h)
		if edit.values != nil {
			h[edit.name] = append(slices.Clip(h[edit.name]), edit.values...)
		}
	}
}

// applyTo also keeps what the edits clear from coming as a trailer.
func (edits headerEdits) applyTo(out *http.Request) {
	edits.apply(out.Header)
	for _, edit := range edits {
		edit.clear(out.Trailer)
	}
}

// clear removes every spelling, or a caller's X_Role could outvote a route's X-Role.
func (edit headerEdit) clear(h http.Header) {
	if !edit.clears {
		return
	}
	for name := range h {
		if header.Spells(name, edit.spelling) {
			delete(h, name)
		}
	}
}

// hostSetBy gives the Host that changes ask for, which net/http keeps apart from the headers.
func hostSetBy(changes *towlinev1.HeaderChanges) string {
	if changes != nil {
		for _, field := range changes.Set {
			if strings.EqualFold(field.Name, "host") {
				return field.Value
			}
		}
	}
	return ""
}

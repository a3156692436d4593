package main

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"strings"

	cdx "github.com/CycloneDX/cyclonedx-go"
)

// describeBinary gives a CycloneDX SBOM of the modules that were linked into a binary.
func describeBinary(binary []byte, version string, p platform) ([]byte, error) {
	info, err := buildinfo.Read(bytes.NewReader(binary))
	if err != nil {
		return nil, err
	}
	application := module(info.Main.Path, version)
	application.Type = cdx.ComponentTypeApplication
	application.Hashes = &[]cdx.Hash{{Algorithm: cdx.HashAlgoSHA256, Value: fmt.Sprintf("%x", sha256.Sum256(binary))}}
	application.Licenses = &cdx.Licenses{{License: &cdx.License{ID: "Apache-2.0"}}}
	application.Properties = &[]cdx.Property{{Name: "towline:platform", Value: p.String()}}

	// Scanners know Go's own library by this name.
	components := []cdx.Component{module("stdlib", "v"+strings.TrimPrefix(strings.Fields(info.GoVersion)[0], "go"))}
	for _, dep := range info.Deps {
		linked := cmp.Or(dep.Replace, dep)
		component := module(linked.Path, linked.Version)
		// This is go.sum's hash of a tree of files, so it is not one of CycloneDX's hashes.
		component.Properties = &[]cdx.Property{{Name: "towline:go.sum", Value: linked.Sum}}
		components = append(components, component)
	}
	var references []string
	for _, component := range components {
		references = append(references, component.BOMRef)
	}

	bom := cdx.NewBOM()
	bom.Metadata, bom.Components = &cdx.Metadata{Component: &application}, &components
	bom.Dependencies = &[]cdx.Dependency{{Ref: application.BOMRef, Dependencies: &references}}
	var encoded bytes.Buffer
	err = cdx.NewBOMEncoder(&encoded, cdx.BOMFileFormatJSON).SetPretty(true).EncodeVersion(bom, cdx.SpecVersion1_6)
	return encoded.Bytes(), err
}

func module(path, version string) cdx.Component {
	url := "pkg:golang/" + path + "@" + strings.ReplaceAll(version, "+", "%2B")
	return cdx.Component{Type: cdx.ComponentTypeLibrary, Name: path, Version: version, BOMRef: url, PackageURL: url}
}

package main

import (
	"errors"
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"slices"
	"strings"
)

const conditionsPackage = "api/tailscale/v1alpha1"

// block is a declaration of constants.
type block struct {
	doc       string
	constants []declared
}

type declared struct{ name, value, doc string }

func (s *source) blocksIn(path string) (blocks []block) {
	for _, file := range s.packages[path] {
		for _, decl := range file.Decls {
			group, ok := decl.(*ast.GenDecl)
			if !ok || group.Tok != token.CONST {
				continue
			}
			b := block{doc: group.Doc.Text()}
			for _, spec := range group.Specs {
				spec := spec.(*ast.ValueSpec)
				for i, value := range spec.Values {
					b.constants = append(b.constants, declared{spec.Names[i].Name, s.text(value), spec.Doc.Text()})
				}
			}
			blocks = append(blocks, b)
		}
	}
	return blocks
}

// usedTexts gives the text of each constant that the program uses. Two constants may have the same.
func (s *source) usedTexts() map[string]bool {
	used := map[string]bool{}
	for _, object := range s.info.Uses {
		if c, ok := object.(*types.Const); ok && c.Val().Kind() == constant.String {
			used[constant.StringVal(c.Val())] = true
		}
	}
	return used
}

// values gives those of the constants whose names have a prefix.
func (b block) values(prefix string) (values []string) {
	for _, c := range b.constants {
		if !strings.HasPrefix(c.name, prefix) {
			continue
		}
		if strings.HasPrefix(c.name, prefix+"Prefix") {
			c.value += ":" + unknown
		}
		values = append(values, c.value)
	}
	return values
}

// writeAnnotations lists the blocks of package names whose comments name this page.
func (s *source) writeAnnotations(p *page) error {
	var rows []row
	for _, b := range s.blocksIn("internal/contract/names") {
		for _, c := range b.constants {
			if strings.Contains(b.doc, outDir+"/annotations.md") {
				rows = append(rows, row{code(c.value), prose(c.doc)})
			}
		}
	}
	if len(rows) == 0 {
		return errors.New("no comment in internal/contract/names names this page")
	}
	slices.SortFunc(rows, slices.Compare)
	p.paragraph("# Annotations")
	p.paragraph("A switch is on only for exactly the value that is shown. An unknown or misplaced annotation, " +
		"or a near miss such as `\"True\"`, " +
		"has no effect and gets a warning event that names the likely intent. " +
		"One that resembles an [access rule](../guides/access.md#it-fails-closed) refuses every caller. " +
		"A Tailnet on Headscale has [further annotations](../operate/headscale.md#settings).")
	p.list(rows)
	return nil
}

// writeConditions lists each block of the API that declares conditions with their reasons.
// It leaves out those that the program never uses, which are kept for the API's importers.
func (s *source) writeConditions(p *page) error {
	var rows []row
	used := s.usedTexts()
	for _, b := range s.blocksIn(conditionsPackage) {
		b.constants = slices.DeleteFunc(b.constants, func(c declared) bool { return !used[c.value] })
		if conditions, reasons := b.values("Condition"), b.values("Reason"); len(conditions) > 0 && len(reasons) > 0 {
			// The comment is such as "The condition of a Connector, and its reasons."
			_, of, _ := strings.Cut(b.doc, " of ")
			of, _, _ = strings.Cut(of, ",")
			rows = append(rows, row{prose(of), code(conditions...), code(reasons...)})
		}
	}
	if len(rows) == 0 {
		return errors.New("the API declares no condition")
	}
	p.paragraph("# Conditions")
	p.paragraph("A condition's message gives the cause and the fix, and an event gives a [more exact reason](reasons.md). " +
		"An Ingress has only events. [Gateways](../guides/gateway.md#status) and [routes](routing.md#mistakes) have the Gateway " +
		"API's conditions. " +
		"Some reasons of Tailscale's operator are [never shown](../migrate/differences.md#never-shown).")
	p.table(row{"On", "Conditions", "Reasons"}, rows)
	return nil
}

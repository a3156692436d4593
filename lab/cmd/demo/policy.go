package main

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/towline-k8s/towline/lab/control/model"
	"github.com/towline-k8s/towline/lab/sandbox"
)

//go:embed policy.hujson
var firstPolicy []byte

func policyPath() string { return filepath.Join(sandbox.RunDir(), "policy.hujson") }

func (d *demo) setPolicy(text []byte) error {
	file, err := model.ParsePolicyFile(text)
	if err != nil {
		return err
	}
	return d.lab.Tailnet.SetPolicyFile(file)
}

// followPolicy applies each saved change of the policy file until the context ends.
func (d *demo) followPolicy(ctx context.Context) {
	for last := firstPolicy; ctx.Err() == nil; time.Sleep(250 * time.Millisecond) {
		// An editor removes or empties the file for a moment as it saves.
		text, _ := os.ReadFile(policyPath())
		if len(text) == 0 || bytes.Equal(text, last) {
			continue
		}
		last = text
		if err := d.setPolicy(text); err != nil {
			fmt.Println("The policy is refused, and the last one stays:", err)
		} else {
			fmt.Println("The policy is applied.")
		}
	}
}

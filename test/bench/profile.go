package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
)

const (
	profiledClass = "profiled"
	// profilePort is the proxies' fixed one. The operator is told to use it too.
	profilePort     = "9001"
	profilingValues = "{proxyConfig: {defaultProxyClass: " + profiledClass + "}, " +
		`operatorConfig: {extraEnv: [{name: OPERATOR_PPROF_ADDRESS, value: ":` + profilePort + `"}]}}`
)

// profiled runs work. If profiles are wanted, it saves the CPU profile during that, and the heap
// after it, of the operator and of each proxy that ran before.
func (t *trial) profiled(ctx context.Context, work func() error) error {
	if t.profileDir == "" {
		return work()
	}
	operators, operatorErr := t.pods(ctx, operatorPods)
	proxies, proxyErr := t.pods(ctx, proxyPods)
	if err := errors.Join(operatorErr, proxyErr, os.RemoveAll(t.profileDir), os.MkdirAll(t.profileDir, 0o755)); err != nil {
		return err
	}
	var done atomic.Bool
	var profilers errgroup.Group
	for _, pod := range slices.Concat(operators, proxies) {
		profilers.Go(func() error {
			// A CPU profile's length is fixed beforehand, so it is taken in parts. pprof adds them up.
			for part := 0; part == 0 || !done.Load(); part++ {
				if err := t.saveProfile(ctx, pod, "profile?seconds=5", fmt.Sprintf("cpu-%03d", part)); err != nil {
					return err
				}
			}
			return t.saveProfile(ctx, pod, "heap?gc=1", "heap")
		})
	}
	err := work()
	done.Store(true)
	return errors.Join(err, profilers.Wait())
}

func (t *trial) saveProfile(ctx context.Context, pod corev1.Pod, query, name string) error {
	url := "http://" + net.JoinHostPort(pod.Status.PodIP, profilePort) + "/debug/pprof/" + query
	return get(ctx, hubClient, url, func(body io.Reader) error {
		content, err := io.ReadAll(body)
		if err != nil {
			return fmt.Errorf("profile Pod %s: %w", pod.Name, err)
		}
		return os.WriteFile(filepath.Join(t.profileDir, pod.Name+"."+name+".pprof"), content, 0o644)
	})
}

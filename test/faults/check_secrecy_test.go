package faults_test

import "github.com/towline-k8s/towline/test/internal/secrecy"

// checkLogs searches all that the world's Pods have logged. Faults drive the error paths, which may quote a reply.
func (w *world) checkLogs() error {
	logs, err := secrecy.Logs(w.cluster)
	if err != nil {
		return err
	}
	return logs.Leaks(w.plane.secret())
}

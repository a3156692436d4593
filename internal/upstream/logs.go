package upstream

import (
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
)

// UploadsLogs reports whether Towline's proxies should send their logs to Tailscale because those
// among the children, which are yet to be adopted, do. A tailnet with flow logs stops any that does not.
// One proxy that keeps its logs back by a means that Towline's would ignore makes it false.
func UploadsLogs(children []metav1.Object) (uploads bool) {
	for _, child := range children {
		set, ok := child.(*appsv1.StatefulSet)
		if !ok || FleetOf(set) == "" {
			continue
		}
		env := map[string]string{}
		for _, v := range MainContainer(set.Spec.Template.Spec).Env {
			env[v.Name] = v.Value
		}
		if off, _ := strconv.ParseBool(env["TS_NO_LOGS_NO_SUPPORT"]); off {
			continue // Its ProxyClass tells Towline's proxy the same.
		}
		if env["TS_LOG_TARGET"] != "" || strings.Contains(env["TS_TAILSCALED_EXTRA_ARGS"], "-no-logs-no-support") {
			return false
		}
		uploads = true
	}
	return uploads
}

// KeepsLogUpload reports whether Towline's proxies send their logs where no value decides it.
// id is the Secret names.IDSecret, which is empty before the first start and outlasts an uninstall.
func KeepsLogUpload(id *corev1.Secret, children []metav1.Object) bool {
	var running, newer bool
	for _, child := range children {
		if set, ok := child.(*appsv1.StatefulSet); ok {
			running = running || set.Labels[names.LabelFleet] != ""
			newer = newer || FleetOf(set) != "" && !set.CreationTimestamp.Before(&id.CreationTimestamp)
		}
	}
	// What an earlier takeover has left beside Towline's proxies does not make another.
	return wire.LogUpload(id) || UploadsLogs(children) && (newer || !running)
}

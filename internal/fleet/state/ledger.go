package state

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/internal/tailnet"
)

// LedgerKey is the key of a ledger's ConfigMap that holds the Ledger.
const LedgerKey = "devices.json"

// Ledger is the operator's record of a fleet's devices. Proxies cannot write
// it and it outlives a lost state Secret, so it is the proof that a device is
// ours. It exists before the fleet's first key and is removed last.
type Ledger struct {
	Tailnet string `json:"tailnet,omitempty"`
	// Domain is the MagicDNS suffix of the devices.
	Domain string `json:"domain,omitempty"`
	// FirstDomain is the suffix that a proxy reported first, where the control
	// plane tells none. No later report changes it.
	FirstDomain string `json:"firstDomain,omitempty"`
	// Kept is the hostname under which the devices wait for their next object.
	Kept string `json:"kept,omitempty"`
	// Stranded says that the fleet went while the credential was for another
	// tailnet. Its devices stay listed, for the sweep to delete later.
	Stranded bool `json:"stranded,omitempty"`
	// Devices is keyed by ordinal.
	Devices map[int]Record `json:"devices,omitempty"`
	// Adopted is set for a fleet that Tailscale's operator made.
	Adopted *Adoption `json:"adopted,omitempty"`
	// Owed are approvals that a failover has taken, or is about to, and has yet to give back.
	Owed []Approval `json:"owed,omitempty"`
}

// Approval is routes that a device is allowed to serve.
type Approval struct {
	ID         string         `json:"id"`
	MachineKey string         `json:"machineKey"`
	Routes     []netip.Prefix `json:"routes"`
}

// Record is one device in a Ledger.
type Record struct {
	ID string `json:"id"`
	// MachineKey tells the device from a later one with its ID.
	MachineKey string `json:"machineKey,omitempty"`
	// Dead is true once the control plane has deleted or expired it.
	Dead bool `json:"dead,omitempty"`
	// CutOff is true while its proxy runs but the control plane does not hear from it.
	CutOff bool `json:"cutOff,omitempty"`
}

// Holds reports whether the device is one of the ledger's.
func (l Ledger) Holds(id string) bool {
	for _, record := range l.Devices {
		if record.ID == id {
			return true
		}
	}
	return false
}

// Lists is Holds for a device as a listing shows it, where a stranger may have been given a recorded ID.
func (l Ledger) Lists(device tailnet.Device) bool {
	for _, record := range l.Devices {
		if record.ID == device.ID && (record.MachineKey == "" || record.MachineKey == device.MachineKey) {
			return true
		}
	}
	return false
}

// IsLedger reports whether a ConfigMap is a ledger, and not a report that is labelled as one.
// A proxy can write the labels of its report, but cannot change its name.
func IsLedger(cm metav1.Object) bool {
	return cm.GetLabels()[names.LabelPart] == render.PartLedger && strings.HasSuffix(cm.GetName(), names.Ledger(""))
}

// ReadLedger reads a fleet's ledger ConfigMap.
func ReadLedger(cm *corev1.ConfigMap) (Ledger, error) {
	ledger := Ledger{Devices: map[int]Record{}}
	if raw := cm.Data[LedgerKey]; raw != "" && IsLedger(cm) {
		if err := json.Unmarshal([]byte(raw), &ledger); err != nil {
			return ledger, fmt.Errorf("ConfigMap %s is unreadable; restore it, or delete it to have it rebuilt: %w", cm.Name, err)
		}
	}
	if ledger.Devices == nil { // The text had null.
		ledger.Devices = map[int]Record{}
	}
	return ledger, nil
}

// StoredLedger is a Ledger with the ConfigMap that it came from.
type StoredLedger struct {
	Ledger
	// Object is nil for a fleet that has no ledger yet.
	Object *corev1.ConfigMap
}

// Ledger reads a fleet's ledger from the cache.
func (r *Reader) Ledger(ctx context.Context, fleet string) (StoredLedger, error) {
	return LoadLedger(ctx, r.client, r.namespace, fleet)
}

// LoadLedger reads a fleet's ledger. A missing one is empty, and an unreadable one a Problem.
func LoadLedger(ctx context.Context, from client.Reader, namespace, fleet string) (StoredLedger, error) {
	cm := &corev1.ConfigMap{}
	switch err := from.Get(ctx, client.ObjectKey{Namespace: namespace, Name: names.Ledger(fleet)}, cm); {
	case apierrors.IsNotFound(err):
		return StoredLedger{Ledger: Ledger{Devices: map[int]Record{}}}, nil
	case err != nil:
		return StoredLedger{}, err
	}
	content, err := ReadLedger(cm)
	if err != nil {
		return StoredLedger{}, &towlinev1.Problem{Reason: reason.LedgerUnreadable, Message: fmt.Sprintf(
			"ConfigMap %s/%s is unreadable, so its proxies are neither changed nor removed: restore it, or delete it to have it rebuilt: %v",
			cm.Namespace, cm.Name, errors.Unwrap(err))}
	}
	return StoredLedger{content, cm}, nil
}

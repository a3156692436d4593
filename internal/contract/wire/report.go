package wire

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/netip"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
)

const (
	reportKey           = "report.json"
	compressedReportKey = "report.json.gz"
	// Larger reports are compressed, to stay far below a ConfigMap's 1 MiB.
	maxPlainReport = 128 << 10
	maxReport      = 32 << 20
)

// Report is what one replica has applied. Only the report of the current Pod counts.
type Report struct {
	PodUID types.UID `json:"podUID"`
	// Schema is the newest version of the Exposure that the proxy understands.
	Schema int    `json:"schema,omitempty"`
	Device Device `json:"device"`
	// Draining is true once the Pod has been told to stop.
	Draining bool `json:"draining,omitempty"`
	// Released confirms an Assignment's Release: this Pod has stopped the device for good.
	Released string `json:"released,omitempty"`
	// Exposures is keyed by name. An Exposure that is absent is neither
	// served nor advertised, and has no certificate order under way.
	Exposures map[string]Entry `json:"exposures,omitempty"`
}

// Device is a replica's view of its own device.
type Device struct {
	// Running is true while the device is logged in, approved and has a name.
	Running bool   `json:"running,omitempty"`
	ID      string `json:"id,omitempty"`
	// FQDN has no final dot.
	FQDN string `json:"fqdn,omitempty"`
	// Addresses has IPv4 first.
	Addresses []string `json:"addresses,omitempty"`
	// StaticEndpoints and RelayEndpoints are those of the Config that are in effect.
	StaticEndpoints []netip.AddrPort `json:"staticEndpoints,omitempty"`
	RelayEndpoints  []netip.AddrPort `json:"relayEndpoints,omitempty"`
	// HomeRelay is the DERP region that the device started with, where Settings.BatchedMaps is set.
	HomeRelay int `json:"homeRelay,omitempty"`
	// LoggedOut says that the control plane has expired the stored login, or
	// demands a new one. An error at registration does not set it.
	LoggedOut bool `json:"loggedOut,omitempty"`
	// UplinkLost says that the device runs, but that neither the control plane, its relay nor a peer answers it.
	UplinkLost bool `json:"uplinkLost,omitempty"`
	// Problem says why it is not running, or that it runs without the control plane.
	Problem *towlinev1.Problem `json:"problem,omitempty"`
}

// Entry is the state of one Exposure on one replica.
type Entry struct {
	// Revision is the Revision of the Exposure that the rest describes.
	Revision string `json:"rev"`
	// Serving is true when traffic that arrives is handled as the spec says,
	// and a shared address is advertised and granted by the control plane.
	Serving bool `json:"serving,omitempty"`
	// Resolved are the addresses of the name in Forward.Hosts, for the operator to clear.
	Resolved []netip.Addr `json:"resolved,omitempty"`
	// Peers are the sorted names, without the final dot, of the peers that a WideEgress with ports matches by tag or name.
	Peers []string `json:"peers,omitempty"`
	// CertificateExpiry is set while HTTPS is served.
	CertificateExpiry time.Time `json:"certExpiry,omitzero"`
	// NextOrder is set by the issuer while it must not order a certificate.
	NextOrder time.Time          `json:"nextOrder,omitzero"`
	Problem   *towlinev1.Problem `json:"problem,omitempty"`
	// Failing is set while traffic that the replica serves does not get through to a backend or an egress target.
	Failing *Failing `json:"failing,omitempty"`
}

// Revision is a short hash of an Exposure's identity and generation.
func Revision(e *towlinev1.Exposure) string { return revisionAt(e, e.Generation) }

func revisionAt(e *towlinev1.Exposure, generation int64) string {
	return names.Hash(8, string(e.UID), strconv.FormatInt(generation, 10))
}

// Describes reports whether the entry is about e's current generation, or one that differs only in its endpoints.
func (entry Entry) Describes(e *towlinev1.Exposure) bool {
	for generation, oldest := e.Generation, e.OldestEquivalentGeneration(); generation >= oldest; generation-- {
		if entry.Revision == revisionAt(e, generation) {
			return true
		}
	}
	return false
}

// CertificateHash is the hash by which an Exposure names a TLS Secret's
// content. It is "" while the Secret holds no certificate.
func CertificateHash(secret *corev1.Secret) string {
	chain := secret.Data[corev1.TLSCertKey]
	if len(chain) == 0 || len(secret.Data[corev1.TLSPrivateKeyKey]) == 0 {
		return ""
	}
	return names.Hash(12, string(chain))
}

// WriteTo replaces the content of a report ConfigMap.
func (r Report) WriteTo(cm *corev1.ConfigMap) error {
	plain, err := json.Marshal(r)
	if err != nil {
		return fmt.Errorf("encoding report: %w", err)
	}
	if len(plain) <= maxPlainReport {
		cm.Data, cm.BinaryData = map[string]string{reportKey: string(plain)}, nil
		return nil
	}
	var packed bytes.Buffer
	zw := gzip.NewWriter(&packed)
	if _, err = zw.Write(plain); err == nil {
		err = zw.Close()
	}
	if err != nil {
		return fmt.Errorf("compressing report: %w", err)
	}
	cm.Data, cm.BinaryData = nil, map[string][]byte{compressedReportKey: packed.Bytes()}
	return nil
}

// ReadReport reads a report ConfigMap. An empty one gives the zero Report.
func ReadReport(cm *corev1.ConfigMap) (Report, error) {
	var in io.Reader
	if plain, ok := cm.Data[reportKey]; ok {
		in = bytes.NewBufferString(plain)
	} else if packed, ok := cm.BinaryData[compressedReportKey]; ok {
		zr, err := gzip.NewReader(bytes.NewReader(packed))
		if err != nil {
			return Report{}, fmt.Errorf("reading report %s: %w", cm.Name, err)
		}
		in = io.LimitReader(zr, maxReport)
	} else {
		return Report{}, nil
	}
	var report Report
	if err := json.NewDecoder(in).Decode(&report); err != nil {
		return Report{}, fmt.Errorf("reading report %s: %w", cm.Name, err)
	}
	return report, nil
}

// Worst picks the problem to show: the first failure, else the first wait,
// else the first notice. Nil entries are skipped.
func Worst(problems ...*towlinev1.Problem) *towlinev1.Problem {
	for _, severity := range []towlinev1.Severity{towlinev1.Failure, towlinev1.Waiting, towlinev1.Notice} {
		for _, problem := range problems {
			if problem != nil && problem.Severity == severity {
				return problem
			}
		}
	}
	return nil
}

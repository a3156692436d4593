// Package backup saves and restores what proves that an install's devices,
// addresses and certificates are its own. It runs on the user's machine, and
// needs no operator.
package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/ca"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/sso"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/render"
)

// role is what an object is to an install. A restore writes them in this order:
// a ledger without its state Secret would tell an operator that the identity is lost.
type role int

const (
	roleID role = iota
	roleAuthority
	roleIssuer
	roleAddress
	roleCertificate
	roleReplica
	roleLedger
	// roleRebuilt is for what the operator makes again from the user's objects, and roleForeign for what is not its own.
	roleRebuilt
	roleForeign
)

func roleOf(obj client.Object) role {
	_, secret := obj.(*corev1.Secret)
	_, ours := obj.GetLabels()[names.LabelFleet]
	switch {
	case secret && obj.GetName() == names.IDSecret:
		return roleID
	case secret && obj.GetName() == ca.Name:
		return roleAuthority
	case secret && obj.GetName() == sso.Name:
		return roleIssuer
	case secret && render.IsKeptCertificate(obj):
		return roleCertificate
	case !ours:
		return roleForeign
	case !secret && render.IsAddress(obj):
		return roleAddress
	case !secret && state.IsLedger(obj):
		return roleLedger
	case !secret, obj.GetLabels()[names.LabelPart] == render.PartCopy:
		return roleRebuilt
	case state.IsCertificate(obj):
		return roleCertificate
	}
	return roleReplica
}

// title tells an object from every other in its namespace.
func title(obj client.Object) string {
	if _, secret := obj.(*corev1.Secret); secret {
		return "Secret " + obj.GetName()
	}
	return "ConfigMap " + obj.GetName()
}

// Backup is the state of one install.
type Backup struct {
	// objects are Secrets and ConfigMaps, by title.
	objects map[string]client.Object
	// others has the titles of the objects that were seen and left out.
	others sets.Set[string]
	// FromKubectl says that it was read from the files of kubectl, and not from one that Write wrote.
	FromKubectl bool
}

func newBackup() *Backup {
	return &Backup{objects: map[string]client.Object{}, others: sets.New[string]()}
}

// add keeps the object's content, and nothing that ties it to its cluster: the
// garbage collector of another would delete an object whose owner it does not have.
func (b *Backup) add(obj client.Object) {
	if roleOf(obj) >= roleRebuilt {
		b.others.Insert(title(obj))
		return
	}
	meta := metav1.ObjectMeta{Namespace: obj.GetNamespace(), Name: obj.GetName(), Labels: obj.GetLabels(), Annotations: obj.GetAnnotations()}
	switch obj := obj.(type) {
	case *corev1.Secret:
		obj.TypeMeta, obj.ObjectMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, meta
	case *corev1.ConfigMap:
		obj.TypeMeta, obj.ObjectMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, meta
	}
	b.objects[title(obj)] = obj
}

func (b *Backup) sorted() []client.Object {
	return slices.SortedFunc(maps.Values(b.objects), func(x, y client.Object) int {
		return cmp.Or(cmp.Compare(roleOf(x), roleOf(y)), cmp.Compare(x.GetName(), y.GetName()))
	})
}

func (b *Backup) id() *corev1.Secret {
	id, _ := b.objects["Secret "+names.IDSecret].(*corev1.Secret)
	return id
}

// Namespace is that of the install which was backed up.
func (b *Backup) Namespace() string { return b.id().Namespace }

// Summary counts what the backup holds, in words.
func (b *Backup) Summary() string {
	count := map[role]int{}
	for _, obj := range b.objects {
		secret, _ := obj.(*corev1.Secret)
		// A config Secret is no device, nor is a certificate that is still to be issued one.
		if r := roleOf(obj); r != roleReplica && r != roleCertificate || wire.NodeID(secret) != "" || len(secret.Data[corev1.TLSCertKey]) > 0 {
			count[r]++
		}
	}
	ca := "no"
	if count[roleAuthority] > 0 {
		ca = "yes"
	}
	summary := fmt.Sprintf("devices: %d, shared certificates: %d, Headscale addresses: %d, CA: %s",
		count[roleReplica], count[roleCertificate], count[roleAddress], ca)
	if count[roleIssuer] > 0 {
		summary += ", keys of single sign-on: yes"
	}
	return summary
}

// Take reads the install in a namespace.
func Take(ctx context.Context, from client.Reader, namespace string) (*Backup, error) {
	b, err := take(ctx, from, namespace)
	if err != nil {
		return nil, err
	}
	if b.id() == nil {
		return nil, fmt.Errorf("namespace %s has no install of Towline, as it lacks the Secret %s: name the operator's namespace with -n",
			namespace, names.IDSecret)
	}
	if err := b.check(); err != nil {
		return nil, fmt.Errorf("this backup could not be restored: %w", err)
	}
	return b, nil
}

func take(ctx context.Context, from client.Reader, namespace string) (*Backup, error) {
	var (
		exposures  towlinev1.ExposureList
		configMaps corev1.ConfigMapList
		secrets    corev1.SecretList
	)
	// The ledgers come before the Secrets, so that each device in a ledger has its key in the backup.
	in := client.InNamespace(namespace)
	if err := cmp.Or(
		kube.IgnoreAbsent(from.List(ctx, &exposures, in)),
		from.List(ctx, &configMaps, in),
		from.List(ctx, &secrets, in),
	); err != nil {
		return nil, fmt.Errorf("reading namespace %s: %w", namespace, err)
	}
	b := newBackup()
	for i := range configMaps.Items {
		b.add(&configMaps.Items[i])
	}
	for i := range secrets.Items {
		b.add(&secrets.Items[i])
	}
	// An operator that keeps no records has its addresses only here.
	for i := range exposures.Items {
		if address, routed := render.AddressOf(&exposures.Items[i]); routed {
			b.add(address.ConfigMap(namespace))
		}
	}
	return b, nil
}

// check finds what would stop the operator that starts on the backup.
func (b *Backup) check() error {
	var errs []error
	if wire.InstallID(b.id()) == "" {
		errs = append(errs, fmt.Errorf("the key %q of Secret %s is empty", wire.KeyInstallID, names.IDSecret))
	}
	for _, obj := range b.sorted() {
		var err error
		switch roleOf(obj) {
		case roleLedger:
			_, err = state.ReadLedger(obj.(*corev1.ConfigMap))
		case roleIssuer:
			_, err = sso.ReadKeys(obj.(*corev1.Secret))
		case roleAddress:
			_, err = render.ReadAddress(obj.(*corev1.ConfigMap))
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

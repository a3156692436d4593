package backup

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/upstream/incluster"
)

const (
	// fieldManager is not the operator's, which is how that knows an object to be restored.
	fieldManager = "towline-restore"
	// writers is how many objects are created at a time.
	writers = 8
)

// Plan is a backup compared with a namespace. It only ever creates objects, so
// a restore can be cut short and run again.
type Plan struct {
	// Conflicts say where the namespace has another identity than the backup. Run leaves those as they are.
	Conflicts []string
	// OtherID is true if one of them is the install's ID.
	OtherID bool
	// Present counts the objects that the namespace has already.
	Present int

	client    client.Client
	namespace string
	missing   []client.Object
}

// Compare plans the restore of a backup into a namespace, which need not exist. It writes nothing.
func Compare(ctx context.Context, c client.Client, namespace string, b *Backup) (*Plan, error) {
	live, err := take(ctx, c, namespace)
	if err == nil && live.id() == nil {
		err = checkStopped(ctx, c, namespace)
	}
	if err != nil {
		return nil, err
	}
	p := &Plan{client: client.WithFieldOwner(c, fieldManager), namespace: namespace}
	rivals, contested := rivalsIn(live, b), sets.New[string]()
	var agreed []client.Object
	for _, obj := range b.sorted() {
		conflict := rivals.conflict(obj)
		if there := live.objects[title(obj)]; there != nil {
			conflict = difference(obj, there)
		} else if live.others.Has(title(obj)) {
			conflict = nameInUse
		}
		if conflict == "" {
			agreed = append(agreed, obj)
			continue
		}
		p.Conflicts, p.OtherID = append(p.Conflicts, title(obj)+": "+conflict), p.OtherID || roleOf(obj) == roleID
		contested.Insert(fleetOf(obj))
	}
	for _, obj := range agreed {
		switch name := fleetOf(obj); {
		case live.objects[title(obj)] != nil:
			p.Present++
		case name == "" || !contested.Has(name): // Half a fleet would have the operator delete the other half's device.
			p.missing = append(p.missing, obj)
		}
	}
	return p, nil
}

// checkStopped is for a namespace without an ID. An operator that runs there has one all the same, and reads no other.
func checkStopped(ctx context.Context, from client.Reader, namespace string) error {
	pods, err := incluster.OperatorPods(ctx, from, namespace)
	if err != nil {
		return fmt.Errorf("looking for an operator: %w", err)
	}
	for _, pod := range pods {
		if pod.Status.Phase == corev1.PodRunning {
			return fmt.Errorf("an operator runs in Pod %s/%s, and would not use the backup's ID: "+
				"scale the Deployment %s to 0, wait for that Pod to go, and run this again", namespace, pod.Name, pod.Labels["app"])
		}
	}
	return nil
}

// fleetOf names the fleet whose devices the object is about, or gives "".
func fleetOf(obj client.Object) string {
	if r := roleOf(obj); r != roleReplica && r != roleLedger {
		return ""
	}
	return obj.GetLabels()[names.LabelFleet]
}

// Missing counts the objects that Run creates.
func (p *Plan) Missing() int { return len(p.missing) }

// Run creates the namespace if need be, and the objects that it lacks.
func (p *Plan) Run(ctx context.Context) error {
	// A user whose rights end at the namespace cannot read it, and then it exists.
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: p.namespace}}
	if apierrors.IsNotFound(p.client.Get(ctx, client.ObjectKeyFromObject(namespace), namespace)) {
		if err := p.client.Create(ctx, namespace); client.IgnoreAlreadyExists(err) != nil {
			return fmt.Errorf("creating namespace %s: %w", p.namespace, err)
		}
	}
	for r := range roleRebuilt {
		stage := slices.DeleteFunc(slices.Clone(p.missing), func(obj client.Object) bool { return roleOf(obj) != r })
		if err := p.create(ctx, stage); err != nil {
			return err
		}
	}
	return nil
}

func (p *Plan) create(ctx context.Context, objects []client.Object) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(writers)
	for _, obj := range objects {
		group.Go(func() error {
			obj := obj.DeepCopyObject().(client.Object)
			obj.SetNamespace(p.namespace)
			if err := p.client.Create(ctx, obj); err != nil {
				return fmt.Errorf("creating %s: %w", title(obj), err)
			}
			return nil
		})
	}
	return group.Wait()
}

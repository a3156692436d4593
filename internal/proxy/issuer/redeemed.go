package issuer

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/towline-k8s/towline/internal/contract/sso"
)

const (
	recordTimeout = 10 * time.Second
	// maxPerUser keeps one user from filling the list, and so from stopping the others' logins.
	maxPerUser = 200
)

var (
	errRedeemed = errors.New("the code has been used")
	errTooMany  = fmt.Errorf("the user has logged in %d times in a few minutes: wait, and check the app for a loop of redirects", maxPerUser)
)

// redeemed is the list of codes that are used and not long expired. It is a
// ConfigMap, whose resource version lets only one replica add each code.
type redeemed struct {
	configMaps corev1client.ConfigMapInterface
	// turn keeps a replica's own requests from conflicting.
	turn *semaphore.Weighted
}

func newRedeemed(configMaps corev1client.ConfigMapInterface) *redeemed {
	return &redeemed{configMaps: configMaps, turn: semaphore.NewWeighted(1)}
}

// add succeeds once for each code, among all replicas.
func (r *redeemed) add(ctx context.Context, code ticket, now time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	if err := r.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer r.turn.Release(1)
	for {
		list, err := r.configMaps.Get(ctx, sso.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if err := enter(list, code, now); err != nil {
			return err
		}
		if _, err := r.configMaps.Update(ctx, list, metav1.UpdateOptions{}); !apierrors.IsConflict(err) {
			return err
		}
	}
}

// enter adds "<user>.<code>: <issued>" to the list, and drops the codes that no replica takes any more.
func enter(list *corev1.ConfigMap, code ticket, now time.Time) error {
	user := strconv.FormatInt(int64(code.User), 10) + "."
	// A list that was made again does not know the codes from before.
	if _, used := list.Data[user+code.ID]; used || code.issued().Before(list.CreationTimestamp.Time) {
		return errRedeemed
	}
	kept, ofUser := map[string]string{user + code.ID: strconv.FormatInt(code.Issued, 10)}, 0
	for key, value := range list.Data {
		if issued, _ := strconv.ParseInt(value, 10, 64); now.Sub(time.Unix(issued, 0)) <= asCode.lifetime+clockSkew {
			kept[key] = value
			if strings.HasPrefix(key, user) {
				ofUser++
			}
		}
	}
	if ofUser >= maxPerUser {
		return errTooMany
	}
	list.Data = kept
	return nil
}

package kube

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

func TestABriefOutageOfWritesIsNotTold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u, e := NewUnwritten(), &towlinev1.Exposure{}
		outage := apierrors.NewInternalError(errors.New("etcdserver: leader changed"))
		for i, step := range []struct {
			after time.Duration
			err   error
			told  bool
		}{
			{0, outage, false},
			{time.Second, nil, false},
			{time.Hour, outage, false},
			{briefOutage, outage, true},
			{0, nil, false},
			{0, apierrors.NewForbidden(schema.GroupResource{}, "web", errors.New("denied")), true},
		} {
			time.Sleep(step.after)
			u.Note(e, step.err)
			if got := u.Among([]*towlinev1.Exposure{e}); (got != nil) != step.told {
				t.Errorf("step %d gives %v", i, got)
			}
		}
	})
}

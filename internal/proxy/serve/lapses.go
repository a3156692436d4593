package serve

import (
	"fmt"
	"slices"
	"sync"
	"time"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/proxy/node"
)

// lapsePatience is how long an update may fail before the report says so.
const lapsePatience = 10 * time.Second

// lapses are the updates at which a running device keeps failing. It serves on as it was, so only a notice shows them.
type lapses struct {
	changed func()

	mu  sync.Mutex
	all []*lapse
}

type lapse struct {
	// due runs from the first of a row of failures.
	due    *time.Timer
	notice *towlinev1.Problem
}

// track gives the function to call with the outcome of each try at a task.
func (l *lapses) track(task string) func(error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	this := new(lapse)
	l.all = append(l.all, this)
	return func(err error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		switch {
		case err == nil && this.due != nil:
			this.due.Stop()
			*this = lapse{}
			l.changed()
		case err != nil && this.due == nil:
			l.schedule(this, &towlinev1.Problem{Reason: reason.NotApplied, Severity: towlinev1.Notice,
				Message: fmt.Sprintf("the proxy serves as before, but cannot %s: %v", task, err)})
		}
	}
}

// schedule needs mu.
func (l *lapses) schedule(this *lapse, notice *towlinev1.Problem) {
	var due *time.Timer
	due = time.AfterFunc(lapsePatience, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if this.due == due {
			this.notice = notice
			l.changed()
		}
	})
	this.due = due
}

// addTo gives a status with the first lapse as its notice, unless it has one.
func (l *lapses) addTo(status *node.Status) *node.Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.IndexFunc(l.all, func(one *lapse) bool { return one.notice != nil })
	if i < 0 || status.Notice != nil {
		return status
	}
	noted := *status
	noted.Notice = l.all[i].notice
	return &noted
}

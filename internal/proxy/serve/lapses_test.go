package serve

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/towline-k8s/towline/internal/proxy/node"
)

func TestAnUpdateThatKeepsFailingIsANotice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var changes atomic.Int32
		l, status := &lapses{changed: func() { changes.Add(1) }}, &node.Status{}
		tried := l.track("read its config")
		tried(errors.New("passing"))
		time.Sleep(lapsePatience / 2)
		tried(nil)
		if time.Sleep(time.Hour); l.addTo(status).Notice != nil {
			t.Error("a passing failure shows")
		}

		changes.Store(0)
		tried(errors.New("lasting"))
		time.Sleep(2 * lapsePatience)
		if notice := l.addTo(status).Notice; notice == nil || notice.Blocks() || changes.Load() != 1 ||
			!strings.HasSuffix(notice.Message, "cannot read its config: lasting") {
			t.Errorf("after %d changes: got %+v", changes.Load(), notice)
		}
		if tried(nil); l.addTo(status).Notice != nil || changes.Load() != 2 {
			t.Error("it does not clear")
		}
	})
}

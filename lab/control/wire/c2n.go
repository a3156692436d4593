package wire

import (
	"bufio"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"tailscale.com/tailcfg"

	"github.com/towline-k8s/towline/lab/control/model"
)

const (
	answerPath    = "/machine/c2n/"
	answerTimeout = 5 * time.Second
)

// question is a control-to-node request for a device's Services. It travels
// down the map stream, and the device posts the answer to answerPath.
type question struct {
	id       string
	device   model.Identity
	deadline time.Time
	answered atomic.Bool
}

func (q *question) open() bool {
	return q != nil && !q.answered.Load() && time.Now().Before(q.deadline)
}

// overdue fires when an unanswered question should be asked again.
func (q *question) overdue() <-chan time.Time {
	if q == nil {
		return nil
	}
	return time.After(time.Until(q.deadline))
}

// askForServices asks a device whose Services have changed what they are now.
// Only one question is open at a time, so answers cannot overtake each other.
func (st *stream) askForServices() error {
	if st.question.open() {
		return nil
	}
	st.dropQuestion()
	if !st.sent.ServicesOutdated {
		return nil
	}
	q := &question{id: rand.Text(), device: st.id, deadline: time.Now().Add(answerTimeout)}
	st.question = q
	st.server.mu.Lock()
	st.server.questions[q.id] = q
	st.server.mu.Unlock()
	return st.send(&tailcfg.MapResponse{KeepAlive: true, PingRequest: &tailcfg.PingRequest{
		Types:      "c2n",
		URL:        "https://" + st.host + answerPath + q.id,
		URLIsNoise: true,
		Payload:    []byte("GET /vip-services HTTP/1.1\r\nHost: node\r\n\r\n"),
	}})
}

func (st *stream) dropQuestion() {
	if st.question == nil {
		return
	}
	st.server.mu.Lock()
	defer st.server.mu.Unlock()
	delete(st.server.questions, st.question.id)
	st.question = nil
}

func (s *Server) receiveAnswer(w http.ResponseWriter, r *http.Request) {
	services, err := readAnswer(r.Body)
	if err != nil {
		s.config.Logf("control: reading a device's Services: %v", err)
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.questions[r.PathValue("id")]
	if q == nil || q.device.Machine != machineKey(r) {
		http.NotFound(w, r)
		return
	}
	q.answered.Store(true)
	if err := s.config.Tailnet.ReportServices(q.device, services); err != nil {
		writeError(w, err)
	}
}

// readAnswer decodes the raw HTTP response that a device posts.
func readAnswer(body io.Reader) (services tailcfg.C2NVIPServicesResponse, err error) {
	reply, err := http.ReadResponse(bufio.NewReader(body), nil)
	if err != nil {
		return services, err
	}
	defer func() { _ = reply.Body.Close() }()
	if reply.StatusCode != http.StatusOK {
		return services, fmt.Errorf("the device answered %s", reply.Status)
	}
	err = json.NewDecoder(reply.Body).Decode(&services)
	return services, err
}

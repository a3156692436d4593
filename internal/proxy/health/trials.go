package health

import (
	"net/http"

	"k8s.io/apimachinery/pkg/types"

	"github.com/towline-k8s/towline/internal/contract/wire"
)

const trialsPattern = "GET " + wire.PathTrials + "{pod}/{replica}/{exposure}/{uid}/{trial}"

// Trials answers a wire.TrialPath, of which it is given the last parts.
type Trials func(w http.ResponseWriter, r *http.Request, exposure string, uid types.UID, trial wire.Trial)

// AddTrials answers the paths under a wire.TrialsPrefix, until remove is called.
func (s *Server) AddTrials(prefix string, trials Trials) (remove func()) {
	s.trials.Store(prefix, trials)
	return func() { s.trials.Delete(prefix) }
}

func (s *Server) serveTrials(w http.ResponseWriter, r *http.Request) {
	trials, ok := s.trials.Load(wire.TrialsPrefix(types.UID(r.PathValue("pod")), r.PathValue("replica")))
	if !ok {
		http.NotFound(w, r)
		return
	}
	trials.(Trials)(w, r, r.PathValue("exposure"), types.UID(r.PathValue("uid")), wire.Trial(r.PathValue("trial")))
}

package node

import (
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// serveLogs answers as a kubelet does, with tailLines and limitBytes. A Pod has
// one log in the lab, for all its containers and their restarts.
func (a *Agent) serveLogs(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	for _, option := range []string{"follow", "previous", "timestamps", "sinceSeconds", "sinceTime"} {
		if query.Has(option) {
			http.Error(w, "the lab's logs have no option "+option, http.StatusBadRequest)
			return
		}
	}
	log, err := a.Logs(r.PathValue("namespace"), r.PathValue("pod"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusNotFound)
		return
	}
	lines := slices.DeleteFunc(slices.Collect(strings.Lines(log)), func(line string) bool { return strings.HasPrefix(line, "[node]") })
	if tail, err := strconv.ParseUint(query.Get("tailLines"), 10, 31); err == nil {
		lines = lines[max(0, len(lines)-int(tail)):]
	}
	log = strings.Join(lines, "")
	if limit, err := strconv.ParseUint(query.Get("limitBytes"), 10, 31); err == nil {
		log = log[:min(len(log), int(limit))]
	}
	_, _ = io.WriteString(w, log) // The caller has left.
}

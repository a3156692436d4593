package control

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"time"

	"github.com/towline-k8s/towline/lab/control/model"
)

// inDialect delays an API's listings and leaves fields out of its replies, as the tailnet's Dialect says.
func inDialect(tailnet *model.Tailnet, api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		dialect := tailnet.Dialect()
		if len(dialect.Omit) == 0 && !dialect.OmitEmpty && dialect.TimePerDevice == 0 {
			api.ServeHTTP(w, r)
			return
		}
		reply := httptest.NewRecorder()
		api.ServeHTTP(reply, r)
		body := reply.Body.Bytes()
		var fields map[string]any
		if json.Unmarshal(body, &fields) == nil {
			devices, _ := fields["devices"].([]any)
			nodes, _ := fields["nodes"].([]any)
			select {
			case <-time.After(time.Duration(len(devices)+len(nodes)) * dialect.TimePerDevice):
			case <-r.Context().Done():
			}
			omit(dialect, fields)
			body, _ = json.Marshal(fields) // It has just been decoded.
		}
		maps.Copy(w.Header(), reply.Header())
		w.WriteHeader(reply.Code)
		_, _ = w.Write(body) // The client has gone.
	})
}

func omit(dialect Dialect, value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			omit(dialect, item)
		}
	case map[string]any:
		maps.DeleteFunc(value, func(name string, field any) bool {
			omit(dialect, field)
			list, isList := field.([]any)
			return slices.Contains(dialect.Omit, name) || dialect.OmitEmpty && isList && len(list) == 0
		})
	}
}

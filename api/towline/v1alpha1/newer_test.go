package v1alpha1

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestWhatAnOlderProxyWouldIgnoreIsClosedToIt(t *testing.T) {
	cors, tagged := Filters{CORS: &CORS{}}, Guard{Access: &Access{Tags: []string{"tag:a"}}}
	listeners := func() []Listener {
		return []Listener{
			{Guard: Guard{Clients: &ClientValidation{Authorities: "ca"}}},
			{Guard: tagged, Rules: []Rule{{Filters: cors}, {Guard: tagged, Targets: []Target{{Filters: cors}}}, {Retry: &Retry{}}}},
		}
	}
	spec := ExposureSpec{HTTP: &HTTP{Site: NewSite(listeners()...)}}
	if diff := cmp.Diff(listeners(), spec.HTTP.Listeners()); diff != "" || spec.NeededSchema() != SchemaNewerGuards {
		t.Errorf("it needs schema %d: %s", spec.NeededSchema(), diff)
	}
	nobody, want := &Access{}, listeners()
	want[0].Guard, want[1].Rules[0].Access, want[1].Rules[1].Access = Guard{Access: nobody}, nobody, nobody
	spec.HTTP.Site.NewerGuards = nil
	if diff := cmp.Diff(want, spec.HTTP.Listeners()); diff != "" {
		t.Errorf("as version 3 reads it: %s", diff)
	}
	inline := listeners()
	CloseNewer(inline)
	inline[0].Clients = nil
	if diff := cmp.Diff(want, inline); diff != "" {
		t.Errorf("as version 2 reads it: %s", diff)
	}
}

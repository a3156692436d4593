package tailscale_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/internal/tailnet/tailscale"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/test/must"
)

var keyRequest = tailnet.KeyRequest{Tags: []string{"tag:k8s"}, Lifetime: time.Hour}

func errOf[T any](_ T, err error) error { return err }

func wantError(t *testing.T, err error, kind tailnet.Kind, text string) {
	t.Helper()
	if !tailnet.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %#v, want %s with %q", err, kind, text)
	}
}

func TestNewRefusesBadOptions(t *testing.T) {
	if _, err := tailscale.New(tailscale.Options{BaseURL: "http://127.0.0.1"}); err == nil {
		t.Error("no credentials were accepted")
	}
	for _, base := range []string{"127.0.0.1:80", "ftp://127.0.0.1", "http://", "http://u:hunter2@127.0.0.1", "http://127.0.0.1?a=b"} {
		_, err := tailscale.New(tailscale.Options{BaseURL: base, Credentials: fixed(control.Credential{})})
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gives %v", base, err)
		}
	}
}

func TestKeyIsSingleUsePreauthorizedAndNotEphemeral(t *testing.T) {
	s := startServer(t)
	c := s.Connect(t)
	key, err := c.MintKey(t.Context(), keyRequest)
	must.Succeed(t, err)
	stored, err := s.Key(key.ID)
	must.Succeed(t, err)
	if stored.Reusable || stored.Ephemeral || !stored.Preauthorized || stored.Secret != string(key.Secret) {
		t.Errorf("the key is %+v", stored.KeySpec)
	}
	must.Succeed(t, s.SpendKey(key.ID))
	if keys, err := c.Keys(t.Context()); err != nil || len(keys) != 0 {
		t.Errorf("after use, the keys are %v, %v", keys, err)
	}
}

func TestKeyIsMintedOnceWhenTheReplyIsLost(t *testing.T) {
	s := startServer(t)
	s.Inject(control.Fault{Path: "/keys", Reply: control.ReplyLost, Times: 1})
	wantError(t, errOf(s.Connect(t).MintKey(t.Context(), keyRequest)), tailnet.Unavailable, "create an auth key")
	if n := len(s.Keys()); n != 1 {
		t.Errorf("%d keys were made", n)
	}
}

func TestRefusalsNameTheFix(t *testing.T) {
	s := startServer(t)
	c, tags := s.Connect(t), []string{"tag:unowned"}
	for _, err := range []error{
		errOf(c.MintKey(t.Context(), tailnet.KeyRequest{Tags: tags})),
		errOf(c.Claim(t.Context(), tailnet.Claim{Name: "web", Owner: "a", Tags: tags})),
		c.RetagDevice(t.Context(), s.AddDevice(t, "db"), tags),
	} {
		wantError(t, err, tailnet.Invalid, "tagOwners")
		wantError(t, err, tailnet.Invalid, `"tag:unowned"`)
	}
	if n := s.count(http.MethodPost, "/keys") + s.count(http.MethodPut, ""); n != 2 {
		t.Errorf("two refused writes made %d requests", n)
	}

	narrow := s.client(t, tailscale.Options{Credentials: fixed(s.AddCredential(control.Credential{Scopes: []string{control.ScopeDevices}}))})
	wantError(t, errOf(narrow.Keys(t.Context())), tailnet.Forbidden, `"auth_keys"`)
	wantError(t, errOf(narrow.SharedAddresses(t.Context())), tailnet.Forbidden, `"services"`)
}

func TestRefusalsInHeadscalesWords(t *testing.T) {
	s := startServer(t)
	c, id := s.Connect(t), s.AddOfflineDevice("web", "tag:k8s").ID
	s.AddOfflineDevice("laptop")
	s.Inject(control.Fault{Path: "/tags", Status: http.StatusForbidden, Message: "token may not assign tag tag:prod"})
	s.Inject(control.Fault{Path: "/name", Status: http.StatusBadRequest, Message: "renaming device"})
	wantError(t, c.RetagDevice(t.Context(), id, []string{"tag:prod"}), tailnet.Invalid, "tagOwners")
	wantError(t, c.RenameDevice(t.Context(), id, "laptop"), tailnet.NameTaken, "another device")
	wantError(t, c.RenameDevice(t.Context(), id, "free"), tailnet.Invalid, "renaming device")
}

func TestDeleteIsDoneOnlyWhenTheAPISaysSo(t *testing.T) {
	for name, tt := range map[string]struct {
		fault control.Fault
		done  bool
	}{
		"gone already":     {control.Fault{Status: 404}, true},
		"passing outage":   {control.Fault{Status: 500, Times: 2}, true},
		"reply lost":       {control.Fault{Reply: control.ReplyLost, Times: 1}, true},
		"lasting outage":   {control.Fault{Status: 500}, false},
		"a proxy's 404":    {control.Fault{Status: 404, Reply: control.ReplyMalformed}, false},
		"an empty 404":     {control.Fault{Status: 404, Reply: control.ReplyEmpty}, false},
		"a proxy's 403":    {control.Fault{Status: 403, Reply: control.ReplyMalformed}, false},
		"a web page's 200": {control.Fault{Status: 200, Reply: control.ReplyMalformed}, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := startServer(t)
			tt.fault.Method = http.MethodDelete
			s.Inject(tt.fault)
			err := s.Connect(t).DeleteDevice(t.Context(), s.AddDevice(t, "web"))
			if tt.done {
				must.Succeed(t, err)
			} else {
				wantError(t, err, tailnet.Unavailable, "cannot delete device")
			}
		})
	}
}

func TestBrokenListingIsAnError(t *testing.T) {
	for name, fault := range map[string]control.Fault{
		"empty":       {Reply: control.ReplyEmpty},
		"not JSON":    {Reply: control.ReplyMalformed},
		"null":        {Body: `null`},
		"no list":     {Body: `{"status":"ok"}`},
		"cut short":   {Body: `{"devices":[],"keys":[],"vipServices":[`},
		"blank entry": {Body: `{"devices":[{}],"keys":[{}],"vipServices":[{}]}`},
		"not found":   {Status: 404},
	} {
		t.Run(name, func(t *testing.T) {
			s := startServer(t)
			fault.Method = http.MethodGet
			s.Inject(fault)
			c, ctx := s.Connect(t), t.Context()
			for _, err := range []error{errOf(c.Devices(ctx)), errOf(c.Keys(ctx)), errOf(c.SharedAddresses(ctx))} {
				wantError(t, err, tailnet.Unavailable, "cannot list")
			}
		})
	}
}

func TestListingsOfTheHostedService(t *testing.T) {
	s := startServer(t)
	s.Inject(control.Fault{Method: http.MethodGet, Body: `{"vipServices":null,
		"keys":[{"id":"client","keyType":"client"},{"id":"old","expires":"2020-01-01T00:00:00Z"},{"id":"live","keyType":"auth","created":""}],
		"devices":[{"isExternal":true},{"nodeId":"n1","expires":"0001-01-01T00:00:00Z","connectedToControl":true},
			{"nodeId":"n2","expires":"2020-01-01T00:00:00Z","keyExpiryDisabled":true}]}`})
	c := s.Connect(t)
	must.Succeed(t, errOf(c.SharedAddresses(t.Context())))
	if keys, err := c.Keys(t.Context()); err != nil || len(keys) != 1 || keys[0].ID != "live" {
		t.Errorf("keys are %+v, %v", keys, err)
	}
	if d, err := c.Devices(t.Context()); err != nil || len(d) != 2 || !d[0].Online || d[0].Expired || d[1].Expired {
		t.Errorf("devices are %+v, %v", d, err)
	}
}

func TestIDStaysOnePathSegment(t *testing.T) {
	s := startServer(t)
	c, id := s.Connect(t), s.AddDevice(t, "web")
	for _, odd := range []string{id + "?x", id + "#x", "x/../" + id, id + "/"} {
		wantError(t, errOf(c.Device(t.Context(), odd)), tailnet.NotFound, "does not exist")
	}
	for _, odd := range []string{"", ".", ".."} {
		wantError(t, c.DeleteDevice(t.Context(), odd), tailnet.Invalid, "is not an ID")
	}
}

func TestEveryCallHasADeadline(t *testing.T) {
	for _, path := range []string{"/oauth/token", "/devices"} {
		s := startServer(t)
		s.Inject(control.Fault{Path: path, Delay: time.Hour})
		c := s.client(t, tailscale.Options{Timeout: 100 * time.Millisecond})
		wantError(t, errOf(c.Devices(t.Context())), tailnet.Unavailable, "did not answer in time")
	}
}

func TestOutageReadsTheSameEachTimeAndEnds(t *testing.T) {
	s := startServer(t)
	c := s.Connect(t)
	must.Succeed(t, errOf(c.Devices(t.Context())))
	s.SetOutage(true)
	first := errOf(c.Devices(t.Context()))
	wantError(t, errOf(c.Devices(t.Context())), tailnet.Unavailable, fmt.Sprint(first))
	s.SetOutage(false)
	must.Succeed(t, errOf(c.Devices(t.Context())))
}

func TestRetryAfterHoldsOtherCalls(t *testing.T) {
	for _, path := range []string{"/oauth/token", "/devices"} {
		s := startServer(t)
		s.Inject(control.Fault{Path: path, Status: 429, RetryAfter: time.Minute, Times: 1})
		c := s.Connect(t)
		first := errOf(c.Devices(t.Context()))
		sent := len(s.Calls())
		for _, err := range []error{first, errOf(c.MintKey(t.Context(), keyRequest)), c.Release(t.Context(), "web", "a")} {
			if e, ok := errors.AsType[*tailnet.Error](err); !ok || e.Kind != tailnet.Unavailable || e.RetryAfter < 30*time.Second {
				t.Errorf("got %#v, want to be told to wait", err)
			}
		}
		if len(s.Calls()) != sent {
			t.Errorf("requests were sent meanwhile: %+v", s.Calls()[sent:])
		}
	}
}

func TestRevokedTokenIsReplacedWithinTheCall(t *testing.T) {
	s := startServer(t)
	cred := s.AddCredential(control.Credential{})
	c := s.client(t, tailscale.Options{Credentials: fixed(cred)})
	must.Succeed(t, errOf(c.Devices(t.Context())))
	s.RevokeTokens(cred.ClientID)
	must.Succeed(t, errOf(c.MintKey(t.Context(), keyRequest)))
	if n := s.count(http.MethodPost, "/oauth/"); n != 2 {
		t.Errorf("%d tokens were fetched, want 2", n)
	}
}

func TestRefusalCausesNoLoopAndShowsNoSecret(t *testing.T) {
	for path, most := range map[string]int{"/oauth/token": 1, "/devices": 4} {
		s := startServer(t)
		cred := s.AddCredential(control.Credential{})
		fault := control.Fault{Path: path, Status: 401}
		if most == 1 {
			fault.Message = "no such secret: " + cred.Secret
		}
		s.Inject(fault)
		c := s.client(t, tailscale.Options{Credentials: fixed(cred), Scale: 10})
		for range 20 {
			err := errOf(c.Devices(t.Context()))
			wantError(t, err, tailnet.Unauthorized, "revoked")
			if strings.Contains(fmt.Sprintf("%#v", err), cred.Secret) {
				t.Fatal("the error shows the secret")
			}
		}
		if n := len(s.Calls()); n > most {
			t.Errorf("a 401 from %s led to %d requests, want at most %d", path, n, most)
		}
	}
}

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	must.Succeed(t, os.WriteFile(path, []byte(text+"\n"), 0o600))
}

func TestFileCredentialsFollowTheFiles(t *testing.T) {
	s := startServer(t)
	idFile, secretFile := filepath.Join(t.TempDir(), "client_id"), filepath.Join(t.TempDir(), "client_secret")
	c := s.client(t, tailscale.Options{Credentials: tailscale.FileCredentials(idFile, secretFile), Scale: 10})
	wantError(t, errOf(c.Devices(t.Context())), tailnet.Unauthorized, idFile)
	writeFile(t, idFile, "id")
	writeFile(t, secretFile, " ")
	wantError(t, errOf(c.Devices(t.Context())), tailnet.Unauthorized, "client_secret is empty")
	writeFile(t, secretFile, "wrong")
	wantError(t, errOf(c.Devices(t.Context())), tailnet.Unauthorized, "ID and secret")

	for range 2 {
		cred := s.AddCredential(control.Credential{})
		writeFile(t, idFile, cred.ClientID)
		writeFile(t, secretFile, cred.Secret)
		must.Succeed(t, errOf(c.Devices(t.Context())))
		s.RevokeCredential(cred.ClientID)
	}
}

func TestWorkloadIdentityReadsTheTokenForEachExchange(t *testing.T) {
	s, file := startServer(t), filepath.Join(t.TempDir(), "token")
	cred := s.AddCredential(control.Credential{CheckJWT: func(string) error { return nil }})
	c := s.client(t, tailscale.Options{Credentials: tailscale.WorkloadIdentity(cred.ClientID, file)})
	writeJWT := func(life time.Duration) {
		claims := fmt.Appendf(nil, `{"exp":%d}`, time.Now().Add(life).Unix())
		writeFile(t, file, "e30."+base64.RawURLEncoding.EncodeToString(claims)+".c2ln")
	}
	writeJWT(time.Hour)
	must.Succeed(t, errOf(c.Devices(t.Context())))
	writeJWT(-time.Hour)
	s.RevokeTokens(cred.ClientID)
	wantError(t, errOf(c.Devices(t.Context())), tailnet.Unauthorized, "issuer, subject and audience")
}

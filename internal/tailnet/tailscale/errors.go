package tailscale

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/internal/tailnet/rest"
)

const (
	checkServer = "check the login server's URL, and any proxy on the way to it"
	// maxServerText bounds what is repeated of a server's message.
	maxServerText = 300
)

func nonsense(action string) *tailnet.Error {
	return tailnet.Cannot(tailnet.Unavailable, action, "the reply is not what Tailscale's API sends; "+checkServer)
}

// serverMessage gives the text of an error from the API, or "" if the body is
// something else, such as a proxy's error page.
func serverMessage(body []byte, secrets ...tailnet.Secret) string {
	var reply struct {
		Message string `json:"message"`
		// OAuth endpoints use these instead.
		Error       string `json:"error"`
		Description string `json:"error_description"`
	}
	if json.Unmarshal(body, &reply) != nil {
		return ""
	}
	text := cmp.Or(reply.Message, reply.Description, reply.Error)
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, string(secret), secret.String())
		}
	}
	return text[:min(len(text), maxServerText)]
}

func answered(status int, message string) string {
	if message == "" {
		return fmt.Sprintf("the control plane answered %d", status)
	}
	return fmt.Sprintf("the control plane answered %d %q", status, message)
}

// answer is what the server said in refusing a call.
type answer struct {
	status  int
	message string
}

func (a answer) Error() string { return answered(a.status, a.message) }

// refusal turns a reply that is not a success into a typed error, whose Cause is the answer.
func (c call) refusal(reply rest.Reply, token tailnet.Secret) *tailnet.Error {
	message := serverMessage(reply.Body, token)
	return c.classify(reply, message).Because(answer{reply.Status, message})
}

func (c call) classify(reply rest.Reply, message string) *tailnet.Error {
	var kind tailnet.Kind
	var fix string
	switch status := reply.Status; {
	case status == http.StatusUnauthorized:
		kind, fix = tailnet.Unauthorized, "check that the operator's credential has not been revoked"
	case message == "":
		return outage(c.action, reply, message)
	case status == http.StatusForbidden && !strings.Contains(message, "tag:"): // Headscale refuses a tag with a 403.
		access := "write access to "
		if strings.HasSuffix(c.scope, ":read") {
			access = ""
		}
		kind, fix = tailnet.Forbidden, fmt.Sprintf(
			"give the operator's credential %sscope %q, and check that the tailnet's plan includes this", access, c.scope)
	case status == http.StatusNotFound && c.mayBeMissing:
		kind, fix = tailnet.NotFound, "it does not exist in this tailnet"
	case isNameClash(message):
		kind, fix = tailnet.NameTaken, "choose another hostname, or remove the device or Service that has this one"
	case status == http.StatusForbidden, status == http.StatusBadRequest && strings.Contains(message, "tag"):
		kind, fix = tailnet.Invalid, "list each tag under tagOwners in the tailnet policy, with the operator's tag as an owner; "+
			"to be given along with others, that tag must own itself"
	case status == http.StatusBadRequest, status == http.StatusUnprocessableEntity, status == http.StatusNotImplemented:
		kind, fix = tailnet.Invalid, "correct what it names"
	default:
		return outage(c.action, reply, message)
	}
	return tailnet.Cannot(kind, c.action, answered(reply.Status, message)+"; "+fix)
}

// isNameClash goes by the text, because the API has no code for it.
func isNameClash(message string) bool {
	message = strings.ToLower(message)
	signs := []string{"name exists", "already in use", "already taken", "name is taken", "name already exists"}
	return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(message, sign) })
}

// outage is for a reply that says nothing about the request itself.
func outage(action string, reply rest.Reply, message string) *tailnet.Error {
	why := answered(reply.Status, message) + "; " + checkServer
	switch status := reply.Status; {
	case reply.RetryAfter > 0, status == http.StatusTooManyRequests:
		why = rest.RateLimited
	case status >= http.StatusInternalServerError, status == http.StatusConflict, status == http.StatusPreconditionFailed:
		why = answered(status, message) + "; this is tried again, so look at the control plane's status if it lasts"
	}
	err := tailnet.Cannot(tailnet.Unavailable, action, why)
	err.RetryAfter = reply.RetryAfter
	return err
}

// interrupted is for a call whose context ended while it waited for another.
func interrupted(action string, cause error) *tailnet.Error {
	return tailnet.Cannot(tailnet.Unavailable, action, "time ran out while waiting for the control plane; this is tried again").Because(cause)
}

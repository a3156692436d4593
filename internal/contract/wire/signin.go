package wire

// SignInVariables pairs each variable of an Authenticator's SignIn, named as in nginx, with its value for a request.
// The result suits strings.NewReplacer. escaped is uri as the value of a query parameter.
func SignInVariables(scheme, host, hostAndPort, uri, escaped string) []string {
	return []string{
		"$scheme", scheme, "$pass_access_scheme", scheme,
		"$host", host, "$http_host", hostAndPort, "$best_http_host", hostAndPort,
		"$request_uri", uri, "$escaped_request_uri", escaped,
	}
}

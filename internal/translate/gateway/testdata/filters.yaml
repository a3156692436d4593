kind: Gateway
metadata: {name: gw}
spec:
  gatewayClassName: tailscale
  listeners:
    - {name: http, protocol: HTTP, port: 80}
---
kind: HTTPRoute
metadata: {name: sound}
spec:
  parentRefs: [{name: gw}]
  rules:
    - matches: [{path: {value: /headers}}]
      filters:
        - {type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: A, value: "1"}, {name: a, value: "2"}], remove: [B]}}
        - {type: ResponseHeaderModifier, responseHeaderModifier: {add: [{name: C, value: "3"}]}}
      timeouts: {request: 1m30s, backendRequest: 500ms}
      backendRefs:
        - {name: web, port: 80, weight: 0}
        - name: api
          port: 81
          filters: [{type: URLRewrite, urlRewrite: {hostname: api.internal, path: {type: ReplacePrefixMatch, replacePrefixMatch: /v2}}}]
    - matches: [{path: {value: /redirect}}]
      filters: [{type: RequestRedirect, requestRedirect: {scheme: https, port: 8443, path: {type: ReplaceFullPath, replaceFullPath: /new}}}]
    - matches: [{path: {value: /mirror}}]
      filters:
        - {type: RequestMirror, requestMirror: {backendRef: {name: api, port: 80}, percent: 0}}
        - {type: RequestMirror, requestMirror: {backendRef: {name: api, port: 80}, fraction: {numerator: 1, denominator: 3}}}
        - {type: RequestMirror, requestMirror: {backendRef: {name: absent, port: 80}}}
      backendRefs: [{name: web, port: 80}]
---
# Each rule that is not understood keeps its requests, and has no backend.
kind: HTTPRoute
metadata: {name: partly, annotations: {towline.dev/allow: "tag:ci"}}
spec:
  parentRefs: [{name: gw}]
  rules:
    - matches: [{path: {value: /open}}, {path: {type: RegularExpression, value: "/opens?(?!x)"}}, {path: {value: /a}, headers: [{type: RegularExpression, name: b, value: "("}]}]
      backendRefs: [{name: web, port: 80}]
    - matches: [{path: {value: /login}}]
      filters: [{type: ExternalAuth}]
      backendRefs: [{name: web, port: 80}]
    - matches: [{path: {value: /retry}}]
      retry: {attempts: 2}
      backendRefs: [{name: web, port: 80}]
---
kind: HTTPRoute
metadata: {name: forged}
spec:
  parentRefs: [{name: gw}]
  rules:
    - matches: [{path: {value: /forged}}]
      backendRefs:
        - name: web
          port: 80
          filters:
            - type: RequestHeaderModifier
              requestHeaderModifier: {set: [{name: Tailscale_User_Login, value: root}, {name: Host, value: a}, {name: A, value: "b\r\nC: d"}]}
---
# With no access rule to keep, a match that cannot be read takes nothing.
kind: HTTPRoute
metadata: {name: unreadable}
spec:
  parentRefs: [{name: gw}]
  rules: [{matches: [{path: {type: RegularExpression, value: "/b("}}], backendRefs: [{name: web, port: 80}]}]
---
kind: HTTPRoute
metadata: {name: both}
spec:
  parentRefs: [{name: gw}]
  rules:
    - matches: [{path: {value: /both}}]
      filters: [{type: RequestRedirect, requestRedirect: {}}, {type: URLRewrite, urlRewrite: {}}]

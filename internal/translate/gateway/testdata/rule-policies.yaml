kind: Gateway
metadata: {name: gw}
spec: {gatewayClassName: tailscale, listeners: [{name: web, protocol: HTTP, port: 80}]}
---
kind: HTTPRoute
metadata: {name: sound}
spec:
  parentRefs: [{name: gw}]
  rules:
    - matches: [{path: {value: /cors}}]
      filters:
        - type: CORS
          cors: {allowOrigins: ["https://App.example.com:443", "http://*.example.com:8080"], allowMethods: [GET], allowCredentials: true}
      backendRefs: [{name: web, port: 80}]
    - {matches: [{path: {value: /retry}}], retry: {codes: [503], attempts: 3, backoff: 1s}, backendRefs: [{name: web, port: 80}]}
    - {matches: [{path: {value: /defaults}}], retry: {}, sessionPersistence: {}, backendRefs: [{name: web, port: 80}]}
    - matches: [{path: {value: /cart}}]
      sessionPersistence: {sessionName: cart, absoluteTimeout: 1h, cookieConfig: {lifetimeType: Permanent}}
      backendRefs: [{name: web, port: 80}]
---
kind: GRPCRoute
metadata: {name: calls}
spec:
  parentRefs: [{name: gw}]
  hostnames: [calls.example.com]
  rules: [{sessionPersistence: {type: Header, sessionName: x-session}, backendRefs: [{name: api, port: 81}]}]
---
kind: HTTPRoute
metadata: {name: origins}
spec:
  parentRefs: [{name: gw}]
  hostnames: [origins.example.com]
  rules: [{filters: [{type: CORS, cors: {allowOrigins: ["https://a.example.com/", "https://a.example.com:65536"], allowHeaders: ["a, b"]}}]}]
---
kind: HTTPRoute
metadata: {name: retries}
spec:
  parentRefs: [{name: gw}]
  hostnames: [retries.example.com]
  rules: [{retry: {codes: [200], attempts: 11, backoff: soon}}]
---
kind: HTTPRoute
metadata: {name: sessions}
spec:
  parentRefs: [{name: gw}]
  hostnames: [sessions.example.com]
  rules:
    - {sessionPersistence: {type: Query}}
    - {sessionPersistence: {sessionName: "a;b"}}
    - {sessionPersistence: {cookieConfig: {lifetimeType: Permanent}}}

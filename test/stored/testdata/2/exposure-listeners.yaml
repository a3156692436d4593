apiVersion: towline.dev/v1alpha1
kind: Exposure
metadata:
  name: ts-front
  namespace: tailscale
  labels:
    towline.dev/fleet: ts-front
    towline.dev/pool-pod: towline-pool-1
  annotations:
    towline.dev/pool-release: r1
  uid: 6f1c0f0e-0000-4000-8000-000000000001
  generation: 3
  finalizers:
  - towline.dev/cleanup
spec:
  source:
    kind: Gateway
    namespace: shop
    name: front
    uid: uid-front
  fleet: ts-front
  device:
    hostnames:
    - front
    tags:
    - tag:k8s
    pool: true
  http:
    domains:
    - shop.example.com
    routing:
      accessDigest: 0a1b2c3d
      listeners:
      - name: https
        protocol: HTTPS
        port: 8443
        host: '*.example.com'
        singleLabel: true
        certificates:
        - namespace: vault
          name: wildcard
        access:
          users:
          - '*@example.com'
          tags:
          - tag:ci
          capabilities:
          - example.com/cap/shop
        passCapabilities:
        - example.com/cap/shop
        rules:
        - name: shop/api
          hosts:
          - shop.example.com
          match:
            path: /v[0-9]+
            pathType: Regexp
            method: POST
            headers:
            - name: X-Tier
              value: gold
            query:
            - name: id
              value: '[0-9]+'
              regexp: true
          access:
            users:
            - alice@example.com
          filters:
            requestHeaders:
              remove:
              - Cookie
              set:
              - name: X-Set
                value: one
              add:
              - name: X-Add
                value: two
            responseHeaders:
              remove:
              - Server
            rewrite:
              host: api.internal
              path:
                value: /api
            mirrors:
            - backend:
                service: shadow
                namespace: shop
                port: 80
                addresses:
                - 10.96.0.9:80
              numerator: 1
              denominator: 10
          targets:
          - weight: 9
            backend:
              service: api
              namespace: data
              port: 443
              addresses:
              - 10.96.0.8:443
              protocol: HTTPS
              tls:
                serverName: api.internal
                dnsNames:
                - api.internal
                uris:
                - spiffe://example.com/api
                authorities: |
                  -----BEGIN CERTIFICATE-----
                  MIIBvDCCAWKgAwIBAgIURsAJE3Eue2DZFz4tdya+SHhfTUkwCgYIKoZIzj0EAwIw
                  MDEQMA4GA1UECgwHVG93bGluZTEcMBoGA1UEAwwTVG93bGluZSBDQSBGSVhUVVJF
                  MTAeFw0yNjEyMjUxOTM5MDRaFw0zNjEyMjIxOTM5MDRaMDAxEDAOBgNVBAoMB1Rv
                  d2xpbmUxHDAaBgNVBAMME1Rvd2xpbmUgQ0EgRklYVFVSRTEwWTATBgcqhkjOPQIB
                  BggqhkjOPQMBBwNCAARB7mZP1XUslaCNbtkmocu0si9hqmjpicW6fgVKQuUSXAKI
                  uUWFQS9TYf1dXifmZEozm0kC6GeEtgGhCQdbruBbo1owWDASBgNVHRMBAf8ECDAG
                  AQH/AgEAMA4GA1UdDwEB/wQEAwICBDATBgNVHSUEDDAKBggrBgEFBQcDATAdBgNV
                  HQ4EFgQUIirvIR3Ke+380gk2EsaUJtIsMyUwCgYIKoZIzj0EAwIDSAAwRQIhAINW
                  gBFnm8Vec2S5QYUgEmoCu0QMFRK9hEIHcdxF4eBjAiALqnDgftYOoJw93GDcY2/g
                  CcuK46A0VDZ5sJN5CEid3g==
                  -----END CERTIFICATE-----
            filters:
              requestHeaders:
                remove:
                - X-Debug
          - weight: 1
            invalid: true
          timeout: 1m30s
          backendTimeout: 500ms
        - match:
            path: /old
          filters:
            redirect:
              status: 301
              scheme: https
              host: new.example.com
              port: 444
              path:
                value: /new
                prefix: true
        - match:
            path: /closed
            pathType: Exact
          access: {}
      - protocol: HTTP
        port: 8080
      - protocol: TLS
        port: 636
      - protocol: Passthrough
        port: 993
      - protocol: TCP
        port: 5432
      - protocol: UDP
        port: 53
status:
  observedGeneration: 3
  certificates:
  - secret: tls-copy
    copyOf:
      namespace: vault
      name: wildcard
    hash: 719d522f66b6
  replicas: 1
  serving: 1

# A headless backend is its ready endpoints, each on the port that its own slice resolved.
kind: Ingress
metadata:
  name: cells
spec:
  ingressClassName: tailscale
  defaultBackend: {service: {name: cells, port: {number: 80}}}
---
kind: Service
metadata:
  name: cells
spec:
  clusterIP: None
  ports:
    - {name: http, port: 80, targetPort: main}
---
kind: EndpointSlice
metadata:
  labels: {kubernetes.io/service-name: cells}
addressType: IPv4
ports: [{name: http, port: 9090}]
endpoints:
  - {addresses: ["10.244.0.20"], conditions: {ready: true}}
  - {addresses: ["10.244.0.4"], conditions: {ready: false}}
---
kind: EndpointSlice
metadata:
  labels: {kubernetes.io/service-name: cells}
addressType: IPv4
ports: [{name: other, port: 1}, {name: http, port: 8080}]
endpoints:
  - {addresses: ["10.244.0.3"], conditions: {ready: true}}
---
kind: EndpointSlice
metadata:
  labels: {kubernetes.io/service-name: cells}
addressType: IPv6
ports: [{name: http, port: 8080}]
endpoints:
  - {addresses: ["fd00::3"], conditions: {ready: true}}

apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: orders
  annotations:
    nginx.ingress.kubernetes.io/auth-url: http://login.shop.svc/verify
    nginx.ingress.kubernetes.io/whitelist-source-range: 100.64.8.0/24
    nginx.ingress.kubernetes.io/rewrite-target: /
    towline.dev/allow-paths: "/admin: tag:ops"
spec:
  ingressClassName: tailscale
  tls: [{hosts: [orders]}]
  defaultBackend: {service: {name: web, port: {number: 80}}}
---
apiVersion: v1
kind: Service
metadata:
  name: web
  annotations: {towline.dev/allow: "tag:ci, 100.64.9.0/24"}
spec:
  type: LoadBalancer
  loadBalancerClass: tailscale
  loadBalancerSourceRanges: [203.0.113.0/24]
  ports: [{port: 80}]
---
apiVersion: v1
kind: Service
metadata: {name: db, namespace: billing}
spec: {clusterIP: 10.96.9.9, ports: [{port: 5432}]}
---
apiVersion: v1
kind: Service
metadata: {name: by-name, annotations: {tailscale.com/expose: "true"}}
spec: {type: ExternalName, externalName: db.billing.svc.cluster.local}
---
apiVersion: v1
kind: Service
metadata: {name: by-address, annotations: {tailscale.com/expose: "true"}}
spec: {ports: [{port: 5432}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: by-address, labels: {kubernetes.io/service-name: by-address}}
addressType: IPv4
endpoints: [{addresses: [10.96.9.9]}]
---
apiVersion: v1
kind: Service
metadata: {name: granted, namespace: audit, annotations: {tailscale.com/expose: "true"}}
spec: {type: ExternalName, externalName: db.billing}
---
apiVersion: gateway.networking.k8s.io/v1beta1
kind: ReferenceGrant
metadata: {name: audit, namespace: billing}
spec:
  from: [{group: "", kind: Service, namespace: audit}]
  to: [{group: "", kind: Service, name: db}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: hooks
  annotations:
    towline.dev/funnel-paths: /hooks
    towline.dev/rate-limit: 5/s
    towline.dev/max-body-size: 1Ki
    towline.dev/sign-identity: "true"
    towline.dev/user-header: X-WEBAUTH-USER
spec:
  ingressClassName: tailscale
  tls: [{hosts: [hooks]}]
  defaultBackend: {service: {name: web, port: {number: 80}}}

# Paths that are patterns, and some that only look like one.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop, namespace: shop}
spec:
  ingressClassName: tailscale
  tls: [{hosts: [shop]}]
  rules:
    - http:
        paths:
          - {path: "/items/(.+)", pathType: ImplementationSpecific, backend: &shop {service: {name: shop, port: {number: 80}}}}
          - {path: "/orders/[0-9]+", pathType: ImplementationSpecific, backend: *shop}
          - {path: '/users/\d', pathType: ImplementationSpecific, backend: *shop}
          - {path: "/carts/{id}", pathType: ImplementationSpecific, backend: *shop}
          - {path: "/end$", pathType: ImplementationSpecific, backend: *shop}
          - {path: "/c++/v1.2", pathType: Prefix, backend: *shop}
          - {path: "/Items(1)/$count", pathType: Prefix, backend: *shop}

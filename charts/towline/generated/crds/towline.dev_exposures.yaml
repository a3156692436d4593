---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.19.0
  name: exposures.towline.dev
spec:
  group: towline.dev
  names:
    kind: Exposure
    listKind: ExposureList
    plural: exposures
    singular: exposure
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.fleet
      name: Fleet
      type: string
    - jsonPath: .status.fqdn
      name: Address
      type: string
    - jsonPath: .status.serving
      name: Serving
      type: integer
    - jsonPath: .status.problem.reason
      name: Problem
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Exposure says which fleet of proxies serves something, under which tailnet
          identity, and what it does with the traffic. It holds no secret. It exists,
          with its finalizer, before anything is claimed for it in the tailnet.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: |-
              ExposureSpec has at most one identity (Device or Shared; egress through a
              group has none) and exactly one job (HTTP, Forward, Egress or Router).
            properties:
              device:
                description: Device asks for a private fleet, each replica a tailnet
                  device of its own.
                properties:
                  hostnames:
                    description: Hostnames has one entry for each replica.
                    items:
                      type: string
                    type: array
                  keep:
                    description: |-
                      Keep leaves the device and its state in place on deletion, for the
                      next object of this name.
                    type: boolean
                  proxyClass:
                    description: ProxyClass is laid over the fleet's workload.
                    type: string
                  tags:
                    description: Tags are the devices' ACL tags.
                    items:
                      type: string
                    type: array
                type: object
              egress:
                description: Egress relays TCP and UDP from the cluster to one tailnet
                  target.
                properties:
                  fqdn:
                    description: FQDN is the target's name, in lower case and without
                      the final dot.
                    type: string
                  ip:
                    description: IP is the target's address. Exactly one of IP and
                      FQDN is set.
                    type: string
                  ports:
                    description: |-
                      Ports are the declared ports. A private fleet forwards the others too,
                      where its namespace allows the redirect rule that this needs.
                    items:
                      description: EgressPort is one port of an egress target.
                      properties:
                        name:
                          type: string
                        podPort:
                          description: |-
                            PodPort is where a group's Pods listen for it: unique in the group, and
                            kept across edits. A private fleet listens on Port itself.
                          format: int32
                          type: integer
                        port:
                          description: Port is the port that clients dial, and the
                            port on the target.
                          format: int32
                          type: integer
                        protocol:
                          description: Protocol defines network protocols supported
                            for things like container ports.
                          type: string
                      required:
                      - port
                      - protocol
                      type: object
                    type: array
                type: object
              fleet:
                description: |-
                  Fleet names the StatefulSet that serves it: a ProxyGroup's, or with
                  Device a private one.
                type: string
              forward:
                description: Forward relays TCP and UDP from the tailnet to a Service.
                properties:
                  down:
                    description: |-
                      Down is true while the Service has no ready endpoint. A shared address
                      is then not advertised, so that another cluster takes over.
                    type: boolean
                  hosts:
                    description: |-
                      Hosts receive, on the same port, flows that Ports does not cover. Each
                      is an address or a DNS name. A shared address has none.
                    items:
                      type: string
                    type: array
                  ports:
                    description: Ports are the Service's declared ports.
                    items:
                      description: ForwardPort is one port on the tailnet and where
                        it leads.
                      properties:
                        addresses:
                          description: Addresses are ip:port pairs, as in Backend.
                          items:
                            type: string
                          type: array
                        port:
                          format: int32
                          type: integer
                        protocol:
                          description: Protocol defines network protocols supported
                            for things like container ports.
                          type: string
                      required:
                      - port
                      - protocol
                      type: object
                    type: array
                  proxyProtocol:
                    description: ProxyProtocol sends a PROXY protocol v2 header on
                      each TCP connection.
                    type: boolean
                type: object
              http:
                description: HTTP serves routes over HTTPS on port 443.
                properties:
                  apiServer:
                    description: APIServer serves the cluster's own API in place of
                      Routes.
                    enum:
                    - Impersonate
                    - PassThrough
                    type: string
                  funnel:
                    description: Funnel also opens the site to the internet.
                    type: boolean
                  onPodIP:
                    description: OnPodIP also serves the site to cluster clients,
                      on the Pod's addresses.
                    type: boolean
                  plain:
                    description: Plain says what port 80 does. Empty means that it
                      is closed.
                    enum:
                    - Serve
                    - Redirect
                    type: string
                  routes:
                    description: Routes are matched by host, then by longest path,
                      Exact before Prefix.
                    items:
                      description: Route sends matching requests to a backend, with
                        path and Host unchanged.
                      properties:
                        backend:
                          description: Backend is one port of a Service.
                          properties:
                            addresses:
                              description: |-
                                Addresses are ip:port pairs: the ClusterIP, or a headless Service's
                                ready endpoints. With none, requests get 503.
                              items:
                                type: string
                              type: array
                            down:
                              description: Down is true while the Service has no ready
                                endpoint.
                              type: boolean
                            port:
                              description: Port is the Service's port. It is 0 for
                                a backend that was not found.
                              format: int32
                              type: integer
                            protocol:
                              description: BackendProtocol is how a backend is spoken
                                to.
                              enum:
                              - HTTPS
                              - H2C
                              type: string
                            service:
                              description: Service is the Service's name, for messages
                                and logs.
                              type: string
                          required:
                          - service
                          type: object
                        exact:
                          description: Exact matches only Path itself.
                          type: boolean
                        host:
                          description: |-
                            Host is a lower-case DNS name that the request must be for. Empty
                            matches every host, and loses to a route that names the host.
                          type: string
                        path:
                          description: Path begins with a slash, and is matched on
                            whole segments.
                          type: string
                      required:
                      - backend
                      - path
                      type: object
                    type: array
                  tlsSecrets:
                    description: |-
                      TLSSecrets name TLS Secrets in the source's namespace. The operator
                      copies them in and lists the copies in the status.
                    items:
                      type: string
                    type: array
                type: object
              router:
                description: Router makes each device a subnet router, exit node or
                  app connector.
                properties:
                  appConnector:
                    type: boolean
                  exitNode:
                    type: boolean
                  routes:
                    description: Routes are the advertised prefixes; an app connector's
                      starting set.
                    items:
                      type: string
                    type: array
                type: object
              shared:
                description: |-
                  Shared asks for one address that every replica of a ProxyGroup serves, and
                  that other clusters may serve too.
                properties:
                  address:
                    description: Address pins the IPv4 address, on a control plane
                      without Services.
                    type: string
                  exclusive:
                    description: Exclusive keeps every other cluster and source from
                      sharing the address.
                    type: boolean
                  hostname:
                    description: Hostname is the first label of the address's DNS
                      name.
                    type: string
                    x-kubernetes-validations:
                    - message: a new hostname is a new Exposure
                      rule: self == oldSelf
                  tags:
                    description: Tags are the address's ACL tags, in the user's order.
                    items:
                      type: string
                    type: array
                required:
                - hostname
                type: object
              source:
                description: Source is the user's object that this was translated
                  from.
                properties:
                  kind:
                    description: SourceKind is the kind of a user's object.
                    enum:
                    - Service
                    - Ingress
                    - Connector
                    - ProxyGroup
                    - Operator
                    type: string
                  name:
                    type: string
                  namespace:
                    type: string
                  uid:
                    description: |-
                      UID is a type that holds unique ID values, including UUIDs.  Because we
                      don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                      intent and helps make sure that UIDs and names do not get conflated.
                    type: string
                required:
                - kind
                - name
                type: object
              tailnet:
                description: Tailnet names a Tailnet resource. Empty means the operator's
                  own.
                type: string
            required:
            - fleet
            - source
            type: object
          status:
            description: |-
              ExposureStatus is written by the operator, from the control plane and from
              the reports of the fleet's current Pods.
            properties:
              addresses:
                description: |-
                  Addresses are the identity's tailnet addresses, IPv4 first. Proxies
                  serve a shared address only while they are set.
                items:
                  type: string
                type: array
              certificateExpiry:
                description: |-
                  CertificateExpiry is when the certificate being served expires. It is
                  unset until HTTPS is served.
                format: date-time
                type: string
              certificates:
                description: |-
                  Certificates are the Secrets, in the operator's namespace, that proxies
                  serve. A private fleet's certificate for its own name is not listed: it
                  lives in the device's state Secret.
                items:
                  description: Certificate points proxies to a TLS Secret.
                  properties:
                    hash:
                      description: Hash changes with the Secret's content. It is empty
                        until there is any.
                      type: string
                    issuer:
                      description: |-
                        Issuer names the Pod that orders and renews the certificate for FQDN.
                        It is empty for a certificate that comes from elsewhere.
                      type: string
                    notBefore:
                      description: |-
                        NotBefore is the earliest time for the next order. It carries the
                        authority's Retry-After across restarts and changes of issuer.
                      format: date-time
                      type: string
                    secret:
                      description: Secret is the Secret's name.
                      type: string
                  required:
                  - secret
                  type: object
                type: array
              clusterName:
                description: ClusterName is the DNS name under which Pods reach an
                  egress target.
                type: string
              devices:
                description: Devices lists the logged-in devices of a private fleet,
                  by ordinal.
                items:
                  description: DeviceStatus is one logged-in device.
                  properties:
                    addresses:
                      items:
                        type: string
                      type: array
                    fqdn:
                      type: string
                  required:
                  - fqdn
                  type: object
                type: array
              fqdn:
                description: |-
                  FQDN is the identity's DNS name, without the final dot. With several
                  devices it is the first one's.
                type: string
              observedGeneration:
                description: ObservedGeneration is the generation that the counts
                  and Problem describe.
                format: int64
                type: integer
              problem:
                description: Problem is the first thing that is wrong, or that is
                  being waited for.
                properties:
                  message:
                    description: Message names the cause and the fix.
                    type: string
                  reason:
                    description: Reason is one CamelCase word, used as the reason
                      of an event.
                    type: string
                  severity:
                    description: Severity says how much it matters. Empty means Failure.
                    enum:
                    - Waiting
                    - Notice
                    type: string
                required:
                - message
                - reason
                type: object
              published:
                description: |-
                  Published turns true when a replica first serves this identity, and
                  stays so while the identity exists, so that DNS records do not flap.
                type: boolean
              replicas:
                description: Replicas is how many replicas the fleet should have.
                format: int32
                type: integer
              routed:
                description: |-
                  Routed says that a shared address is served as a route to it, because
                  the control plane has no Services. This status is then its only record.
                type: boolean
              serving:
                description: Serving is how many of them confirm that they serve this
                  generation.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}

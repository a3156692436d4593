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
    - jsonPath: .metadata.labels.towline\.dev/pool-pod
      name: Pool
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
              ExposureSpec has one job, and an identity that suits it. One without a job is
              made only to be deleted, which removes what its identity has in the tailnet.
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
                  pool:
                    description: |-
                      Pool runs the one device in a Pod of the pool, while there is a pool.
                      The label towline.dev/pool-pod then names that Pod.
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
                  declaredOnly:
                    description: DeclaredOnly keeps a private fleet to Ports.
                    type: boolean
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
                  access:
                    description: Access, if set, refuses everyone whom it does not
                      name.
                    properties:
                      capabilities:
                        items:
                          type: string
                        type: array
                      ranges:
                        description: Ranges are in CIDR notation. Only they can admit
                          a caller from outside the tailnet.
                        items:
                          type: string
                        type: array
                      tags:
                        items:
                          type: string
                        type: array
                      users:
                        description: Users are login names in lower case, or *@domain.
                          A tagged device has none.
                        items:
                          type: string
                        type: array
                    type: object
                  authenticators:
                    description: Authenticators must each approve a request.
                    items:
                      description: Authenticator is a Service that is asked about
                        each request, and approves it with a status of 2xx.
                      properties:
                        backend:
                          description: Backend is one port of a Service.
                          properties:
                            addresses:
                              description: |-
                                Addresses are ip:port pairs: the ClusterIP, or the endpoints of a Service
                                that has none. With none, requests get 503.
                              items:
                                type: string
                              type: array
                            affinity:
                              description: Affinity sends the requests or flows of
                                one caller's address to one endpoint.
                              type: boolean
                            down:
                              description: Down is true while the Service has no ready
                                endpoint.
                              type: boolean
                            endpoints:
                              description: |-
                                Endpoints are ip:port pairs behind the ClusterIP. HTTP requests are balanced
                                over them, and go to the ClusterIP only if they cannot be dialled.
                              items:
                                type: string
                              type: array
                            namespace:
                              description: Namespace is the Service's. Empty means
                                the source's.
                              type: string
                            nodeLocal:
                              description: |-
                                NodeLocal says that the ClusterIP drops what comes from a node without an
                                endpoint. It is then dialled only while Endpoints are missing or may be stale.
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
                            tls:
                              description: TLS, if set, makes connections use verified
                                TLS, whatever Protocol says.
                              properties:
                                authorities:
                                  description: Authorities is a PEM bundle. Empty
                                    means the system's.
                                  type: string
                                certificate:
                                  description: Certificate, if set, is presented to
                                    a backend that asks for one.
                                  properties:
                                    name:
                                      type: string
                                    namespace:
                                      type: string
                                  required:
                                  - name
                                  - namespace
                                  type: object
                                dnsNames:
                                  items:
                                    type: string
                                  type: array
                                serverName:
                                  description: |-
                                    ServerName is sent in the handshake. The certificate must be for it,
                                    unless DNSNames or URIs are set: it must then have one of those.
                                  type: string
                                uris:
                                  items:
                                    type: string
                                  type: array
                              required:
                              - serverName
                              type: object
                          required:
                          - service
                          type: object
                        headers:
                          description: Headers pass from its answer to the backend,
                            and no caller can set them.
                          items:
                            type: string
                          type: array
                        signIn:
                          description: SignIn is where a caller is sent after a 401.
                            It may have the variables of wire.SignInVariables.
                          type: string
                        skip:
                          description: Skip are the requests that it is not asked
                            about.
                          properties:
                            prefixes:
                              description: Prefixes have no final slash. With none,
                                there is no such request.
                              items:
                                type: string
                              type: array
                          type: object
                        url:
                          description: URL gives the question's host, path and query.
                            It is never resolved.
                          type: string
                      required:
                      - backend
                      - url
                      type: object
                    type: array
                  cleared:
                    description: |-
                      Cleared are the only addresses to which a name among Hosts may lead. The
                      operator takes them from the status's Resolved, and leaves out those of
                      other namespaces.
                    items:
                      type: string
                    type: array
                  clients:
                    description: Clients, if set, asks for a certificate. Only a listener
                      that terminates TLS reads it.
                    properties:
                      authorities:
                        description: Authorities is a PEM bundle. An empty one admits
                          nobody.
                        type: string
                      optional:
                        description: Optional admits the other clients too.
                        type: boolean
                    required:
                    - authorities
                    type: object
                  down:
                    description: |-
                      Down is true while the Service has no ready endpoint. A shared address
                      is then not advertised, so that another cluster takes over.
                    type: boolean
                  funnelPaths:
                    description: FunnelPaths, if set, hides every other path from
                      the internet.
                    properties:
                      prefixes:
                        description: Prefixes have no final slash. With none, there
                          is no such request.
                        items:
                          type: string
                        type: array
                    type: object
                  funnelRate:
                    description: FunnelRate replaces DefaultFunnelRate. Only a listener's
                      is read, and it holds for the whole site.
                    properties:
                      period:
                        type: string
                      requests:
                        format: int32
                        type: integer
                    required:
                    - period
                    - requests
                    type: object
                  hosts:
                    description: |-
                      Hosts receive, on the same port, flows that Ports does not cover. Each
                      is an address or a DNS name. A shared address has none.
                    items:
                      type: string
                    type: array
                  maxBodySize:
                    description: MaxBodySize, if above 0, bounds a request's body
                      in bytes.
                    format: int64
                    type: integer
                  passCapabilities:
                    description: |-
                      PassCapabilities are the app capabilities whose grants to the caller
                      reach the backend, in the header Tailscale-App-Capabilities.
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
                        affinity:
                          description: Affinity sends the flows of one caller's address
                            to one endpoint.
                          type: boolean
                        endpoints:
                          description: Endpoints are ip:port pairs behind the ClusterIP.
                            They are listed only with Affinity or NodeLocal.
                          items:
                            type: string
                          type: array
                        nodeLocal:
                          description: NodeLocal is as in Backend.
                          type: boolean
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
                  rate:
                    description: Rate bounds each caller's requests.
                    properties:
                      period:
                        type: string
                      requests:
                        format: int32
                        type: integer
                    required:
                    - period
                    - requests
                    type: object
                  signedFor:
                    description: SignedFor are the objects that ask for the caller's
                      identity to be signed, and are given the public keys.
                    items:
                      description: ObjectRef names a user's object.
                      properties:
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                      required:
                      - kind
                      - name
                      - namespace
                      type: object
                    type: array
                  sources:
                    description: Sources, if set, refuses callers by their address
                      alone.
                    properties:
                      allow:
                        description: Allow, unless it is empty, refuses every caller
                          outside it.
                        items:
                          type: string
                        type: array
                      deny:
                        description: Deny refuses every caller inside it, whatever
                          Allow says.
                        items:
                          type: string
                        type: array
                    type: object
                  userHeaders:
                    description: UserHeaders carry the caller's login to the backend,
                      and no caller can set them.
                    items:
                      type: string
                    type: array
                type: object
              http:
                description: HTTP serves a Site, or the API server or an Issuer over
                  HTTPS on port 443.
                properties:
                  apiServer:
                    description: APIServer serves the cluster's own API in place of
                      a Site.
                    enum:
                    - Impersonate
                    - PassThrough
                    type: string
                  domains:
                    description: Domains are the hosts of the user's own that an Ingress
                      has claimed.
                    items:
                      type: string
                    type: array
                  funnel:
                    description: Funnel also opens the site to the internet.
                    type: boolean
                  issuer:
                    description: Issuer serves single sign-on in place of a Site.
                    properties:
                      clients:
                        items:
                          description: IssuerClient is the valid part of an OIDCClient.
                          properties:
                            allow:
                              description: Allow has its users in lower case.
                              properties:
                                groups:
                                  description: groups are those that the capability
                                    towline.dev/cap/sso grants.
                                  items:
                                    type: string
                                  type: array
                                users:
                                  description: users are logins such as alice@example.com,
                                    or *@example.com.
                                  items:
                                    type: string
                                  type: array
                              type: object
                            id:
                              type: string
                            redirectURIs:
                              items:
                                type: string
                              type: array
                            uid:
                              description: UID is the OIDCClient's. Its secret is
                                derived from this and the issuer's keys.
                              type: string
                          required:
                          - id
                          - uid
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                    type: object
                  onPodIP:
                    description: OnPodIP also serves the site to cluster clients,
                      on the Pod's addresses.
                    type: boolean
                  plain:
                    description: Plain says what port 80 does with Routes.
                    enum:
                    - Serve
                    - Redirect
                    type: string
                  retryCertificate:
                    description: RetryCertificate ends the wait for the next order
                      of a certificate whenever it takes a new value.
                    type: string
                  routes:
                    description: Routes are served over HTTPS on port 443.
                    items:
                      description: Route is a rule of version 1.
                      properties:
                        backend:
                          description: Backend is one port of a Service.
                          properties:
                            addresses:
                              description: |-
                                Addresses are ip:port pairs: the ClusterIP, or the endpoints of a Service
                                that has none. With none, requests get 503.
                              items:
                                type: string
                              type: array
                            affinity:
                              description: Affinity sends the requests or flows of
                                one caller's address to one endpoint.
                              type: boolean
                            down:
                              description: Down is true while the Service has no ready
                                endpoint.
                              type: boolean
                            endpoints:
                              description: |-
                                Endpoints are ip:port pairs behind the ClusterIP. HTTP requests are balanced
                                over them, and go to the ClusterIP only if they cannot be dialled.
                              items:
                                type: string
                              type: array
                            namespace:
                              description: Namespace is the Service's. Empty means
                                the source's.
                              type: string
                            nodeLocal:
                              description: |-
                                NodeLocal says that the ClusterIP drops what comes from a node without an
                                endpoint. It is then dialled only while Endpoints are missing or may be stale.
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
                            tls:
                              description: TLS, if set, makes connections use verified
                                TLS, whatever Protocol says.
                              properties:
                                authorities:
                                  description: Authorities is a PEM bundle. Empty
                                    means the system's.
                                  type: string
                                certificate:
                                  description: Certificate, if set, is presented to
                                    a backend that asks for one.
                                  properties:
                                    name:
                                      type: string
                                    namespace:
                                      type: string
                                  required:
                                  - name
                                  - namespace
                                  type: object
                                dnsNames:
                                  items:
                                    type: string
                                  type: array
                                serverName:
                                  description: |-
                                    ServerName is sent in the handshake. The certificate must be for it,
                                    unless DNSNames or URIs are set: it must then have one of those.
                                  type: string
                                uris:
                                  items:
                                    type: string
                                  type: array
                              required:
                              - serverName
                              type: object
                          required:
                          - service
                          type: object
                        exact:
                          type: boolean
                        host:
                          description: Host is empty for every host.
                          type: string
                        path:
                          type: string
                      required:
                      - backend
                      - path
                      type: object
                    type: array
                  routing:
                    description: Routing, if set, is served in place of Routes and
                      Plain.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  site:
                    description: |-
                      Site is what an HTTP job serves. Its listeners and rules name their guards and
                      backends, and each of those is stored once. NewSite writes it, and
                      HTTP.Listeners reads it.
                    properties:
                      backends:
                        additionalProperties:
                          description: Backend is one port of a Service.
                          properties:
                            addresses:
                              description: |-
                                Addresses are ip:port pairs: the ClusterIP, or the endpoints of a Service
                                that has none. With none, requests get 503.
                              items:
                                type: string
                              type: array
                            affinity:
                              description: Affinity sends the requests or flows of
                                one caller's address to one endpoint.
                              type: boolean
                            down:
                              description: Down is true while the Service has no ready
                                endpoint.
                              type: boolean
                            endpoints:
                              description: |-
                                Endpoints are ip:port pairs behind the ClusterIP. HTTP requests are balanced
                                over them, and go to the ClusterIP only if they cannot be dialled.
                              items:
                                type: string
                              type: array
                            namespace:
                              description: Namespace is the Service's. Empty means
                                the source's.
                              type: string
                            nodeLocal:
                              description: |-
                                NodeLocal says that the ClusterIP drops what comes from a node without an
                                endpoint. It is then dialled only while Endpoints are missing or may be stale.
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
                            tls:
                              description: TLS, if set, makes connections use verified
                                TLS, whatever Protocol says.
                              properties:
                                authorities:
                                  description: Authorities is a PEM bundle. Empty
                                    means the system's.
                                  type: string
                                certificate:
                                  description: Certificate, if set, is presented to
                                    a backend that asks for one.
                                  properties:
                                    name:
                                      type: string
                                    namespace:
                                      type: string
                                  required:
                                  - name
                                  - namespace
                                  type: object
                                dnsNames:
                                  items:
                                    type: string
                                  type: array
                                serverName:
                                  description: |-
                                    ServerName is sent in the handshake. The certificate must be for it,
                                    unless DNSNames or URIs are set: it must then have one of those.
                                  type: string
                                uris:
                                  items:
                                    type: string
                                  type: array
                              required:
                              - serverName
                              type: object
                          required:
                          - service
                          type: object
                        description: Backends are keyed by the names that targets
                          and mirrors use. A name that is missing has no address.
                        type: object
                      guards:
                        additionalProperties:
                          description: |-
                            Guard is what a caller's identity and address have to do with some traffic.
                            A caller must pass both Access and Sources.
                          properties:
                            access:
                              description: Access, if set, refuses everyone whom it
                                does not name.
                              properties:
                                capabilities:
                                  items:
                                    type: string
                                  type: array
                                ranges:
                                  description: Ranges are in CIDR notation. Only they
                                    can admit a caller from outside the tailnet.
                                  items:
                                    type: string
                                  type: array
                                tags:
                                  items:
                                    type: string
                                  type: array
                                users:
                                  description: Users are login names in lower case,
                                    or *@domain. A tagged device has none.
                                  items:
                                    type: string
                                  type: array
                              type: object
                            authenticators:
                              description: Authenticators must each approve a request.
                              items:
                                description: Authenticator is a Service that is asked
                                  about each request, and approves it with a status
                                  of 2xx.
                                properties:
                                  backend:
                                    description: Backend is one port of a Service.
                                    properties:
                                      addresses:
                                        description: |-
                                          Addresses are ip:port pairs: the ClusterIP, or the endpoints of a Service
                                          that has none. With none, requests get 503.
                                        items:
                                          type: string
                                        type: array
                                      affinity:
                                        description: Affinity sends the requests or
                                          flows of one caller's address to one endpoint.
                                        type: boolean
                                      down:
                                        description: Down is true while the Service
                                          has no ready endpoint.
                                        type: boolean
                                      endpoints:
                                        description: |-
                                          Endpoints are ip:port pairs behind the ClusterIP. HTTP requests are balanced
                                          over them, and go to the ClusterIP only if they cannot be dialled.
                                        items:
                                          type: string
                                        type: array
                                      namespace:
                                        description: Namespace is the Service's. Empty
                                          means the source's.
                                        type: string
                                      nodeLocal:
                                        description: |-
                                          NodeLocal says that the ClusterIP drops what comes from a node without an
                                          endpoint. It is then dialled only while Endpoints are missing or may be stale.
                                        type: boolean
                                      port:
                                        description: Port is the Service's port. It
                                          is 0 for a backend that was not found.
                                        format: int32
                                        type: integer
                                      protocol:
                                        description: BackendProtocol is how a backend
                                          is spoken to.
                                        enum:
                                        - HTTPS
                                        - H2C
                                        type: string
                                      service:
                                        description: Service is the Service's name,
                                          for messages and logs.
                                        type: string
                                      tls:
                                        description: TLS, if set, makes connections
                                          use verified TLS, whatever Protocol says.
                                        properties:
                                          authorities:
                                            description: Authorities is a PEM bundle.
                                              Empty means the system's.
                                            type: string
                                          certificate:
                                            description: Certificate, if set, is presented
                                              to a backend that asks for one.
                                            properties:
                                              name:
                                                type: string
                                              namespace:
                                                type: string
                                            required:
                                            - name
                                            - namespace
                                            type: object
                                          dnsNames:
                                            items:
                                              type: string
                                            type: array
                                          serverName:
                                            description: |-
                                              ServerName is sent in the handshake. The certificate must be for it,
                                              unless DNSNames or URIs are set: it must then have one of those.
                                            type: string
                                          uris:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - serverName
                                        type: object
                                    required:
                                    - service
                                    type: object
                                  headers:
                                    description: Headers pass from its answer to the
                                      backend, and no caller can set them.
                                    items:
                                      type: string
                                    type: array
                                  signIn:
                                    description: SignIn is where a caller is sent
                                      after a 401. It may have the variables of wire.SignInVariables.
                                    type: string
                                  skip:
                                    description: Skip are the requests that it is
                                      not asked about.
                                    properties:
                                      prefixes:
                                        description: Prefixes have no final slash.
                                          With none, there is no such request.
                                        items:
                                          type: string
                                        type: array
                                    type: object
                                  url:
                                    description: URL gives the question's host, path
                                      and query. It is never resolved.
                                    type: string
                                required:
                                - backend
                                - url
                                type: object
                              type: array
                            clients:
                              description: Clients, if set, asks for a certificate.
                                Only a listener that terminates TLS reads it.
                              properties:
                                authorities:
                                  description: Authorities is a PEM bundle. An empty
                                    one admits nobody.
                                  type: string
                                optional:
                                  description: Optional admits the other clients too.
                                  type: boolean
                              required:
                              - authorities
                              type: object
                            funnelPaths:
                              description: FunnelPaths, if set, hides every other
                                path from the internet.
                              properties:
                                prefixes:
                                  description: Prefixes have no final slash. With
                                    none, there is no such request.
                                  items:
                                    type: string
                                  type: array
                              type: object
                            funnelRate:
                              description: FunnelRate replaces DefaultFunnelRate.
                                Only a listener's is read, and it holds for the whole
                                site.
                              properties:
                                period:
                                  type: string
                                requests:
                                  format: int32
                                  type: integer
                              required:
                              - period
                              - requests
                              type: object
                            maxBodySize:
                              description: MaxBodySize, if above 0, bounds a request's
                                body in bytes.
                              format: int64
                              type: integer
                            passCapabilities:
                              description: |-
                                PassCapabilities are the app capabilities whose grants to the caller
                                reach the backend, in the header Tailscale-App-Capabilities.
                              items:
                                type: string
                              type: array
                            rate:
                              description: Rate bounds each caller's requests.
                              properties:
                                period:
                                  type: string
                                requests:
                                  format: int32
                                  type: integer
                              required:
                              - period
                              - requests
                              type: object
                            signedFor:
                              description: SignedFor are the objects that ask for
                                the caller's identity to be signed, and are given
                                the public keys.
                              items:
                                description: ObjectRef names a user's object.
                                properties:
                                  kind:
                                    type: string
                                  name:
                                    type: string
                                  namespace:
                                    type: string
                                required:
                                - kind
                                - name
                                - namespace
                                type: object
                              type: array
                            sources:
                              description: Sources, if set, refuses callers by their
                                address alone.
                              properties:
                                allow:
                                  description: Allow, unless it is empty, refuses
                                    every caller outside it.
                                  items:
                                    type: string
                                  type: array
                                deny:
                                  description: Deny refuses every caller inside it,
                                    whatever Allow says.
                                  items:
                                    type: string
                                  type: array
                              type: object
                            userHeaders:
                              description: UserHeaders carry the caller's login to
                                the backend, and no caller can set them.
                              items:
                                type: string
                              type: array
                          type: object
                        description: Guards are keyed by the names that listeners
                          and rules use. A name that is missing admits nobody.
                        type: object
                      listeners:
                        description: |-
                          Listeners may share a port if their hosts differ and they are all HTTP,
                          or each HTTPS, TLS or Passthrough. UDP has ports of its own.
                        items:
                          description: Listener takes the traffic for some hosts on
                            one port.
                          properties:
                            access:
                              description: Access, if set, refuses everyone whom it
                                does not name.
                              properties:
                                capabilities:
                                  items:
                                    type: string
                                  type: array
                                ranges:
                                  description: Ranges are in CIDR notation. Only they
                                    can admit a caller from outside the tailnet.
                                  items:
                                    type: string
                                  type: array
                                tags:
                                  items:
                                    type: string
                                  type: array
                                users:
                                  description: Users are login names in lower case,
                                    or *@domain. A tagged device has none.
                                  items:
                                    type: string
                                  type: array
                              type: object
                            authenticators:
                              description: Authenticators must each approve a request.
                              items:
                                description: Authenticator is a Service that is asked
                                  about each request, and approves it with a status
                                  of 2xx.
                                properties:
                                  backend:
                                    description: Backend is one port of a Service.
                                    properties:
                                      addresses:
                                        description: |-
                                          Addresses are ip:port pairs: the ClusterIP, or the endpoints of a Service
                                          that has none. With none, requests get 503.
                                        items:
                                          type: string
                                        type: array
                                      affinity:
                                        description: Affinity sends the requests or
                                          flows of one caller's address to one endpoint.
                                        type: boolean
                                      down:
                                        description: Down is true while the Service
                                          has no ready endpoint.
                                        type: boolean
                                      endpoints:
                                        description: |-
                                          Endpoints are ip:port pairs behind the ClusterIP. HTTP requests are balanced
                                          over them, and go to the ClusterIP only if they cannot be dialled.
                                        items:
                                          type: string
                                        type: array
                                      namespace:
                                        description: Namespace is the Service's. Empty
                                          means the source's.
                                        type: string
                                      nodeLocal:
                                        description: |-
                                          NodeLocal says that the ClusterIP drops what comes from a node without an
                                          endpoint. It is then dialled only while Endpoints are missing or may be stale.
                                        type: boolean
                                      port:
                                        description: Port is the Service's port. It
                                          is 0 for a backend that was not found.
                                        format: int32
                                        type: integer
                                      protocol:
                                        description: BackendProtocol is how a backend
                                          is spoken to.
                                        enum:
                                        - HTTPS
                                        - H2C
                                        type: string
                                      service:
                                        description: Service is the Service's name,
                                          for messages and logs.
                                        type: string
                                      tls:
                                        description: TLS, if set, makes connections
                                          use verified TLS, whatever Protocol says.
                                        properties:
                                          authorities:
                                            description: Authorities is a PEM bundle.
                                              Empty means the system's.
                                            type: string
                                          certificate:
                                            description: Certificate, if set, is presented
                                              to a backend that asks for one.
                                            properties:
                                              name:
                                                type: string
                                              namespace:
                                                type: string
                                            required:
                                            - name
                                            - namespace
                                            type: object
                                          dnsNames:
                                            items:
                                              type: string
                                            type: array
                                          serverName:
                                            description: |-
                                              ServerName is sent in the handshake. The certificate must be for it,
                                              unless DNSNames or URIs are set: it must then have one of those.
                                            type: string
                                          uris:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - serverName
                                        type: object
                                    required:
                                    - service
                                    type: object
                                  headers:
                                    description: Headers pass from its answer to the
                                      backend, and no caller can set them.
                                    items:
                                      type: string
                                    type: array
                                  signIn:
                                    description: SignIn is where a caller is sent
                                      after a 401. It may have the variables of wire.SignInVariables.
                                    type: string
                                  skip:
                                    description: Skip are the requests that it is
                                      not asked about.
                                    properties:
                                      prefixes:
                                        description: Prefixes have no final slash.
                                          With none, there is no such request.
                                        items:
                                          type: string
                                        type: array
                                    type: object
                                  url:
                                    description: URL gives the question's host, path
                                      and query. It is never resolved.
                                    type: string
                                required:
                                - backend
                                - url
                                type: object
                              type: array
                            certificates:
                              description: |-
                                Certificates are offered by server name. With none, the listener has
                                those of HTTP.TLSSecrets and the one for the identity's own name.
                              items:
                                description: SecretRef names a user's TLS Secret.
                                properties:
                                  name:
                                    type: string
                                  namespace:
                                    type: string
                                required:
                                - name
                                - namespace
                                type: object
                              type: array
                            clients:
                              description: Clients, if set, asks for a certificate.
                                Only a listener that terminates TLS reads it.
                              properties:
                                authorities:
                                  description: Authorities is a PEM bundle. An empty
                                    one admits nobody.
                                  type: string
                                optional:
                                  description: Optional admits the other clients too.
                                  type: boolean
                              required:
                              - authorities
                              type: object
                            funnelPaths:
                              description: FunnelPaths, if set, hides every other
                                path from the internet.
                              properties:
                                prefixes:
                                  description: Prefixes have no final slash. With
                                    none, there is no such request.
                                  items:
                                    type: string
                                  type: array
                              type: object
                            funnelRate:
                              description: FunnelRate replaces DefaultFunnelRate.
                                Only a listener's is read, and it holds for the whole
                                site.
                              properties:
                                period:
                                  type: string
                                requests:
                                  format: int32
                                  type: integer
                              required:
                              - period
                              - requests
                              type: object
                            guard:
                              type: string
                            host:
                              description: |-
                                Host is a lower-case DNS name, a wildcard such as *.example.com for one
                                or more labels, or empty for every host. Only the most specific listener
                                of a port sees a request, whether or not it has a rule for it.
                              type: string
                            maxBodySize:
                              description: MaxBodySize, if above 0, bounds a request's
                                body in bytes.
                              format: int64
                              type: integer
                            name:
                              description: Name is for messages and logs.
                              type: string
                            passCapabilities:
                              description: |-
                                PassCapabilities are the app capabilities whose grants to the caller
                                reach the backend, in the header Tailscale-App-Capabilities.
                              items:
                                type: string
                              type: array
                            port:
                              format: int32
                              type: integer
                            protocol:
                              description: ListenerProtocol is what clients speak
                                to a listener.
                              enum:
                              - HTTP
                              - HTTPS
                              - TLS
                              - Passthrough
                              - TCP
                              - UDP
                              type: string
                            rate:
                              description: Rate bounds each caller's requests.
                              properties:
                                period:
                                  type: string
                                requests:
                                  format: int32
                                  type: integer
                              required:
                              - period
                              - requests
                              type: object
                            rules:
                              description: |-
                                Rules are tried for the exact host, then for wildcards from the longest,
                                then for every host; and within each of those in order.
                              items:
                                description: |-
                                  Rule says what happens to some of a listener's traffic. A listener that does
                                  not speak HTTP reads only Hosts, Access and the weights and addresses of Targets.
                                properties:
                                  access:
                                    description: Access, if set, refuses everyone
                                      whom it does not name.
                                    properties:
                                      capabilities:
                                        items:
                                          type: string
                                        type: array
                                      ranges:
                                        description: Ranges are in CIDR notation.
                                          Only they can admit a caller from outside
                                          the tailnet.
                                        items:
                                          type: string
                                        type: array
                                      tags:
                                        items:
                                          type: string
                                        type: array
                                      users:
                                        description: Users are login names in lower
                                          case, or *@domain. A tagged device has none.
                                        items:
                                          type: string
                                        type: array
                                    type: object
                                  authenticators:
                                    description: Authenticators must each approve
                                      a request.
                                    items:
                                      description: Authenticator is a Service that
                                        is asked about each request, and approves
                                        it with a status of 2xx.
                                      properties:
                                        backend:
                                          description: Backend is one port of a Service.
                                          properties:
                                            addresses:
                                              description: |-
                                                Addresses are ip:port pairs: the ClusterIP, or the endpoints of a Service
                                                that has none. With none, requests get 503.
                                              items:
                                                type: string
                                              type: array
                                            affinity:
                                              description: Affinity sends the requests
                                                or flows of one caller's address to
                                                one endpoint.
                                              type: boolean
                                            down:
                                              description: Down is true while the
                                                Service has no ready endpoint.
                                              type: boolean
                                            endpoints:
                                              description: |-
                                                Endpoints are ip:port pairs behind the ClusterIP. HTTP requests are balanced
                                                over them, and go to the ClusterIP only if they cannot be dialled.
                                              items:
                                                type: string
                                              type: array
                                            namespace:
                                              description: Namespace is the Service's.
                                                Empty means the source's.
                                              type: string
                                            nodeLocal:
                                              description: |-
                                                NodeLocal says that the ClusterIP drops what comes from a node without an
                                                endpoint. It is then dialled only while Endpoints are missing or may be stale.
                                              type: boolean
                                            port:
                                              description: Port is the Service's port.
                                                It is 0 for a backend that was not
                                                found.
                                              format: int32
                                              type: integer
                                            protocol:
                                              description: BackendProtocol is how
                                                a backend is spoken to.
                                              enum:
                                              - HTTPS
                                              - H2C
                                              type: string
                                            service:
                                              description: Service is the Service's
                                                name, for messages and logs.
                                              type: string
                                            tls:
                                              description: TLS, if set, makes connections
                                                use verified TLS, whatever Protocol
                                                says.
                                              properties:
                                                authorities:
                                                  description: Authorities is a PEM
                                                    bundle. Empty means the system's.
                                                  type: string
                                                certificate:
                                                  description: Certificate, if set,
                                                    is presented to a backend that
                                                    asks for one.
                                                  properties:
                                                    name:
                                                      type: string
                                                    namespace:
                                                      type: string
                                                  required:
                                                  - name
                                                  - namespace
                                                  type: object
                                                dnsNames:
                                                  items:
                                                    type: string
                                                  type: array
                                                serverName:
                                                  description: |-
                                                    ServerName is sent in the handshake. The certificate must be for it,
                                                    unless DNSNames or URIs are set: it must then have one of those.
                                                  type: string
                                                uris:
                                                  items:
                                                    type: string
                                                  type: array
                                              required:
                                              - serverName
                                              type: object
                                          required:
                                          - service
                                          type: object
                                        headers:
                                          description: Headers pass from its answer
                                            to the backend, and no caller can set
                                            them.
                                          items:
                                            type: string
                                          type: array
                                        signIn:
                                          description: SignIn is where a caller is
                                            sent after a 401. It may have the variables
                                            of wire.SignInVariables.
                                          type: string
                                        skip:
                                          description: Skip are the requests that
                                            it is not asked about.
                                          properties:
                                            prefixes:
                                              description: Prefixes have no final
                                                slash. With none, there is no such
                                                request.
                                              items:
                                                type: string
                                              type: array
                                          type: object
                                        url:
                                          description: URL gives the question's host,
                                            path and query. It is never resolved.
                                          type: string
                                      required:
                                      - backend
                                      - url
                                      type: object
                                    type: array
                                  backendTimeout:
                                    type: string
                                  clients:
                                    description: Clients, if set, asks for a certificate.
                                      Only a listener that terminates TLS reads it.
                                    properties:
                                      authorities:
                                        description: Authorities is a PEM bundle.
                                          An empty one admits nobody.
                                        type: string
                                      optional:
                                        description: Optional admits the other clients
                                          too.
                                        type: boolean
                                    required:
                                    - authorities
                                    type: object
                                  filters:
                                    description: Filters change a request and its
                                      answer.
                                    properties:
                                      cors:
                                        description: CORS answers browsers' preflights,
                                          and replaces a backend's Access-Control
                                          headers. In each list, * stands for everything.
                                        properties:
                                          credentials:
                                            type: boolean
                                          exposeHeaders:
                                            items:
                                              type: string
                                            type: array
                                          headers:
                                            items:
                                              type: string
                                            type: array
                                          maxAge:
                                            description: MaxAge is how many seconds
                                              a browser may keep the answer to a preflight.
                                            format: int32
                                            type: integer
                                          methods:
                                            items:
                                              type: string
                                            type: array
                                          origins:
                                            description: |-
                                              Origins are in lower case, and have no port where that is the scheme's
                                              usual one. A * at the start of a host stands for one or more labels.
                                            items:
                                              type: string
                                            type: array
                                        type: object
                                      mirrors:
                                        items:
                                          description: Mirror sends copies of requests
                                            to a backend, and ignores its answers.
                                          properties:
                                            backend:
                                              description: Backend is where the copies
                                                go. A Site has BackendName in its
                                                place.
                                              properties:
                                                addresses:
                                                  description: |-
                                                    Addresses are ip:port pairs: the ClusterIP, or the endpoints of a Service
                                                    that has none. With none, requests get 503.
                                                  items:
                                                    type: string
                                                  type: array
                                                affinity:
                                                  description: Affinity sends the
                                                    requests or flows of one caller's
                                                    address to one endpoint.
                                                  type: boolean
                                                down:
                                                  description: Down is true while
                                                    the Service has no ready endpoint.
                                                  type: boolean
                                                endpoints:
                                                  description: |-
                                                    Endpoints are ip:port pairs behind the ClusterIP. HTTP requests are balanced
                                                    over them, and go to the ClusterIP only if they cannot be dialled.
                                                  items:
                                                    type: string
                                                  type: array
                                                namespace:
                                                  description: Namespace is the Service's.
                                                    Empty means the source's.
                                                  type: string
                                                nodeLocal:
                                                  description: |-
                                                    NodeLocal says that the ClusterIP drops what comes from a node without an
                                                    endpoint. It is then dialled only while Endpoints are missing or may be stale.
                                                  type: boolean
                                                port:
                                                  description: Port is the Service's
                                                    port. It is 0 for a backend that
                                                    was not found.
                                                  format: int32
                                                  type: integer
                                                protocol:
                                                  description: BackendProtocol is
                                                    how a backend is spoken to.
                                                  enum:
                                                  - HTTPS
                                                  - H2C
                                                  type: string
                                                service:
                                                  description: Service is the Service's
                                                    name, for messages and logs.
                                                  type: string
                                                tls:
                                                  description: TLS, if set, makes
                                                    connections use verified TLS,
                                                    whatever Protocol says.
                                                  properties:
                                                    authorities:
                                                      description: Authorities is
                                                        a PEM bundle. Empty means
                                                        the system's.
                                                      type: string
                                                    certificate:
                                                      description: Certificate, if
                                                        set, is presented to a backend
                                                        that asks for one.
                                                      properties:
                                                        name:
                                                          type: string
                                                        namespace:
                                                          type: string
                                                      required:
                                                      - name
                                                      - namespace
                                                      type: object
                                                    dnsNames:
                                                      items:
                                                        type: string
                                                      type: array
                                                    serverName:
                                                      description: |-
                                                        ServerName is sent in the handshake. The certificate must be for it,
                                                        unless DNSNames or URIs are set: it must then have one of those.
                                                      type: string
                                                    uris:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - serverName
                                                  type: object
                                              required:
                                              - service
                                              type: object
                                            backendName:
                                              type: string
                                            denominator:
                                              format: int32
                                              type: integer
                                            numerator:
                                              description: Numerator of every Denominator
                                                requests are copied. With a Denominator
                                                of 0, all are.
                                              format: int32
                                              type: integer
                                          type: object
                                        type: array
                                      redirect:
                                        description: Redirect answers in a backend's
                                          place. What is unset is kept from the request.
                                        properties:
                                          host:
                                            type: string
                                          path:
                                            description: PathChange replaces a request's
                                              path.
                                            properties:
                                              prefix:
                                                description: Prefix replaces only
                                                  the part that the rule's prefix
                                                  matched.
                                                type: boolean
                                              value:
                                                type: string
                                            required:
                                            - value
                                            type: object
                                          port:
                                            description: Port defaults to the usual
                                              one of Scheme, or without that to the
                                              listener's.
                                            format: int32
                                            type: integer
                                          scheme:
                                            type: string
                                          status:
                                            description: Status defaults to 302.
                                            format: int32
                                            type: integer
                                        type: object
                                      requestHeaders:
                                        description: RequestHeaders cannot touch the
                                          headers that state who the caller is.
                                        properties:
                                          add:
                                            items:
                                              description: Header is one HTTP header.
                                              properties:
                                                name:
                                                  type: string
                                                value:
                                                  type: string
                                              required:
                                              - name
                                              - value
                                              type: object
                                            type: array
                                          remove:
                                            items:
                                              type: string
                                            type: array
                                          set:
                                            items:
                                              description: Header is one HTTP header.
                                              properties:
                                                name:
                                                  type: string
                                                value:
                                                  type: string
                                              required:
                                              - name
                                              - value
                                              type: object
                                            type: array
                                        type: object
                                      responseHeaders:
                                        description: HeaderChanges are made in the
                                          order Remove, Set, Add.
                                        properties:
                                          add:
                                            items:
                                              description: Header is one HTTP header.
                                              properties:
                                                name:
                                                  type: string
                                                value:
                                                  type: string
                                              required:
                                              - name
                                              - value
                                              type: object
                                            type: array
                                          remove:
                                            items:
                                              type: string
                                            type: array
                                          set:
                                            items:
                                              description: Header is one HTTP header.
                                              properties:
                                                name:
                                                  type: string
                                                value:
                                                  type: string
                                              required:
                                              - name
                                              - value
                                              type: object
                                            type: array
                                        type: object
                                      rewrite:
                                        description: Rewrite changes what the backend
                                          is asked for.
                                        properties:
                                          host:
                                            type: string
                                          path:
                                            description: PathChange replaces a request's
                                              path.
                                            properties:
                                              prefix:
                                                description: Prefix replaces only
                                                  the part that the rule's prefix
                                                  matched.
                                                type: boolean
                                              value:
                                                type: string
                                            required:
                                            - value
                                            type: object
                                        type: object
                                    type: object
                                  funnelPaths:
                                    description: FunnelPaths, if set, hides every
                                      other path from the internet.
                                    properties:
                                      prefixes:
                                        description: Prefixes have no final slash.
                                          With none, there is no such request.
                                        items:
                                          type: string
                                        type: array
                                    type: object
                                  funnelRate:
                                    description: FunnelRate replaces DefaultFunnelRate.
                                      Only a listener's is read, and it holds for
                                      the whole site.
                                    properties:
                                      period:
                                        type: string
                                      requests:
                                        format: int32
                                        type: integer
                                    required:
                                    - period
                                    - requests
                                    type: object
                                  guard:
                                    type: string
                                  hosts:
                                    description: Hosts are written as Listener.Host
                                      is. None means every host.
                                    items:
                                      type: string
                                    type: array
                                  match:
                                    description: Match is the conditions that a request
                                      must all meet. The zero value takes every request.
                                    properties:
                                      headers:
                                        items:
                                          description: |-
                                            ValueMatch is a condition on a header, whose repeats are joined by commas,
                                            or on the first query parameter of a name.
                                          properties:
                                            name:
                                              type: string
                                            regexp:
                                              description: Regexp makes Value an RE2
                                                expression for the whole value.
                                              type: boolean
                                            value:
                                              type: string
                                          required:
                                          - name
                                          - value
                                          type: object
                                        type: array
                                      method:
                                        type: string
                                      path:
                                        type: string
                                      pathType:
                                        description: PathType is how a path is compared.
                                        enum:
                                        - Exact
                                        - Regexp
                                        type: string
                                      query:
                                        items:
                                          description: |-
                                            ValueMatch is a condition on a header, whose repeats are joined by commas,
                                            or on the first query parameter of a name.
                                          properties:
                                            name:
                                              type: string
                                            regexp:
                                              description: Regexp makes Value an RE2
                                                expression for the whole value.
                                              type: boolean
                                            value:
                                              type: string
                                          required:
                                          - name
                                          - value
                                          type: object
                                        type: array
                                    type: object
                                  maxBodySize:
                                    description: MaxBodySize, if above 0, bounds a
                                      request's body in bytes.
                                    format: int64
                                    type: integer
                                  name:
                                    description: Name is for messages and logs, such
                                      as "HTTPRoute shop/web".
                                    type: string
                                  passCapabilities:
                                    description: |-
                                      PassCapabilities are the app capabilities whose grants to the caller
                                      reach the backend, in the header Tailscale-App-Capabilities.
                                    items:
                                      type: string
                                    type: array
                                  rate:
                                    description: Rate bounds each caller's requests.
                                    properties:
                                      period:
                                        type: string
                                      requests:
                                        format: int32
                                        type: integer
                                    required:
                                    - period
                                    - requests
                                    type: object
                                  retry:
                                    description: Retry sends a request again after
                                      its backend has failed.
                                    properties:
                                      attempts:
                                        description: Attempts is how many may follow
                                          the first.
                                        format: int32
                                        type: integer
                                      backoff:
                                        description: Backoff is the least time between
                                          two attempts.
                                        type: string
                                      codes:
                                        description: Codes are the statuses that count
                                          as failures.
                                        items:
                                          format: int32
                                          type: integer
                                        type: array
                                    required:
                                    - attempts
                                    - backoff
                                    type: object
                                  session:
                                    description: Session keeps a client with one endpoint,
                                      for which it is given a token.
                                    properties:
                                      header:
                                        type: boolean
                                      lifetime:
                                        description: Lifetime, if set, ends a session
                                          that long after it began.
                                        type: string
                                      name:
                                        description: Name is that of the cookie or
                                          header that carries the token.
                                        type: string
                                      permanent:
                                        description: Permanent has the browser keep
                                          the cookie for the Lifetime.
                                        type: boolean
                                      salt:
                                        description: Salt goes into the hash of an
                                          endpoint's address, so that a client cannot
                                          find the address by trying all. It grants
                                          nothing.
                                        type: string
                                    required:
                                    - name
                                    type: object
                                  signedFor:
                                    description: SignedFor are the objects that ask
                                      for the caller's identity to be signed, and
                                      are given the public keys.
                                    items:
                                      description: ObjectRef names a user's object.
                                      properties:
                                        kind:
                                          type: string
                                        name:
                                          type: string
                                        namespace:
                                          type: string
                                      required:
                                      - kind
                                      - name
                                      - namespace
                                      type: object
                                    type: array
                                  sources:
                                    description: Sources, if set, refuses callers
                                      by their address alone.
                                    properties:
                                      allow:
                                        description: Allow, unless it is empty, refuses
                                          every caller outside it.
                                        items:
                                          type: string
                                        type: array
                                      deny:
                                        description: Deny refuses every caller inside
                                          it, whatever Allow says.
                                        items:
                                          type: string
                                        type: array
                                    type: object
                                  targets:
                                    description: |-
                                      Targets share the traffic by weight. With none that has any, and no
                                      redirect, requests get 500.
                                    items:
                                      description: Target is one destination of a
                                        rule.
                                      properties:
                                        backend:
                                          description: Backend is where the share
                                            goes. A Site has BackendName in its place.
                                          properties:
                                            addresses:
                                              description: |-
                                                Addresses are ip:port pairs: the ClusterIP, or the endpoints of a Service
                                                that has none. With none, requests get 503.
                                              items:
                                                type: string
                                              type: array
                                            affinity:
                                              description: Affinity sends the requests
                                                or flows of one caller's address to
                                                one endpoint.
                                              type: boolean
                                            down:
                                              description: Down is true while the
                                                Service has no ready endpoint.
                                              type: boolean
                                            endpoints:
                                              description: |-
                                                Endpoints are ip:port pairs behind the ClusterIP. HTTP requests are balanced
                                                over them, and go to the ClusterIP only if they cannot be dialled.
                                              items:
                                                type: string
                                              type: array
                                            namespace:
                                              description: Namespace is the Service's.
                                                Empty means the source's.
                                              type: string
                                            nodeLocal:
                                              description: |-
                                                NodeLocal says that the ClusterIP drops what comes from a node without an
                                                endpoint. It is then dialled only while Endpoints are missing or may be stale.
                                              type: boolean
                                            port:
                                              description: Port is the Service's port.
                                                It is 0 for a backend that was not
                                                found.
                                              format: int32
                                              type: integer
                                            protocol:
                                              description: BackendProtocol is how
                                                a backend is spoken to.
                                              enum:
                                              - HTTPS
                                              - H2C
                                              type: string
                                            service:
                                              description: Service is the Service's
                                                name, for messages and logs.
                                              type: string
                                            tls:
                                              description: TLS, if set, makes connections
                                                use verified TLS, whatever Protocol
                                                says.
                                              properties:
                                                authorities:
                                                  description: Authorities is a PEM
                                                    bundle. Empty means the system's.
                                                  type: string
                                                certificate:
                                                  description: Certificate, if set,
                                                    is presented to a backend that
                                                    asks for one.
                                                  properties:
                                                    name:
                                                      type: string
                                                    namespace:
                                                      type: string
                                                  required:
                                                  - name
                                                  - namespace
                                                  type: object
                                                dnsNames:
                                                  items:
                                                    type: string
                                                  type: array
                                                serverName:
                                                  description: |-
                                                    ServerName is sent in the handshake. The certificate must be for it,
                                                    unless DNSNames or URIs are set: it must then have one of those.
                                                  type: string
                                                uris:
                                                  items:
                                                    type: string
                                                  type: array
                                              required:
                                              - serverName
                                              type: object
                                          required:
                                          - service
                                          type: object
                                        backendName:
                                          type: string
                                        filters:
                                          description: Filters apply after the rule's.
                                          properties:
                                            cors:
                                              description: CORS answers browsers'
                                                preflights, and replaces a backend's
                                                Access-Control headers. In each list,
                                                * stands for everything.
                                              properties:
                                                credentials:
                                                  type: boolean
                                                exposeHeaders:
                                                  items:
                                                    type: string
                                                  type: array
                                                headers:
                                                  items:
                                                    type: string
                                                  type: array
                                                maxAge:
                                                  description: MaxAge is how many
                                                    seconds a browser may keep the
                                                    answer to a preflight.
                                                  format: int32
                                                  type: integer
                                                methods:
                                                  items:
                                                    type: string
                                                  type: array
                                                origins:
                                                  description: |-
                                                    Origins are in lower case, and have no port where that is the scheme's
                                                    usual one. A * at the start of a host stands for one or more labels.
                                                  items:
                                                    type: string
                                                  type: array
                                              type: object
                                            mirrors:
                                              items:
                                                description: Mirror sends copies of
                                                  requests to a backend, and ignores
                                                  its answers.
                                                properties:
                                                  backend:
                                                    description: Backend is where
                                                      the copies go. A Site has BackendName
                                                      in its place.
                                                    properties:
                                                      addresses:
                                                        description: |-
                                                          Addresses are ip:port pairs: the ClusterIP, or the endpoints of a Service
                                                          that has none. With none, requests get 503.
                                                        items:
                                                          type: string
                                                        type: array
                                                      affinity:
                                                        description: Affinity sends
                                                          the requests or flows of
                                                          one caller's address to
                                                          one endpoint.
                                                        type: boolean
                                                      down:
                                                        description: Down is true
                                                          while the Service has no
                                                          ready endpoint.
                                                        type: boolean
                                                      endpoints:
                                                        description: |-
                                                          Endpoints are ip:port pairs behind the ClusterIP. HTTP requests are balanced
                                                          over them, and go to the ClusterIP only if they cannot be dialled.
                                                        items:
                                                          type: string
                                                        type: array
                                                      namespace:
                                                        description: Namespace is
                                                          the Service's. Empty means
                                                          the source's.
                                                        type: string
                                                      nodeLocal:
                                                        description: |-
                                                          NodeLocal says that the ClusterIP drops what comes from a node without an
                                                          endpoint. It is then dialled only while Endpoints are missing or may be stale.
                                                        type: boolean
                                                      port:
                                                        description: Port is the Service's
                                                          port. It is 0 for a backend
                                                          that was not found.
                                                        format: int32
                                                        type: integer
                                                      protocol:
                                                        description: BackendProtocol
                                                          is how a backend is spoken
                                                          to.
                                                        enum:
                                                        - HTTPS
                                                        - H2C
                                                        type: string
                                                      service:
                                                        description: Service is the
                                                          Service's name, for messages
                                                          and logs.
                                                        type: string
                                                      tls:
                                                        description: TLS, if set,
                                                          makes connections use verified
                                                          TLS, whatever Protocol says.
                                                        properties:
                                                          authorities:
                                                            description: Authorities
                                                              is a PEM bundle. Empty
                                                              means the system's.
                                                            type: string
                                                          certificate:
                                                            description: Certificate,
                                                              if set, is presented
                                                              to a backend that asks
                                                              for one.
                                                            properties:
                                                              name:
                                                                type: string
                                                              namespace:
                                                                type: string
                                                            required:
                                                            - name
                                                            - namespace
                                                            type: object
                                                          dnsNames:
                                                            items:
                                                              type: string
                                                            type: array
                                                          serverName:
                                                            description: |-
                                                              ServerName is sent in the handshake. The certificate must be for it,
                                                              unless DNSNames or URIs are set: it must then have one of those.
                                                            type: string
                                                          uris:
                                                            items:
                                                              type: string
                                                            type: array
                                                        required:
                                                        - serverName
                                                        type: object
                                                    required:
                                                    - service
                                                    type: object
                                                  backendName:
                                                    type: string
                                                  denominator:
                                                    format: int32
                                                    type: integer
                                                  numerator:
                                                    description: Numerator of every
                                                      Denominator requests are copied.
                                                      With a Denominator of 0, all
                                                      are.
                                                    format: int32
                                                    type: integer
                                                type: object
                                              type: array
                                            redirect:
                                              description: Redirect answers in a backend's
                                                place. What is unset is kept from
                                                the request.
                                              properties:
                                                host:
                                                  type: string
                                                path:
                                                  description: PathChange replaces
                                                    a request's path.
                                                  properties:
                                                    prefix:
                                                      description: Prefix replaces
                                                        only the part that the rule's
                                                        prefix matched.
                                                      type: boolean
                                                    value:
                                                      type: string
                                                  required:
                                                  - value
                                                  type: object
                                                port:
                                                  description: Port defaults to the
                                                    usual one of Scheme, or without
                                                    that to the listener's.
                                                  format: int32
                                                  type: integer
                                                scheme:
                                                  type: string
                                                status:
                                                  description: Status defaults to
                                                    302.
                                                  format: int32
                                                  type: integer
                                              type: object
                                            requestHeaders:
                                              description: RequestHeaders cannot touch
                                                the headers that state who the caller
                                                is.
                                              properties:
                                                add:
                                                  items:
                                                    description: Header is one HTTP
                                                      header.
                                                    properties:
                                                      name:
                                                        type: string
                                                      value:
                                                        type: string
                                                    required:
                                                    - name
                                                    - value
                                                    type: object
                                                  type: array
                                                remove:
                                                  items:
                                                    type: string
                                                  type: array
                                                set:
                                                  items:
                                                    description: Header is one HTTP
                                                      header.
                                                    properties:
                                                      name:
                                                        type: string
                                                      value:
                                                        type: string
                                                    required:
                                                    - name
                                                    - value
                                                    type: object
                                                  type: array
                                              type: object
                                            responseHeaders:
                                              description: HeaderChanges are made
                                                in the order Remove, Set, Add.
                                              properties:
                                                add:
                                                  items:
                                                    description: Header is one HTTP
                                                      header.
                                                    properties:
                                                      name:
                                                        type: string
                                                      value:
                                                        type: string
                                                    required:
                                                    - name
                                                    - value
                                                    type: object
                                                  type: array
                                                remove:
                                                  items:
                                                    type: string
                                                  type: array
                                                set:
                                                  items:
                                                    description: Header is one HTTP
                                                      header.
                                                    properties:
                                                      name:
                                                        type: string
                                                      value:
                                                        type: string
                                                    required:
                                                    - name
                                                    - value
                                                    type: object
                                                  type: array
                                              type: object
                                            rewrite:
                                              description: Rewrite changes what the
                                                backend is asked for.
                                              properties:
                                                host:
                                                  type: string
                                                path:
                                                  description: PathChange replaces
                                                    a request's path.
                                                  properties:
                                                    prefix:
                                                      description: Prefix replaces
                                                        only the part that the rule's
                                                        prefix matched.
                                                      type: boolean
                                                    value:
                                                      type: string
                                                  required:
                                                  - value
                                                  type: object
                                              type: object
                                          type: object
                                        invalid:
                                          description: Invalid answers its share with
                                            500, or closes its share of connections.
                                          type: boolean
                                        weight:
                                          description: Weight is its share. With 0
                                            it gets nothing.
                                          format: int32
                                          type: integer
                                      required:
                                      - weight
                                      type: object
                                    type: array
                                  timeout:
                                    description: |-
                                      Timeout bounds a whole request, and BackendTimeout each exchange with a
                                      backend. Zero means no bound.
                                    type: string
                                  userHeaders:
                                    description: UserHeaders carry the caller's login
                                      to the backend, and no caller can set them.
                                    items:
                                      type: string
                                    type: array
                                type: object
                              type: array
                            signedFor:
                              description: SignedFor are the objects that ask for
                                the caller's identity to be signed, and are given
                                the public keys.
                              items:
                                description: ObjectRef names a user's object.
                                properties:
                                  kind:
                                    type: string
                                  name:
                                    type: string
                                  namespace:
                                    type: string
                                required:
                                - kind
                                - name
                                - namespace
                                type: object
                              type: array
                            singleLabel:
                              description: |-
                                SingleLabel makes a wildcard stand for exactly one label, as in an Ingress.
                                Only HTTP and HTTPS listeners read it.
                              type: boolean
                            sources:
                              description: Sources, if set, refuses callers by their
                                address alone.
                              properties:
                                allow:
                                  description: Allow, unless it is empty, refuses
                                    every caller outside it.
                                  items:
                                    type: string
                                  type: array
                                deny:
                                  description: Deny refuses every caller inside it,
                                    whatever Allow says.
                                  items:
                                    type: string
                                  type: array
                              type: object
                            userHeaders:
                              description: UserHeaders carry the caller's login to
                                the backend, and no caller can set them.
                              items:
                                type: string
                              type: array
                          required:
                          - port
                          - protocol
                          type: object
                        type: array
                      newerGuards:
                        additionalProperties:
                          description: |-
                            Guard is what a caller's identity and address have to do with some traffic.
                            A caller must pass both Access and Sources.
                          properties:
                            access:
                              description: Access, if set, refuses everyone whom it
                                does not name.
                              properties:
                                capabilities:
                                  items:
                                    type: string
                                  type: array
                                ranges:
                                  description: Ranges are in CIDR notation. Only they
                                    can admit a caller from outside the tailnet.
                                  items:
                                    type: string
                                  type: array
                                tags:
                                  items:
                                    type: string
                                  type: array
                                users:
                                  description: Users are login names in lower case,
                                    or *@domain. A tagged device has none.
                                  items:
                                    type: string
                                  type: array
                              type: object
                            authenticators:
                              description: Authenticators must each approve a request.
                              items:
                                description: Authenticator is a Service that is asked
                                  about each request, and approves it with a status
                                  of 2xx.
                                properties:
                                  backend:
                                    description: Backend is one port of a Service.
                                    properties:
                                      addresses:
                                        description: |-
                                          Addresses are ip:port pairs: the ClusterIP, or the endpoints of a Service
                                          that has none. With none, requests get 503.
                                        items:
                                          type: string
                                        type: array
                                      affinity:
                                        description: Affinity sends the requests or
                                          flows of one caller's address to one endpoint.
                                        type: boolean
                                      down:
                                        description: Down is true while the Service
                                          has no ready endpoint.
                                        type: boolean
                                      endpoints:
                                        description: |-
                                          Endpoints are ip:port pairs behind the ClusterIP. HTTP requests are balanced
                                          over them, and go to the ClusterIP only if they cannot be dialled.
                                        items:
                                          type: string
                                        type: array
                                      namespace:
                                        description: Namespace is the Service's. Empty
                                          means the source's.
                                        type: string
                                      nodeLocal:
                                        description: |-
                                          NodeLocal says that the ClusterIP drops what comes from a node without an
                                          endpoint. It is then dialled only while Endpoints are missing or may be stale.
                                        type: boolean
                                      port:
                                        description: Port is the Service's port. It
                                          is 0 for a backend that was not found.
                                        format: int32
                                        type: integer
                                      protocol:
                                        description: BackendProtocol is how a backend
                                          is spoken to.
                                        enum:
                                        - HTTPS
                                        - H2C
                                        type: string
                                      service:
                                        description: Service is the Service's name,
                                          for messages and logs.
                                        type: string
                                      tls:
                                        description: TLS, if set, makes connections
                                          use verified TLS, whatever Protocol says.
                                        properties:
                                          authorities:
                                            description: Authorities is a PEM bundle.
                                              Empty means the system's.
                                            type: string
                                          certificate:
                                            description: Certificate, if set, is presented
                                              to a backend that asks for one.
                                            properties:
                                              name:
                                                type: string
                                              namespace:
                                                type: string
                                            required:
                                            - name
                                            - namespace
                                            type: object
                                          dnsNames:
                                            items:
                                              type: string
                                            type: array
                                          serverName:
                                            description: |-
                                              ServerName is sent in the handshake. The certificate must be for it,
                                              unless DNSNames or URIs are set: it must then have one of those.
                                            type: string
                                          uris:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - serverName
                                        type: object
                                    required:
                                    - service
                                    type: object
                                  headers:
                                    description: Headers pass from its answer to the
                                      backend, and no caller can set them.
                                    items:
                                      type: string
                                    type: array
                                  signIn:
                                    description: SignIn is where a caller is sent
                                      after a 401. It may have the variables of wire.SignInVariables.
                                    type: string
                                  skip:
                                    description: Skip are the requests that it is
                                      not asked about.
                                    properties:
                                      prefixes:
                                        description: Prefixes have no final slash.
                                          With none, there is no such request.
                                        items:
                                          type: string
                                        type: array
                                    type: object
                                  url:
                                    description: URL gives the question's host, path
                                      and query. It is never resolved.
                                    type: string
                                required:
                                - backend
                                - url
                                type: object
                              type: array
                            clients:
                              description: Clients, if set, asks for a certificate.
                                Only a listener that terminates TLS reads it.
                              properties:
                                authorities:
                                  description: Authorities is a PEM bundle. An empty
                                    one admits nobody.
                                  type: string
                                optional:
                                  description: Optional admits the other clients too.
                                  type: boolean
                              required:
                              - authorities
                              type: object
                            funnelPaths:
                              description: FunnelPaths, if set, hides every other
                                path from the internet.
                              properties:
                                prefixes:
                                  description: Prefixes have no final slash. With
                                    none, there is no such request.
                                  items:
                                    type: string
                                  type: array
                              type: object
                            funnelRate:
                              description: FunnelRate replaces DefaultFunnelRate.
                                Only a listener's is read, and it holds for the whole
                                site.
                              properties:
                                period:
                                  type: string
                                requests:
                                  format: int32
                                  type: integer
                              required:
                              - period
                              - requests
                              type: object
                            maxBodySize:
                              description: MaxBodySize, if above 0, bounds a request's
                                body in bytes.
                              format: int64
                              type: integer
                            passCapabilities:
                              description: |-
                                PassCapabilities are the app capabilities whose grants to the caller
                                reach the backend, in the header Tailscale-App-Capabilities.
                              items:
                                type: string
                              type: array
                            rate:
                              description: Rate bounds each caller's requests.
                              properties:
                                period:
                                  type: string
                                requests:
                                  format: int32
                                  type: integer
                              required:
                              - period
                              - requests
                              type: object
                            signedFor:
                              description: SignedFor are the objects that ask for
                                the caller's identity to be signed, and are given
                                the public keys.
                              items:
                                description: ObjectRef names a user's object.
                                properties:
                                  kind:
                                    type: string
                                  name:
                                    type: string
                                  namespace:
                                    type: string
                                required:
                                - kind
                                - name
                                - namespace
                                type: object
                              type: array
                            sources:
                              description: Sources, if set, refuses callers by their
                                address alone.
                              properties:
                                allow:
                                  description: Allow, unless it is empty, refuses
                                    every caller outside it.
                                  items:
                                    type: string
                                  type: array
                                deny:
                                  description: Deny refuses every caller inside it,
                                    whatever Allow says.
                                  items:
                                    type: string
                                  type: array
                              type: object
                            userHeaders:
                              description: UserHeaders carry the caller's login to
                                the backend, and no caller can set them.
                              items:
                                type: string
                              type: array
                          type: object
                        description: |-
                          NewerGuards are those of the listeners and rules that need version 4. To
                          an older proxy their names are missing, so it admits nobody there.
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                  tlsSecrets:
                    description: |-
                      TLSSecrets name TLS Secrets in the source's namespace. The operator
                      copies them in and lists the copies in the status.
                    items:
                      type: string
                    type: array
                type: object
                x-kubernetes-validations:
                - message: the API server has no site
                  rule: '!has(self.site) || !has(self.apiServer)'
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
                    - Gateway
                    - TailnetEgress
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
              wideEgress:
                description: |-
                  WideEgress relays TCP and UDP from some Pods to all that To matches. Its two
                  devices run in the egress pool, one in each Pod.
                properties:
                  callers:
                    description: Callers are the only Pods that get through, by name.
                      They count only while an operator is at work.
                    items:
                      description: Caller is a Pod in the source's namespace.
                      properties:
                        addresses:
                          items:
                            type: string
                          type: array
                        pod:
                          type: string
                      required:
                      - addresses
                      - pod
                      type: object
                    type: array
                  exitNode:
                    description: ExitNode is a hostname, a full name or an address.
                    type: string
                  ports:
                    description: Ports have all their fields. With none, every port
                      is open through ProxyPort, and no peer has an address.
                    items:
                      description: TargetPort is a port of every target.
                      properties:
                        name:
                          description: name is the port's name in the headless Service.
                            Defaults to one like tcp-9100.
                          type: string
                        port:
                          description: port is the number that Pods dial.
                          format: int32
                          maximum: 65535
                          minimum: 1
                          type: integer
                        protocol:
                          description: protocol defaults to TCP.
                          enum:
                          - TCP
                          - UDP
                          type: string
                      required:
                      - port
                      type: object
                    type: array
                  proxyPort:
                    description: ProxyPort is where the pool's Pods speak SOCKS5 and
                      HTTP for this Exposure.
                    format: int32
                    type: integer
                  to:
                    description: To has names in lower case and without the final
                      dot. With no entry, nothing is reached.
                    items:
                      description: EgressTarget has exactly one of its fields.
                      properties:
                        cidr:
                          description: cidr matches a range of addresses, through
                            the proxy only.
                          type: string
                        name:
                          description: name matches a full DNS name. A * stands for
                            any text within one label.
                          type: string
                        tag:
                          description: tag matches the peers that have it.
                          type: string
                      type: object
                    type: array
                type: object
            required:
            - fleet
            - source
            type: object
            x-kubernetes-validations:
            - message: 'set only one job: http, forward, egress, router or wideEgress'
              rule: '[has(self.http), has(self.forward), has(self.egress), has(self.router),
                has(self.wideEgress)].filter(job, job).size() <= 1'
            - message: a shared address serves http or forward, and has no device
              rule: '!has(self.shared) || !has(self.device) && !has(self.egress) &&
                !has(self.router)'
            - message: only egress through a group has neither a device nor a shared
                address
              rule: has(self.shared) || has(self.device) || has(self.egress)
            - message: funnel and onPodIP need a device
              rule: has(self.device) || !has(self.http) || !has(self.http.funnel)
                && !has(self.http.onPodIP)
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
                    copyOf:
                      description: CopyOf is the user's Secret that it holds, if any.
                      properties:
                        name:
                          type: string
                        namespace:
                          type: string
                      required:
                      - name
                      - namespace
                      type: object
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
                description: |-
                  ClusterName is the DNS name under which Pods reach an egress target.
                  For a WideEgress it leads only to the health port of the egress pool.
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
              peers:
                description: Peers is how many peers of a WideEgress have an address
                  in the cluster.
                format: int32
                type: integer
              problem:
                description: Problem is the first thing that is wrong, or that is
                  being waited for.
                properties:
                  message:
                    description: Message names the cause and the fix.
                    type: string
                  reason:
                    description: Reason names a Problem in one CamelCase word, and
                      is the reason of its event.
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
              resolved:
                description: Resolved are the addresses that proxies found for the
                  name in Forward.Hosts.
                items:
                  type: string
                type: array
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
              signingKeys:
                description: SigningKeys is set for a site that signs its callers'
                  identity.
                properties:
                  hash:
                    description: Hash changes with the Secret's content.
                    type: string
                  publishedFor:
                    description: PublishedFor are the objects beside which the public
                      keys may have been written.
                    items:
                      description: ObjectRef names a user's object.
                      properties:
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                      required:
                      - kind
                      - name
                      - namespace
                      type: object
                    type: array
                  secret:
                    description: Secret is in the operator's namespace.
                    type: string
                required:
                - hash
                - secret
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}

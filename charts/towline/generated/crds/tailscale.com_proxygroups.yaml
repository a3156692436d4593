---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.19.0
  name: proxygroups.tailscale.com
spec:
  group: tailscale.com
  names:
    kind: ProxyGroup
    listKind: ProxyGroupList
    plural: proxygroups
    shortNames:
    - pg
    singular: proxygroup
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type == "ProxyGroupReady")].reason
      name: Status
      type: string
    - jsonPath: .status.url
      name: URL
      type: string
    - jsonPath: .spec.type
      name: Type
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          ProxyGroup is a set of proxy replicas that many Services and Ingresses
          share. They choose it with the annotation tailscale.com/proxy-group.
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
            description: spec is what you ask for.
            properties:
              hostnamePrefix:
                description: |-
                  hostnamePrefix names the devices <hostnamePrefix>-0, <hostnamePrefix>-1
                  and so on. Defaults to the group's name.
                pattern: ^[a-z0-9][a-z0-9-]{0,61}$
                type: string
              kubeAPIServer:
                description: |-
                  kubeAPIServer configures a group of type kube-apiserver. Other types
                  ignore it.
                properties:
                  hostname:
                    description: |-
                      hostname is the tailnet name that the replicas share. Defaults to the
                      group's name.
                    pattern: ^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$
                    type: string
                  mode:
                    description: |-
                      mode is auth, to impersonate the caller's tailnet identity, or noauth, to
                      pass on the caller's own credentials. Defaults to auth.
                    enum:
                    - auth
                    - noauth
                    type: string
                type: object
              proxyClass:
                description: |-
                  proxyClass names a ProxyClass to lay over the Pods. The group waits until
                  the class is ready. Defaults to the operator's default class, if any.
                type: string
              replicas:
                description: |-
                  replicas is the number of proxies. Scaling restarts none of those that
                  stay. Defaults to 2.
                format: int32
                minimum: 0
                type: integer
              tags:
                description: |-
                  tags are the ACL tags of the devices. Editing them retags the devices.
                  The operator's own tag must own each of them.
                  Defaults to the operator's proxy tags, normally tag:k8s.
                items:
                  pattern: ^tag:[a-zA-Z][a-zA-Z0-9-]*$
                  type: string
                type: array
              tailnet:
                description: |-
                  tailnet names the Tailnet to join. Empty means the operator's own
                  tailnet. It cannot be changed.
                type: string
                x-kubernetes-validations:
                - message: 'tailnet is immutable: delete the ProxyGroup and create
                    it again'
                  rule: self == oldSelf
              type:
                description: |-
                  type is ingress (tailnet to cluster), egress (cluster to tailnet) or
                  kube-apiserver (tailnet to the Kubernetes API). It cannot be changed.
                enum:
                - egress
                - ingress
                - kube-apiserver
                type: string
                x-kubernetes-validations:
                - message: 'type is immutable: delete the ProxyGroup and create it
                    again'
                  rule: self == oldSelf
            required:
            - type
            type: object
          status:
            description: status is what the operator last observed.
            properties:
              conditions:
                description: |-
                  conditions holds ProxyGroupReady (every replica serves this generation)
                  and ProxyGroupAvailable (at least one serves). A kube-apiserver group also
                  has KubeAPIServerProxyValid and KubeAPIServerProxyConfigured.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              devices:
                description: devices lists the replicas that have joined the tailnet.
                items:
                  description: ProxyGroupDevice is one replica's identity on the tailnet.
                  properties:
                    hostname:
                      description: hostname is the first label of the device's DNS
                        name.
                      type: string
                    staticEndpoints:
                      description: |-
                        staticEndpoints are the ip:port pairs that the device advertises for
                        direct connections.
                      items:
                        type: string
                      type: array
                    tailnetIPs:
                      description: tailnetIPs are the device's tailnet addresses.
                      items:
                        type: string
                      type: array
                  required:
                  - hostname
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - hostname
                x-kubernetes-list-type: map
              url:
                description: url is where a kube-apiserver group answers on the tailnet.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}

---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.19.0
  name: tailnetegresses.towline.dev
spec:
  group: towline.dev
  names:
    kind: TailnetEgress
    listKind: TailnetEgressList
    plural: tailnetegresses
    shortNames:
    - te
    singular: tailnetegress
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.peers
      name: Peers
      type: integer
    - jsonPath: .status.pods
      name: Pods
      type: integer
    - jsonPath: .status.conditions[?(@.type == "Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type == "Ready")].reason
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: TailnetEgress lets Pods of its namespace reach many hosts of
          the tailnet, under tags of their own.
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
              exitNode:
                description: exitNode, a name or tailnet address, carries what to
                  matches and no peer routes.
                type: string
              podSelector:
                description: podSelector picks the Pods of this namespace that may
                  use it. Defaults to all.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              ports:
                description: ports are all that they may reach. Without any, every
                  port is open, through the proxy only.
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
              tags:
                description: tags are who the Pods are in the tailnet's policy. Defaults
                  to the Helm value proxyConfig.defaultTags.
                items:
                  type: string
                type: array
              to:
                description: to lists what they may reach. Any one entry is enough.
                items:
                  description: EgressTarget has exactly one of its fields.
                  properties:
                    cidr:
                      description: cidr matches a range of addresses, through the
                        proxy only.
                      type: string
                    name:
                      description: name matches a full DNS name. A * stands for any
                        text within one label.
                      type: string
                    tag:
                      description: tag matches the peers that have it.
                      type: string
                  type: object
                minItems: 1
                type: array
            required:
            - to
            type: object
          status:
            description: status is what the operator last observed.
            properties:
              conditions:
                description: conditions has Ready, whose reason names the cause while
                  it is false.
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
                description: devices are the MagicDNS names of the devices that the
                  tailnet sees as the callers.
                items:
                  type: string
                type: array
              peers:
                description: peers is how many peers have a name in the cluster.
                format: int32
                type: integer
              pods:
                description: pods is how many Pods may use it.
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

{{/* The operator's variables. Each name appears once, since Kubernetes merges the list by name. */}}
{{- define "towline.env" -}}
{{- $operator := .Values.operatorConfig }}
{{- $proxy := .Values.proxyConfig }}
{{- $gateway := include "towline.gateway" . | fromYaml }}
{{- $pullSecrets := list }}
{{- range .Values.imagePullSecrets }}{{ $pullSecrets = append $pullSecrets .name }}{{ end }}
{{- $settings := dict
  "OPERATOR_NAMESPACE" .Release.Namespace
  "OPERATOR_NAME" (include "towline.chosenName" .)
  "OPERATOR_SERVICE_ACCOUNT_NAME" (include "towline.name" .)
  "OPERATOR_SECRET" (include "towline.name" .)
  "OPERATOR_ID" .Values.operatorID
  "OPERATOR_OWNER_TAG" .Values.ownerTag
  "OPERATOR_SERVICE_QUOTA" .Values.serviceQuota
  "OPERATOR_SWEEP_INTERVAL" .Values.sweepInterval
  "OPERATOR_HOSTNAME" $operator.hostname
  "OPERATOR_INITIAL_TAGS" (join "," $operator.defaultTags)
  "OPERATOR_LOGGING" $operator.logging
  "OPERATOR_SHARED_ACME_ACCOUNT_KEY" (include "towline.on" $operator.sharedACMEAccountKey)
  "OPERATOR_LOGIN_SERVER" .Values.loginServer
  "OPERATOR_INGRESS_CLASS_NAME" .Values.ingressClass.name
  "OPERATOR_GATEWAY_API" $gateway.enabled
  "OPERATOR_GATEWAY_CLASS_NAME" $gateway.className
  "OPERATOR_LOG_UPLOAD" .Values.logUpload
  "OPERATOR_ACCESS_LOG" (include "towline.on" .Values.accessLog)
  "OPERATOR_READ_TLS_SECRETS" (include "towline.on" .Values.readTLSSecrets | default "false")
  "OPERATOR_WATCH_NAMESPACES" (join "," .Values.watchNamespaces)
  "OPERATOR_TENANTS" (.Values.tenants | default "")
  "PROXY_IMAGE" (include "towline.proxyImage" .)
  "PROXY_IMAGE_PULL_SECRETS" (join "," $pullSecrets)
  "PROXY_TAGS" (join "," $proxy.defaultTags)
  "PROXY_DEFAULT_CLASS" $proxy.defaultProxyClass
  "PROXY_UPGRADE_BATCH" $proxy.upgradeBatch
  "PROXY_POOL_REPLICAS" (($proxy.pool | default dict).replicas | default "")
  "PROXY_FIREWALL_MODE" $proxy.firewallMode
  "NAMESERVER_RESOURCES" ((.Values.nameserverConfig | default dict).resources | default "")
  "APISERVER_PROXY" (.Values.apiServerProxyConfig | default dict).mode
}}
{{- $sso := .Values.singleSignOn | default dict }}
{{- if $sso.proxyGroup }}
  {{- $settings = merge $settings (dict
    "SSO_PROXY_GROUP" $sso.proxyGroup
    "SSO_HOSTNAME" $sso.hostname
    "SSO_ADDRESS" $sso.address
    "SSO_TAGS" (join "," $sso.tags)
    "SSO_NAMESPACES" (join "," $sso.namespaces)
  ) }}
{{- end }}
{{- if eq (include "towline.credentials" .) "headscale" }}
  {{- $headscale := .Values.headscale | default dict }}
  {{- $dns := $headscale.dns | default dict }}
  {{- $settings = merge $settings (dict
    "OPERATOR_CONTROL_PLANE" "headscale"
    "HEADSCALE_API_KEY_FILE" "/headscale/api_key"
    "HEADSCALE_CA" $headscale.ca
    "HEADSCALE_ADDRESS_RANGE" $headscale.addressRange
    "HEADSCALE_APPROVE_ROUTES" (include "towline.on" $headscale.approveRoutes)
    "HEADSCALE_DNS_ZONE" $dns.zone
    "HEADSCALE_DNS_ADDRESS" $dns.address
    "HEADSCALE_BASE_DOMAIN" $dns.baseDomain
    "HEADSCALE_WILDCARD_SECRET" $headscale.wildcardSecret
  ) }}
{{- else if eq (include "towline.credentials" .) "identity" }}
  {{- $_ := set $settings "CLIENT_ID" .Values.oauth.clientId }}
{{- else }}
  {{- $_ := set $settings "CLIENT_ID_FILE" "/oauth/client_id" }}
  {{- $_ := set $settings "CLIENT_SECRET_FILE" "/oauth/client_secret" }}
{{- end }}

{{- $overridden := list }}
{{- $extra := list }}
{{- range $operator.extraEnv }}
  {{- $variable := deepCopy . }}
  {{- if hasKey . "value" }}{{ $_ := set $variable "value" (include "towline.text" .value) }}{{ end }}
  {{- $extra = append $extra $variable }}
  {{- $overridden = append $overridden .name }}
{{- end }}

{{- $env := list }}
{{- if not (has "POD_NAME" $overridden) }}
  {{- $env = append $env (dict "name" "POD_NAME" "valueFrom" (dict "fieldRef" (dict "fieldPath" "metadata.name"))) }}
{{- end }}
{{- range $name, $setting := $settings }}
  {{- $value := include "towline.text" $setting }}
  {{- if and $value (not (has $name $overridden)) }}
    {{- $env = append $env (dict "name" $name "value" $value) }}
  {{- end }}
{{- end }}
{{- toYaml (concat $env $extra) }}
{{- end }}

{{/* The Pod's affinity. Replicas avoid each other's nodes and zones, unless the user has a rule for that. */}}
{{- define "towline.affinity" -}}
{{- $affinity := deepCopy (.Values.operatorConfig.affinity | default dict) }}
{{- if not (hasKey $affinity "podAntiAffinity") }}
  {{- $terms := list }}
  {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
    {{- $term := dict "topologyKey" . "labelSelector" (dict "matchLabels" (dict "app" (include "towline.name" $))) }}
    {{- $terms = append $terms (dict "weight" 100 "podAffinityTerm" $term) }}
  {{- end }}
  {{- $_ := set $affinity "podAntiAffinity" (dict "preferredDuringSchedulingIgnoredDuringExecution" $terms) }}
{{- end }}
{{- toYaml $affinity }}
{{- end }}

{{/* The Pod's security context. A user's choice of root beats our default, or the Pod could not start. */}}
{{- define "towline.podSecurityContext" -}}
{{- $pod := .podSecurityContext | default dict }}
{{- $container := .securityContext | default dict }}
{{- if has "0" (toStrings (list (get $pod "runAsUser") (get $container "runAsUser"))) }}
  {{- $pod = omit $pod "runAsNonRoot" }}
{{- end }}
{{- toYaml $pod }}
{{- end }}

{{/* The container's security context. Kubernetes refuses our default together with privileged. */}}
{{- define "towline.securityContext" -}}
{{- $container := .securityContext | default dict }}
{{- if $container.privileged }}
  {{- $container = omit $container "allowPrivilegeEscalation" }}
{{- end }}
{{- toYaml $container }}
{{- end }}

{{/*
The user's volume of credentials. Its files belong to root, as which Tailscale's operator runs,
so a mode such as 0400 would close them to ours. With an fsGroup, the kubelet opens them to that.
*/}}
{{- define "towline.oauthVolume" -}}
{{- $volume := deepCopy (omit .oauthSecretVolume "name") }}
{{- if not (.operatorConfig.podSecurityContext | default dict).fsGroup }}
  {{- $sources := values (pick $volume "secret" "configMap" "projected") }}
  {{- range ($volume.projected | default dict).sources }}{{ $sources = concat $sources (values .) }}{{ end }}
  {{- range compact $sources }}
    {{- $_ := unset . "defaultMode" }}
    {{- range .items }}{{ $_ := unset . "mode" }}{{ end }}
  {{- end }}
{{- end }}
{{- toYaml $volume }}
{{- end }}

{{/* The rules that `make generate` found for one kind of role. Takes a list: the root and the kind. */}}
{{- define "towline.generatedRules" -}}
{{- $kind := last . }}
{{- $account := include "towline.name" (first .) }}
{{- range (first .).Files.Get "generated/role.yaml" | splitList "\n---\n" }}
  {{- $role := fromYaml . }}
  {{- range $role.rules }}
    {{- if has "serviceaccounts/token" .resources }}{{ $_ := set . "resourceNames" (list $account) }}{{ end }}
  {{- end }}
  {{- if eq (get $role "kind") $kind }}{{ toYaml $role.rules }}{{ end }}
{{- end }}
{{- end }}

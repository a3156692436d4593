{{/* Helpers that read values in each of the forms that people write them. */}}

{{/* "true" for a switch that is on, else nothing. The string "false" is off. */}}
{{- define "towline.on" -}}
{{- if eq (toString .) "true" }}true{{ end -}}
{{- end }}

{{/* A scalar as text. Helm reads numbers as floats, which would print 20250101 as 2.0250101e+07. */}}
{{- define "towline.text" -}}
{{- if kindIs "string" . }}{{ . }}{{ else if not (kindIs "invalid" .) }}{{ toJson . }}{{ end -}}
{{- end }}

{{/* A map as YAML with every value a string, as labels and annotations must be. */}}
{{- define "towline.stringMap" -}}
{{- $strings := dict }}
{{- range $key, $value := . }}
{{- $_ := set $strings $key (include "towline.text" $value) }}
{{- end }}
{{- toYaml $strings }}
{{- end }}

{{/* How the operator authenticates: "headscale", "volume", "identity" or "secret". */}}
{{- define "towline.credentials" -}}
{{- $oauth := .Values.oauth | default dict }}
{{- if eq (toString .Values.controlPlane) "headscale" }}headscale
  {{- if not .Values.loginServer }}{{ fail "controlPlane is headscale: set loginServer to Headscale's server_url" }}{{ end }}
{{- else if .Values.oauthSecretVolume }}volume
{{- else if not $oauth.audience }}secret
{{- else if $oauth.clientId }}identity
{{- else }}{{ fail "oauth.audience asks for workload identity, which needs a client: set oauth.clientId too" }}
{{- end }}
{{- end }}

{{/* The labels of every object in the release. */}}
{{- define "towline.labels" -}}
app.kubernetes.io/name: towline
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The name that fullnameOverride or nameOverride asks for, else nothing. Tailscale's chart comes to the same name. */}}
{{- define "towline.chosenName" -}}
{{- $name := include "towline.text" .Values.fullnameOverride }}
{{- $suffix := include "towline.text" .Values.nameOverride }}
{{- if and $suffix (not $name) }}
  {{- $name = ternary .Release.Name (print .Release.Name "-" $suffix) (contains $suffix .Release.Name) }}
{{- end }}
{{- trimSuffix "-" (trunc 63 $name) }}
{{- end }}

{{/* The name of the Deployment, and of what belongs to it in the namespace. */}}
{{- define "towline.name" -}}
{{- include "towline.chosenName" . | default "operator" }}
{{- end }}

{{/* The name of the operator's ClusterRole and its binding. */}}
{{- define "towline.clusterName" -}}
{{- include "towline.chosenName" . | default "tailscale-operator" }}
{{- end }}

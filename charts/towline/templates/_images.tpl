{{/* "true" for a repository of Tailscale's own programs, which cannot stand in for Towline. */}}
{{- define "towline.isUpstreamRepository" -}}
{{- if regexMatch "(^|/)(tailscale|k8s-operator|k8s-proxy|k8s-nameserver)$" (toString .) }}true{{ end -}}
{{- end }}

{{/*
An image block of the values, as YAML with a repository and a version (":tag" or "@digest"), either
of which may be empty. The old key repo beats repository. A tag or digest that was written for an
ignored repository is dropped with it.
*/}}
{{- define "towline.imageParts" -}}
{{- $image := . | default dict }}
{{- $repository := "" }}
{{- $ignored := false }}
{{- range compact (list $image.repository $image.repo) }}
  {{- if include "towline.isUpstreamRepository" . }}{{ $ignored = true }}{{ else }}{{ $repository = . }}{{ end }}
{{- end }}
{{- $version := "" }}
{{- if not (and $ignored (has $repository (list "" "towline"))) }}
  {{- with include "towline.text" $image.tag }}{{ $version = print ":" . }}{{ end }}
  {{- with $image.digest }}{{ $version = print "@" (trimPrefix "@" .) }}{{ end }}
{{- end }}
{{- toYaml (dict "repository" $repository "version" $version) }}
{{- end }}

{{/* A repository, where none or the default means the one that `make dist IMAGE=...` packaged. Takes a list: the root and the repository. */}}
{{- define "towline.repository" -}}
{{- $repository := last . | default "towline" }}
{{- if eq $repository "towline" }}{{ index (first .).Chart.Annotations "towline.dev/repository" | default $repository }}{{ else }}{{ $repository }}{{ end }}
{{- end }}

{{- define "towline.operatorImage" -}}
{{- $operator := include "towline.imageParts" .Values.operatorConfig.image | fromYaml }}
{{- include "towline.repository" (list . $operator.repository) }}{{ $operator.version | default (print ":" .Chart.AppVersion) }}
{{- end }}

{{- define "towline.proxyImage" -}}
{{- $operator := include "towline.imageParts" .Values.operatorConfig.image | fromYaml }}
{{- $proxy := include "towline.imageParts" .Values.proxyConfig.image | fromYaml }}
{{- if or $proxy.repository $proxy.version }}
{{- include "towline.repository" (list . (coalesce $proxy.repository $operator.repository)) }}{{ $proxy.version | default (print ":" .Chart.AppVersion) }}
{{- else }}
{{- include "towline.operatorImage" . }}
{{- end }}
{{- end }}

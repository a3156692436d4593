{{- $monitoring := .Values.monitoring | default dict }}
{{- $podMonitor := $monitoring.podMonitor | default dict }}
{{- $alerts := $monitoring.alerts | default dict }}
{{- $dashboard := $monitoring.dashboard | default dict }}
{{- $ours := include "towline.labels" . | fromYaml }}
{{- if include "towline.on" $podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "towline.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "towline.stringMap" (merge (dict) $ours ($podMonitor.labels | default dict)) | nindent 4 }}
spec:
  selector:
    matchLabels:
      app: {{ include "towline.name" . | quote }}
  podMetricsEndpoints:
    - port: metrics
{{- end }}
{{- if include "towline.on" $alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: towline
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "towline.stringMap" (merge (dict) $ours ($alerts.labels | default dict)) | nindent 4 }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | trim | nindent 2 }}
{{- end }}
{{- if include "towline.on" $dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: towline-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "towline.stringMap" (merge (dict) $ours ($dashboard.labels | default dict)) | nindent 4 }}
data:
  towline.json: |
    {{- .Files.Get "monitoring/dashboard.json" | trim | nindent 4 }}
{{- end }}

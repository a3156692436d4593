{{- $oauth := .Values.oauth | default dict }}
{{- if and (eq (include "towline.credentials" .) "secret") $oauth.clientId $oauth.clientSecret -}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "towline.name" . }}-oauth
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "towline.labels" . | nindent 4 }}
data:
  client_id: {{ include "towline.text" $oauth.clientId | b64enc | quote }}
  client_secret: {{ include "towline.text" $oauth.clientSecret | b64enc | quote }}
{{- end }}

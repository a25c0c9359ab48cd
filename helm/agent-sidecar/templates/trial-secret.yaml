{{- if and .Values.trial.enabled (not .Values.trial.existingSecret) }}
{{- /* An upgrade keeps them, since the running servers have read them already. */}}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "agent-sidecar.trialSecret" .)).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "agent-sidecar.metadata" (list . "sidecar-trial") | nindent 2 }}
data:
  {{- range list "nats-token" "redis-password" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 32 | b64enc) | quote }}
  {{- end }}
{{- end }}

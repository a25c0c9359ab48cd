{{- define "agent-sidecar.redis.config" -}}
bind {{ trimAll "[]" .Values.sidecar.bindHost }}
port 6379
dir /data
appendonly yes
appendfsync everysec
save ""
maxmemory {{ .Values.trial.redis.maxmemory }}
maxmemory-policy noeviction
{{- end }}

{{- define "agent-sidecar.redis.container" -}}
command: [redis-server, /etc/trial/server.conf, --requirepass, $(PASSWORD)]
env:
  - name: PASSWORD
    valueFrom:
      secretKeyRef: {name: {{ include "agent-sidecar.trialSecret" . | quote }}, key: redis-password}
{{- end }}

{{- if .Values.trial.enabled }}
{{- $config := include "agent-sidecar.redis.config" . }}
{{- $container := include "agent-sidecar.redis.container" . }}
{{ include "agent-sidecar.backend" (dict "chart" . "name" "redis" "port" 6379 "roles" (list "agent" "public") "config" $config "container" $container) }}
{{- end }}

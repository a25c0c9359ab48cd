{{- define "agent-sidecar.nats.config" -}}
listen: "{{ .Values.sidecar.bindHost }}:4222"
authorization { token: $QUOTED_TOKEN }
jetstream {
  store_dir: "/data"
  max_file_store: {{ include "agent-sidecar.fileStore" . }}
}
{{- end }}

{{- define "agent-sidecar.nats.container" -}}
command: [nats-server, --config, /etc/trial/server.conf]
env:
  - name: TOKEN
    valueFrom:
      secretKeyRef: {name: {{ include "agent-sidecar.trialSecret" . | quote }}, key: nats-token}
  {{- /* NATS parses a variable's value, and would take a leading digit for a number. */}}
  - {name: QUOTED_TOKEN, value: "'$(TOKEN)'"}
{{- end }}

{{- if .Values.trial.enabled }}
{{- $config := include "agent-sidecar.nats.config" . }}
{{- $container := include "agent-sidecar.nats.container" . }}
{{ include "agent-sidecar.backend" (dict "chart" . "name" "nats" "port" 4222 "roles" (list "agent" "ingress" "public") "config" $config "container" $container) }}
{{- end }}

{{/* A role that faces the internet: its Deployment, Service and Ingress. Takes chart, role, port (a name) and paths. */}}
{{- define "agent-sidecar.exposed" -}}
{{- $values := get .chart.Values .role }}
{{- $id := list .chart (printf "sidecar-%s" .role) }}
{{- $workload := include "agent-sidecar.deployment" (dict "chart" .chart "component" (last $id) "values" $values "containers" list) }}
{{ include "agent-sidecar.inject" (dict "chart" .chart "agent" .role "role" .role "sidecar" $values.sidecar "workload" $workload) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "agent-sidecar.metadata" $id | nindent 2 }}
  annotations: {{ $values.service.annotations | default dict | toJson }}
spec:
  type: {{ $values.service.type }}
  selector:
    {{- include "agent-sidecar.selector" $id | nindent 4 }}
  ports:
    - {name: {{ .port }}, port: {{ int $values.service.port }}, targetPort: {{ .port }}}
{{- if $values.host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "agent-sidecar.metadata" $id | nindent 2 }}
  annotations: {{ $values.annotations | default dict | toJson }}
spec:
  {{- with $values.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $values.tlsSecret }}
  tls:
    - {hosts: [{{ quote $values.host }}], secretName: {{ quote . }}}
  {{- end }}
  rules:
    - host: {{ quote $values.host }}
      http:
        paths:
          {{- range .paths }}
          - path: {{ . }}
            pathType: Prefix
            backend:
              service: {name: {{ include "agent-sidecar.name" $id | quote }}, port: {name: {{ $.port }} }}
          {{- end }}
{{- end }}
{{- end }}

{{- $ingress := .Values.ingress }}
{{- if $ingress.enabled }}
{{- $id := list . "sidecar-ingress" }}
{{- if not (or (dig "settings" "providers" nil .Values.sidecar) (dig "sidecar" "settings" "providers" nil $ingress)) }}
{{- fail "the ingress needs a provider in sidecar.settings.providers" }}
{{- end }}
{{- $workload := include "agent-sidecar.deployment" (dict "chart" . "component" "sidecar-ingress" "values" $ingress "containers" list) }}
{{ include "agent-sidecar.inject" (dict "chart" . "agent" "ingress" "role" "ingress" "sidecar" $ingress.sidecar "workload" $workload) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "agent-sidecar.metadata" $id | nindent 2 }}
  annotations: {{ $ingress.service.annotations | default dict | toJson }}
spec:
  type: {{ $ingress.service.type }}
  selector:
    {{- include "agent-sidecar.selector" $id | nindent 4 }}
  ports:
    - {name: hooks, port: {{ int $ingress.service.port }}, targetPort: hooks}
{{- if $ingress.host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "agent-sidecar.metadata" $id | nindent 2 }}
  annotations: {{ $ingress.annotations | default dict | toJson }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $ingress.tlsSecret }}
  tls:
    - {hosts: [{{ quote $ingress.host }}], secretName: {{ quote . }}}
  {{- end }}
  rules:
    - host: {{ quote $ingress.host }}
      http:
        paths:
          - path: /hooks
            pathType: Prefix
            backend:
              service: {name: {{ include "agent-sidecar.name" $id | quote }}, port: {name: hooks}}
{{- end }}
{{- end }}

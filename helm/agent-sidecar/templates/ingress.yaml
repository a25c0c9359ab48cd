{{- $ingress := .Values.ingress }}
{{- if $ingress.enabled }}
{{- if not (or (dig "settings" "providers" nil .Values.sidecar) (dig "sidecar" "settings" "providers" nil $ingress)) }}
{{- fail "the ingress needs a provider in sidecar.settings.providers" }}
{{- end }}
{{ include "agent-sidecar.exposed" (dict "chart" . "role" "ingress" "port" "hooks" "paths" (list "/hooks")) }}
{{- end }}

{{- define "agent-sidecar.trialSecret" -}}
{{ .Values.trial.existingSecret | default (include "agent-sidecar.name" (list . "sidecar-trial")) }}
{{- end }}

{{/* A number, or a size such as 16Gi, 4GiB or 500MB, in bytes */}}
{{- define "agent-sidecar.bytes" -}}
{{- if kindIs "string" . -}}
  {{- $unit := regexFind "[kmgtp]i?" (lower .) -}}
  {{- $bytes := regexFind "[0-9.]+" . | float64 -}}
  {{- range until (get (dict "k" 1 "m" 2 "g" 3 "t" 4 "p" 5) (trunc 1 $unit) | int) -}}
    {{- $bytes = mulf $bytes (hasSuffix "i" $unit | ternary 1024 1000) -}}
  {{- end -}}
  {{- int64 $bytes -}}
{{- else -}}
  {{- int64 . -}}
{{- end -}}
{{- end }}

{{/* A tenth of the volume is left for the file system and for NATS's own files. */}}
{{- define "agent-sidecar.fileStore" -}}
{{ div (mul (include "agent-sidecar.bytes" .Values.trial.nats.storage) 9) 10 }}
{{- end }}

{{/* (list chart settings). NATS refuses a stream whose limit it cannot reserve, some only when they are first needed. */}}
{{- define "agent-sidecar.checkRoom" -}}
{{- $settings := last . -}}
{{- $log := include "agent-sidecar.bytes" ($settings.log_max_bytes | default "4GiB") -}}
{{- $audit := include "agent-sidecar.bytes" ($settings.audit_max_bytes | default "2GiB") -}}
{{- $artifacts := include "agent-sidecar.bytes" ($settings.artifact_max_bytes | default "4GiB") -}}
{{- $reserved := add $log (max (div $log 4) 16777216) $audit (max (div $audit 4) 1048576) $artifacts -}}
{{- /* What is held for each peer may go a quarter beyond its limit. */ -}}
{{- range $settings.regions -}}
  {{- $reserved = add $reserved (div (mul (include "agent-sidecar.bytes" (.max_bytes | default "1GiB")) 5) 4) 8388608 -}}
{{- end -}}
{{- $unset := list -}}
{{- range $name := list "blob_max_bytes" "archive_max_bytes" "output_max_bytes" -}}
  {{- if get $settings $name -}}
    {{- $reserved = add $reserved (include "agent-sidecar.bytes" (get $settings $name)) -}}
  {{- else -}}
    {{- $unset = append $unset $name -}}
  {{- end -}}
{{- end -}}
{{- $store := include "agent-sidecar.fileStore" (first .) | int64 -}}
{{- $journal := include "agent-sidecar.bytes" ($settings.journal_max_bytes | default (max (div $log 2) 67108864)) -}}
{{- /* Blobs, the archive and output share the rest. The journal counts, since another sidecar's settings may start it. */ -}}
{{- range $name := $unset -}}
  {{- $share := div (sub $store (add $reserved $journal)) (len $unset) -}}
  {{- $usual := div $log (eq $name "output_max_bytes" | ternary 4 1) -}}
  {{- if and (ge $share 1048576) (lt $share $usual) -}}
    {{- $_ := set $settings $name (printf "%dMiB" (div $share 1048576)) -}}
  {{- end -}}
{{- end -}}
{{- if or $settings.journal_max_bytes (eq ($settings.durability | default "" | toString | trim | lower) "journal") -}}
  {{- $reserved = add $reserved $journal -}}
{{- end -}}
{{- if gt $reserved $store -}}
  {{- $needed := divf $reserved 0.9 1073741824 | ceil | int -}}
  {{- fail (printf "trial.nats.storage must be at least %dGi, for the limits that the streams reserve" $needed) -}}
{{- end -}}
{{- end }}

{{/* A backend's Service, StatefulSet and NetworkPolicy. Takes chart, name, port, roles, config and container. */}}
{{- define "agent-sidecar.backend" -}}
{{- $trial := .chart.Values.trial -}}
{{- $values := get $trial .name -}}
{{- $id := list .chart (printf "sidecar-%s" .name) -}}
{{- $name := include "agent-sidecar.name" $id -}}
{{- $selector := include "agent-sidecar.selector" $id | fromYaml | toJson }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "agent-sidecar.metadata" $id | nindent 2 }}
data:
  server.conf: |
    {{- .config | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "agent-sidecar.metadata" $id | nindent 2 }}
spec:
  selector: {{ $selector }}
  ports:
    - {name: {{ .name }}, port: {{ .port }}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "agent-sidecar.metadata" $id | nindent 2 }}
spec:
  serviceName: {{ quote $name }}
  replicas: 1
  selector:
    matchLabels: {{ $selector }}
  template:
    metadata:
      labels: {{ $selector }}
      annotations:
        checksum/config: {{ sha256sum .config | quote }}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {{ $trial.securityContext | default dict | toJson }}
      imagePullSecrets:
        {{- range .chart.Values.image.pullSecrets }}
        - name: {{ quote . }}
        {{- end }}
      containers:
        - name: {{ .name }}
          image: {{ quote $values.image }}
          {{- .container | nindent 10 }}
          ports:
            - {name: {{ .name }}, containerPort: {{ .port }}}
          {{- /* No liveness probe: loading a large store may take any time. */}}
          readinessProbe:
            tcpSocket: {port: {{ .name }}}
            periodSeconds: 5
          resources: {{ $values.resources | default dict | toJson }}
          securityContext:
            readOnlyRootFilesystem: true
            {{- include "agent-sidecar.restricted" . | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/trial, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - name: config
          configMap: {name: {{ quote $name }}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $trial.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote $values.storage }}}
---
{{- /* Whatever networkPolicy.enabled says. The password is for networks that enforce no policies. */}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "agent-sidecar.metadata" $id | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{ $selector }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: {{ .port }}}]
      from:
        - podSelector:
            matchLabels: {agent-sidecar/release: {{ quote .chart.Release.Name }}}
            matchExpressions:
              - {key: agent-sidecar/role, operator: In, values: {{ toJson .roles }}}
{{- end }}

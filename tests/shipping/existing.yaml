# A Deployment of another chart's, before it gets a sidecar.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-writer
spec:
  selector:
    matchLabels: {app: writer}
  template:
    metadata:
      labels: {app: writer}
      annotations: {own: kept}
    spec:
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: migrate
          image: writer:1
          securityContext: &confined
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      containers:
        - name: writer
          image: writer:1
          securityContext: *confined
          volumeMounts: [{name: scratch, mountPath: /scratch}]
      volumes: [{name: scratch, emptyDir: {}}]

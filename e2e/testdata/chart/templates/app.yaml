apiVersion: v1
kind: Secret
metadata: {name: "{{ .Release.Name }}"}
stringData:
  greeting: {{ .Values.greeting | quote }}
  password: {{ .Values.password | quote }}
  chart: {{ .Chart.Version | quote }}
{{- if eq .Values.greeting "leak" }}{{ fail (print "bad password " .Values.password) }}{{ end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: "{{ .Release.Name }}"}
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {app: "{{ .Release.Name }}"}}
  template:
    metadata: {labels: {app: "{{ .Release.Name }}"}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: main
          image: "registry.k8s.io/toolbox:{{ .Values.tag }}"
          command: [sh, -c, "sleep {{ .Values.lifetime }}; echo out of memory; exit 1"]
{{- if .Values.database }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: "{{ .Release.Name }}"}
spec:
  replicas: 0
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
  selector: {matchLabels: {app: database}}
  template:
    metadata: {labels: {app: database}}
    spec:
      containers: [{name: main, image: "registry.k8s.io/toolbox:1"}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
{{- end }}
{{- if .Values.volume }}
---
apiVersion: v1
kind: Namespace
metadata: {name: "{{ .Release.Name }}-data"}
{{- end }}

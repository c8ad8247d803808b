# A namespace's pod-security.kubernetes.io labels override these defaults.
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: PodSecurity
    configuration:
      apiVersion: pod-security.admission.config.k8s.io/v1
      kind: PodSecurityConfiguration
      defaults: {warn: baseline, audit: baseline}
      exemptions: {namespaces: [kube-system]}

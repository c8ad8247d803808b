# A namespace's pod-security.kubernetes.io labels override these defaults.
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: PodSecurity
    configuration:
      apiVersion: pod-security.admission.config.k8s.io/v1
      kind: PodSecurityConfiguration
      defaults: {enforce: baseline, warn: restricted, audit: restricted}
      # bootsmith's helper pods run there too.
      exemptions: {namespaces: [kube-system]}
  - name: EventRateLimit
    configuration:
      apiVersion: eventratelimit.admission.k8s.io/v1alpha1
      kind: Configuration
      limits: [{type: Namespace, qps: 50, burst: 500}]

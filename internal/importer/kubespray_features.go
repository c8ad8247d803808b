package importer

const (
	registryLoginFix = "Add the registry's username and password under registries."
	apiServerFlagFix = "Set the API server's flags in a kubeadm patch, under cluster.apiServer, and add any file that they name under files."
)

// kubesprayLostFeatures lists, as needing no warning, the defaults of Kubespray's releases and those of bootsmith.
func kubesprayLostFeatures() []lostFeature {
	return []lostFeature{
		{`kube_token_auth kube_basic_auth kube_webhook_token_auth kube_webhook_authorization authorization_modes=Node,RBAC
			kube_apiserver_use_authentication_config_file kube_apiserver_use_authorization_config_file kube_api_anonymous_auth=true
			kubernetes_audit_webhook kube_pod_security_use_default podsecuritypolicy_enabled
			kube_apiserver_disable_admission_plugins kube_apiserver_admission_control_config_file
			kube_apiserver_node_port_range=30000-32767 kube_api_runtime_config kube_apiserver_feature_gates event_ttl_duration=1h0m0s
			kube_kubeadm_apiserver_extra_args apiserver_extra_volumes tls_min_version`,
			apiServerFlagFix},
		{`kube_pod_security_default_enforce=baseline kube_pod_security_exemptions_namespaces=kube-system
			kube_pod_security_exemptions_usernames kube_pod_security_exemptions_runtime_class_names`,
			"hardening: cis enforces baseline, except in kube-system. For another level, give a namespace the label pod-security.kubernetes.io/enforce."},
		{`kubelet_systemd_hardening`, "Limit who reaches the kubelet with your firewall, or add a drop-in for kubelet.service under files."},
		{`kube_feature_gates kube_controller_feature_gates kube_scheduler_feature_gates kubeadm_feature_gates kubeadm_patches
			kube_kubeadm_controller_extra_args kube_kubeadm_scheduler_extra_args controller_manager_extra_volumes scheduler_extra_volumes
			kube_scheduler_profiles kube_scheduler_extenders`,
			"Set it for each component under patches, if the new Kubernetes version still has it."},
		{`kubelet_max_pods=110 kubelet_feature_gates kubelet_config_extra_args kubelet_custom_flags kubelet_rotate_server_certificates
			kubelet_fail_swap_on=true kubelet_cpu_manager_policy=none kubelet_topology_manager_policy=none kubelet_pod_pids_limit=-1
			kubelet_seccomp_default kube_reserved system_reserved eviction_hard`,
			"Set the same in a kubelet patch."},
		{`kube_proxy_mode=ipvs=iptables kube_proxy_strict_arp kube_proxy_masquerade_all kube_proxy_feature_gates kube_proxy_nodeport_addresses_cidr`,
			"Set the same in a kubeProxy patch."},
		{`etcd_data_dir=/var/lib/etcd etcd_events_cluster_enabled`, "One etcd cluster holds all data, in /var/lib/etcd. To use another disk, give it that path under disks."},
		{`etcd_quota_backend_bytes=2147483648 etcd_max_request_bytes=1572864 etcd_extra_vars`, "Set etcd's flags under etcd.extraArgs."},
		{`container_manager=containerd=docker kata_containers_enabled gvisor_enabled crun_enabled youki_enabled nvidia_accelerator_enabled
			containerd_additional_runtimes containerd_storage_dir=/var/lib/containerd containerd_extra_args`,
			"Nodes run containerd with runc. Change its settings in a containerd patch, and install other runtimes yourself."},
		{`docker_insecure_registries crio_insecure_registries`, "Add each registry's CA to trustedCAs, or give its http:// URL in mirrors.registries."},
		{`https_proxy_cert_file`, "Add the certificate to trustedCAs."},
		{`github_url=https://github.com dl_k8s_io_url=https://dl.k8s.io`, "Set mirrors.files to a server that has each download under HOST/PATH."},
		{`upstream_dns_servers searchdomains`, "Give name servers by DHCP, or under each node's interfaces."},
		{`dns_mode=coredns coredns_external_zones nodelocaldns_external_zones dns_etchosts enable_coredns_k8s_external`,
			"The cluster runs kubeadm's CoreDNS. Edit its ConfigMap once the cluster is up."},
		{`additional_sysctl`, "Add a file in /etc/sysctl.d under files."},
		{`kube_external_ca_mode`, "bootsmith makes its own CAs, and keeps their keys in its state."},
		{`kube_network_plugin_multus calico_pool_cidr calico_mtu calico_veth_mtu
			calico_network_backend=vxlan=bird calico_ipip_mode=Never=Always calico_vxlan_mode=Always=Never
			calico_bpf_enabled calico_wireguard_enabled calico_ip_auto_method calico_advertise_cluster_ips peer_with_router
			flannel_backend_type=vxlan flannel_interface flannel_interface_regexp`,
			"The pod network is installed with its own defaults. To change them, set network.cni to none and add your manifest under manifests."},
		{`cilium_tunnel_mode=vxlan cilium_ipam_mode=cluster-pool=kubernetes cilium_encryption_enabled cilium_enable_hubble cilium_hubble_install
			cilium_l2announcements cilium_enable_bgp_control_plane cilium_gateway_api_enabled cilium_enable_bpf_masquerade cilium_enable_host_firewall
			cilium_loadbalancer_mode=snat cilium_mtu=0 cilium_config_extra_vars cilium_extra_values`,
			"Cilium is installed with its own defaults. To change them, add an entry named cilium under charts, with its values."},
		{`ingress_nginx_enabled ingress_alb_enabled gateway_api_enabled cert_manager_enabled metallb_enabled argocd_enabled
			registry_enabled node_feature_discovery_enabled local_path_provisioner_enabled local_volume_provisioner_enabled
			cephfs_provisioner_enabled rbd_provisioner_enabled persistent_volumes_enabled csi_snapshot_controller_enabled
			cinder_csi_enabled aws_ebs_csi_enabled azure_csi_enabled gcp_pd_csi_enabled vsphere_csi_enabled upcloud_csi_enabled`,
			"Add the add-on under charts or manifests, or install it once the cluster is up."},
	}
}

# bootsmith render
# bootsmith export terraform --to .
# terraform init && terraform apply      # with OS_CLOUD set
# bootsmith wait --server "$(terraform output -raw api_address)"

terraform {
  required_providers {
    openstack = { source = "terraform-provider-openstack/openstack", version = "~> 3.0" }
  }
}

variable "image" {
  description = "The name of Flatcar's image for OpenStack."
  type        = string
}

variable "flavor" {
  description = "A flavor with at least 2 processors and 2 GiB."
  type        = string
}

variable "external_network" {
  default = "public"
}

variable "operator_ranges" {
  description = "The networks that may reach the API."
  type        = set(string)
}

variable "name_servers" {
  description = "The resolvers that machines use. Many clouds give a subnet none, and downloads then fail."
  type        = list(string)
  default     = ["9.9.9.9", "149.112.112.112"]
}

# Machines fetch with no login, so read_acl must admit anonymous readers, as ".r:*" does. A file's name is then all that
# guards the keys in it. Use this only where nobody but your machines and operators can reach the object store.
variable "pointer_container" {
  description = "With userData.pointer set to a Swift container's URL in cluster.yaml, the container to make."
  type        = object({ name = string, read_acl = string })
  default     = null
}

variable "pool_sizes" {
  description = "How many machines each pool has; 2 for one that is not listed."
  type        = map(number)
  default     = {}
}

locals {
  name = local.bootsmith.name
  vip  = local.bootsmith.endpoint.host
  members = merge([for name, pool in local.bootsmith.pools : {
    for i in range(lookup(var.pool_sizes, name, 2)) : "${local.name}-${name}-${i}" => pool
  }]...)
  between_nodes = {
    etcd    = { protocol = "tcp", from = 2379, to = 2380 }
    api     = { protocol = "tcp", from = 6443, to = 6443 }
    kubelet = { protocol = "tcp", from = 10250, to = 10250 }
    status  = { protocol = "tcp", from = 10265, to = 10265 }
    calico  = { protocol = "udp", from = 4789, to = 4789 }
    flannel = { protocol = "udp", from = 8472, to = 8472 }
  }
}

data "openstack_networking_network_v2" "external" {
  name = var.external_network
}

resource "openstack_networking_network_v2" "cluster" {
  name = local.name
}

resource "openstack_networking_subnet_v2" "nodes" {
  name            = local.name
  network_id      = openstack_networking_network_v2.cluster.id
  cidr            = "10.0.0.0/20"
  dns_nameservers = var.name_servers

  # Below this are the addresses in cluster.yaml.
  allocation_pool {
    start = "10.0.1.0"
    end   = "10.0.15.254"
  }
}

resource "openstack_networking_router_v2" "cluster" {
  name                = local.name
  external_network_id = data.openstack_networking_network_v2.external.id
}

resource "openstack_networking_router_interface_v2" "nodes" {
  router_id = openstack_networking_router_v2.cluster.id
  subnet_id = openstack_networking_subnet_v2.nodes.id
}

resource "openstack_networking_secgroup_v2" "nodes" {
  name = local.name
}

resource "openstack_networking_secgroup_rule_v2" "between_nodes" {
  for_each          = local.between_nodes
  security_group_id = openstack_networking_secgroup_v2.nodes.id
  direction         = "ingress"
  ethertype         = "IPv4"
  protocol          = each.value.protocol
  port_range_min    = each.value.from
  port_range_max    = each.value.to
  remote_ip_prefix  = openstack_networking_subnet_v2.nodes.cidr
}

resource "openstack_networking_secgroup_rule_v2" "api" {
  for_each          = var.operator_ranges
  security_group_id = openstack_networking_secgroup_v2.nodes.id
  direction         = "ingress"
  ethertype         = "IPv4"
  protocol          = "tcp"
  port_range_min    = 6443
  port_range_max    = 6443
  remote_ip_prefix  = each.key
}

# No machine has this port. It only reserves the floating address.
resource "openstack_networking_port_v2" "vip" {
  name       = "${local.name}-vip"
  network_id = openstack_networking_network_v2.cluster.id

  fixed_ip {
    subnet_id  = openstack_networking_subnet_v2.nodes.id
    ip_address = local.vip
  }
}

resource "openstack_networking_floatingip_v2" "api" {
  pool       = var.external_network
  port_id    = openstack_networking_port_v2.vip.id
  depends_on = [openstack_networking_router_interface_v2.nodes]
}

resource "openstack_networking_port_v2" "node" {
  for_each           = local.bootsmith.nodes
  name               = each.key
  network_id         = openstack_networking_network_v2.cluster.id
  security_group_ids = [openstack_networking_secgroup_v2.nodes.id]

  fixed_ip {
    subnet_id  = openstack_networking_subnet_v2.nodes.id
    ip_address = each.value.address
  }

  dynamic "allowed_address_pairs" {
    for_each = contains(each.value.roles, "control-plane") ? [local.vip] : []
    content {
      ip_address = allowed_address_pairs.value
    }
  }
}

resource "openstack_objectstorage_container_v1" "configs" {
  count          = var.pointer_container == null ? 0 : 1
  name           = var.pointer_container.name
  container_read = var.pointer_container.read_acl
}

# A control plane's config leaves this map once it has joined: after `bootsmith wait`, render, export and apply again.
resource "openstack_objectstorage_object_v1" "config" {
  for_each       = var.pointer_container == null ? {} : local.bootsmith.publish
  container_name = openstack_objectstorage_container_v1.configs[0].name
  name           = each.key
  source         = each.value
}

resource "openstack_compute_servergroup_v2" "nodes" {
  name     = local.name
  policies = ["soft-anti-affinity"]
}

# The provider passes base64 on as it is, which gzipped user data needs.
resource "openstack_compute_instance_v2" "node" {
  for_each    = local.bootsmith.nodes
  name        = each.key
  image_name  = var.image
  flavor_name = var.flavor
  user_data   = sensitive(filebase64(each.value.user_data_file))

  network {
    port = openstack_networking_port_v2.node[each.key].id
  }

  scheduler_hints {
    group = openstack_compute_servergroup_v2.nodes.id
  }

  # New user data would replace every control plane at once, and a new image would rebuild them.
  # Replace one at a time: terraform apply -replace='openstack_compute_instance_v2.node["NAME"]'
  lifecycle {
    ignore_changes = [user_data, image_name, image_id]
  }

  depends_on = [openstack_networking_router_interface_v2.nodes, openstack_objectstorage_object_v1.config]
}

resource "openstack_compute_instance_v2" "pool" {
  for_each        = local.members
  name            = each.key
  image_name      = var.image
  flavor_name     = var.flavor
  user_data       = sensitive(filebase64(each.value.user_data_file))
  security_groups = [openstack_networking_secgroup_v2.nodes.name]

  network {
    uuid = openstack_networking_network_v2.cluster.id
  }

  lifecycle {
    ignore_changes = [user_data, image_name, image_id]
  }

  depends_on = [openstack_networking_router_interface_v2.nodes, openstack_objectstorage_object_v1.config]
}

output "api_address" {
  value = openstack_networking_floatingip_v2.api.address
}

# bootsmith render
# bootsmith export terraform --to .
# terraform init && terraform apply
# bootsmith wait --server "$(terraform output -raw api_address)"
# bootsmith render && bootsmith export terraform --to . && terraform apply    # deletes the control planes' configs

terraform {
  required_providers {
    google = { source = "hashicorp/google", version = "~> 7.0" }
  }
}

variable "project" {
  type = string
}

variable "operator_ranges" {
  description = "The networks that may reach the API."
  type        = list(string)
}

variable "region" {
  default = "europe-west1"
}

variable "zones" {
  description = "Each node's zone within the region; b for one that is not listed."
  type        = map(string)
  default     = { demo-cp2 = "c", demo-cp3 = "d" }
}

variable "image" {
  default = "projects/fedora-coreos-cloud/global/images/family/fedora-coreos-stable"
}

variable "machine_type" {
  default = "e2-standard-2"
}

variable "pointer_bucket" {
  description = "The bucket to make: the NAME in cluster.yaml's userData.pointer, gs://NAME."
  type        = string
}

provider "google" {
  project = var.project
  region  = var.region
}

locals {
  name           = local.bootsmith.name
  zone           = { for name, _ in local.bootsmith.nodes : name => "${var.region}-${lookup(var.zones, name, "b")}" }
  control_planes = [for name, node in local.bootsmith.nodes : name if contains(node.roles, "control-plane")]
}

resource "google_compute_network" "cluster" {
  name                    = local.name
  auto_create_subnetworks = false
}

resource "google_compute_subnetwork" "nodes" {
  name          = local.name
  network       = google_compute_network.cluster.id
  ip_cidr_range = "10.0.0.0/20"
}

# Machines have no public address, and download through this.
resource "google_compute_router" "nat" {
  name    = local.name
  network = google_compute_network.cluster.id
}

# Reserved, so that the firewall can name it.
resource "google_compute_address" "nat" {
  name = "${local.name}-nat"
}

resource "google_compute_router_nat" "nat" {
  name                               = local.name
  router                             = google_compute_router.nat.name
  nat_ip_allocate_option             = "MANUAL_ONLY"
  nat_ips                            = [google_compute_address.nat.self_link]
  source_subnetwork_ip_ranges_to_nat = "ALL_SUBNETWORKS_ALL_IP_RANGES"
}

resource "google_compute_firewall" "between_nodes" {
  name          = "${local.name}-nodes"
  network       = google_compute_network.cluster.id
  source_ranges = [google_compute_subnetwork.nodes.ip_cidr_range]

  allow {
    protocol = "tcp"
    ports    = ["2379", "2380", "6443", "10250", "10265"]
  }

  allow {
    protocol = "udp"
    ports    = ["4789", "8472"]
  }
}

resource "google_compute_firewall" "api" {
  name        = "${local.name}-api"
  network     = google_compute_network.cluster.id
  target_tags = ["control-plane"]
  source_ranges = concat(
    var.operator_ranges,
    # Workers that dial the load balancer's address arrive through Cloud NAT.
    ["${google_compute_address.nat.address}/32"],
    # Google's health checks
    ["35.191.0.0/16", "209.85.152.0/22", "209.85.204.0/22"],
  )

  allow {
    protocol = "tcp"
    ports    = ["6443"]
  }
}

resource "google_storage_bucket" "configs" {
  name                        = var.pointer_bucket
  location                    = var.region
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"

  # A withdrawn config must be gone.
  soft_delete_policy {
    retention_duration_seconds = 0
  }
}

# A control plane's config leaves this map once it has joined. That deletes the object, and leaves the instance alone.
resource "google_storage_bucket_object" "config" {
  for_each = local.bootsmith.publish
  bucket   = google_storage_bucket.configs.name
  name     = each.key
  source   = each.value

  # An old file goes only after the template that names it.
  lifecycle {
    create_before_destroy = true
  }

  depends_on = [google_storage_bucket_iam_binding.machines]
}

# Only the machines that have a pointer get this account.
resource "google_service_account" "machines" {
  account_id = "${substr(local.name, 0, 21)}-machines"
}

# This role cannot list the bucket, so a machine reads only the file whose digest it was given.
# A binding also takes the role from the project's viewers, who get it on a new bucket.
resource "google_storage_bucket_iam_binding" "machines" {
  bucket  = google_storage_bucket.configs.name
  role    = "roles/storage.legacyObjectReader"
  members = [google_service_account.machines.member]
}

# Reserved, so that no machine of a pool takes one while its node is being replaced.
resource "google_compute_address" "node" {
  for_each     = local.bootsmith.nodes
  name         = each.value.short_name
  address_type = "INTERNAL"
  subnetwork   = google_compute_subnetwork.nodes.id
  address      = each.value.address
}

resource "google_compute_instance" "node" {
  for_each     = local.bootsmith.nodes
  name         = each.value.short_name
  zone         = local.zone[each.key]
  machine_type = var.machine_type
  tags         = each.value.roles
  metadata     = { user-data = sensitive(file(each.value.user_data_file)) }

  boot_disk {
    initialize_params {
      image = var.image
      size  = 50
      type  = "pd-ssd"
    }
  }

  network_interface {
    subnetwork = google_compute_subnetwork.nodes.id
    network_ip = google_compute_address.node[each.key].address
  }

  dynamic "service_account" {
    for_each = each.value.pointer ? [google_service_account.machines.email] : []
    content {
      email  = service_account.value
      scopes = ["storage-ro"]
    }
  }

  # A config runs once, so a new one, or a new image, must leave running machines alone.
  # Replace one at a time: terraform apply -replace='google_compute_instance.node["NAME"]'
  lifecycle {
    ignore_changes = [metadata, boot_disk, service_account]
  }

  depends_on = [google_compute_router_nat.nat, google_storage_bucket_object.config, google_storage_bucket_iam_binding.machines]
}

resource "google_compute_instance_template" "pool" {
  for_each     = local.bootsmith.pools
  name_prefix  = "${substr(each.key, 0, 30)}-"
  machine_type = var.machine_type
  metadata     = { user-data = sensitive(file(each.value.user_data_file)) }

  disk {
    source_image = var.image
    disk_size_gb = 50
  }

  network_interface {
    subnetwork = google_compute_subnetwork.nodes.id
  }

  dynamic "service_account" {
    for_each = each.value.pointer ? [google_service_account.machines.email] : []
    content {
      email  = service_account.value
      scopes = ["storage-ro"]
    }
  }

  lifecycle {
    create_before_destroy = true
  }

  depends_on = [google_storage_bucket_object.config, google_storage_bucket_iam_binding.machines]
}

resource "google_compute_region_instance_group_manager" "pool" {
  for_each           = local.bootsmith.pools
  name               = "${local.name}-${each.key}"
  base_instance_name = "${local.name}-${each.key}"

  version {
    instance_template = google_compute_instance_template.pool[each.key].id
  }

  # A new template is for new machines only.
  update_policy {
    type                  = "OPPORTUNISTIC"
    minimal_action        = "REPLACE"
    max_unavailable_fixed = 3
  }

  depends_on = [google_compute_address.node, google_compute_router_nat.nat]
}

resource "google_compute_region_autoscaler" "pool" {
  for_each = local.bootsmith.pools
  name     = "${local.name}-${each.key}"
  target   = google_compute_region_instance_group_manager.pool[each.key].id

  autoscaling_policy {
    min_replicas    = 2
    max_replicas    = 10
    cooldown_period = 300

    cpu_utilization {
      target = 0.7
    }
  }
}

resource "google_compute_instance_group" "control_planes" {
  for_each = toset([for name in local.control_planes : local.zone[name]])
  name     = "${local.name}-control-planes"
  zone     = each.key
  network  = google_compute_network.cluster.id
}

# A new instance has the old one's link, but is not in its group.
resource "google_compute_instance_group_membership" "control_plane" {
  for_each       = toset(local.control_planes)
  zone           = local.zone[each.key]
  instance_group = google_compute_instance_group.control_planes[local.zone[each.key]].name
  instance       = google_compute_instance.node[each.key].self_link

  lifecycle {
    replace_triggered_by = [google_compute_instance.node[each.key].instance_id]
  }
}

resource "google_compute_region_health_check" "api" {
  name = "${local.name}-api"

  https_health_check {
    port         = 6443
    request_path = "/readyz"
  }
}

resource "google_compute_region_backend_service" "api" {
  name                  = "${local.name}-api"
  load_balancing_scheme = "EXTERNAL"
  protocol              = "TCP"
  health_checks         = [google_compute_region_health_check.api.id]

  dynamic "backend" {
    for_each = google_compute_instance_group.control_planes
    content {
      group          = backend.value.self_link
      balancing_mode = "CONNECTION"
    }
  }
}

resource "google_compute_address" "api" {
  name = "${local.name}-api"
}

resource "google_compute_forwarding_rule" "api" {
  name                  = "${local.name}-api"
  load_balancing_scheme = "EXTERNAL"
  ip_address            = google_compute_address.api.address
  ip_protocol           = "TCP"
  ports                 = ["6443"]
  backend_service       = google_compute_region_backend_service.api.id
}

output "api_address" {
  value = google_compute_address.api.address
}

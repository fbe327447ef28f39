variable "cluster_name" {
  description = "The EKS cluster, and the launcher's --cluster-name."
  type        = string
  nullable    = false

  validation {
    condition     = can(regex("^[0-9A-Za-z][A-Za-z0-9_-]{0,71}$", var.cluster_name))
    error_message = "cluster_name must be a cluster's name of at most 72 characters, since the queue is named after it."
  }
}

# An object, so that Terraform can plan before a new cluster's issuer is known.
variable "irsa" {
  description = "Leave unset for EKS Pod Identity. For IRSA, oidc_provider is the cluster's issuer without https://."
  type        = object({ oidc_provider = string })
  default     = null

  validation {
    condition     = var.irsa == null || can(regex("^[a-z0-9.-]+(/[A-Za-z0-9._-]+)*$", var.irsa.oidc_provider))
    error_message = "irsa.oidc_provider must be the issuer without https://, such as oidc.eks.us-east-1.amazonaws.com/id/EXAMPLE."
  }
}

variable "existing_node_role_arns" {
  description = <<-END
    Node roles that can join the cluster already, such as Karpenter's. The launcher may give nodes these and no other.
    Leave empty to create a node role and its access entry.
  END
  type        = list(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for arn in var.existing_node_role_arns : can(regex("^arn:[a-z-]+:iam::[0-9]{12}:role/.+", arn))])
    error_message = "existing_node_role_arns must hold the ARNs of roles, such as arn:aws:iam::111122223333:role/nodes."
  }
}

variable "disk_key_arns" {
  description = <<-END
    Your own KMS keys that encrypt nodes' disks or images, the account's default key for EBS included.
    Leave empty if disks use the key that AWS manages.
  END
  type        = list(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for arn in var.disk_key_arns : can(regex("^arn:[a-z-]+:kms:[a-z0-9-]+:[0-9]{12}:key/[A-Za-z0-9-]+$", arn))])
    error_message = "disk_key_arns must hold the ARNs of keys, not of aliases."
  }
}

variable "image_parameter_path" {
  description = "The launcher may read your SSM parameters under this path, for amiSelectorTerms with ssmParameter."
  type        = string
  default     = "/mortise/"
  nullable    = false

  validation {
    condition     = can(regex("^/([A-Za-z0-9_.-]+/)*$", var.image_parameter_path))
    error_message = "image_parameter_path must begin and end with /, such as /mortise/."
  }
}

variable "ip_family" {
  description = "The cluster's IP family, which decides what the VPC CNI may do on a node role that is created here."
  type        = string
  default     = "ipv4"
  nullable    = false

  validation {
    condition     = contains(["ipv4", "ipv6"], var.ip_family)
    error_message = "ip_family must be ipv4 or ipv6."
  }
}

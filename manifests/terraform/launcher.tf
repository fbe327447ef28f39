locals {
  launcher_trust = (var.irsa == null
    ? templatefile("${path.module}/policies/launcher-trust-pod-identity.yaml", local.scope)
    : templatefile("${path.module}/policies/launcher-trust-irsa.yaml", merge(local.scope, var.irsa))
  )
}

resource "aws_iam_role" "launcher" {
  name_prefix        = "mortise-launcher-"
  description        = "The Mortise launcher of ${var.cluster_name}"
  assume_role_policy = jsonencode(yamldecode(local.launcher_trust))
}

resource "aws_iam_policy" "launcher" {
  name_prefix = "mortise-launcher-"
  description = "Lets Mortise launch and terminate the nodes of ${var.cluster_name}"
  policy = jsonencode(yamldecode(templatefile("${path.module}/policies/launcher.yaml", merge(local.scope, {
    image_parameter_path = var.image_parameter_path
    node_role_arns       = jsonencode(concat(aws_iam_role.node[*].arn, var.existing_node_role_arns))
    queue_arn            = aws_sqs_queue.interruptions.arn
  }))))
}

resource "aws_iam_role_policy_attachment" "launcher" {
  role       = aws_iam_role.launcher.name
  policy_arn = aws_iam_policy.launcher.arn
}

resource "aws_iam_role_policy" "launcher_disk_keys" {
  count = length(var.disk_key_arns) > 0 ? 1 : 0

  name = "disk-keys"
  role = aws_iam_role.launcher.name
  policy = jsonencode(yamldecode(templatefile("${path.module}/policies/launcher-disk-keys.yaml", merge(local.scope, {
    disk_key_arns = jsonencode(var.disk_key_arns)
  }))))
}

resource "aws_eks_pod_identity_association" "launcher" {
  count = var.irsa == null ? 1 : 0

  cluster_name    = var.cluster_name
  namespace       = "mortise-system"
  service_account = "mortise-launcher"
  role_arn        = aws_iam_role.launcher.arn
}

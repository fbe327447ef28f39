locals {
  create_node_role = length(var.existing_node_role_arns) == 0
  node_policies = concat(
    ["AmazonEKSWorkerNodePolicy", "AmazonEC2ContainerRegistryPullOnly"],
    var.ip_family == "ipv4" ? ["AmazonEKS_CNI_Policy"] : [],
  )
}

resource "aws_iam_role" "node" {
  count = local.create_node_role ? 1 : 0

  name_prefix        = "mortise-node-"
  description        = "The nodes that Mortise launches for ${var.cluster_name}"
  assume_role_policy = jsonencode(yamldecode(templatefile("${path.module}/policies/node-trust.yaml", local.scope)))
}

resource "aws_iam_role_policy_attachment" "node" {
  for_each = toset(local.create_node_role ? local.node_policies : [])

  role       = aws_iam_role.node[0].name
  policy_arn = "arn:${local.scope.partition}:iam::aws:policy/${each.key}"
}

resource "aws_iam_role_policy" "node_session_manager" {
  count = local.create_node_role ? 1 : 0

  name   = "session-manager"
  role   = aws_iam_role.node[0].name
  policy = jsonencode(yamldecode(file("${path.module}/policies/node-session-manager.yaml")))
}

resource "aws_iam_role_policy" "node_cni_ipv6" {
  count = local.create_node_role && var.ip_family == "ipv6" ? 1 : 0

  name   = "vpc-cni-ipv6"
  role   = aws_iam_role.node[0].name
  policy = jsonencode(yamldecode(templatefile("${path.module}/policies/node-cni-ipv6.yaml", local.scope)))
}

# Without it instances run, and never join.
resource "aws_eks_access_entry" "node" {
  count = local.create_node_role ? 1 : 0

  cluster_name  = var.cluster_name
  principal_arn = aws_iam_role.node[0].arn
  type          = "EC2_LINUX"
}

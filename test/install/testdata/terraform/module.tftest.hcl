mock_provider "aws" {
  mock_data "aws_caller_identity" {
    defaults = { account_id = "111122223333" }
  }
  mock_data "aws_partition" {
    defaults = { partition = "aws-cn", dns_suffix = "amazonaws.com.cn" }
  }
  mock_data "aws_region" {
    defaults = { region = "cn-north-1" }
  }
  mock_resource "aws_iam_policy" {
    defaults = { arn = "arn:aws-cn:iam::111122223333:policy/launcher" }
  }
  mock_resource "aws_sqs_queue" {
    defaults = { arn = "arn:aws-cn:sqs:cn-north-1:111122223333:queue", url = "https://queue" }
  }
  mock_resource "aws_cloudwatch_event_rule" {
    defaults = { arn = "arn:aws-cn:events:cn-north-1:111122223333:rule/rule" }
  }
}

override_resource {
  target = aws_iam_role.launcher
  values = { name = "LauncherRole", arn = "arn:aws-cn:iam::111122223333:role/LauncherRole" }
}

override_resource {
  target = aws_iam_role.node
  values = { name = "NodeRole", arn = "arn:aws-cn:iam::111122223333:role/NodeRole" }
}

run "refuses_bad_values" {
  command = plan
  variables {
    cluster_name            = "my cluster"
    irsa                    = { oidc_provider = "https://oidc.eks.example.com/id/ABC" }
    existing_node_role_arns = ["nodes"]
    disk_key_arns           = ["alias/disks"]
    image_parameter_path    = "/images"
    ip_family               = "IPv6"
  }
  expect_failures = [var.cluster_name, var.irsa, var.existing_node_role_arns, var.disk_key_arns, var.image_parameter_path, var.ip_family]
}

run "defaults" {
  variables {
    cluster_name = "prod"
  }
}

run "irsa_and_ipv6" {
  variables {
    cluster_name         = "010"
    irsa                 = { oidc_provider = "oidc.eks.example.com/id/ABC" }
    ip_family            = "ipv6"
    image_parameter_path = "/images/eks/"
  }
}

run "existing_roles" {
  variables {
    cluster_name            = "prod"
    ip_family               = "ipv6"
    existing_node_role_arns = ["arn:aws-cn:iam::111122223333:role/a", "arn:aws-cn:iam::111122223333:role/b"]
    disk_key_arns           = ["arn:aws-cn:kms:cn-north-1:111122223333:key/disks"]
  }
}

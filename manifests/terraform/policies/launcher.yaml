# The tag mortise.dev/cluster is the boundary. The launcher can put it only on what
# it is creating, and can terminate or delete only what has it.
Version: "2012-10-17"
Statement:
  - Sid: Describe
    Effect: Allow
    Action:
      - ec2:DescribeCapacityReservations
      - ec2:DescribeImages
      - ec2:DescribeInstances
      - ec2:DescribeInstanceStatus
      - ec2:DescribeInstanceTypeOfferings
      - ec2:DescribeInstanceTypes
      - ec2:DescribeLaunchTemplates
      - ec2:DescribePlacementGroups
      - ec2:DescribeSecurityGroups
      - ec2:DescribeSpotPriceHistory
      - ec2:DescribeSubnets
    Resource: "*"
    Condition:
      StringEquals:
        aws:RequestedRegion: ${region}
  # A fleet's launches are authorized as RunInstances.
  - Sid: CreateOnlyTagged
    Effect: Allow
    Action: [ec2:CreateFleet, ec2:RunInstances]
    Resource:
      - arn:${partition}:ec2:${region}:${account_id}:fleet/*
      - arn:${partition}:ec2:${region}:${account_id}:instance/*
    Condition:
      StringEquals:
        aws:RequestTag/mortise.dev/cluster: "${cluster_name}"
  - Sid: CreateOnlyTaggedTemplates
    Effect: Allow
    Action: ec2:CreateLaunchTemplate
    Resource: arn:${partition}:ec2:${region}:${account_id}:launch-template/*
    Condition:
      StringEquals:
        aws:RequestTag/mortise.dev/cluster: "${cluster_name}"
  # These allow nothing without a tagged instance. Subnets, groups and reservations may be shared by another account.
  - Sid: LaunchWith
    Effect: Allow
    Action: [ec2:CreateFleet, ec2:RunInstances]
    Resource:
      - arn:${partition}:ec2:${region}::image/*
      - arn:${partition}:ec2:${region}::snapshot/*
      - arn:${partition}:ec2:${region}:*:capacity-reservation/*
      - arn:${partition}:ec2:${region}:*:network-interface/*
      - arn:${partition}:ec2:${region}:*:placement-group/*
      - arn:${partition}:ec2:${region}:*:security-group/*
      - arn:${partition}:ec2:${region}:*:spot-instances-request/*
      - arn:${partition}:ec2:${region}:*:subnet/*
      - arn:${partition}:ec2:${region}:*:volume/*
  - Sid: UseOwnTemplates
    Effect: Allow
    Action: [ec2:CreateFleet, ec2:RunInstances, ec2:DeleteLaunchTemplate]
    Resource: arn:${partition}:ec2:${region}:${account_id}:launch-template/*
    Condition:
      StringEquals:
        aws:ResourceTag/mortise.dev/cluster: "${cluster_name}"
  - Sid: TagOnlyAtCreation
    Effect: Allow
    Action: ec2:CreateTags
    Resource: arn:${partition}:ec2:${region}:*:*/*
    Condition:
      StringEquals:
        ec2:CreateAction: [CreateFleet, CreateLaunchTemplate, RunInstances]
  - Sid: TerminateOwnInstances
    Effect: Allow
    Action: ec2:TerminateInstances
    Resource: arn:${partition}:ec2:${region}:${account_id}:instance/*
    Condition:
      StringEquals:
        aws:ResourceTag/mortise.dev/cluster: "${cluster_name}"
  - Sid: PassNodeRole
    Effect: Allow
    Action: iam:PassRole
    Resource: ${node_role_arns}
    Condition:
      StringEquals:
        iam:PassedToService: [ec2.amazonaws.com, ec2.amazonaws.com.cn]
  # Needed only for classes that set role. A profile that does not exist yet has no path, so reading cannot be held to one.
  - Sid: ManageOwnInstanceProfiles
    Effect: Allow
    Action:
      - iam:AddRoleToInstanceProfile
      - iam:CreateInstanceProfile
      - iam:DeleteInstanceProfile
      - iam:RemoveRoleFromInstanceProfile
      - iam:TagInstanceProfile
    Resource: arn:${partition}:iam::${account_id}:instance-profile/mortise/${region}/${cluster_name}/*
  - Sid: ReadInstanceProfiles
    Effect: Allow
    Action: iam:GetInstanceProfile
    Resource: arn:${partition}:iam::${account_id}:instance-profile/*
  - Sid: ListProfilesAndPrices
    Effect: Allow
    Action: [iam:ListInstanceProfiles, pricing:GetProducts]
    Resource: "*"
  - Sid: ReadImageParameters
    Effect: Allow
    Action: ssm:GetParameter
    Resource:
      - arn:${partition}:ssm:${region}::parameter/aws/service/*
      - arn:${partition}:ssm:${region}:${account_id}:parameter${image_parameter_path}*
  - Sid: DescribeCluster
    Effect: Allow
    Action: eks:DescribeCluster
    Resource: arn:${partition}:eks:${region}:${account_id}:cluster/${cluster_name}
  - Sid: ReadZonalShifts
    Effect: Allow
    Action: arc-zonal-shift:GetManagedResource
    Resource: "*"
    Condition:
      StringEquals:
        arc-zonal-shift:ResourceIdentifier: arn:${partition}:eks:${region}:${account_id}:cluster/${cluster_name}
  - Sid: ReadInterruptions
    Effect: Allow
    Action: [sqs:DeleteMessage, sqs:GetQueueUrl, sqs:ReceiveMessage]
    Resource: ${queue_arn}

AWSTemplateFormatVersion: "2010-09-09"
Description: What Mortise needs in AWS for one EKS cluster. The launcher's role, the nodes' role, and a queue of interruptions.

Parameters:
  ClusterName:
    Type: String
    Description: The EKS cluster, and the launcher's --cluster-name.
    AllowedPattern: "[0-9A-Za-z][A-Za-z0-9_-]{0,71}"
    ConstraintDescription: must be a cluster's name of at most 72 characters, since the queue is named after it
  OIDCProvider:
    Type: String
    Default: ""
    Description: >-
      Leave empty for EKS Pod Identity. For IRSA, the cluster's issuer without https://,
      such as oidc.eks.us-east-1.amazonaws.com/id/EXAMPLE.
    AllowedPattern: "([a-z0-9.-]+(/[A-Za-z0-9._-]+)*)?"
    ConstraintDescription: must be the issuer without https://
  ExistingNodeRoleArns:
    Type: CommaDelimitedList
    Default: ""
    Description: >-
      Node roles that can join the cluster already, such as Karpenter's. The launcher may give nodes these and no other.
      Leave empty to create a node role and its access entry.
  DiskKeyArns:
    Type: CommaDelimitedList
    Default: ""
    Description: >-
      Your own KMS keys that encrypt nodes' disks or images, the account's default key for EBS included.
      Give the ARNs of keys, not of aliases. Leave empty if disks use the key that AWS manages.
    AllowedPattern: "(arn:[a-z-]+:kms:[a-z0-9-]+:[0-9]{12}:key/[A-Za-z0-9-]+)?"
    ConstraintDescription: must be the ARNs of keys, not of aliases
  ImageParameterPath:
    Type: String
    Default: /mortise/
    Description: The launcher may read your SSM parameters under this path, for amiSelectorTerms with ssmParameter.
    AllowedPattern: "/([A-Za-z0-9_.-]+/)*"
    ConstraintDescription: must begin and end with /
  IPFamily:
    Type: String
    Default: ipv4
    AllowedValues: [ipv4, ipv6]
    Description: The cluster's IP family, which decides what the VPC CNI may do on a node role that is created here.

Conditions:
  CreateNodeRole: !Equals [!Join ["", !Ref ExistingNodeRoleArns], ""]
  UseAWSKey: !Equals [!Join ["", !Ref DiskKeyArns], ""]
  UsePodIdentity: !Equals [!Ref OIDCProvider, ""]
  IsIPv6: !Equals [!Ref IPFamily, ipv6]

Resources:
  # The tag mortise.dev/cluster is the boundary. The launcher can put it only on what
  # it is creating, and can terminate or delete only what has it.
  LauncherPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: !Sub Lets Mortise launch and terminate the nodes of ${ClusterName}
      PolicyDocument:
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
                aws:RequestedRegion: !Ref AWS::Region
          # A fleet's launches are authorized as RunInstances.
          - Sid: CreateOnlyTagged
            Effect: Allow
            Action: [ec2:CreateFleet, ec2:RunInstances]
            Resource:
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:fleet/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
            Condition:
              StringEquals:
                aws:RequestTag/mortise.dev/cluster: !Ref ClusterName
          - Sid: CreateOnlyTaggedTemplates
            Effect: Allow
            Action: ec2:CreateLaunchTemplate
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:launch-template/*
            Condition:
              StringEquals:
                aws:RequestTag/mortise.dev/cluster: !Ref ClusterName
          # These allow nothing without a tagged instance. Subnets, groups and reservations may be shared by another account.
          - Sid: LaunchWith
            Effect: Allow
            Action: [ec2:CreateFleet, ec2:RunInstances]
            Resource:
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}::image/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}::snapshot/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:capacity-reservation/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:network-interface/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:placement-group/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:security-group/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:spot-instances-request/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:subnet/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:volume/*
          - Sid: UseOwnTemplates
            Effect: Allow
            Action: [ec2:CreateFleet, ec2:RunInstances, ec2:DeleteLaunchTemplate]
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:launch-template/*
            Condition:
              StringEquals:
                aws:ResourceTag/mortise.dev/cluster: !Ref ClusterName
          - Sid: TagOnlyAtCreation
            Effect: Allow
            Action: ec2:CreateTags
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:*/*
            Condition:
              StringEquals:
                ec2:CreateAction: [CreateFleet, CreateLaunchTemplate, RunInstances]
          - Sid: TerminateOwnInstances
            Effect: Allow
            Action: ec2:TerminateInstances
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
            Condition:
              StringEquals:
                aws:ResourceTag/mortise.dev/cluster: !Ref ClusterName
          - Sid: PassNodeRole
            Effect: Allow
            Action: iam:PassRole
            Resource: !If [CreateNodeRole, [!GetAtt NodeRole.Arn], !Ref ExistingNodeRoleArns]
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
            Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile/mortise/${AWS::Region}/${ClusterName}/*
          - Sid: ReadInstanceProfiles
            Effect: Allow
            Action: iam:GetInstanceProfile
            Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile/*
          - Sid: ListProfilesAndPrices
            Effect: Allow
            Action: [iam:ListInstanceProfiles, pricing:GetProducts]
            Resource: "*"
          - Sid: ReadImageParameters
            Effect: Allow
            Action: ssm:GetParameter
            Resource:
              - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}::parameter/aws/service/*
              - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${ImageParameterPath}*
          - Sid: DescribeCluster
            Effect: Allow
            Action: eks:DescribeCluster
            Resource: !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/${ClusterName}
          - Sid: ReadZonalShifts
            Effect: Allow
            Action: arc-zonal-shift:GetManagedResource
            Resource: "*"
            Condition:
              StringEquals:
                arc-zonal-shift:ResourceIdentifier: !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/${ClusterName}
          - Sid: ReadInterruptions
            Effect: Allow
            Action: [sqs:DeleteMessage, sqs:GetQueueUrl, sqs:ReceiveMessage]
            Resource: !GetAtt InterruptionQueue.Arn

  LauncherRole:
    Type: AWS::IAM::Role
    Properties:
      Description: !Sub The Mortise launcher of ${ClusterName}
      ManagedPolicyArns: [!Ref LauncherPolicy]
      # EBS uses a key with the rights of whoever launches. Without them CreateFleet succeeds, and the instance dies.
      Policies: !If
        - UseAWSKey
        - !Ref AWS::NoValue
        - - PolicyName: disk-keys
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - Sid: UseKeysThroughEC2
                  Effect: Allow
                  Action: [kms:Decrypt, kms:DescribeKey, kms:GenerateDataKeyWithoutPlaintext, kms:ReEncryptFrom, kms:ReEncryptTo]
                  Resource: !Ref DiskKeyArns
                  Condition:
                    StringEquals:
                      kms:ViaService: !Sub ec2.${AWS::Region}.amazonaws.com
                - Sid: GrantKeysToEBS
                  Effect: Allow
                  Action: kms:CreateGrant
                  Resource: !Ref DiskKeyArns
                  Condition:
                    Bool:
                      kms:GrantIsForAWSResource: "true"
      # In JSON text, because the IRSA condition keys hold a parameter.
      AssumeRolePolicyDocument: !If
        - UsePodIdentity
        - !Sub |
          {"Version": "2012-10-17", "Statement": [{
            "Effect": "Allow",
            "Principal": {"Service": "pods.eks.amazonaws.com"},
            "Action": ["sts:AssumeRole", "sts:TagSession"],
            "Condition": {"StringEquals": {
              "aws:RequestTag/eks-cluster-arn": "arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/${ClusterName}",
              "aws:RequestTag/kubernetes-namespace": "mortise-system",
              "aws:RequestTag/kubernetes-service-account": "mortise-launcher"}}}]}
        - !Sub |
          {"Version": "2012-10-17", "Statement": [{
            "Effect": "Allow",
            "Principal": {"Federated": "arn:${AWS::Partition}:iam::${AWS::AccountId}:oidc-provider/${OIDCProvider}"},
            "Action": "sts:AssumeRoleWithWebIdentity",
            "Condition": {"StringEquals": {
              "${OIDCProvider}:aud": "sts.amazonaws.com",
              "${OIDCProvider}:sub": "system:serviceaccount:mortise-system:mortise-launcher"}}}]}

  LauncherPodIdentity:
    Type: AWS::EKS::PodIdentityAssociation
    Condition: UsePodIdentity
    Properties:
      ClusterName: !Ref ClusterName
      Namespace: mortise-system
      ServiceAccount: mortise-launcher
      RoleArn: !GetAtt LauncherRole.Arn

  NodeRole:
    Type: AWS::IAM::Role
    Condition: CreateNodeRole
    Properties:
      Description: !Sub The nodes that Mortise launches for ${ClusterName}
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal:
              Service: !Sub ec2.${AWS::URLSuffix}
            Action: sts:AssumeRole
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/AmazonEKSWorkerNodePolicy
        - !Sub arn:${AWS::Partition}:iam::aws:policy/AmazonEC2ContainerRegistryPullOnly
        - !If [IsIPv6, !Ref AWS::NoValue, !Sub "arn:${AWS::Partition}:iam::aws:policy/AmazonEKS_CNI_Policy"]
      Policies:
        # For a shell on a node that never joined. AWS's managed policy would also let nodes read every SSM parameter.
        - PolicyName: session-manager
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action:
                  - ssm:UpdateInstanceInformation
                  - ssmmessages:CreateControlChannel
                  - ssmmessages:CreateDataChannel
                  - ssmmessages:OpenControlChannel
                  - ssmmessages:OpenDataChannel
                Resource: "*"
        # AWS has no managed policy for the VPC CNI on IPv6.
        - !If
          - IsIPv6
          - PolicyName: vpc-cni-ipv6
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - Effect: Allow
                  Action:
                    - ec2:AssignIpv6Addresses
                    - ec2:DescribeInstances
                    - ec2:DescribeInstanceTypes
                    - ec2:DescribeNetworkInterfaces
                    - ec2:DescribeSubnets
                    - ec2:DescribeTags
                  Resource: "*"
                - Effect: Allow
                  Action: ec2:CreateTags
                  Resource: !Sub arn:${AWS::Partition}:ec2:*:*:network-interface/*
          - !Ref AWS::NoValue

  # Without it instances run, and never join.
  NodeAccessEntry:
    Type: AWS::EKS::AccessEntry
    Condition: CreateNodeRole
    Properties:
      ClusterName: !Ref ClusterName
      PrincipalArn: !GetAtt NodeRole.Arn
      Type: EC2_LINUX

  InterruptionQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      # The manifests expect this name.
      QueueName: !Sub mortise-${ClusterName}
      # Maintenance is announced once, days ahead, so its notice must outlast an outage of the launcher.
      MessageRetentionPeriod: 86400
      SqsManagedSseEnabled: true

  # Whoever can write to the queue can have nodes drained, so only these rules may.
  InterruptionQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref InterruptionQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: TakeEvents
            Effect: Allow
            Principal:
              Service: events.amazonaws.com
            Action: sqs:SendMessage
            Resource: !GetAtt InterruptionQueue.Arn
            Condition:
              ArnEquals:
                aws:SourceArn: [!GetAtt WarningRule.Arn, !GetAtt StateChangeRule.Arn, !GetAtt MaintenanceRule.Arn]
          - Sid: RequireTLS
            Effect: Deny
            Principal: "*"
            Action: sqs:*
            Resource: !GetAtt InterruptionQueue.Arn
            Condition:
              Bool:
                aws:SecureTransport: "false"

  WarningRule:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.ec2]
        detail-type:
          - EC2 Spot Instance Interruption Warning
          - EC2 Instance Rebalance Recommendation
          - EC2 Capacity Reservation Instance Interruption Warning
          - Capacity Block Expiration Warning
          - Capacity Block Reservation Expiration Warning
      Targets: [{Id: mortise, Arn: !GetAtt InterruptionQueue.Arn}]

  StateChangeRule:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.ec2]
        detail-type: [EC2 Instance State-change Notification]
        detail:
          state: [stopping, stopped, shutting-down, terminated]
      Targets: [{Id: mortise, Arn: !GetAtt InterruptionQueue.Arn}]

  MaintenanceRule:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.health]
        detail-type: [AWS Health Event]
        detail:
          service: [EC2]
          eventTypeCategory: [scheduledChange]
      Targets: [{Id: mortise, Arn: !GetAtt InterruptionQueue.Arn}]

Outputs:
  LauncherRoleArn:
    Description: For IRSA, the annotation eks.amazonaws.com/role-arn of the service account mortise-launcher.
    Value: !GetAtt LauncherRole.Arn
  NodeRoleName:
    Condition: CreateNodeRole
    Description: An EC2NodeClass's spec.role.
    Value: !Ref NodeRole
  InterruptionQueueName:
    Description: The launcher's --interruption-queue.
    Value: !GetAtt InterruptionQueue.QueueName

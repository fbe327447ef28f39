# For a shell on a node that never joined. AWS's managed policy would also let nodes read every SSM parameter.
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

# EBS uses a key with the rights of whoever launches. Without them CreateFleet succeeds, and the instance dies.
Version: "2012-10-17"
Statement:
  - Sid: UseKeysThroughEC2
    Effect: Allow
    Action: [kms:Decrypt, kms:DescribeKey, kms:GenerateDataKeyWithoutPlaintext, kms:ReEncryptFrom, kms:ReEncryptTo]
    Resource: ${disk_key_arns}
    Condition:
      StringEquals:
        kms:ViaService: ec2.${region}.amazonaws.com
  - Sid: GrantKeysToEBS
    Effect: Allow
    Action: kms:CreateGrant
    Resource: ${disk_key_arns}
    Condition:
      Bool:
        kms:GrantIsForAWSResource: "true"

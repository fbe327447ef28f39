# The pattern of each rule that sends events to the queue.
warning:
  source: [aws.ec2]
  detail-type:
    - EC2 Spot Instance Interruption Warning
    - EC2 Instance Rebalance Recommendation
    - EC2 Capacity Reservation Instance Interruption Warning
    - Capacity Block Expiration Warning
    - Capacity Block Reservation Expiration Warning
state-change:
  source: [aws.ec2]
  detail-type: [EC2 Instance State-change Notification]
  detail:
    state: [stopping, stopped, shutting-down, terminated]
maintenance:
  source: [aws.health]
  detail-type: [AWS Health Event]
  detail:
    service: [EC2]
    eventTypeCategory: [scheduledChange]

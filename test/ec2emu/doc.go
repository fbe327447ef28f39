// Package ec2emu emulates, over HTTP, the AWS account that the launcher works in: EC2, SSM, EKS,
// Pricing, Savings Plans, IAM, SQS, KMS, Service Quotas and ARC zonal shifts. It is meant to be as awkward as AWS, and
// shares no code with the launcher's requests, so that it can prove them wrong.
//
// It refuses any parameter that it does not model, so that no test passes on an ignored setting. It follows AWS in
// these ways:
//
//   - It evaluates the launcher's policy from manifests/iam/cloudformation.yaml, resource by resource and with its
//     conditions. Faults add service control policies.
//   - It has EC2's documented rate limits. Those of Pricing and SSM are assumed.
//   - Pages come in no order, the first is short, and filtering can leave one empty.
//   - New instances and instance profiles are unknown for a while.
//   - A fleet's errors come inside a 200, also beside instances. A client token replays its answer, even a failure.
//   - It validates tags, user data, disks, architectures, placement groups, network cards and the size of a
//     request.
//
// It has one region and one VPC. It checks no signatures, does not model STS, and lets security groups stop no traffic.
// Quirks has a switch for each behaviour that AWS does not document.
package ec2emu

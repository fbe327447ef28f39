package ec2emu

import (
	"cmp"
	"fmt"
	"slices"
)

// DiskKey is the account's own KMS key. It has the alias DiskKeyAlias.
const (
	DiskKey      = keyPrefix + "key/1234abcd-12ab-34cd-56ef-1234567890ab"
	DiskKeyAlias = "alias/disks"
)

const (
	keyPrefix  = "arn:aws:kms:" + Region + ":" + AccountID + ":"
	managedKey = keyPrefix + "key/0987dcba-09fe-87dc-65ba-ab0987654321"
)

// keyNamed returns the ARN of the key that an id, alias or ARN names, or "".
func keyNamed(name string) string {
	for alias, key := range map[string]string{DiskKeyAlias: DiskKey, "alias/aws/ebs": managedKey} {
		if slices.Contains([]string{key, keyPrefix + alias}, name) || name == alias || keyPrefix+"key/"+name == key {
			return key
		}
	}
	return ""
}

func (s *Server) defaultKey() string {
	if slices.Contains(s.faults.keyFaults, "default") {
		return DiskKey
	}
	return "alias/aws/ebs"
}

// keyIs reports whether a fault applies to a key. A private key's policy leaves IAM no say.
func (s *Server) keyIs(key, fault string) bool {
	return key == DiskKey && slices.Contains(s.faults.keyFaults, fault)
}

// cannotEncrypt reports whether EBS, acting for the launcher, would be refused a disk's key.
func (s *Server) cannotEncrypt(disk templateDisk) bool {
	key := keyNamed(cmp.Or(disk.key, s.defaultKey()))
	if !disk.encrypted || key == managedKey {
		return false
	}
	context := map[string]string{"kms:ViaService": "ec2." + Region + ".amazonaws.com", "kms:GrantIsForAWSResource": "true"}
	actions := []string{"CreateGrant", "Decrypt", "DescribeKey", "GenerateDataKeyWithoutPlaintext", "ReEncryptFrom", "ReEncryptTo"}
	return key == "" || s.keyIs(key, "disabled") || s.keyIs(key, "private") ||
		slices.ContainsFunc(actions, func(action string) bool { return !s.permits(access{"kms:" + action, key, context}) })
}

func (s *Server) getDefaultKey(r *request) (reply, error) {
	return struct {
		Key string `xml:"kmsKeyId"`
	}{s.defaultKey()}, cmp.Or(r.form.check(), s.authorize(r, access{action: "ec2:" + r.action, resource: "*"}))
}

// namedKey finds and authorizes the request's key.
func (s *Server) namedKey(r *request) (string, error) {
	input, err := decodeJSON[struct{ KeyID, GranteePrincipal string }](r)
	key := keyNamed(input.KeyID)
	if err == nil && key == "" {
		return "", badRequest("NotFoundException", "Key '%s' does not exist", input.KeyID)
	}
	return key, cmp.Or(err, s.authorize(r, access{action: "kms:" + r.action, resource: key}))
}

func (s *Server) describeKey(r *request) (reply, error) {
	key, err := s.namedKey(r)
	described := map[string]string{"Arn": key, "KeyManager": "CUSTOMER", "KeyState": "Enabled"}
	if key == managedKey {
		described["KeyManager"] = "AWS"
	}
	if s.keyIs(key, "disabled") {
		described["KeyState"] = "Disabled"
	}
	return map[string]map[string]string{"KeyMetadata": described}, err
}

func (s *Server) getKeyPolicy(r *request) (reply, error) {
	key, err := s.namedKey(r)
	principal := "arn:aws:iam::" + AccountID + ":root"
	if s.keyIs(key, "private") {
		principal = roleARN(ForbiddenRole)
	}
	const format = `{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":{"AWS":%q},"Action":"kms:*","Resource":"*"}]}`
	return map[string]string{"Policy": fmt.Sprintf(format, principal)}, err
}

func (s *Server) listGrants(r *request) (reply, error) {
	_, err := s.namedKey(r)
	return map[string][]struct{}{"Grants": {}}, err
}

package cloud

import "testing"

func TestAPolicyIsReadInEachOfItsForms(t *testing.T) {
	for statement, want := range map[string]bool{
		`{"Effect":"Allow","Principal":{"AWS":"role"},"Action":"kms:CreateGrant"}`:               true,
		`[{"Effect":"Allow","Principal":{"AWS":["a","role"]},"Action":["kms:Get*","KMS:Cre*"]}]`: true,
		`[{"Effect":"Allow","Principal":"*","Action":"*"}]`:                                      true,
		`[{"Effect":"Deny","Principal":"*","Action":"*"}]`:                                       false,
		`[{"Effect":"Allow","Principal":{"AWS":"other"},"Action":"kms:*"}]`:                      false,
		`[{"Effect":"Allow","Principal":{"AWS":"role"},"Action":"kms:Decrypt"}]`:                 false,
	} {
		policy, err := parsePolicy(`{"Statement": ` + statement + `}`)
		if err != nil || policy.Names("kms:CreateGrant", "role", "*") != want {
			t.Errorf("%s: want %t, and got the error %v", statement, want, err)
		}
	}
}

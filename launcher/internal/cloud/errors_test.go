package cloud

import (
	"encoding/base64"
	"strings"
	"testing"
)

func TestAnAnswerThatMayQuoteUserDataIsReducedToItsCode(t *testing.T) {
	const script = "#!/bin/sh\nexport DATABASE_PASSWORD=hunter2\n"
	encoded := base64.StdEncoding.EncodeToString([]byte(script))
	for _, test := range []struct {
		code, message string
		isShown       bool
	}{
		{"InvalidUserData.Malformed", "Cannot read hunter2", false},
		{"ValidationError", "Value 'hunter2' at 'launchTemplateData.userData' is not valid", false},
		{"InvalidParameterValue", "Value (" + encoded[:40] + "...) is not valid", false},
		{"InternalError", "Failed on export DATABASE_PASSWORD=hunter2", false},
		{"InvalidGroup.NotFound", "The security group 'sg-0123456789abcdef0' does not exist", true},
		{"UnauthorizedOperation", "The role userdata-nodes may not do that", true},
	} {
		got := withoutUserData(newError("CreateLaunchTemplate", test.code, test.message), []byte(script)).Error()
		if strings.Contains(got, test.message) != test.isShown || !strings.Contains(got, test.code) {
			t.Errorf("%s: %s: got %q", test.code, test.message, got)
		}
	}
}

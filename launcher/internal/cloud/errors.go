package cloud

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// ErrorKind groups the errors of AWS by what we do about them.
type ErrorKind string

// The kinds of error.
const (
	// Unanswered means that the call may or may not have taken effect.
	Unanswered ErrorKind = "Unanswered"
	Throttled  ErrorKind = "Throttled"

	NoCapacity      ErrorKind = "NoCapacity"
	QuotaExceeded   ErrorKind = "QuotaExceeded"
	SubnetFull      ErrorKind = "SubnetFull"
	NotOffered      ErrorKind = "NotOffered"
	ReservationFull ErrorKind = "ReservationFull"
	GroupFull       ErrorKind = "GroupFull"

	NotPermitted     ErrorKind = "NotPermitted"
	SpotNotPermitted ErrorKind = "SpotNotPermitted"
	TemplateMissing  ErrorKind = "TemplateMissing"
	ProfileMissing   ErrorKind = "ProfileMissing"
	TokenMismatch    ErrorKind = "TokenMismatch"
	// Refused is any other definite no.
	Refused ErrorKind = "Refused"
)

const (
	codeUnauthorized  = "UnauthorizedOperation"
	codeDryRunAllowed = "DryRunOperation"
)

// Error is a failed call, or one entry of CreateFleet's errors. Its text has no
// request id, so that a condition which quotes it changes only with the cause.
type Error struct {
	Kind    ErrorKind
	Action  string
	Code    string
	Message string
}

func (e *Error) Error() string {
	if e.Code == "" {
		return fmt.Sprintf("%s: %s", e.Action, e.Message)
	}
	return fmt.Sprintf("%s: %s: %s", e.Action, e.Code, e.Message)
}

// IsByGuardrail reports whether EC2 denied a call for another cause than a right that the caller's role lacks, such
// as a service control policy or a permissions boundary. Those often judge the type, the zone or the market.
func (e *Error) IsByGuardrail() bool {
	return e.Code == codeUnauthorized && !strings.Contains(e.Message, "no identity-based policy allows")
}

// MayAllowOthers reports whether a denied launch might be allowed with another instance type or in another place.
func (e *Error) MayAllowOthers() bool {
	return e.IsByGuardrail() || e.Code == codeUnauthorized && strings.Contains(e.Message, ":instance/")
}

// KindOf returns the kind of an error from this package, and "" for any other.
func KindOf(err error) ErrorKind {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.Kind
	}
	return ""
}

// IsPassing reports whether an error says nothing about what was asked.
func IsPassing(err error) bool {
	kind := KindOf(err)
	return kind == Unanswered || kind == Throttled
}

func wrap(err error) error {
	if err == nil {
		return nil
	}
	action := "calling AWS"
	if operation, ok := errors.AsType[*smithy.OperationError](err); ok {
		action, err = operation.Operation(), operation.Err
	}
	answer, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		if request, ok := errors.AsType[*url.Error](err); ok {
			err = request
		}
		return &Error{Kind: Unanswered, Action: action, Message: err.Error()}
	}
	failure := newError(action, answer.ErrorCode(), answer.ErrorMessage())
	response, ok := errors.AsType[*smithyhttp.ResponseError](err)
	if ok && failure.Kind == Refused && response.HTTPStatusCode() >= http.StatusInternalServerError {
		failure.Kind = Unanswered
	}
	return failure
}

func newError(action, code, message string) *Error {
	// The encoded part is hundreds of characters that differ with every call.
	message, _, _ = strings.Cut(message, " Encoded authorization failure message")
	failure := &Error{Kind: classify(code, message), Action: action, Code: code, Message: message}
	if failure.Kind == Refused && namesUserData.MatchString(code+" "+message) {
		failure.Message = userDataWithheld
	}
	return failure
}

// AWS may quote a value that it refuses, and user data may hold secrets.
const userDataWithheld = "AWS's message is left out, since it may quote spec.userData"

var namesUserData = regexp.MustCompile(`(?i)user ?data`)

// withoutUserData withholds a message that quotes user data, as text or in base64, without naming it.
func withoutUserData(err error, userData []byte) error {
	failure, ok := errors.AsType[*Error](err)
	if !ok {
		return err
	}
	// A shorter match would be chance, and a longer one would miss a quotation that is cut short.
	const quotation = 24
	sent := string(userData) + base64.StdEncoding.EncodeToString(userData)
	for i := 0; i+quotation <= len(failure.Message); i++ {
		if strings.Contains(sent, failure.Message[i:i+quotation]) {
			failure.Message = userDataWithheld
			break
		}
	}
	return err
}

func classify(code, message string) ErrorKind {
	switch code {
	case "RequestLimitExceeded", "Throttling", "ThrottlingException", "RequestThrottled", "RequestResourceCountExceeded":
		return Throttled
	case "InternalError", "InternalFailure", "ServiceUnavailable", "Unavailable":
		return Unanswered
	case "InsufficientInstanceCapacity", "UnfulfillableCapacity", "InsufficientCapacity", "InsufficientVolumeCapacity", "SpotMaxPriceTooLow":
		// Only the text tells a spread group's limit from a want of machines.
		if strings.Contains(message, "limit of instances in this spread placement group") {
			return GroupFull
		}
		return NoCapacity
	case "VcpuLimitExceeded", "MaxSpotInstanceCountExceeded", "InstanceLimitExceeded", "MaxFleetCountExceeded":
		return QuotaExceeded
	case "InsufficientFreeAddressesInSubnet", "InsufficientCidrBlocks":
		return SubnetFull
	case "Unsupported", "InvalidFleetConfiguration":
		return NotOffered
	case "ReservationCapacityExceeded", "InvalidCapacityReservationId.NotFound":
		return ReservationFull
	case "AuthFailure.ServiceLinkedRoleCreationNotPermitted":
		return SpotNotPermitted
	case codeUnauthorized, "AuthFailure", "PendingVerification", "OptInRequired", "Blocked", "AccessDenied", "AccessDeniedException":
		return NotPermitted
	case "InvalidLaunchTemplateName.NotFoundException", "InvalidLaunchTemplateId.NotFound", "InvalidLaunchTemplateId.VersionNotFound":
		return TemplateMissing
	case "IdempotentParameterMismatch":
		return TokenMismatch
	case "InvalidParameterValue":
		if strings.Contains(strings.ToLower(strings.ReplaceAll(message, " ", "")), "instanceprofile") {
			return ProfileMissing
		}
	}
	return Refused
}

func hasCode(err error, code string) bool {
	answer, ok := errors.AsType[smithy.APIError](err)
	return ok && answer.ErrorCode() == code
}

// resultOf names the outcome of a call for a metric.
func resultOf(err error) string {
	if err == nil || hasCode(err, codeDryRunAllowed) {
		return "OK"
	}
	return string(KindOf(wrap(err)))
}

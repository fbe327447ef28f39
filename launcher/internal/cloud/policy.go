package cloud

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
)

// ResourcePolicy is the policy of a queue or a key, as far as it says whom it may allow.
// Conditions and denials are not read.
type ResourcePolicy struct {
	Statement oneOrMany[struct {
		Effect    string
		Principal principals
		Action    oneOrMany[string]
	}]
}

// oneOrMany is a list, of which IAM lets a single item be written bare.
type oneOrMany[T any] []T

// UnmarshalJSON implements json.Unmarshaler.
func (list *oneOrMany[T]) UnmarshalJSON(data []byte) error {
	if data[0] == '[' {
		return json.Unmarshal(data, (*[]T)(list))
	}
	*list = make([]T, 1)
	return json.Unmarshal(data, &(*list)[0])
}

// principals are accounts, roles and services, or * for anyone.
type principals []string

// UnmarshalJSON implements json.Unmarshaler.
func (p *principals) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return (*oneOrMany[string])(p).UnmarshalJSON(data)
	}
	var byKind struct{ AWS, Service oneOrMany[string] }
	err := json.Unmarshal(data, &byKind)
	*p = principals(append(byKind.AWS, byKind.Service...))
	return err
}

func parsePolicy(text string) (policy ResourcePolicy, err error) {
	if text == "" {
		return policy, nil
	}
	if err := json.Unmarshal([]byte(text), &policy); err != nil {
		return policy, fmt.Errorf("reading a resource's policy: %w", err)
	}
	return policy, nil
}

// Names reports whether a statement allows an action to one of the principals, as they are written.
func (p ResourcePolicy) Names(action string, principals ...string) bool {
	covers := func(pattern string) bool {
		matched, _ := path.Match(strings.ToLower(pattern), strings.ToLower(action)) // A bad pattern matches nothing.
		return matched
	}
	for _, statement := range p.Statement {
		if statement.Effect == "Allow" && slices.ContainsFunc(statement.Action, covers) &&
			slices.ContainsFunc(statement.Principal, func(named string) bool { return slices.Contains(principals, named) }) {
			return true
		}
	}
	return false
}

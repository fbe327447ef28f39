package cloud

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
)

const codeNoSuchEntity = "NoSuchEntity"

// InstanceProfile gives an instance its IAM role.
type InstanceProfile struct {
	Name    string
	Roles   []string
	Created time.Time
}

// ProfilePath is that of the profiles that Mortise makes. It has the region because IAM is global and a cluster's name is not.
func (c *Client) ProfilePath() string { return "/mortise/" + c.region + "/" + c.cluster + "/" }

// ProfileName returns the name of the instance profile that Mortise makes for a role.
func (c *Client) ProfileName(role string) string {
	sum := sha256.Sum256([]byte(c.ProfilePath() + lastSegment(role)))
	return fmt.Sprintf("mortise-%x", sum[:12])
}

// Profile returns an instance profile, or nil if there is none of that name.
func (c *Client) Profile(ctx context.Context, name string) (*InstanceProfile, error) {
	out, err := c.iam.GetInstanceProfile(ctx, &iam.GetInstanceProfileInput{InstanceProfileName: &name})
	if hasCode(err, codeNoSuchEntity) {
		return nil, nil
	}
	if err != nil {
		return nil, wrap(err)
	}
	return new(profileOf(orZero(out.InstanceProfile))), nil
}

// EnsureProfile makes the instance profile for a role, or finishes one that a crash left empty.
func (c *Client) EnsureProfile(ctx context.Context, role string) error {
	name := c.ProfileName(role)
	profile, err := c.Profile(ctx, name)
	if err != nil || (profile != nil && len(profile.Roles) > 0) {
		return err
	}
	if profile == nil {
		input := &iam.CreateInstanceProfileInput{InstanceProfileName: &name, Path: aws.String(c.ProfilePath())}
		for key, value := range c.OwnerTags() {
			input.Tags = append(input.Tags, iamtypes.Tag{Key: &key, Value: &value})
		}
		if _, err := c.iam.CreateInstanceProfile(ctx, input); err != nil && !hasCode(err, "EntityAlreadyExists") {
			return wrap(err)
		}
	}
	_, err = c.iam.AddRoleToInstanceProfile(ctx, &iam.AddRoleToInstanceProfileInput{InstanceProfileName: &name, RoleName: aws.String(lastSegment(role))})
	// A profile holds one role, so this means that an earlier call has added it.
	if hasCode(err, "LimitExceeded") {
		return nil
	}
	return wrap(err)
}

// Profiles lists the instance profiles that Mortise made for this cluster.
func (c *Client) Profiles(ctx context.Context) ([]InstanceProfile, error) {
	var profiles []InstanceProfile
	pages := iam.NewListInstanceProfilesPaginator(c.iam, &iam.ListInstanceProfilesInput{PathPrefix: aws.String(c.ProfilePath())})
	err := eachPage(ctx, pages, func(page *iam.ListInstanceProfilesOutput) {
		for _, profile := range page.InstanceProfiles {
			if aws.ToString(profile.Path) == c.ProfilePath() {
				profiles = append(profiles, profileOf(profile))
			}
		}
	})
	return profiles, err
}

// DeleteProfile deletes an instance profile and leaves its role alone.
func (c *Client) DeleteProfile(ctx context.Context, profile InstanceProfile) error {
	for _, role := range profile.Roles {
		_, err := c.iam.RemoveRoleFromInstanceProfile(ctx, &iam.RemoveRoleFromInstanceProfileInput{InstanceProfileName: &profile.Name, RoleName: &role})
		if err != nil && !hasCode(err, codeNoSuchEntity) {
			return wrap(err)
		}
	}
	_, err := c.iam.DeleteInstanceProfile(ctx, &iam.DeleteInstanceProfileInput{InstanceProfileName: &profile.Name})
	if hasCode(err, codeNoSuchEntity) {
		return nil
	}
	return wrap(err)
}

func profileOf(described iamtypes.InstanceProfile) InstanceProfile {
	profile := InstanceProfile{Name: aws.ToString(described.InstanceProfileName), Created: aws.ToTime(described.CreateDate)}
	for _, role := range described.Roles {
		profile.Roles = append(profile.Roles, aws.ToString(role.RoleName))
	}
	return profile
}

package v1alpha1

// What people ask of Mortise from day to day. Each has a command, which only sets the annotation.
const (
	// AnnotationReplace on a Node, with the value "true", has Mortise find room for its pods, move them under the usual
	// protections and remove it. A value that cannot be read replaces nothing. It has no effect in a NodePool's
	// template, where it would replace every new node.
	AnnotationReplace = "mortise.dev/replace"
	// AnnotationKeep on a Node keeps it, even when it is empty, until a time in RFC 3339 or with "true" until the
	// annotation is removed. A value that cannot be read means "true". A cordon alone keeps a node for a day.
	AnnotationKeep = "mortise.dev/keep"
	// AnnotationFreeze stops evictions until a time in RFC 3339, or with "true" until it is removed. It covers a
	// NodePool's nodes, a namespace's pods, or everything if it is on the namespace that Mortise runs in. Empty nodes
	// still go, and dead ones are repaired. A value that cannot be read means "true".
	AnnotationFreeze = "mortise.dev/freeze"
	// AnnotationLeave on the namespace that Mortise runs in, with the value "true", has Mortise give up its nodes in
	// waves and buy none for the pods that move. A value that cannot be read gives up nothing.
	AnnotationLeave = "mortise.dev/leave"
)

// LabelScheduling with the value "enabled" on a namespace has the admission policies send its new pods to Mortise.
// With "disabled" on a pod, they pass that pod over.
const LabelScheduling = "mortise.dev/scheduling"

// Reasons of ConditionRemovable that come of those annotations. ReasonFrozen is one of ConditionDisruptible too.
const (
	ReasonKept         = "Kept"
	ReasonFrozen       = "Frozen"
	ReasonNeedsMortise = "NeedsMortise"
)

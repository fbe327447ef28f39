// Package writes is how the scheduler's loops write many objects to the API server, and judge the errors.
package writes

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
)

// Timeout bounds a write, so that one hung call cannot stop a loop.
const Timeout = 15 * time.Second

// atOnce is how many objects are written at once.
const atOnce = 16

// Each writes for every item, a few at a time, and returns all the errors.
func Each[T any](ctx context.Context, items []T, write func(context.Context, T) error) error {
	return InParallel(ctx, atOnce, items, write)
}

// InParallel is Each with another number of writes at once.
func InParallel[T any](ctx context.Context, workers int, items []T, write func(context.Context, T) error) error {
	errs := make([]error, len(items))
	workqueue.ParallelizeUntil(ctx, workers, len(items), func(i int) {
		ctx, cancel := context.WithTimeout(ctx, Timeout)
		defer cancel()
		errs[i] = write(ctx, items[i])
	})
	return errors.Join(append(errs, ctx.Err())...)
}

// OnlyConflicts reports whether all that went wrong is that objects had changed, so that a prompt retry will do.
// apierrors.IsConflict would judge joined errors by the first.
func OnlyConflicts(err error) bool {
	if joined, isJoined := errors.AsType[joinedErrors](err); isJoined {
		return !slices.ContainsFunc(joined.Unwrap(), func(part error) bool { return !OnlyConflicts(part) })
	}
	return apierrors.IsConflict(err)
}

type joinedErrors interface {
	error
	Unwrap() []error
}

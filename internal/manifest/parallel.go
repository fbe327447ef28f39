package manifest

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"k8s.io/client-go/util/workqueue"
)

// maxErrors is how many faults one message lists.
const maxErrors = 10

// Join is errors.Join, cut short where a fault repeats through a large input.
func Join(errs []error) error {
	found := slices.DeleteFunc(slices.Clone(errs), func(err error) bool { return err == nil })
	if more := len(found) - maxErrors; more > 0 {
		found = append(found[:maxErrors], fmt.Errorf("and %d more", more))
	}
	return errors.Join(found...)
}

// InParallel calls work for 0 to count-1 on every core, and joins the errors in that order.
func InParallel(count int, work func(i int) error) error {
	errs := make([]error, count)
	workqueue.ParallelizeUntil(context.Background(), runtime.GOMAXPROCS(0), count, func(i int) { errs[i] = work(i) })
	return Join(errs)
}

// Package wrongclock makes [time.Now] wrong in the whole process, in every library, as on a
// machine whose clock is set wrongly. The monotonic clock is not affected.
//
// Go ignores libfaketime, and Linux's time namespaces do not move the wall clock. But the
// runtime calls clock_gettime through a pointer, which this package points at a wrapper.
package wrongclock

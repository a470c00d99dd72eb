package batch

import (
	"context"
	"reflect"
)

// sharedContext returns the context of a batch. It has no caller's deadline, and
// only the values that all the callers have in common, so that a hook in the
// store's client never takes one caller's tenant, role or trace for another's.
func sharedContext[In, Out any](calls []*Call[In, Out]) context.Context {
	if len(calls) == 1 {
		return context.WithoutCancel(calls[0].ctx)
	}
	callers := make([]context.Context, len(calls))
	for i, c := range calls {
		callers[i] = c.ctx
	}
	return context.WithoutCancel(commonValues{context.Background(), callers})
}

type commonValues struct {
	context.Context
	callers []context.Context
}

func (c commonValues) Value(key any) any {
	value := c.callers[0].Value(key)
	if value == nil {
		return nil
	}
	for _, ctx := range c.callers[1:] {
		if !identical(value, ctx.Value(key)) {
			return nil
		}
	}
	return value
}

// identical is == for values of any type. A map or slice equals only itself.
func identical(a, b any) bool {
	x, y := reflect.ValueOf(a), reflect.ValueOf(b)
	switch {
	case b == nil || x.Type() != y.Type():
		return false
	case x.Kind() == reflect.Map || x.Kind() == reflect.Slice:
		return x.Pointer() == y.Pointer() && x.Len() == y.Len()
	}
	return x.Comparable() && y.Comparable() && a == b
}

// Package production tests every SQL driver against what real servers do: connections
// that go silent, switchovers, full pools, long transactions and many idle consumers.
package production

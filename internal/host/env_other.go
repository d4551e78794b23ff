//go:build !windows

package host

func sameVariable(a, b string) bool { return a == b }

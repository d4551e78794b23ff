// Package filelock has locks between processes, which end with their holder. While a lock is held,
// its file can be read, written and deleted.
package filelock

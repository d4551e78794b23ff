// Package failure describes what went wrong in the form that a person reads in a status:
// a stable code, the cause, and the next thing to do.
package failure

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/afterboot/afterboot/internal/reserve"
)

// Error is a failure that is fit to show. Its texts never hold a secret or a URL's query.
type Error struct {
	Code Code `json:"code"`
	// Cause is a lower-case clause without a full stop. Lines after the first add detail.
	Cause string `json:"cause"`
	// Advice is one or two whole sentences.
	Advice string `json:"advice"`
	// Step names the step that failed, if one did.
	Step string `json:"step,omitempty"`
	// Quotes are the parts of Cause that Afterboot did not write, each followed by quoteEnd, until they are redacted.
	// They are one string so that failures can be compared.
	Quotes string `json:"-"`
}

// New returns a failure whose cause is formatted as by fmt.Sprintf.
// An argument that is an error or a Quote counts as another program's words. One that is a failure keeps its own quotes.
func New(code Code, advice, format string, args ...any) *Error {
	return &Error{Code: code, Cause: fmt.Sprintf(format, args...), Advice: advice, Quotes: quotesIn(args)}
}

func (e *Error) Error() string { return e.Cause }

// Equal reports whether two failures say the same. Either may be nil.
func (e *Error) Equal(other *Error) bool {
	if e == nil || other == nil {
		return e == other
	}
	return e.Code == other.Code && e.Step == other.Step && e.Cause == other.Cause
}

// Has reports whether err's chain holds a failure with this code.
func Has(err error, code Code) bool {
	known, ok := errors.AsType[*Error](err)
	return ok && known.Code == code
}

// From returns the failure in err's chain. Any other error is blamed on the machine.
func From(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	cause, _, _ := strings.Cut(err.Error(), "\n") // one fault of a disk tends to fail several writes
	if advice := DiskAdvice(err); advice != "" {
		return New(MachineError, advice, "%s", Quote(cause))
	}
	return New(MachineError, "Check the machine's disk space and permissions, then deploy again.", "%v", err)
}

// DiskAdvice says what to do if err comes from a disk that is full or read-only, and is otherwise empty.
func DiskAdvice(err error) string {
	disk := "that disk"
	if at, ok := errors.AsType[*fs.PathError](err); ok && filepath.IsAbs(at.Path) {
		disk = "the disk that holds " + filepath.Dir(at.Path)
	}
	switch {
	case reserve.Full(err):
		return "Free space on " + disk + reserve.WhatRunsOut + ", then deploy again."
	case reserve.ReadOnly(err):
		return "Make " + disk + " writable, then deploy again."
	}
	return ""
}

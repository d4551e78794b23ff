package main

import (
	"context"
	"os"

	"golang.org/x/term"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/settings"
)

const advicePipe = "Name a file for the settings, and pipe the protected ones in: `COMMAND | afterboot ... FILE --protected -`."

// readSections reads the settings in a file, and the protected ones from wherever --protected says.
func (a *cli) readSections(ctx context.Context, file string, target settings.OS) (settings.Sections, error) {
	piped, err := a.readInput(ctx, file)
	switch {
	case err != nil:
		return settings.Sections{}, err
	case a.protected == request.StandardInput:
		return settings.ReadPipedFor(target, file, piped)
	}
	return settings.ReadFilesFor(target, file, a.protected)
}

// readInput returns what standard input has, if --protected asks for that.
func (a *cli) readInput(ctx context.Context, file string) ([]byte, error) {
	switch {
	case file == request.StandardInput:
		return nil, failure.New(failure.SettingsUnreadable, advicePipe, "only the protected settings can come on standard input")
	case a.protected != request.StandardInput:
		return nil, nil
	case term.IsTerminal(int(os.Stdin.Fd())):
		return nil, failure.New(failure.SettingsUnreadable, advicePipe, "standard input is a terminal, which would show the protected settings as they are typed")
	}

	var piped []byte
	done := make(chan error, 1)
	go func() { // so that a signal ends the wait for a pipe that stays open
		var err error
		piped, err = settings.ReadSectionFrom(os.Stdin)
		done <- err
	}()
	var err error
	select {
	case err = <-done:
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		return nil, failure.New(failure.SettingsUnreadable, advicePipe, "cannot read the protected settings from standard input: %v", err)
	}
	return piped, nil
}

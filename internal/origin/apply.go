package origin

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/internal/store"
	"github.com/afterboot/afterboot/settings"
)

// applyLabel stands in place of a sequence number.
const applyLabel = "apply"

const advicePipe = "To pipe protected settings in, say --protected -."

// readFiles opens the settings that `afterboot apply` has brought. Each section is in its own file, or in Afterboot's copy.
func (o Origins) readFiles(files request.Files) (*Settings, error) {
	if files.Protected == request.StandardInput {
		return o.readInput(files)
	}
	place := o.Place
	original := func(path string) string {
		if place.IsCopy(path) {
			return ""
		}
		return path
	}
	sections, err := settings.ReadFilesFor(o.Machine.OS(), original(files.Public), original(files.Protected))
	if err == nil && place.IsCopy(files.Public) {
		sections.Public, err = place.ReadCopy(files.Public)
	}
	switch {
	case err != nil:
	case files.Keeping != "":
		sections.Protected, err = o.readPiped(files.Protected)
	case place.IsCopy(files.Protected):
		sections.Protected, err = place.ReadCopy(files.Protected)
	}
	if err != nil {
		return nil, err
	}
	return parse(o.Machine.OS(), sections, applyLabel)
}

// NewFiles checks that settings files can be read again after a reboot. Protected may be "", or standard input.
func NewFiles(public, protected string) (*request.Files, error) {
	files := &request.Files{Public: public, Protected: protected}
	for _, path := range []*string{&files.Public, &files.Protected} {
		if *path == "" || *path == request.StandardInput {
			continue
		}
		if info, err := os.Stat(*path); err == nil && !info.Mode().IsRegular() {
			return nil, failure.New(failure.SettingsUnreadable, "Save the settings in a file that outlasts a reboot. "+advicePipe,
				"%s is not a regular file, so it could not be read again", *path)
		}
		absolute, err := filepath.Abs(*path)
		if err != nil {
			return nil, err
		}
		*path = absolute
	}
	return files, nil
}

// CheckFiles looks at the files of an `apply` that hold a secret, since those are never copied.
// They must be private. If a carrier has brought them, they must also be where it does not delete them.
func (o Origins) CheckFiles(req request.Request, s *Settings) error {
	check := func(path string, secret *settings.Confidential) error {
		switch {
		case secret == nil: // references to secrets may be read by anyone
			return nil
		case req.Carrier != nil && !o.Machine.Lasts(path):
			return failure.New(failure.SettingsUnreadable, secret.Remedy+", or keep the file "+o.Machine.Words().LastingPlace+". "+advicePipe,
				"%s holds %s, so Afterboot keeps no copy, and it may be gone from there when it is read again after a reboot", path, secret.Holds)
		case everyoneMayRead(path):
			return failure.New(failure.SettingsUnreadable, adviceMakePrivate, "%s holds %s, and every user may read it", path, secret.Holds)
		}
		return nil
	}
	public, protected := s.Settings.Confidential(s.canonical)
	if req.Carrier == nil { // who may read the public section is up to the person who applies it
		public = nil
	}
	byPod := req.Carrier != nil && req.Carrier.Kind == host.Pod
	if byPod && public != nil {
		return failure.New(failure.SettingsInvalid, "Move that to the protected settings.",
			"the public settings hold %s, and whoever can read the pod can read them", public.Holds)
	}
	if s.Keeping != "" {
		protected = nil // it is in no file
	}
	return cmp.Or(check(req.Files.Public, public), check(req.Files.Protected, protected), o.checkMemory(s))
}

// keepFiles copies each section that holds no secret or has no file, and returns where the settings are read from after that.
func (o Origins) keepFiles(s *store.Store, files request.Files, opened *Settings) (*request.Files, error) {
	keep := func(content []byte) (string, error) { return s.KeepCopy(s.Key().Sum(string(content)), content) }
	var publicErr, protectedErr error
	public, protected := opened.Settings.Confidential(opened.canonical)
	if public == nil {
		files.Public, publicErr = keep(opened.written.Public)
	}
	files.Input = ""
	files.Keeping = opened.Keeping
	switch {
	case opened.Keeping != "":
		files.Protected, protectedErr = o.keepPiped(s, opened)
	case protected == nil && files.Protected != "":
		files.Protected, protectedErr = keep(opened.canonical.Protected) // without its comments, which could say anything
	}
	return &files, errors.Join(publicErr, protectedErr)
}

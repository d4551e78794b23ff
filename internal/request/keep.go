package request

import (
	"os"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/settings"
)

// Copy is a settings file that holds no secret, so that Afterboot may keep it.
type Copy struct {
	// Path points into Files, for whoever stores Content to say where.
	Path    *string
	Content []byte
}

// Copies is for files that a carrier brought, and will delete. It returns those that may be
// kept. One that holds a secret is never copied, so it must be private and in a place that lasts.
func (f *Files) Copies(opened *Opened, lasts func(path string) bool) ([]Copy, error) {
	var copies []Copy
	public, protected := opened.Settings.Confidential(opened.canonical)
	if public == nil {
		copies = append(copies, Copy{&f.Public, opened.public})
	} else if err := staysPut(f.Public, public, lasts); err != nil {
		return nil, err
	}
	switch {
	case f.Protected == "":
	case protected == nil:
		// Without its comments, which could say anything.
		copies = append(copies, Copy{&f.Protected, opened.canonical.Protected})
	default:
		if err := staysPut(f.Protected, protected, lasts); err != nil {
			return nil, err
		}
	}
	return copies, nil
}

func staysPut(path string, c *settings.Confidential, lasts func(string) bool) error {
	if !lasts(path) {
		return failure.New(failure.SettingsUnreadable, c.Remedy+", or keep the file under /etc, /opt or /root with mode 600.",
			"%s holds %s, so Afterboot keeps no copy, and it may be gone from there when it is read again after a reboot", path, c.Holds)
	}
	if everyoneMayRead(path) {
		return exposed(path, c)
	}
	return nil
}

// checkPrivacy refuses a protected file that every user may read, unless it only refers to its secrets.
func (f *Files) checkPrivacy() error {
	if !everyoneMayRead(f.Protected) {
		return nil
	}
	opened, err := Request{Files: f}.Open()
	if err != nil {
		return err
	}
	if _, protected := opened.Settings.Confidential(opened.canonical); protected != nil {
		return exposed(f.Protected, protected)
	}
	return nil
}

func everyoneMayRead(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().Perm()&0o004 != 0
}

func exposed(path string, c *settings.Confidential) error {
	return failure.New(failure.SettingsUnreadable, "Give it mode 600.", "%s holds %s, and every user may read it", path, c.Holds)
}

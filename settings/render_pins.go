package settings

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/trust"
	"github.com/afterboot/afterboot/settings/internal/document"
)

// pinner gives each file the sha256 of its local copy.
type pinner struct {
	blobs    fs.FS
	problems Problems
	warnings []string
	list     []byte // the content of stepsFrom, if there is a copy
}

func (p *pinner) pinEntry(at place, n document.Node, t reflect.Type) document.Node {
	file, isFile := fileIn(n, t)
	if !isFile {
		return n
	}
	sum := p.verify(at, file)
	if sum == "" || file.SHA256 != "" {
		return n
	}
	if n.Kind != document.Object {
		n = document.Node{Kind: document.Object, Members: []document.Member{{Key: "uri", Value: textNode(file.URI)}}}
	}
	pin := document.Member{Key: "sha256", Value: textNode(sum)}
	if blank := slices.IndexFunc(n.Members, func(m document.Member) bool { return strings.EqualFold(m.Key, pin.Key) }); blank >= 0 {
		n.Members[blank] = pin
	} else {
		n.Members = append(n.Members, pin)
	}
	return n
}

// verify compares a file with its copy, and returns the copy's hash. It is "" for what is no download.
func (p *pinner) verify(at place, file File) string {
	u, err := url.Parse(file.URI)
	if err != nil || !trust.IsWeb(u) || hasMisjoinedSAS(file.URI) {
		return ""
	}
	name := strings.TrimPrefix(u.Path, "/")
	shown := at.show(name, "this file")
	sum, err := p.hash(name, at.path == "stepsFrom")
	missing := errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrInvalid)
	switch {
	case missing && file.SHA256 != "":
		p.warnings = append(p.warnings, at.problem("the blobs folder has no copy of %s, so its sha256 was not checked", shown).String())
	case missing:
		at.fail("the blobs folder has no copy of %s, with or without the first folder of its path; add one, or give its sha256", shown)
	case err != nil:
		at.fail("cannot read the copy of %s: %v", shown, withoutPath(err))
	case file.SHA256 != "" && !strings.EqualFold(file.SHA256, sum):
		at.key("sha256").fail("is stale: the copy of %s has %s; if that copy is right, remove this key to have it filled in",
			shown, at.show(sum, "another hash"))
	}
	if err != nil {
		return strings.Repeat("0", 2*sha256.Size) // so that Parse does not also call the file unpinned
	}
	return sum
}

func (p *pinner) hash(name string, isList bool) (string, error) {
	file, err := p.blobs.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	if isList {
		var list bytes.Buffer
		if _, err := io.Copy(io.MultiWriter(hash, &list), io.LimitReader(file, document.MaxSize+1)); err != nil {
			return "", err
		}
		p.list = append([]byte{}, list.Bytes()...) // not nil, even if it is empty
	}
	_, err = io.Copy(hash, file)
	return hex.EncodeToString(hash.Sum(nil)), err
}

// checkList checks the copy of stepsFrom, and the pins in it. None can be added: the list is uploaded as it is.
func (p *pinner) checkList(s *Settings) ([]Step, error) {
	steps, err := s.ParseSteps(p.list)
	if err != nil {
		return nil, err
	}
	content := newSection(stepsFromSection, &p.problems)
	content.public = !s.IsProtected("stepsFrom")
	for i, step := range steps {
		for j, file := range step.Files {
			at := place{content, "steps"}.item(i).key("files").item(j)
			if _, isArtifact := file.Artifact(); file.SHA256 == "" && !isArtifact {
				p.warnings = append(p.warnings, fmt.Sprint(at.problem("is not pinned, since the list is uploaded as it is; write its sha256 there")))
			} else {
				p.verify(at, file)
			}
		}
	}
	return steps, p.problems.orNil()
}

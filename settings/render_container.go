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
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/settings/internal/document"
)

// Container is storage where each file is kept under its hash, so that no upload replaces what older settings pin.
type Container struct {
	URL string
	// Add takes a file that is to be uploaded, by its path in the container.
	Add func(path string, content io.Reader) error
}

// RenderFor is [Render], but it moves each file of the container that has a copy in options.Blobs
// to sha256/HASH/NAME. A file keeps its name and its content, so the move makes no step run again.
func RenderFor(container Container, sections Sections, options RenderOptions) (Rendered, error) {
	asJSON := options
	asJSON.Format = FormatJSON
	pinned, err := Render(sections, asJSON)
	if err != nil || options.Blobs == nil {
		return pinned, err
	}
	m := mover{container: container, blobs: options.Blobs}
	moved := pinned.rewritten(&m.problems, m.moveEntry)
	if len(m.problems) > 0 {
		return Rendered{}, m.problems
	}
	options.Blobs = nil // its layout is that of the former URLs
	rendered, err := Render(moved, options)
	rendered.Warnings = slices.DeleteFunc(pinned.Warnings, m.hasMended)
	return rendered, err
}

// mover points the entries of files at their places under their hashes.
type mover struct {
	container Container
	blobs     fs.FS
	problems  Problems
	// mended has the start of each warning about a file without a pin that the move has since given one.
	mended []string
}

func (m *mover) hasMended(warning string) bool {
	return slices.ContainsFunc(m.mended, func(start string) bool { return strings.HasPrefix(warning, start) })
}

func (m *mover) moveEntry(at place, n document.Node, t reflect.Type) document.Node {
	if strings.HasPrefix(at.path, "fileUris[") && m.hasCopy(n.Text) {
		at.fail("cannot be stored under its hash, since it has no place for one; use a step's files, or upload it yourself and leave out --blobs")
	}
	file, isFile := fileIn(n, t)
	if !isFile || !m.hasCopy(file.URI) {
		return n
	}
	sum, err := m.add(file.URI, at.path == "stepsFrom")
	if err != nil {
		at.fail("cannot store its copy: %v", withoutPath(err))
		return n
	}
	m.mended = append(m.mended, at.problem("is not pinned").String())
	uri := m.prefix() + hashedPath(sum, url.PathEscape(nameFromURL(file.URI)))
	others := slices.DeleteFunc(n.Members, func(member document.Member) bool {
		return strings.EqualFold(member.Key, "uri") || strings.EqualFold(member.Key, "sha256")
	})
	location := []document.Member{{Key: "uri", Value: textNode(uri)}, {Key: "sha256", Value: textNode(sum)}}
	return document.Node{Kind: document.Object, Members: append(location, others...)}
}

func hashedPath(sum, name string) string { return path.Join("sha256", sum, name) }

func (m *mover) prefix() string { return strings.TrimSuffix(m.container.URL, "/") + "/" }

// hasCopy reports whether a URL names a plain blob of the container, of which there is a copy.
func (m *mover) hasCopy(uri string) bool {
	inContainer := strings.HasPrefix(strings.ToLower(uri), strings.ToLower(m.prefix()))
	if !inContainer || strings.Contains(uri, "?") { // a query names a version, or signs the path
		return false
	}
	file, err := m.open(uri)
	return err == nil && file.Close() == nil
}

func (m *mover) open(uri string) (fs.File, error) {
	u, err := url.Parse(uri)
	if err != nil {
		return nil, err
	}
	return m.blobs.Open(strings.TrimPrefix(u.Path, "/"))
}

// add gives the container a file's copy, and returns its hash.
func (m *mover) add(uri string, isList bool) (sum string, err error) {
	file, err := m.open(uri)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, seekable := file.(io.ReadSeeker)
	if !seekable {
		return "", errors.New("it cannot be read twice")
	}
	if isList {
		content, err = m.moveList(file)
		if err != nil {
			return "", err
		}
	}
	hash := sha256.New()
	if _, err := io.Copy(hash, content); err != nil {
		return "", err
	}
	if _, err := content.Seek(0, io.SeekStart); err != nil {
		return "", err
	}
	sum = hex.EncodeToString(hash.Sum(nil))
	return sum, m.container.Add(hashedPath(sum, nameFromURL(uri)), content)
}

// moveList returns the content of stepsFrom as JSON, with its own files moved.
func (m *mover) moveList(file io.Reader) (io.ReadSeeker, error) {
	data, err := io.ReadAll(file)
	if err != nil {
		return nil, err
	}
	s := newSection(stepsFromSection, &m.problems)
	list, err := s.reader.Read(data)
	if err != nil {
		return nil, fmt.Errorf("it is no list: %w", err)
	}
	list = place{s, "steps"}.walk(s.withoutStepsKey(list), reflect.TypeFor[[]Step](), func(at place, n document.Node, t reflect.Type) document.Node {
		if n.IsScalar() && !keepsKind(n, t) {
			n = textNode(n.Text)
		}
		return m.moveEntry(at, n, t)
	})
	return bytes.NewReader(indented(list)), nil
}

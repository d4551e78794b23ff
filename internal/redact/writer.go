package redact

import (
	"bytes"
	"io"
	"slices"
)

// A SAS signature is recognised by its form, since a script may handle one that Afterboot never saw.
const (
	signatureKey = "sig="
	minSignature = 16
	maxSignature = 256
)

// Writer redacts a stream. It holds back only an ending that could still become a secret.
type Writer struct {
	needles *needles
	to      io.Writer
	stream  Stream
}

// Stream is all that a Writer knows, so that one in another process can go on from there. It holds secrets.
type Stream struct {
	Secrets []string
	Text    []byte // the end of what has come
	Hidden  []bool // for each byte of Text, whether it is part of a secret
	Decided int    // no secret that is still unfinished starts before this place in Text
	Written int    // how much of Text has been passed on
	Marked  bool   // the last thing passed on was a Mark, which covers hidden bytes that follow it
}

// Writer returns a Writer that passes clean text on to w.
func (r Redactor) Writer(w io.Writer) *Writer {
	writer := &Writer{to: w, stream: Stream{Secrets: r.secrets}}
	if r.all != nil {
		writer.needles = r.all()
	}
	return writer
}

// Resume returns a Writer that goes on where another was suspended.
func (s Stream) Resume(w io.Writer) *Writer {
	writer := New(s.Secrets...).Writer(w)
	writer.stream = s
	return writer
}

func (w *Writer) Write(p []byte) (int, error) {
	s := &w.stream
	s.Text = append(s.Text, p...)
	s.Hidden = append(s.Hidden, make([]bool, len(p))...)
	secret := w.hideSecrets(0)
	signature := w.hideSignatures()
	s.Decided = min(secret, signature, w.hideDumpRows())
	err := w.release(s.Decided)
	w.forget()
	return len(p), err
}

// Close writes what was held back. If the stream was cut off well into a secret, that part stays hidden.
// The underlying writer is left open.
func (w *Writer) Close() error {
	end := len(w.stream.Text)
	w.hide(w.hideSecrets(MinPart), end)
	return w.release(end)
}

// Suspend returns the stream for another Writer to resume, and starts a new one.
// The rest may be long in coming, so an ending that shares only a letter or two with a secret is written first.
func (w *Writer) Suspend() (Stream, error) {
	const byChance = 2
	secret := w.hideSecrets(byChance + 1)
	signature := w.hideSignatures()
	err := w.release(min(secret, signature, w.hideDumpRows()))
	suspended := w.stream
	w.stream = Stream{Secrets: suspended.Secrets}
	return suspended, err
}

// hideSecrets returns where the first unfinished secret starts of which at least begun bytes have come, or else the text's end.
func (w *Writer) hideSecrets(begun int) (unfinished int) {
	text := w.stream.Text
	unfinished = len(text)
	if w.needles == nil {
		return unfinished
	}
	search := search{needles: w.needles, decoder: decoder{text: text}}
	for at := w.needles.skip(text, w.stream.Decided); at < len(text); at = w.needles.skip(text, at+1) {
		m := search.from(at)
		w.hide(at, m.end)
		if m.unfinished && m.begun >= begun {
			unfinished = min(unfinished, at)
		}
	}
	return unfinished
}

// hideSignatures returns where an unfinished signature starts, or else the text's end.
func (w *Writer) hideSignatures() (unfinished int) {
	text := w.stream.Text
	unfinished = len(text)
	for start := max(0, w.stream.Decided-len(signatureKey)); ; {
		next := bytes.Index(text[start:], []byte(signatureKey))
		if next < 0 {
			return unfinished
		}
		start += next + len(signatureKey)
		end := start
		for end < len(text) && end-start < maxSignature && inSignature(text[end]) {
			end++
		}
		if end-start >= minSignature {
			w.hide(start, end)
		}
		if end == len(text) {
			unfinished = min(unfinished, start)
		}
	}
}

func inSignature(c byte) bool { return isAlphanumeric(c) || bytes.IndexByte([]byte("%+/=_-"), c) >= 0 }

func (w *Writer) hide(from, to int) {
	for i := from; i < to; i++ {
		w.stream.Hidden[i] = true
	}
}

// release passes the text on, up to a place.
func (w *Writer) release(end int) error {
	s := &w.stream
	if end <= s.Written {
		return nil
	}
	clean := make([]byte, 0, end-s.Written)
	for s.Written < end {
		hidden := s.Hidden[s.Written]
		length := slices.Index(s.Hidden[s.Written:end], !hidden)
		if length < 0 {
			length = end - s.Written
		}
		if !hidden {
			clean = append(clean, s.Text[s.Written:s.Written+length]...)
		} else if !s.Marked {
			clean = append(clean, Mark...)
		}
		s.Marked = hidden
		s.Written += length
	}
	if len(clean) == 0 {
		return nil
	}
	_, err := w.to.Write(clean)
	return err
}

// forget drops the text that is decided, but for as much as a search looks back.
func (w *Writer) forget() {
	s := &w.stream
	old := max(0, s.Decided-max(wrapWidth, traceLineWidth))
	s.Text = slices.Delete(s.Text, 0, old)
	s.Hidden = slices.Delete(s.Hidden, 0, old)
	s.Decided -= old
	s.Written -= old
}

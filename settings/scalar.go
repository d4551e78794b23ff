package settings

import (
	"bytes"
	"encoding"
	"errors"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sosodev/duration"
	"golang.org/x/text/encoding/unicode"

	"github.com/afterboot/afterboot/internal/lazy"
	"github.com/afterboot/afterboot/internal/text"
	"github.com/afterboot/afterboot/settings/internal/document"
)

// shorthand is a type that can be written as text. Its errors never quote that text.
type shorthand interface{ fromText(string) error }

func hasShorthand(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[shorthand]())
}

// isScalar reports whether a type is never written as a list or an object.
func isScalar(t reflect.Type) bool {
	switch kind := t.Kind(); {
	case hasShorthand(t):
		return kind != reflect.Struct || len(fieldsOf(t)) == 0
	case reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return true
	case kind == reflect.Map:
		return t.Key().Kind() != reflect.String // which setScalar refuses
	default:
		return kind != reflect.Struct && kind != reflect.Slice
	}
}

// isVerbatim reports whether a value is the text of a secret or a file. That may itself be JSON or base64, so it is never unwrapped.
func isVerbatim(n document.Node, t reflect.Type) bool {
	return (t == reflect.TypeFor[Secret]() && !namesVault(n)) || (t == reflect.TypeFor[WrittenFile]() && n.IsScalar())
}

func (p place) decodeScalar(n document.Node, v reflect.Value, l limits) (given bool) {
	isText := (v.Kind() == reflect.String && l.enum == nil) || isVerbatim(n, v.Type())
	switch {
	case p.namesLocalFile(n, v.Type()):
		p.rejectLocalFile()
	case v.Type() == reflect.TypeFor[When]() && (!n.IsScalar() || strings.ContainsAny(strings.TrimSpace(n.Text), " =.")):
		p.reject("must be %s; a condition goes in if", oneOf(l.enum))
	case !n.IsScalar() && isText:
		p.reject("must be text, not %s; in YAML, quote a value that starts with a bracket or holds a colon", n.Kind)
	case !n.IsScalar():
		p.reject("must be a single value, not %s", n.Kind)
	case n.Text == "", isBlank(n) && !isText:
		return false
	case strings.ContainsRune(n.Text, 0):
		p.reject("must not hold a NUL character")
	case l.isMode:
		mode, err := readMode(n)
		if err != nil {
			p.reject("%v", err)
		}
		v.SetString(mode)
	default:
		if err := setScalar(n.Text, v, l); err != nil {
			p.reject("%v", err)
		}
	}
	return true
}

func setScalar(text string, v reflect.Value, l limits) error {
	switch target := v.Addr().Interface().(type) {
	case shorthand:
		return target.fromText(text)
	case *time.Duration:
		return (*Duration)(target).fromText(text)
	case encoding.TextUnmarshaler:
		if target.UnmarshalText([]byte(text)) != nil { // its error may quote the value
			return fmt.Errorf("is not a valid %s", v.Type())
		}
		return nil
	}
	switch word := strings.TrimSpace(text); {
	case v.Kind() == reflect.String && l.enum == nil:
		v.SetString(text)
	case v.Kind() == reflect.String:
		i := slices.IndexFunc(l.enum, func(value string) bool { return strings.EqualFold(value, word) })
		if i < 0 && v.Type() == reflect.TypeFor[Shell]() { // which in other tools is a script, or its interpreter
			return fmt.Errorf("must be %s, and is only for Windows; a step's script goes in run", oneOf(l.enum))
		} else if i < 0 {
			return fmt.Errorf("must be %s", oneOf(l.enum))
		}
		v.SetString(l.enum[i])
	case v.Kind() == reflect.Bool:
		if !strings.EqualFold(word, "true") && !strings.EqualFold(word, "false") {
			return errors.New("must be true or false")
		}
		v.SetBool(strings.EqualFold(word, "true"))
	case v.CanInt() || v.CanUint():
		return setInteger(word, v, l)
	case v.CanFloat():
		number, err := strconv.ParseFloat(word, v.Type().Bits())
		if err != nil || !decimal.MatchString(word) {
			return errors.New("must be a number")
		}
		v.SetFloat(number)
	default:
		return fmt.Errorf("cannot be decoded into a %s", v.Type())
	}
	return nil
}

var decimal = lazy.Compile(`^[+-]?\d{1,40}(\.\d{1,40})?([eE][+-]?\d{1,3})?$`)

var hexCode = lazy.Compile(`^0[xX][0-9A-Fa-f]{1,8}$`)

// setInteger takes 3.0 and 1.7e+09 too, since Terraform passes every number through a float.
func setInteger(word string, v reflect.Value, l limits) error {
	wrong := errors.New("must be a whole number")
	if l.isCode {
		wrong = errors.New("must be a whole number from 0 to 255, or one of 32 bits on Windows")
	} else if l.ranged {
		wrong = fmt.Errorf("must be a whole number from %d to %d", l.low, l.high)
	}
	if isHex := l.isCode && hexCode.MatchString(word); !isHex && !decimal.MatchString(word) {
		return wrong
	}
	exact, ok := new(big.Rat).SetString(word)
	if !ok || !exact.IsInt() {
		return wrong
	}
	switch n := exact.Num(); {
	case l.ranged && (!n.IsInt64() || n.Int64() < l.low || n.Int64() > l.high):
		return wrong
	case v.CanInt() && n.IsInt64() && !v.OverflowInt(n.Int64()):
		v.SetInt(n.Int64())
	case v.CanUint() && n.IsUint64() && !v.OverflowUint(n.Uint64()):
		v.SetUint(n.Uint64())
	default:
		return errors.New("is out of range")
	}
	return nil
}

// iso8601 leaves out months and years, whose length varies. P5M is more likely a slip for PT5M.
var iso8601 = lazy.Compile(`^P(\d+W)?(\d+D)?(T([\d.]+H)?([\d.]+M)?([\d.]+S)?)?$`)

func (d *Duration) fromText(text string) error {
	text = strings.TrimSpace(text)
	seconds := math.NaN()
	if parsed, err := time.ParseDuration(text); err == nil {
		seconds = parsed.Seconds()
	} else if decimal.MatchString(text) {
		seconds, _ = strconv.ParseFloat(text, 64) // infinite if out of range
	} else if text = strings.ToUpper(text); iso8601.MatchString(text) && strings.ContainsAny(text, "WDHMS") {
		if p, err := duration.Parse(text); err == nil {
			seconds = (((p.Weeks*7+p.Days)*24+p.Hours)*60+p.Minutes)*60 + p.Seconds
		}
	}
	const year = 365 * 24 * 60 * 60
	switch {
	case math.IsNaN(seconds):
		return errors.New("must be a duration, such as 90s, 1h30m, PT90S or a number of seconds")
	case seconds < 0 || seconds > year:
		return errors.New("must be a duration from 0 to 365 days")
	}
	*d = Duration(math.Round(seconds * float64(time.Second)))
	return nil
}

const (
	maxEncodedScript = 256 << 10 // Custom Script's own limit
	maxScript        = 16 << 20
)

func (s *Script) fromText(encoded string) error {
	if len(encoded) > maxEncodedScript {
		return fmt.Errorf("is longer than %d bytes; gzip it before base64, or download it with fileUris", maxEncodedScript)
	}
	data, ok := text.FromBase64(encoded)
	if !ok {
		return errors.New("must be base64; for plain text use commandToExecute, or steps")
	}
	data, err := document.Decompress(data, maxScript)
	if err != nil {
		return err
	}
	if len(data) == 0 {
		return errors.New("is empty once decompressed")
	}
	*s = data
	return nil
}

func (s *Secret) fromText(text string) error { //nolint:unparam // the signature is shorthand's
	s.Text = text
	return nil
}

func (f *File) fromText(text string) error { return setShorthand(&f.URI, text, "a URL") }

// setShorthand fills the one key that an object may be shortened to.
func setShorthand(key *string, text, what string) error {
	if hint := depthHint(text); hint != "" {
		return fmt.Errorf("must be %s or an object%s", what, hint)
	}
	*key = text
	return nil
}

// fromPowerShell decodes a script that is in UTF-16 without a byte order mark, which is what
// PowerShell's usual way to base64, Encoding.Unicode.GetBytes, makes. Any other script is returned as it is.
func (s Script) fromPowerShell() Script {
	var order unicode.Endianness
	switch {
	case len(s) < 4:
		return s
	case isWideASCII(s[0], s[1]) && isWideASCII(s[2], s[3]):
		order = unicode.LittleEndian
	case isWideASCII(s[1], s[0]) && isWideASCII(s[3], s[2]):
		order = unicode.BigEndian
	default:
		return s
	}
	decoded, err := unicode.UTF16(order, unicode.IgnoreBOM).NewDecoder().Bytes(s)
	if err != nil || bytes.IndexByte(decoded, 0) >= 0 { // it is not text after all
		return s
	}
	return decoded
}

func isWideASCII(low, high byte) bool {
	isPrintable := ' ' <= low && low <= '~'
	return high == 0 && (isPrintable || low == '\t' || low == '\r' || low == '\n')
}

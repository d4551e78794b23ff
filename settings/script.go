package settings

import (
	"bytes"

	"golang.org/x/text/encoding/unicode"
)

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

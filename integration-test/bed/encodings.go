//go:build integration

package bed

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strings"
)

// InAnyEncoding reports whether data holds the secret: as it is, in UTF-16, in hexadecimal, or within a longer text in base64.
func (c Canaries) InAnyEncoding(data []byte) bool {
	hexadecimal := hex.EncodeToString([]byte(c.Secret))
	forms := []string{c.Secret, strings.Join(strings.Split(c.Secret, ""), "\x00"), hexadecimal, strings.ToUpper(hexadecimal)}
	for skipped := range 3 { // base64 takes three bytes at a time, and the secret may start at any of them
		rest := c.Secret[skipped:]
		whole := []byte(rest[:len(rest)/3*3])
		forms = append(forms, base64.StdEncoding.EncodeToString(whole), base64.URLEncoding.EncodeToString(whole))
	}
	unwrapped := bytes.ReplaceAll(data, []byte("\n"), nil)
	return slices.ContainsFunc(forms, func(form string) bool { return bytes.Contains(unwrapped, []byte(form)) })
}

package fleet

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"unicode"
	"unicode/utf16"
)

// WriteJSON writes the view as one line. To indent a large fleet's would take as much memory again.
func (v View) WriteJSON(out io.Writer) error {
	encoder := json.NewEncoder(escaper{bufio.NewWriter(out)})
	encoder.SetEscapeHTML(false)
	return encoder.Encode(v)
}

// escaper takes whole JSON, and escapes all that could steer a terminal. encoding/json lets some of it pass.
type escaper struct{ out *bufio.Writer }

func (e escaper) Write(text []byte) (int, error) {
	for _, r := range string(text) {
		if unicode.IsGraphic(r) || r == '\n' {
			_, _ = e.out.WriteRune(r) // Flush has the error
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(e.out, `\u%04x`, unit)
		}
	}
	return len(text), e.out.Flush()
}

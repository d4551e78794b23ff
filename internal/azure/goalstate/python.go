package goalstate

import (
	"bytes"
	"encoding/json"
	"math"
	"strconv"
	"strings"
)

// throughPython returns the values that JSON has once the agent has loaded and dumped it: of a
// repeated key only the last is left, and numbers are respelled. That matters because settings
// keep a number's text. Null gives nothing.
func throughPython(text []byte) ([]byte, error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil || value == nil {
		return nil, err
	}
	return json.Marshal(respell(value))
}

func respell(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			value[key] = respell(member)
		}
	case []any:
		for i, item := range value {
			value[i] = respell(item)
		}
	case json.Number:
		return json.Number(pythonNumber(value.String()))
	}
	return value
}

// pythonNumber spells a JSON number as Python's repr does. One too large for a float comes out as
// no number at all, there as here.
func pythonNumber(text string) string {
	if text == "-0" {
		return "0"
	}
	if !strings.ContainsAny(text, ".eE") {
		return text // an integer, of any size
	}
	number, _ := strconv.ParseFloat(text, 64) // infinite if out of range
	if size := math.Abs(number); size != 0 && (size < 1e-4 || size >= 1e16) {
		return strconv.FormatFloat(number, 'e', -1, 64)
	}
	text = strconv.FormatFloat(number, 'f', -1, 64)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text
}

package wait

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/afterboot/afterboot/internal/text"
)

// Result says whether the step may succeed.
type Result string

// The values of Result.
const (
	Success Result = "success"
	Failure Result = "failure"
)

// Answer is what ends a wait.
type Answer struct {
	Result  Result `json:"result"`
	Message string `json:"message,omitempty"`
}

const (
	maxReply   = 64 << 10 // bytes
	maxMessage = 1000     // characters
)

// reply is an answer as it comes over the network, where it may say whom it is meant for.
type reply struct {
	Answer
	WaitID string `json:"waitId"`
	VMID   string `json:"vmId"`
}

// These errors, like all that judge a reply, never quote it: it could hold anything.
var (
	errTooLarge  = fmt.Errorf("it is larger than %d KiB", maxReply>>10)
	errNotJSON   = errors.New("it is not a JSON object whose result, message, waitId and vmId are text")
	errNoResult  = fmt.Errorf("its result is neither %q nor %q", Success, Failure)
	errNoWaitID  = errors.New("it has no waitId")
	errOtherWait = errors.New("its waitId is another wait's")
	errOtherVM   = errors.New("its vmId is another VM's")
)

func parseReply(body []byte) (reply, error) {
	if len(body) > maxReply {
		return reply{}, errTooLarge
	}
	var r reply
	// PowerShell writes files with a BOM, or in UTF-16.
	if body, err := text.ToUTF8(body); err != nil || json.Unmarshal(body, &r) != nil {
		return reply{}, errNotJSON
	}
	r.Result = Result(strings.ToLower(string(r.Result)))
	if r.Result != Success && r.Result != Failure {
		return reply{}, errNoResult
	}
	return r, nil
}

// isFor returns an error if the reply names another wait or another VM.
func (r reply) isFor(waitID, vmID string) error {
	switch {
	case r.VMID != "" && !strings.EqualFold(r.VMID, vmID):
		return errOtherVM
	case r.WaitID != "" && !strings.EqualFold(r.WaitID, waitID):
		return errOtherWait
	}
	return nil
}

// printable returns a message as one line of bounded length that is safe to show on a terminal.
func printable(message string) string {
	words := strings.FieldsFunc(message, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	line := []rune(strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return unicode.ReplacementChar
		}
		return r
	}, strings.Join(words, " ")))
	if len(line) > maxMessage {
		return string(line[:maxMessage]) + "..."
	}
	return string(line)
}

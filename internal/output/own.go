package output

import "io"

// Say adds Afterboot's own words to a step's output. In a log they are redacted only as redact.Redactor.OwnWords does,
// so whatever they quote must be clean already.
func Say(to io.Writer, text string) error {
	if log, isLog := to.(*writer); isLog {
		to = log.capped
		text = log.redactor.OwnWords(text)
	}
	_, err := io.WriteString(to, text)
	return err
}

package failure

import "strings"

// Quote is text that Afterboot did not write, such as a server's answer or a tool's output. Any secret may be in it.
type Quote string

const quoteEnd = "\x00"

func quotesIn(args []any) string {
	var quotes strings.Builder
	for _, arg := range args {
		switch arg := arg.(type) {
		case *Error:
			quotes.WriteString(arg.Quotes)
		case Quote:
			quotes.WriteString(string(arg) + quoteEnd)
		case error:
			quotes.WriteString(arg.Error() + quoteEnd)
		}
	}
	return quotes.String()
}

// Redactor takes secrets out of text, as redact.Redactor does.
type Redactor interface {
	Quote(text string) string
	OwnWords(text string) string
}

// Redacted returns a copy without secrets, in which Afterboot's own words are whole. The failure may be nil.
func (e *Error) Redacted(r Redactor) *Error {
	if e == nil {
		return nil
	}
	var replacements []string
	for quote := range strings.SplitSeq(e.Quotes, quoteEnd) {
		if clean := r.Quote(quote); clean != quote {
			replacements = append(replacements, quote, clean)
		}
	}
	clean := *e
	clean.Cause = r.OwnWords(strings.NewReplacer(replacements...).Replace(e.Cause))
	clean.Advice = r.OwnWords(e.Advice)
	clean.Quotes = ""
	return &clean
}

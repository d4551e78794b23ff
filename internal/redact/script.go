package redact

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/afterboot/afterboot/internal/lazy"
)

// shellWord is what a person meant as one word: it ends at white space that is neither quoted nor escaped.
const shellWord = `((?:'[^']*'|"(?:[^"\\]|\\.)*"|\\.|\S)+)`

// curlUser is what comes before USER:PASSWORD.
const curlUser = `\bcurl\b[^\n]*?\s(?:-[a-zA-Z]*[uU]|--user|--proxy-user)[ =]*`

var (
	// nameAndValue finds where a value follows a name: NAME=, "name": or --name and a space.
	nameAndValue = lazy.Compile(`(?:^|\s)(--?\w[\w.-]*)[ \t]+|([\w.-]+)["'\]]*[ \t]*[=:][ \t]*`)
	firstWord    = lazy.Compile(`^` + shellWord)
	// sentence is what follows the colon in a message such as "token: not found".
	sentence = lazy.Compile(`^[A-Za-z][a-z]* [a-z]`)
	// defaulted is ${NAME:-default}.
	defaulted = lazy.Compile(`\$\{(\w+):?[-=]([^}\n]+)\}`)

	// placesOfPasswords are where common tools take a password that no name announces.
	placesOfPasswords = []lazy.Regexp{
		lazy.Compile(curlUser + `[^\s:'"]+:` + shellWord),
		lazy.Compile(curlUser + `(?:'[^:'\n]*:([^'\n]+)'|"[^:"\n]*:([^"\n]+)")`),
		lazy.Compile(`\b(?:login|sshpass|mysql\w*|mariadb|mongo\w*)\b[^\n;|&]*?\s-p[ \t]*` + shellWord),
		lazy.Compile(`\b(?:sqlcmd\b[^\n;|&]*?\s-P|redis-cli\b[^\n;|&]*?\s-a)[ \t]*` + shellWord),
		lazy.Compile(`[\w.-]+:([^\s'"]+)['"]?\s*\|\s*(?:sudo\s+)?chpasswd`),
		lazy.Compile(`\b(?:echo|printf)[ \t]+(?:-n[ \t]+|['"]?%s(?:\\n)?['"]?[ \t]+)?` + shellWord + `\s*\|[^\n;|]*(?:-stdin|--with-token)`),
		lazy.Compile(`(?i)\bConvertTo-SecureString[ \t]+(?:-(?:String|AsPlainText|Force)[ \t]+)*` + shellWord),
		lazy.Compile(`(?i)` + shellWord + `[ \t]*\|[ \t]*ConvertTo-SecureString\b`),
		lazy.Compile(`(?i)\bnet(?:\.exe)?[ \t]+user[ \t]+\S+[ \t]+([^\s/*]\S*)`),
		lazy.Compile(`(?i)authorization\W+(?:Bearer|Basic)[ \t]+([^\s'"]+)`),
		lazy.Compile(`\b(?:Bearer|Basic)[ \t]+([^\s'"]{16,})`),
		lazy.Compile(`://[^\s/:@]*:([^\s/]+)@`),
	}

	credentialName = lazy.Compile(`(?i)passw|passphrase|secret|token|credential|(?:pass|pwd|key|auth|signature)\d*$|(?:^|[_.-])(?:pw|psk|pin|pat|sas|sig)\d*$`)
	// aboutCredential is a name such as --password-file, whose value only leads to one.
	aboutCredential = lazy.Compile(`(?i)(?:file|path|dir|url|uri|name|stdin|type|ttl|length|authentication)$`)
	notAValue       = lazy.Compile(`(?i)^(?:true|false|yes|off|none|null|bearer|basic)$`)

	// expansion is a value that the shell fills in.
	expansion = lazy.Compile("^\"?(?:\\$[({]|`|\\$\\w+\"?(?:$|[\\s;)/\"']))")
	variable  = lazy.Compile(`\$\{\w+\}|\$[A-Z_][A-Z0-9_]*\b`)
	// quotedStart is a word that its quotes keep whole, before any punctuation.
	quotedStart = lazy.Compile("^(?:'([^']*)'|\"([^\"$`]*)\")(?:$|[,;)}\\]&|])")
	// breaks are where a shell cuts a word that lacks its quotes, or puts something else in.
	breaks = lazy.Compile("\\$[\\d$!#?*@-]|[\\s&;|<>()`$'\"\\\\]")

	rootedPath = lazy.Compile(`^(?:\.{1,2}|~|/(?:bin|boot|dev|etc|home|lib|lib64|media|mnt|opt|proc|root|run|sbin|srv|sys|tmp|usr|var))/`)
	fileName   = lazy.Compile(`\.(?:sh|py|ps1|deb|rpm|run|tar|t?gz|xz|zip|json|ya?ml|conf|service|log|txt|pem|crt)$`)
	// looksGenerated finds what passwords have and paths seldom do.
	looksGenerated = lazy.Compile(`[!#%&*+^]|\d[A-Z]`)
	// wholeWord is a word that = and , do not divide, as it is in quotes.
	wholeWord = lazy.Compile(`'([^\s'"]+)'|"([^\s'"]+)"`)
	urlUser   = lazy.Compile(`://([^\s/:@]+)[^\s/]*@`)
	// nameSegment is a part of a name such as python3-pip, sha256sum or x86_64.
	nameSegment = lazy.Compile(`^[a-z]*\d*[a-z]*$`)
)

const (
	minValue    = 3   // a shorter value or piece would be found in any text
	maxValue    = 256 // of a named value; the rest of a longer one is a long word
	minLongWord = 10  // from here on, a word that mixes letters and digits may be a credential
	maxName     = 24  // beyond this, even words and numbers joined by hyphens may be one
)

// CredentialsIn returns the words of a script that could be credentials, and the pieces that a shell makes of them.
// The script may be in any language, and need not be valid: a password without its quotes is the usual mistake.
func CredentialsIn(script string) []string {
	script = withDefaults(strings.ReplaceAll(script, "\\\n", " "))
	words := slices.Concat(namedValues(script), placedValues(script), longWords(script))
	slices.Sort(words)
	var found []string
	for _, word := range slices.Compact(words) {
		found = append(found, outcomes(word)...)
	}
	slices.Sort(found)
	return slices.DeleteFunc(slices.Compact(found), func(text string) bool { return !mayBeValue(text) })
}

// withDefaults puts each default in the place of its expansion, and adds a line that assigns it to its variable.
func withDefaults(script string) string {
	lines := []string{defaulted().ReplaceAllString(script, "$2")}
	for _, groups := range defaulted().FindAllStringSubmatch(script, -1) {
		lines = append(lines, groups[1]+"="+groups[2])
	}
	return strings.Join(lines, "\n")
}

// IsCredential reports whether a variable's or an option's name says that its value is one.
func IsCredential(name, value string) bool {
	return namesCredential(name) && mayBeValue(value)
}

func namesCredential(name string) bool {
	return credentialName.MatchString(name) && !aboutCredential.MatchString(name)
}

func mayBeValue(text string) bool {
	return len(text) >= minValue && !notAValue.MatchString(text) && !rootedPath.MatchString(text)
}

// namedValues returns the values of options and variables whose names speak of a credential.
func namedValues(script string) []string {
	var values []string
	for rest := script; ; {
		at := nameAndValue().FindStringSubmatchIndex(rest)
		if at == nil {
			return values
		}
		name := string(nameAndValue().ExpandString(nil, "$1$2", rest, at))
		endsInColon := strings.HasSuffix(rest[:at[1]], ": ")
		rest = rest[at[1]:]
		if !namesCredential(name) || (endsInColon && sentence.MatchString(rest)) {
			continue
		}
		value := firstWord().FindString(rest[:min(len(rest), maxValue)])
		isNextOption := strings.HasPrefix(name, "-") && strings.HasPrefix(value, "--")
		if !isNextOption && isLiteral(value) {
			values = append(values, value)
		}
	}
}

func placedValues(script string) []string {
	var values []string
	for _, place := range placesOfPasswords {
		for _, groups := range place().FindAllStringSubmatch(script, -1) {
			if value := strings.Join(groups[1:], ""); isLiteral(value) {
				values = append(values, value)
			}
		}
	}
	return values
}

func isLiteral(value string) bool {
	return !expansion.MatchString(value) && !strings.Contains(value, "://")
}

// longWords returns the long words that mix letters and digits. Of a URL only the user and the query count.
func longWords(script string) []string {
	script = variable().ReplaceAllString(script, " ")
	words := strings.FieldsFunc(script, func(r rune) bool { return strings.ContainsRune(" \t\r\n'\"=,", r) })
	for _, groups := range slices.Concat(wholeWord().FindAllStringSubmatch(script, -1), urlUser().FindAllStringSubmatch(script, -1)) {
		words = append(words, strings.Join(groups[1:], ""))
	}
	return slices.DeleteFunc(words, func(word string) bool { return !isLongWord(word) })
}

func isLongWord(word string) bool {
	isPayload := !utf8.ValidString(word) // as in a self-extracting installer
	if len(word) < minLongWord || isPayload {
		return false
	}
	isMixed := strings.ContainsAny(word, "0123456789") && strings.ToLower(word) != strings.ToUpper(word)
	return isMixed && !isPathOrURL(word) && !isName(word)
}

func isPathOrURL(word string) bool {
	if rootedPath.MatchString(word) || strings.Contains(word, "://") || fileName.MatchString(strings.TrimRight(word, ";)")) {
		return true
	}
	if !strings.Contains(word, "/") {
		return false
	}
	// Keys and passwords have slashes too, but with capitals.
	hasCapitals := strings.ToLower(word) != word
	return !hasCapitals || (strings.Contains(word, ".") && !looksGenerated.MatchString(word))
}

// isName reports whether a word reads as the name of a package or a program: short lower-case words and numbers.
func isName(word string) bool {
	if len(word) > maxName || credentialName.MatchString(word) {
		return false
	}
	joins := func(r rune) bool { return strings.ContainsRune("-_.:;,=|()[]{}<>", r) }
	for _, segment := range strings.FieldsFunc(word, joins) {
		if len(segment) >= minLongWord || !nameSegment.MatchString(segment) {
			return false
		}
	}
	return true
}

// unquoted returns a word as a program gets it, if the shell finds nothing else in it.
func unquoted(word string) string {
	var plain strings.Builder
	var quote byte
	for i := 0; i < len(word); i++ {
		c := word[i]
		switch {
		case c == '\\' && quote != '\'' && i+1 < len(word):
			i++
			plain.WriteByte(word[i])
		case quote == 0 && (c == '\'' || c == '"'):
			quote = c
		case c == quote:
			quote = 0
		default:
			plain.WriteByte(c)
		}
	}
	return plain.String()
}

// outcomes returns a word as it was meant, and the pieces that are left wherever a shell cuts it.
func outcomes(word string) []string {
	if inner := quotedStart().FindStringSubmatch(word); inner != nil {
		return []string{inner[1] + inner[2]}
	}
	word = strings.TrimRight(word, ";")
	return append(breaks().Split(word, -1), unquoted(word))
}

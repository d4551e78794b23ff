//go:build linux

package simulator

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/step/wait"
	"github.com/afterboot/afterboot/status"
)

const sampleAnswer = `'{"result": "success"}'`

var polled = regexp.MustCompile(`an answer at (http\S+)`)

// attend shows each wait's notification, and then says how to answer it, or answers it.
func (s *simulation) attend(ctx context.Context, l *list) {
	current := l.latest().Status
	for _, sub := range current.Substatus {
		doing := report.FirstLine(sub.Message)
		waiting := sub.State == status.Transitioning && strings.Contains(doing, "`afterboot signal ")
		// A quick receiver can end a wait between two looks, so every change counts.
		if !waiting && doing == l.summaries[sub.Name] {
			continue
		}
		l.summaries[sub.Name] = doing
		id, notification := l.latestWait(sub.Name)
		if notification != nil && !l.shown[id] {
			l.shown[id] = true
			body, _ := json.MarshalIndent(notification, "", "  ") // it was read from JSON
			s.story.quote("notify", "the notification of "+s.story.speaker(l.name, sub.Name)+" is", string(body))
		}
		// The receiver gets its chance first.
		opening := strings.Contains(doing, ": notifying ") || strings.Contains(doing, "its poll URL")
		if !waiting || l.attended[id] || opening && !obstacle.MatchString(current.Message) {
			continue
		}
		l.attended[id] = true
		if s.config.Answer != "" {
			s.answer(ctx, l, sub.Name)
		} else {
			s.explainWait(l, sub.Name, id, doing, notification)
		}
	}
}

// latestWait leaves it to the handler to report a checkpoint that cannot be read.
func (l *list) latestWait(step string) (id string, notification *wait.Notification) {
	if store, err := l.openCheckpoint(); err == nil {
		id, notification, _ = wait.Book{Store: store}.Latest(step)
	}
	return id, notification
}

// signalArguments answer one of the list's waits with success.
func (l *list) signalArguments(step string) []string {
	if l.name == listname.Default {
		return []string{"signal", step}
	}
	return []string{"signal", step, "--name", string(l.name)}
}

func (s *simulation) answer(ctx context.Context, l *list, step string) {
	args := l.signalArguments(step)
	if s.config.Answer == wait.Failure {
		args = append(args, "--fail", "the simulator was given --answer failure")
	}
	s.story.tell("answer", fmt.Sprintf("signals %s to %s", s.config.Answer, s.story.speaker(l.name, step)))
	if said, err := s.machine.Command(ctx, s.machine.Path(installedProgram), args...).CombinedOutput(); err != nil && ctx.Err() == nil {
		s.story.tell("answer", fmt.Sprintf("the signal was not taken (%v): %s", err, strings.TrimSpace(string(said))))
	}
}

func (s *simulation) explainWait(l *list, step, waitID, doing string, notification *wait.Notification) {
	signal := strings.Join(l.signalArguments(step), " ")
	ways := []string{fmt.Sprintf("AFTERBOOT_ROOT=%s %s %s", quoted(s.machine.Root), quoted(s.machine.Path(installedProgram)), signal)}
	if notification != nil && notification.Data.CallbackURL != "" {
		data, certificate := notification.Data, s.machine.Path("sim", "callback-"+string(l.name)+".pem")
		if err := os.WriteFile(certificate, []byte(data.CallbackCertificate), 0o644); err == nil {
			ways = append(ways, fmt.Sprintf("curl --cacert %s -H 'Authorization: Bearer %s' -d %s %s",
				quoted(certificate), data.CallbackToken, sampleAnswer, quoted(data.CallbackURL)))
		}
	}
	if found := polled.FindStringSubmatch(doing); found != nil {
		ways = append(ways, s.howToPublish(found[1], waitID))
	}
	s.story.quote("answer", "to answer "+s.story.speaker(l.name, step)+", run one of these in another terminal, or start again with --answer", strings.Join(ways, "\n"))
}

func (s *simulation) howToPublish(rawURL, waitID string) string {
	answer := fmt.Sprintf(`'{"result": "success", "waitId": %q}'`, waitID)
	u, err := url.Parse(rawURL)
	switch {
	case err != nil || !s.config.servesBlobsAt(u):
		return fmt.Sprintf("# or have %s serve %s", rawURL, answer)
	case s.config.Blobs == "":
		return "# with --blobs, a file could answer for " + rawURL
	}
	file := filepath.Join(s.config.Blobs, u.Path)
	if absolute, err := filepath.Abs(file); err == nil {
		file = absolute
	}
	return fmt.Sprintf("mkdir -p %s && echo %s >%s", quoted(filepath.Dir(file)), answer, quoted(file))
}

// quoted returns text as one word for a shell.
func quoted(text string) string {
	word, _ := syntax.Quote(text, syntax.LangBash) // it fails only for a NUL, which no path or URL has
	return word
}

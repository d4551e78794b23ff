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

	"github.com/afterboot/afterboot/internal/sim"
	"github.com/afterboot/afterboot/internal/step/wait"
	"github.com/afterboot/afterboot/status"
)

const sampleAnswer = `'{"result": "success"}'`

var (
	polled    = regexp.MustCompile(`an answer at (http\S+)`)
	plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)
)

// waits shows each wait's notification, and then says how to answer it, or answers it.
type waits struct {
	machine *sim.Machine
	config  Config
	story   *narrator

	summaries       map[string]string // by step, as last seen
	shown, attended map[string]bool   // by waitId
}

func newWaits(machine *sim.Machine, config Config, story *narrator) *waits {
	return &waits{
		machine: machine, config: config, story: story,
		summaries: map[string]string{}, shown: map[string]bool{}, attended: map[string]bool{},
	}
}

func (w *waits) attend(ctx context.Context, s status.Status) {
	for _, sub := range s.Substatus {
		doing := summary(sub)
		waiting := sub.State == status.Transitioning && strings.Contains(doing, "`afterboot signal ")
		// A quick receiver can end a wait between two looks, so every change counts.
		if !waiting && doing == w.summaries[sub.Name] {
			continue
		}
		w.summaries[sub.Name] = doing
		id, notification := w.latest(sub.Name)
		if notification != nil && !w.shown[id] {
			w.shown[id] = true
			body, _ := json.MarshalIndent(notification, "", "  ") // it was read from JSON
			w.story.quote("notify", "the notification of "+sub.Name+" is", string(body))
		}
		// The receiver gets its chance first.
		opening := strings.Contains(doing, ": notifying ") || strings.Contains(doing, "its poll URL")
		if !waiting || w.attended[id] || opening && !obstacle.MatchString(s.Message) {
			continue
		}
		w.attended[id] = true
		if w.config.Answer != "" {
			w.answer(ctx, sub.Name)
		} else {
			w.explain(sub.Name, id, doing, notification)
		}
	}
}

// latest leaves it to the handler to report a checkpoint that cannot be read.
func (w *waits) latest(step string) (id string, notification *wait.Notification) {
	if store, err := openCheckpoint(w.machine); err == nil {
		id, notification, _ = wait.Book{Store: store}.Latest(step)
	}
	return id, notification
}

func (w *waits) program() string { return w.machine.Path("usr/local/bin/afterboot") }

func (w *waits) answer(ctx context.Context, step string) {
	args := []string{"signal", step}
	if w.config.Answer == wait.Failure {
		args = append(args, "--fail", "the simulator was given --answer failure")
	}
	w.story.tell("answer", fmt.Sprintf("signals %s to %s", w.config.Answer, step))
	if said, err := w.machine.Command(ctx, w.program(), args...).CombinedOutput(); err != nil && ctx.Err() == nil {
		w.story.tell("answer", fmt.Sprintf("the signal was not taken (%v): %s", err, strings.TrimSpace(string(said))))
	}
}

func (w *waits) explain(step, waitID, doing string, notification *wait.Notification) {
	ways := []string{fmt.Sprintf("AFTERBOOT_ROOT=%s %s signal %s", quoted(w.machine.Root), quoted(w.program()), step)}
	if notification != nil && notification.Data.CallbackURL != "" {
		data, certificate := notification.Data, w.machine.Path("sim/callback.pem")
		if err := os.WriteFile(certificate, []byte(data.CallbackCertificate), 0o644); err == nil {
			ways = append(ways, fmt.Sprintf("curl --cacert %s -H 'Authorization: Bearer %s' -d %s %s",
				quoted(certificate), data.CallbackToken, sampleAnswer, quoted(data.CallbackURL)))
		}
	}
	if found := polled.FindStringSubmatch(doing); found != nil {
		ways = append(ways, w.howToPublish(found[1], waitID))
	}
	w.story.quote("answer", "to answer "+step+", run one of these in another terminal, or start again with --answer", strings.Join(ways, "\n"))
}

func (w *waits) howToPublish(rawURL, waitID string) string {
	answer := fmt.Sprintf(`'{"result": "success", "waitId": %q}'`, waitID)
	u, err := url.Parse(rawURL)
	switch {
	case err != nil || !w.config.servesBlobsAt(u):
		return fmt.Sprintf("# or have %s serve %s", rawURL, answer)
	case w.config.Blobs == "":
		return "# with --blobs, a file could answer for " + rawURL
	}
	file := filepath.Join(w.config.Blobs, u.Path)
	if absolute, err := filepath.Abs(file); err == nil {
		file = absolute
	}
	return fmt.Sprintf("mkdir -p %s && echo %s >%s", quoted(filepath.Dir(file)), answer, quoted(file))
}

// quoted returns text as one word for a shell.
func quoted(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

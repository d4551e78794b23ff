package runner

import (
	"context"
	"net/url"
	"slices"

	"github.com/afterboot/afterboot/internal/redact"
	"github.com/afterboot/afterboot/internal/text"
	"github.com/afterboot/afterboot/settings"
)

// hidden knows every secret of the job so far, since one step can print what another was given.
func (p *pass) hidden() redact.Redactor { return p.secrets.Load().With(p.vault.Known()...) }

// recallSecrets reads secrets only to redact them. Any may be lying where a step prints it, so each is tried
// once in a pass. Those that steps have been given are likelier to be, and are tried before later steps too.
func (p *pass) recallSecrets(ctx context.Context) {
	first := !p.recalled
	p.recalled = true
	p.vault.Recall(ctx, func(name string) bool {
		return first || slices.ContainsFunc(p.steps, func(s settings.Step) bool {
			record := p.world.Records[s.Name]
			return slices.Contains(s.Secrets, name) && (record.Serial > 0 || record.Done != nil)
		})
	})
}

// learnSecrets adds the steps' credentials to those that are hidden. They go to the vault, where a wait looks too.
func (p *pass) learnSecrets(steps []settings.Step) {
	p.vault.Add(p.credentials(steps)...)
	var names []string
	for _, step := range steps {
		names = append(names, step.Name)
	}
	p.secrets.Store(new(p.secrets.Load().Sparing(names...)))
}

func (j job) redactor(steps []settings.Step) redact.Redactor {
	return redact.New(j.credentials(steps)...)
}

// credentials are those that the settings hold outside their secrets key.
func (j job) credentials(steps []settings.Step) []string {
	s := j.settings
	secrets := []string{s.StorageAccountKey}
	for _, registry := range s.Registries {
		secrets = append(secrets, registry.Password)
	}
	for _, raw := range j.urls(steps) {
		if u, err := url.Parse(raw); err == nil {
			password, _ := u.User.Password()
			secrets = append(secrets, password, u.Query().Get("sig"))
		}
	}
	if slices.ContainsFunc([]string{"steps", "stepsFrom", "commandToExecute", "script"}, s.IsProtected) {
		for _, step := range steps {
			secrets = append(secrets, credentialsOfProtected(step)...)
		}
	}
	return secrets
}

// urls are those that may hold a password or a SAS.
func (j job) urls(steps []settings.Step) []string {
	urls := []string{j.settings.Proxy, j.settings.OutputURI}
	for _, name := range []string{"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"} {
		urls = append(urls, j.env.Get(name))
	}
	if j.settings.StepsFrom != nil {
		urls = append(urls, j.settings.StepsFrom.URI)
	}
	for _, step := range steps {
		for _, file := range step.Files {
			urls = append(urls, file.URI)
		}
	}
	return urls
}

// credentialsOfProtected returns what may be the reason why a step is in the protected settings.
func credentialsOfProtected(step settings.Step) []string {
	var secrets []string
	for _, script := range []string{step.Run, step.Check, step.Verify} {
		secrets = append(secrets, redact.CredentialsIn(string(text.Unix([]byte(script))))...)
	}
	for name, value := range step.Env {
		if len(value) >= redact.MinPart || redact.IsCredential(name, value) {
			secrets = append(secrets, value)
		}
	}
	return secrets
}

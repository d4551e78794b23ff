package job

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/afterboot/afterboot/internal/activity"
	"github.com/afterboot/afterboot/internal/azure/vault"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/origin"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/internal/step/command"
	"github.com/afterboot/afterboot/settings"
)

// This file keeps a step's undo for when its settings have gone, and opens it then.

// keepsake is all that an undo needs of those settings. The way onto the network is that of the settings in force.
type keepsake struct {
	confidential
	// Locked has the confidential part, if that holds a secret. Only what is safe to leave out of it is then set above.
	Locked *origin.Locked `json:"locked,omitempty"`

	SecretNames []string `json:"secretNames,omitempty"`
	// Vaults has the URLs of those that are in Key Vault.
	Vaults       map[string]string  `json:"vaults,omitempty"`
	Identity     *settings.Identity `json:"identity,omitempty"`
	User         string             `json:"user,omitempty"`
	Shell        settings.Shell     `json:"shell,omitempty"`
	WorkDir      string             `json:"workDir,omitempty"`
	SkipDos2Unix bool               `json:"skipDos2Unix,omitempty"`
	// Protected says that the step was in the protected settings.
	Protected bool `json:"protected,omitempty"`
}

type confidential struct {
	Script  string            `json:"script,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	Secrets map[string]string `json:"secrets,omitempty"`
}

// keepsakePhrase keeps a keepsake from being taken for anything else that the VM's key has encrypted.
const keepsakePhrase = "undo"

func (j *Job) origins() origin.Origins { return origin.Origins{Machine: j.Machine, Place: j.Place} }

// Keepsake returns what a record is to keep of a step's undo. The variables and the folder in lastRun, if that is set, stay.
func (j *Job) Keepsake(req request.Request, s plan.Step, lastRun *plan.Keepsake) (kept plan.Keepsake, err error) {
	k := keepsake{
		confidential: confidential{Script: s.Undo, Env: j.filledVariables(s), Secrets: map[string]string{}},
		SecretNames:  s.Secrets, Vaults: map[string]string{}, Identity: j.Settings.ManagedIdentity,
		User: s.User, Shell: s.Shell, WorkDir: j.Settings.WorkDir, SkipDos2Unix: j.Settings.SkipDos2Unix, Protected: j.hasProtectedSteps(),
	}
	for _, name := range s.Secrets {
		if secret := j.Settings.Secrets[name]; secret.KeyVault != "" {
			k.Vaults[name] = secret.KeyVault
		} else {
			k.Secrets[name] = secret.Text
		}
	}
	if lastRun != nil {
		had, _ := j.openKeepsake(*lastRun) // what cannot be decrypted is as the settings have it
		maps.Copy(k.Env, had.Env)
		k.WorkDir = had.WorkDir
		k.Protected = k.Protected || (had.Protected && len(had.Env) > 0)
	}
	if k.Protected || len(k.Secrets) > 0 {
		if err := k.lock(j.origins(), req); err != nil {
			return kept, err
		}
	}
	if k.Locked != nil && k.Locked.ToMemory != nil {
		kept.Boot = j.boot
	}
	content, _ := json.Marshal(k) // it holds only texts and flags
	kept.Content = j.Store.Key().Encrypt(keepsakePhrase, content)
	return kept, nil
}

// filledVariables leaves out any whose facts do not fit, as may be so for a step that no longer applies.
func (j *Job) filledVariables(s plan.Step) map[string]string {
	variables := map[string]string{}
	for name, value := range s.Env {
		alone := plan.Step{Step: s.Step, Values: s.Values}
		alone.Files, alone.Write, alone.Pull, alone.Wait = nil, nil, nil, nil
		alone.Env = map[string]string{name: value}
		if filled, err := j.fill(alone); err == nil {
			variables[name] = filled.Env[name]
		}
	}
	return variables
}

func (k *keepsake) lock(origins origin.Origins, req request.Request) error {
	content, _ := json.Marshal(k.confidential) // it holds only texts
	locked, err := origins.Lock(req, content)
	k.Locked = &locked
	k.Secrets = nil
	if k.Protected {
		k.confidential = confidential{}
	}
	return err
}

func (j *Job) openKeepsake(kept plan.Keepsake) (k keepsake, err error) {
	state, err := j.state()
	if err != nil {
		return k, err
	}
	content, err := state.Key().Decrypt(keepsakePhrase, kept.Content)
	if err != nil {
		return k, err
	}
	if err := json.Unmarshal(content, &k); err != nil || k.Locked == nil {
		return k, err
	}
	content, err = j.origins().Unlock(*k.Locked)
	if err == nil {
		return k, json.Unmarshal(content, &k.confidential)
	}
	lacks := func(name string) bool {
		_, inForce := j.Settings.Secrets[name]
		return !inForce && k.Vaults[name] == ""
	}
	if k.Protected || slices.ContainsFunc(k.SecretNames, lacks) {
		return k, failure.New(failure.SecretsGone, "Deploy the step once more, and then drop it again.",
			"the secrets of its undo cannot be decrypted: %s", failure.From(err).Cause)
	}
	return k, nil
}

// settings returns those in force, with what the step had in their place. A secret whose key has gone is the one in force.
func (k keepsake) settings(inForce *settings.Settings) *settings.Settings {
	s := new(*inForce)
	s.ManagedIdentity = k.Identity
	s.WorkDir = k.WorkDir
	s.SkipDos2Unix = k.SkipDos2Unix
	s.Secrets = map[string]settings.Secret{}
	maps.Copy(s.Secrets, inForce.Secrets)
	for name, url := range k.Vaults {
		s.Secrets[name] = settings.Secret{KeyVault: url}
	}
	for name, text := range k.Secrets {
		s.Secrets[name] = settings.Secret{Text: text}
	}
	return s
}

// undoAction runs a step's undo. It has its script from Resolve on.
type undoAction struct {
	command.Undo
	job  *Job
	step plan.Step
}

func (u *undoAction) Resolve(ctx context.Context, recheck bool, progress func(activity.Update)) (plan.Inputs, error) {
	j := u.job
	k, err := j.openKeepsake(*u.step.Keepsake)
	if err != nil {
		return nil, err
	}
	s := u.step.Step
	s.Run = k.Script
	s.Env = k.Env
	s.Secrets = k.SecretNames
	s.User = k.User
	s.Shell = k.Shell

	had := k.settings(j.Settings)
	u.Action = j.commandAction(had, s)
	u.Protected = k.Protected
	u.Secrets = vault.New(vault.Config{Settings: had, Once: j.Store == nil, Web: j.web, Metadata: j.metadata})
	inputs, err := u.Undo.Resolve(ctx, recheck, progress)
	j.vault.Add(u.Secrets.Known()...)
	if k.Protected {
		j.vault.Add(credentialsOfProtected(plan.Step{Step: s})...)
	}
	return inputs, err
}

package runner

import (
	"context"
	"crypto/rand"
	"strconv"

	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/step/command"
	"github.com/afterboot/afterboot/settings"
)

// prefetch starts on the files of the steps that this pass can reach, and returns a function that ends that.
func (p *pass) prefetch(ctx context.Context) (stop func()) {
	var wants []fetch.Want
	var pending int
	var downloads, rerun bool
	for _, s := range p.steps {
		move, record := p.world.Triage(s), p.world.Records[s.Name]
		if move == plan.Halt {
			break
		}
		forced := record.Forced == p.world.Request
		rerun = rerun || forced
		if move != plan.Pass && move != plan.Keep {
			pending++
		}
		if len(s.Files) == 0 || move != plan.Examine || !forced && p.ranWithItsPins(s) {
			continue
		}
		downloads = true
		for _, file := range s.Files {
			// The step at hand is about to ask for its unpinned files itself. Its pinned ones come after its waitFor.
			if pending > 1 || file.SHA256 != "" {
				wants = append(wants, fetch.Want{File: file, Recheck: p.world.Rechecks(s.Name)})
			}
		}
	}
	if downloads {
		p.prune() // so that the files of earlier settings take no room from these
	}
	update := p.world.Key.Sum("update", strconv.Itoa(p.world.Request))
	// A person who asks for a step again expects its sources to be asked again, and a deferred reboot can take days.
	if rerun || defersReboots(p.settings, p.keeper) {
		update += rand.Text()
	}
	return p.fetcher.Prefetch(ctx, update, wants)
}

// doubtFilesOf has a step ask about its files again if an earlier step has run, which may have rewritten them.
// A file that an earlier step names too is spared, so that both get one version.
func (p *pass) doubtFilesOf(s settings.Step) {
	if len(s.Files) == 0 || !p.world.Rechecks(s.Name) {
		return
	}
	var inUse []settings.File
	var anyRan bool
	for _, earlier := range p.steps {
		if earlier.Name == s.Name {
			break
		}
		record := p.world.Records[earlier.Name]
		tried := record.Trying != nil && record.Trying.Request == p.world.Request
		anyRan = anyRan || tried || record.RanIn == p.world.Request
		inUse = append(inUse, earlier.Files...)
	}
	if anyRan {
		p.fetcher.AskAgainAbout(s.Files, inUse)
	}
}

// ranWithItsPins reports whether a step's files are all pinned, and the same as at its last success.
// Such a step is likely to be skipped, and if it is not, its files are likely to be in the cache.
func (p *pass) ranWithItsPins(s settings.Step) bool {
	done := p.world.Records[s.Name].Done
	inputs, pinned := command.PinnedInputs(s)
	if done == nil || !pinned {
		return false
	}
	now := p.world.Fingerprint(s, inputs)
	for part := range inputs {
		if now[part] != done.Fingerprint[part] {
			return false
		}
	}
	return true
}

package runner

import (
	"context"
	"errors"

	"github.com/afterboot/afterboot/internal/checkpoint"
	"github.com/afterboot/afterboot/settings"
)

// sealedList is the content of stepsFrom, kept so that one request has one list and a boot needs no network.
// It may hold SAS URLs, so it is sealed with the settings that led to it.
type sealedList struct {
	Request int    `json:"request"`
	Sealed  []byte `json:"sealed"`
}

var errNoList = errors.New("stepsFrom has not been fetched for this request")

func keptList(store *checkpoint.Store, request int, content string) ([]byte, error) {
	kept, err := checkpoint.Load[sealedList](store, listRecord)
	if err != nil {
		return nil, err
	}
	list, err := store.Key().Unseal(content, kept.Sealed)
	if err != nil || kept.Request != request {
		return nil, errNoList
	}
	return list, nil
}

// readList returns the content of stepsFrom, which is fetched once per request.
func (p *pass) readList(ctx context.Context, file settings.File) ([]byte, error) {
	list, err := keptList(p.store, p.world.Request, p.content)
	if !errors.Is(err, errNoList) {
		return list, err
	}
	if list, err = p.fetcher.Read(ctx, file, p.board.downloading); err != nil {
		return nil, err
	}
	if err := p.checkList(list); err != nil {
		return nil, err
	}
	return list, checkpoint.Save(p.store, listRecord, sealedList{p.world.Request, p.store.Key().Seal(p.content, list)})
}

// checkList applies the rules for new settings to a list that has just been fetched.
func (j job) checkList(list []byte) error {
	steps, err := j.settings.ParseSteps(list)
	if err != nil {
		return err
	}
	return j.settings.CheckNew(steps)
}

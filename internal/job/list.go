package job

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/afterboot/afterboot/internal/activity"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/internal/store"
	"github.com/afterboot/afterboot/settings"
)

// uploadGap is how long a list and its signature may disagree, since two files are never uploaded in the same moment.
const uploadGap = 20 * time.Second

// FetchList returns the list that stepsFrom names, if any, once it has met the rules for new settings. It stores nothing.
func (j *Job) FetchList(ctx context.Context, progress func(activity.Update)) (store.FetchedList, error) {
	if j.Settings.StepsFrom == nil {
		return store.FetchedList{}, nil
	}
	content, err := j.readList(ctx, progress)
	if err != nil {
		return store.FetchedList{}, err
	}
	file, err := j.Settings.ParseStepsFile(content)
	if err != nil {
		return store.FetchedList{}, err
	}
	if err := j.Settings.CheckNew(file.Steps); err != nil {
		return store.FetchedList{}, err
	}
	if !j.Settings.IsSigned() {
		return store.FetchedList{Content: content}, nil
	}
	if err := j.checkSerial(file); err != nil {
		return store.FetchedList{}, err
	}
	return store.FetchedList{Content: content, Serial: file.Serial, Series: file.Series}, nil
}

// readList returns the bytes of the list, verified if the settings ask for that.
func (j *Job) readList(ctx context.Context, progress func(activity.Update)) (list []byte, err error) {
	source := *j.Settings.StepsFrom
	if !j.Settings.IsSigned() {
		return j.fetcher.Read(ctx, source, progress)
	}
	var giveUpAt time.Time
	pause := func(ctx context.Context, d time.Duration) { retry.Pause(ctx, min(d, time.Until(giveUpAt))) }
	err = fetch.Persist(ctx, retry.Loop{Once: j.Store == nil, Pause: pause}, source.Name, progress, func() (err error) {
		list, err = j.readSignedList(ctx, progress)
		if !failure.Has(err, failure.SignatureInvalid) {
			return err
		}
		if giveUpAt.IsZero() {
			giveUpAt = time.Now().Add(uploadGap)
		}
		if time.Until(giveUpAt) <= 0 {
			return err
		}
		return &retry.Obstacle{Failure: failure.From(err)}
	})
	return list, err
}

// readSignedList downloads both files afresh, since either may be the older one.
func (j *Job) readSignedList(ctx context.Context, progress func(activity.Update)) ([]byte, error) {
	list, err := j.fetcher.Read(ctx, *j.Settings.StepsFrom, progress)
	if err != nil {
		return nil, err
	}
	signature, err := j.fetcher.ReadSignature(ctx, j.Settings.Signature, progress)
	if err != nil {
		return nil, err
	}
	return list, j.Settings.VerifyList(list, signature)
}

// checkSerial refuses a signed list that is older than one which has been in force here.
func (j *Job) checkSerial(file settings.StepsFile) error {
	highest, err := j.highestSerial(file.Series)
	if err != nil || file.Serial >= highest {
		return err
	}
	const advice = "To go back to it, sign it with a higher serial; to move to an unrelated list, name a new series. " +
		"If you meant neither, find out who replaced the list."
	if file.Serial == 0 {
		return failure.New(failure.ListOutdated, advice, "the list has no serial, and this machine has had serial %d", highest)
	}
	return failure.New(failure.ListOutdated, advice, "the list has serial %d, and this machine has had serial %d", file.Serial, highest)
}

func (j *Job) highestSerial(series string) (int64, error) {
	s, err := j.state() // a job that only looks must foresee the refusal too
	if errors.Is(err, store.ErrNone) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return s.HighestSerial(series)
}

// List returns the steps, given the content that FetchList has returned. From then on their credentials are hidden.
func (j *Job) List(fetched []byte) (steps []plan.Step, err error) {
	plain := j.Settings.Steps
	switch {
	case j.Settings.IsCustomScript():
		plain = []settings.Step{j.Settings.CustomScriptStep()}
	case j.Settings.StepsFrom != nil:
		if plain, err = j.Settings.ParseSteps(fetched); err != nil {
			return nil, err
		}
	}
	steps = make([]plan.Step, len(plain))
	for i, s := range plain {
		steps[i] = plan.Step{Step: s, Kind: j.action(s, nil).Kind(), Position: i}
	}
	j.keepBracesAsText(steps)
	j.learnSecrets(steps)
	return steps, nil
}

// Warnings says what may not work as meant in these steps, given who has brought them.
func (j *Job) Warnings(req request.Request, steps []plan.Step) []string {
	warnings := slices.Concat(j.Settings.Warnings(plan.Plain(steps)), j.warnings)
	if req.Carrier.IsApplication() {
		warnings = append(warnings, j.Settings.ApplicationWarnings(plan.Plain(steps))...)
	}
	return warnings
}

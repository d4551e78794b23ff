package write

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"strings"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/step"
)

// mostNamed is how many files a failed probe names.
const mostNamed = 5

// Probe implements step.Prober. It passes if every file is as it is meant to be.
func (a *Action) Probe(ctx context.Context, _ step.Probe, _ plan.Folder, _ step.Attempt) error {
	ctx, cancel := step.WithTimeout(ctx, a.Step)
	defer cancel()
	var amiss []string
	for _, f := range a.files {
		found, err := a.compare(ctx, f)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil:
			amiss = append(amiss, fmt.Sprintf("%s cannot be checked: %v", f.path, err))
		case found.difference != "":
			amiss = append(amiss, f.path+" "+found.difference)
		case found.hasLeftover:
			amiss = append(amiss, f.path+" has a temporary file beside it")
		}
	}
	if len(amiss) == 0 {
		return nil
	}
	if len(amiss) > mostNamed {
		amiss = append(amiss[:mostNamed], fmt.Sprintf("and %d more", len(amiss)-mostNamed))
	}
	return failure.New(failure.CheckFailed, "Find out what else changes it, then run `afterboot rerun "+a.Step.Name+"`.", "%s", strings.Join(amiss, "; "))
}

// finding is how the machine's file compares with the step's.
type finding struct {
	// difference goes on from the file's path, as in "is missing". It is empty if there is none, and never quotes content.
	difference  string
	hasLeftover bool
}

func (a *Action) compare(ctx context.Context, f *file) (finding, error) {
	target, err := a.Machine.Inspect(f.path)
	if err != nil {
		return finding{}, err
	}
	found := finding{hasLeftover: target.HasLeftover}
	switch target.Type {
	case host.Missing:
		found.difference = "is missing"
	case host.SymbolicLink:
		found.difference = "is a symbolic link"
	case host.HardLink:
		found.difference = "is a hard link"
	case host.PlainFile:
		defer target.Content.Close()
		found.difference, err = f.differenceFrom(ctx, target)
	}
	return found, err
}

func (f *file) differenceFrom(ctx context.Context, target host.Target) (string, error) {
	var has []string
	sum := sha256.New()
	if target.Size == f.size {
		// Whoever may write to it could make it grow for ever.
		if _, err := io.Copy(sum, step.Until(ctx, io.LimitReader(target.Content, f.size+1))); err != nil {
			return "", err
		}
	}
	if target.Size != f.size || hex.EncodeToString(sum.Sum(nil)) != f.digest {
		has = append(has, "has other content")
	}
	has = append(has, target.CompareAccess(f.access)...)
	return strings.Join(has, ", and "), nil
}

func digestOf(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

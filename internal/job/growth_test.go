package job_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed/growth"
	"github.com/afterboot/afterboot/integration-test/bed/native"
	"github.com/afterboot/afterboot/internal/fact"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/job"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/internal/store"
	"github.com/afterboot/afterboot/internal/vmkey"
	"github.com/afterboot/afterboot/settings"
)

func TestAPassCostsNoMoreForEachStepOfALongerList(t *testing.T) {
	for name, shape := range map[string]struct {
		keys string // THIS and PRIOR stand for the names of the step and of the one before it
		runs bool
	}{
		"conditions that apply":  {`if: {vm.size: "standard_d*"}, unless: {tags.role: db}`, true},
		"conditions that do not": {`if: {vm.size: "standard_n*"}`, false},
		"a chain of outputs":     {`if: {steps.PRIOR.count: "*"}, env: {COUNT: "{{ steps.PRIOR.count }}"}`, true},
		"facts in URLs":          {`files: "https://acct.blob.core.windows.net/{{ vm.size }}/THIS"`, true},
	} {
		t.Run(name, func(t *testing.T) {
			growth.Linear(t, 100, func(length int) func() {
				lines := []string{"steps:", "- {name: s0, run: x}"}
				for i := 1; i < length; i++ {
					names := strings.NewReplacer("THIS", fmt.Sprint("s", i), "PRIOR", fmt.Sprint("s", i-1))
					lines = append(lines, names.Replace("- {name: THIS, run: x, "+shape.keys+"}"))
				}
				list := strings.Join(lines, "\n")
				want := 1
				if shape.runs {
					want = length
				}
				return func() {
					world := newWorld()
					first := pass(t, list, world)
					world.Request++
					if again := pass(t, list, world); first != want || again != 0 {
						t.Errorf("%d of %d steps ran, and %d in an unchanged update", first, length, again)
					}
				}
			})
		})
	}
}

func newWorld() plan.World {
	return plan.World{
		Request: 1, Boot: "first", Key: vmkey.Key("key"), Scope: plan.AllSteps, Records: map[string]plan.Record{},
		Readings: map[fact.Source]plan.Reading{fact.Metadata: {Values: fact.Values{fact.VMSize: "Standard_D2s_v5"}, Stands: true}},
	}
}

// pass does for each step what the runner has the job and the plan do, but fetches and starts nothing. It counts the runs.
func pass(t *testing.T, list string, world plan.World) (runs int) {
	s, err := settings.Parse(settings.Sections{Public: []byte(list)})
	if err != nil {
		t.Fatal(err)
	}
	machine := native.Machine(host.Env{"AFTERBOOT_ROOT=" + t.TempDir()})
	j := job.New(job.Config{Machine: machine, Place: store.HomeOn(machine).Place(listname.Default), Settings: s})
	defer j.Close()
	steps, err := j.List(nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, step := range steps {
		move := world.Next(step, plan.Findings{})
		if move.Verb == plan.Resolve {
			informed := world.Informed(step)
			j.DoubtFilesOf(informed, world, steps)
			j.Action(informed)
			move = world.Next(step, plan.Findings{Inputs: world.Fingerprint(step, plan.Inputs{"script": {step.Run}}), Prepared: true})
		}
		if move.Verb == plan.Run {
			runs++
			world.Records[step.Name] = world.Started(step, move.Decision)
			world.Records[step.Name] = world.Produced(step.Name, fact.Values{"count": "1"})
			move.Record = world.EndedWell(step, false)
		}
		world.Records[step.Name] = move.Record
	}
	record := &lifecycle.Record{Request: request.Request{ID: world.Request}, Steps: plan.Names(steps)}
	status := report.Facts{Steps: world.Records, AddOutput: func(*report.Step, request.Style) {}}.Of(record).Status()
	if !world.Review(steps).AllDone || len(status.Substatus) != len(steps) {
		t.Errorf("the pass has ended with %q", status.Message)
	}
	return runs
}

package control

import (
	"slices"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/store"
)

// Lists names the machine's lists.
func (c Control) Lists() []listname.Name { return namesOf(c.Place.Home.Lists()) }

// Others names the machine's lists besides this one.
func (c Control) Others() []listname.Name { return namesOf(c.Place.Others()) }

func namesOf(places []store.Place) (names []listname.Name) {
	for _, place := range places {
		names = append(names, place.Name)
	}
	return names
}

// ObserveEach returns how these lists stand. One that cannot be read shows as failed, and one without settings is left out.
func (c Control) ObserveEach(names []listname.Name) []report.Report {
	reports := []report.Report{}
	for _, name := range names {
		r, err := c.For(name).Observe()
		if err != nil {
			r = report.OfError(err).OfList(name)
		}
		if r.State != report.Pending {
			reports = append(reports, r)
		}
	}
	return reports
}

// neighbourAwaitsReboot reports whether another list's reboot is waiting, as it does for this list's carrier.
func (c Control) neighbourAwaitsReboot() bool {
	return slices.ContainsFunc(c.Place.Others(), func(other store.Place) bool {
		return durable.ReadJSON[report.Progress](other.Progress()).Awaits == report.AwaitsProvisioning
	})
}

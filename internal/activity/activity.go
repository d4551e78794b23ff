// Package activity is how slow work says what it is doing.
package activity

import "github.com/afterboot/afterboot/internal/failure"

// Update is the state of one download, or of other work that a step waits for.
type Update struct {
	Name        string
	Done, Total int64 // Total is -1 while unknown
	// Obstacle is why the work is being retried. It stays set until bytes flow again.
	Obstacle *failure.Error
	// Activity, if set, says what goes on in place of a download, such as "waiting for docker to come up".
	Activity string
}

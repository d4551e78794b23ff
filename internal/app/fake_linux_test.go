package app_test

// forThisSystem has nothing to do, as the tests write their settings for Linux.
func (*vm) forThisSystem(settings string) string { return settings }

func asInTests(condition string) string { return condition }

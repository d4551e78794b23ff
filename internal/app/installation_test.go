package app_test

import "time"

func (m *vm) StaysUp() bool { return !m.ShuttingDown() }

func (m *vm) NoteInstallation(string)              {}
func (m *vm) UnmarkAgentFolder() error             { return nil }
func (m *vm) MadeFromImage(string, time.Time) bool { return !m.has("backup") }

//go:build !windows

package main

import (
	"context"

	"github.com/spf13/cobra"
)

func asProcess(ctx context.Context, main func(context.Context) int) int { return main(ctx) }

func enter(*cobra.Command) (leave func(), err error) { return func() {}, nil }

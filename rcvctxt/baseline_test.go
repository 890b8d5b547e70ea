//go:build tools

package rcvctxt_test

import (
	"testing"

	"github.com/hfi/hfi/internal/baseline"
)

func BenchmarkCReceive(b *testing.B) {
	program := baseline.Compile(b, "testdata/receive.c")
	b.Run("64", func(b *testing.B) { program.Run(b) })
}

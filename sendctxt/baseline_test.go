//go:build tools

package sendctxt_test

import (
	"testing"

	"golang.org/x/sys/cpu"

	"github.com/hfi/hfi/internal/baseline"
)

func BenchmarkC8ByteStores(b *testing.B) { benchmarkC(b) }

func BenchmarkCAVX2(b *testing.B) {
	if !cpu.X86.HasAVX2 {
		b.Skip("this processor has no AVX2")
	}
	benchmarkC(b, "-mavx2")
}

func benchmarkC(b *testing.B, flags ...string) {
	program := baseline.Compile(b, "testdata/send.c", flags...)
	for _, size := range []string{"64", "8192"} {
		b.Run(size, func(b *testing.B) { program.Run(b, size) })
	}
}

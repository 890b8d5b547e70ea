package leak_test

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/hfi/hfi/internal/leak"
)

type recorder struct {
	testing.TB
	end      func()
	failures string
}

func (r *recorder) Cleanup(f func())                  { r.end = f }
func (r *recorder) Error(args ...any)                 { r.failures += fmt.Sprintln(args...) }
func (r *recorder) Errorf(format string, args ...any) { r.Error(fmt.Sprintf(format, args...)) }

func TestEachKindOfLeakIsNamed(t *testing.T) {
	r := &recorder{TB: t}
	leak.Check(r)
	fd, err := unix.MemfdCreate("forgotten", 0)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(fd)
	if _, err := unix.Mmap(fd, 0, 1, unix.PROT_READ, unix.MAP_SHARED); err != nil {
		t.Fatal(err)
	}
	go func() { <-t.Context().Done() }()
	r.end()
	for _, want := range []string{"unexpected goroutines", "leaked descriptor", "leaked mapping"} {
		if !strings.Contains(r.failures, want) {
			t.Errorf("no %q in:\n%s", want, r.failures)
		}
	}
}

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// uses names files of the command's that no output of it may replace. It must
// come before the device is opened, which starts the trace.
func (a *app) uses(paths ...string) { a.inUse = append(a.inUse, paths...) }

// checkOutput refuses, for a flag, an output file that the command also reads or traces to.
func (a *app) checkOutput(flag, path string) error {
	if path != "" && a.trace != "" && samePath(path, a.trace) || sameRegularFile(path, a.trace) {
		return fmt.Errorf("%s and --trace both name %s; give each a file", flag, path)
	}
	return a.checkUnused(flag, path)
}

func (a *app) checkUnused(flag, path string) error {
	inputs := slices.Concat([]string{a.deviceTarget()}, a.headers, a.inUse)
	if a.held != nil {
		inputs = append(inputs, a.held.Info().Target)
	}
	for _, input := range inputs {
		if sameRegularFile(path, input) {
			return fmt.Errorf("%s would overwrite %s, which this command uses; name another file", flag, input)
		}
	}
	return nil
}

// samePath compares the names of files that need not exist yet.
func samePath(a, b string) bool {
	first, errA := filepath.Abs(a)
	second, errB := filepath.Abs(b)
	return errA == nil && errB == nil && first == second
}

func sameRegularFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && first.Mode().IsRegular() && os.SameFile(first, second)
}

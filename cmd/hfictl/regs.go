package main

import (
	"fmt"
	"os"

	"github.com/hfi/hfi/csr"
	"github.com/hfi/hfi/csr/header"
)

const maxProblemsShown = 50

// extend adds the definitions of each --regs header, and reports the lines that it left out.
// It reads them once for a chip, since a pipe cannot be read again for a second target.
func (a *app) extend(base *csr.Map) (*csr.Map, error) {
	if m, done := a.extended[base]; done {
		return m, nil
	}
	m := base
	for _, path := range a.headers {
		file, err := os.Open(path)
		if err != nil {
			return nil, fmt.Errorf("--regs: %w", err)
		}
		extended, problems, err := header.Extend(m, file)
		file.Close()
		for i, problem := range problems {
			if i == maxProblemsShown {
				a.note("%s: %d more lines are left out", path, len(problems)-i)
				break
			}
			a.note("%s:%d: %s", path, problem.Line, problem.Message)
		}
		if err != nil {
			return nil, fmt.Errorf("--regs %s: %w", path, err)
		}
		m = extended
	}
	a.extended[base] = m
	return m, nil
}

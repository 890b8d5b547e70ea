package main

import (
	"fmt"
	"os"

	"github.com/hfi/hfi/csr"
	"github.com/hfi/hfi/csr/header"
)

const maxProblemsShown = 50

// extend adds the definitions of each --regs header, and reports the lines that it left out.
func (a *app) extend(m *csr.Map) (*csr.Map, error) {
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
	return m, nil
}

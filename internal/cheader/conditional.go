package cheader

import "strings"

// conditional is one open #if.
type conditional struct {
	start   line
	active  bool // its current branch counts
	settled bool // no later branch can count
}

type conditionals []conditional

func (c conditionals) active() bool { return len(c) == 0 || c[len(c)-1].active }

// follow applies a directive, and reports whether it was a conditional one.
func (c *conditionals) follow(h *Header, at line, directive, condition string) bool {
	switch directive {
	case "if", "ifdef", "ifndef":
		*c = append(*c, conditional{start: at, settled: !c.active()})
	case "elif", "elifdef", "elifndef", "else", "endif":
		if len(*c) == 0 {
			if !at.inDiff {
				h.report(at.number, "#"+directive+" has no #if")
			}
			return true
		}
	default:
		return false
	}
	if directive == "endif" {
		*c = (*c)[:len(*c)-1]
		return true
	}
	top := &(*c)[len(*c)-1]
	top.active = false
	if top.settled {
		return true
	}
	holds, err := h.holds(strings.TrimPrefix(directive, "el"), strings.TrimSpace(condition))
	if err != nil {
		h.report(at.number, "cannot evaluate the condition, so the rest of this conditional is left out: "+err.Error())
	}
	top.active, top.settled = holds, holds || err != nil
	return true
}

func (h *Header) holds(directive, condition string) (bool, error) {
	switch directive {
	case "ifdef":
		return h.isDefined(condition), nil
	case "ifndef":
		return !h.isDefined(condition), nil
	case "if":
		// Macros may yet be defined or undefined, so no result is kept.
		e := evaluator{header: h, results: map[string]result{}, inCondition: true}
		value, err := e.evaluate(condition)
		return err == nil && value.N != 0, err
	}
	return true, nil
}

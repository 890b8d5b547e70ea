package examples_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestTheManualQuotesTheseExamples(t *testing.T) {
	read := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	files, _ := filepath.Glob("ping/*.go") // the pattern is well formed
	var code string
	for _, file := range files {
		code += read(file)
	}
	blocks := regexp.MustCompile("(?ms)^```go\n(.*?)^```").FindAllStringSubmatch(read("../docs/testing.md"), -1)
	if len(blocks) == 0 {
		t.Error("the page has no Go")
	}
	for _, block := range blocks {
		if !strings.Contains(code, block[1]) {
			t.Errorf("no example holds this:\n%s", block[1])
		}
	}
}

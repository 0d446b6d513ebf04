package main

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestFailuresAreShownAndSkippedTestsNamed(t *testing.T) {
	const events = `{"Action":"build-output","Output":"c.go:1: undefined: x\n"}
{"Action":"output","Package":"a","Test":"TestQuiet","Output":"    a_test.go:5: chatter\n"}
{"Action":"pass","Package":"a","Test":"TestQuiet"}
{"Action":"output","Package":"a","Test":"TestSamples","Output":"=== RUN   TestSamples\n"}
{"Action":"output","Package":"a","Test":"TestSamples","Output":"    a_test.go:9: the samples are missing\n"}
{"Action":"output","Package":"a","Test":"TestSamples","Output":"--- SKIP: TestSamples (0.00s)\n"}
{"Action":"skip","Package":"a","Test":"TestSamples"}
{"Action":"output","Package":"a","Output":"PASS\n"}
{"Action":"output","Package":"a","Output":"ok a 1s\n"}
{"Action":"pass","Package":"a"}
{"Action":"output","Package":"empty","Output":"? empty [no test files]\n"}
{"Action":"skip","Package":"empty"}
{"Action":"output","Package":"b","Test":"TestBad","Output":"    b_test.go:3: got 1, want 2\n"}
{"Action":"fail","Package":"b","Test":"TestBad"}
{"Action":"output","Package":"b","Test":"TestHung","Output":"panic: test timed out\n"}
{"Action":"output","Package":"b","Output":"FAIL b 9s\n"}
{"Action":"fail","Package":"b"}
not JSON
`
	const want = `c.go:1: undefined: x
ok a 1s
    b_test.go:3: got 1, want 2
panic: test timed out
FAIL b 9s
not JSON

Skipped:
  a TestSamples
      a_test.go:9: the samples are missing

Failed:
  b TestBad
  b
`
	var got strings.Builder
	if err := report(strings.NewReader(events), &got); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got.String()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

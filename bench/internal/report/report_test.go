package report

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestSpreadIsTheMedianAndTheExtremes(t *testing.T) {
	for want, values := range map[Spread][]float64{
		{}: nil, {7, 7, 7}: {7}, {3, 1, 90}: {90, 1, 3, 2, 4}, {2.5, 1, 4}: {4, 1, 3, 2},
	} {
		if got := spreadOf(values); got != want {
			t.Errorf("spreadOf(%v) = %v, want %v", values, got, want)
		}
	}
}

func TestPercentileIsByNearestRank(t *testing.T) {
	var sorted []int64
	for i := range int64(200) {
		sorted = append(sorted, i+1)
	}
	got := []int64{Percentile(sorted, 50), Percentile(sorted, 99), Percentile(sorted[:10], 99), Percentile(sorted[:0], 50)}
	if want := []int64{100, 198, 10, 0}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestALoadHasThePercentilesOfAllItsRunsTogether(t *testing.T) {
	const ms = time.Millisecond
	load := NewLoad("oneq", "half", 1500, [][]time.Duration{{9 * ms, ms}, {4 * ms, 2 * ms, 3 * ms}})
	text := oneLine(Results{Rows: []Row{{Name: "row", Loads: []Load{load}}}}.Markdown())
	if want := "| row | half | 1,500 | oneq | 3 ms | 9 ms | 4 ms to 9 ms | 5 |"; !strings.Contains(text, want) {
		t.Errorf("got %s, want %s", text, want)
	}
}

var example = Row{
	Name: "a<b", Title: "sends",
	Sides: []Side{
		{"oneq", []Run{{Rate: 200, P99: 4}, {Rate: 900, P99: 4}, {Rate: 1000, P99: 4}}},
		{"peer", []Run{{Rate: 100, P99: 2}, {Rate: 100, P99: 2}, {Rate: 250, P99: 2}}},
	},
	Ratios:  []Ratio{{Subject: "oneq", Peer: "peer", Target: 4}, {Subject: "oneq", Peer: "peer", Latency: true, Target: 1}},
	LeftOut: []string{"other: no\nserver"},
}

func TestTableComparesRoundByRoundAndNamesWhatWasLeftOut(t *testing.T) {
	got := oneLine(Results{Rows: []Row{example}}.Markdown())
	for _, want := range []string{
		"| oneq / peer | 4x | 2 to 9 | 4x | yes |",
		"| p99 of peer / oneq | 0.5x | 0.5 to 0.5 | 1x | NO |",
		"Left out of a<b: other: no server",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in %s", want, got)
		}
	}
}

func TestChartIsWellFormedWithATargetForEachRatio(t *testing.T) {
	var chart struct {
		Targets []struct{} `xml:"circle"`
	}
	if err := xml.Unmarshal([]byte(Results{Rows: []Row{example}}.SVG()), &chart); err != nil || len(chart.Targets) != 2 {
		t.Errorf("%d targets, error %v", len(chart.Targets), err)
	}
}

func saved(t *testing.T, text []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "results.json")
	if err := os.WriteFile(path, text, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestMergingKeepsTheLatestRowThatRan(t *testing.T) {
	kept := Row{Name: "kept", Figures: []Figure{{Name: "heap", Value: 1}}}
	results := Results{Rows: []Row{{Name: example.Name, Failure: "old"}, kept}}
	text, err := Results{Rows: []Row{{Name: "kept", LeftOut: []string{"no server"}}, example}}.JSON()
	if err != nil {
		t.Fatal(err)
	}
	if err := results.Merge(saved(t, text)); err != nil || !reflect.DeepEqual(results.Rows, []Row{example, kept}) {
		t.Errorf("got %+v, error %v", results.Rows, err)
	}
}

func TestMergingRefusesOtherFiles(t *testing.T) {
	for _, text := range []string{"", "[]", "{}", `{"version": 2}`} {
		if err := new(Results).Merge(saved(t, []byte(text))); err == nil {
			t.Errorf("merged %q", text)
		}
	}
}

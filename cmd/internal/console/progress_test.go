package console

import (
	"strings"
	"testing"
	"time"
)

func TestOutputErasesTheProgressBar(t *testing.T) {
	var screen strings.Builder
	c := &Console{Out: &screen, Err: &screen}
	if c.Progress("all_reduce", 0.5, time.Minute); screen.Len() > 0 {
		t.Errorf("with no terminal it draws %q", &screen)
	}
	c.showProgress()
	c.Progress("all_reduce", 0.5, time.Minute)
	c.Busy("round 2")
	c.Say("done")
	for _, want := range []string{"all_reduce, about 1m0s left  50%", "round 2", "\x1b[2K\rncclbench: done\n"} {
		if !strings.Contains(screen.String(), want) {
			t.Errorf("%q lacks %q", &screen, want)
		}
	}
}

package explain

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"ncclbench/cmd/internal/console"
	"ncclbench/cmd/internal/output"
	"ncclbench/results/export"
	"ncclbench/results/live"
)

// follow shows a live view of the recordings among the paths, until the job ends or the user presses Ctrl-C.
func follow(c *console.Console, o *Options) error {
	// A job that is still queued has not made its folder.
	folders := slices.DeleteFunc(slices.Clone(o.Paths), func(path string) bool {
		info, err := os.Stat(path)
		return path == "-" || err == nil && !info.IsDir()
	})
	if len(folders) == 0 {
		return console.Usagef("--follow needs the folder that \"ncclbench record\" writes to")
	}
	for _, folder := range folders {
		if _, err := os.ReadDir(folder); os.IsNotExist(err) {
			c.Warnf("%s does not exist; waiting for it", folder)
		} else if err != nil {
			return console.Usagef("%w", err)
		}
	}
	interrupted, release := signal.NotifyContext(context.Background(), os.Interrupt)
	defer release()

	d := display{to: output.Remarks(c, o.Output.Format)}
	if o.Output.Format == export.Table && os.Getenv("TERM") != "dumb" {
		d.width = c.Width
	}
	watch := live.Watch{Folders: folders}
	for {
		start := time.Now()
		view := watch.Look()
		if view.HasEnded() {
			return d.erase()
		}
		if err := d.show(view); err != nil {
			return err
		}
		// A large job is read less often, so that reading takes a fifth of the time at most.
		const shortestPause, pausePerReading = 500 * time.Millisecond, 4
		select {
		case <-interrupted.Done():
			return d.erase()
		case <-time.After(max(shortestPause, pausePerReading*time.Since(start))):
		}
	}
}

// A display redraws a view on a terminal. Anywhere else it adds the view now and then, and when troubles change.
type display struct {
	to io.Writer
	// width is the terminal's, or 0.
	width int
	// drawn counts the lines that are on the terminal.
	drawn int

	printed time.Time
	// gist is what made the last printed view worth printing.
	gist string
}

func (d *display) show(view live.View) error {
	if d.width > 0 {
		return d.redraw(view.Lines())
	}
	const betweenViews = 10 * time.Second
	gist := fmt.Sprint(len(view.Groups) > 0, view.Troubles())
	isDue := view.Processes > 0 && time.Since(d.printed) >= betweenViews
	// The first look at files cannot tell which of them are live.
	isEmpty := view.Processes > 0 && len(view.Groups) == 0
	if isEmpty || gist == d.gist && !isDue {
		return nil
	}
	d.printed, d.gist = time.Now(), gist
	_, err := fmt.Fprintln(d.to, d.printed.Format(time.TimeOnly), strings.Join(view.Lines(), "\n"))
	return err
}

// redraw replaces the lines on the terminal. It cuts them to its width, since a wrapped line could not be erased.
func (d *display) redraw(lines []string) error {
	var text strings.Builder
	if d.drawn > 0 {
		text.WriteString("\r" + ansi.CursorUp(d.drawn) + ansi.EraseScreenBelow)
	}
	for _, line := range lines {
		text.WriteString(ansi.Truncate(line, d.width, "…") + "\n")
	}
	d.drawn = len(lines)
	_, err := io.WriteString(d.to, text.String())
	return err
}

// erase takes the view off a terminal, to make room for the answer.
func (d *display) erase() error { return d.redraw(nil) }
